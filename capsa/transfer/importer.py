"""Import files, accounting for every item. Each batch commits by itself, so a rerun resumes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import is_identifier, safe_name
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.core.text import sha256, slug
from capsa.records.facts.additions import BATCH
from capsa.records.facts.model import tags_of
from capsa.retrieval.index.writer import merge_after_bulk_write
from capsa.store.tables import facts, scopes
from capsa.transfer.archive import EXPORT, KINDS
from capsa.transfer.checkpoints import CheckpointRecord
from capsa.transfer.earlier import Notes
from capsa.transfer.facts import FactRecord
from capsa.transfer.formats import read_file
from capsa.transfer.items import Hints, Item, Reading, StoredRecord
from capsa.transfer.report import ImportedFile
from capsa.transfer.report import ImportReport as ImportReport
from capsa.transfer.statements import Run, StatementImport, origin_of, passages_of


def import_files(
    context: Context,
    named_scope: Scope | None,
    paths: Sequence[Path],
    hints: Hints,
    *,
    approve: bool,
    dry_run: bool,
) -> ImportReport:
    context.authority.require_writer()
    if approve:
        context.authority.require_trusted("approve an import")
    report = ImportReport(scope=context.resolve(named_scope), dry_run=dry_run, approved=approve)
    # A file that cannot be read, or may not be imported, stops everything before a write.
    files = [_File(context, report, path, hints, named_scope) for path in dict.fromkeys(paths)]
    people = {item.person for file in files for item in file.personal if item.person}
    placed = scopes_of(context, people, report.scope, is_named=named_scope is not None)
    for file in files:
        file.place(placed)
    if apart := sorted(s.agent_id or "" for s in placed.values() if s != report.scope):
        report.notes.append(
            "Each person's memories are in a scope of their own. To read one, add "
            f"`--user --agent {apart[0]}` to a command."
        )
    total, done = sum(summary.items for summary in report.files), 0
    passages = {text for file in files for text in passages_of(file.reading)}
    run = Run(passages, set(), Notes(context, report.scope))
    context.progress("Importing", done, total)
    for file in files:
        for count in file.store(run):
            done += count
            context.progress("Importing", done, total)
    merge_after_bulk_write(context.database, 0 if dry_run else report.stored)
    context.progress("Importing", total, total)
    order = {summary.file: position for position, summary in enumerate(report.files)}
    report.refused.sort(
        key=lambda refusal: (order[refusal.file], refusal.table or "", refusal.line)
    )
    if approve and any("fact" in counts for counts in report.restored.values()):
        report.notes.append("Restored facts keep their own states: a candidate is still one.")
    if approve and any(item.needs_review for file in files for item in file.reading.items):
        report.notes.append("Rows marked candidate or stale were not approved: run `capsa review`.")
    if report.stored and (failure := context.embedder.hindrance):
        report.notes.append(f"Vectors will be filled in later. {failure.message}")
    return report


class _File:
    def __init__(
        self, context: Context, report: ImportReport, path: Path, hints: Hints, named: Scope | None
    ) -> None:
        self.context, self.report, self.path = context, report, path
        self.reading: Reading = read_file(path, hints, context.clock())
        items = self.reading.items
        report.files.append(
            ImportedFile(file=str(path), format=self.reading.format, items=len(items))
        )
        report.notes += [f"{path}: {note}" for note in self.reading.notes]
        # By scope and model. Drafts are dicts.
        self.groups: dict[tuple[Scope, type], list[Item]] = defaultdict(list)
        # Drafts whose scope depends on who else the import and the store hold.
        self.personal: list[Item] = []
        if self.reading.is_notes:
            # Even notes that are empty by now have earlier facts to retire.
            self.groups[report.scope, dict] = []
        for item in items:
            if item.person and isinstance(item.content, dict):
                item.content["tags"] = [*item.content.get("tags", ()), person_tag(item.person)]
            if isinstance(item.content, CapsaError):
                report.count(path, item, item.content)
            elif item.person and not item.scope:
                self.personal.append(item)
            else:
                own = item.content.scope if isinstance(item.content, StoredRecord) else item.scope
                self.groups[own or report.scope, type(item.content)].append(item)
        if named:
            self._confine(named)

    def place(self, people: Mapping[str, Scope]) -> None:
        """Give each person's drafts their scope, and check that every scope may be written."""
        for item in self.personal:
            self.groups.setdefault((people[item.person or ""], dict), []).append(item)
        for scope, model in self.groups:
            self.context.authority.check_scope(scope)
            with self.context.database.read() as tx:
                scopes.require_on(tx, scope)
            if model not in (dict, CheckpointRecord):
                self.context.authority.require_owner("restore records with their own states")

    def store(self, run: Run) -> Iterator[int]:
        """Yields how many items each step dealt with."""
        context, report = self.context, self.report
        for (scope, model), items in self.groups.items():
            context.resolve(scope, writing=not report.dry_run)
            if model is dict:
                job = StatementImport(context, report, scope, self.path, self.reading, run)
                yield from job.store(list(self._batches(items)))
                job.finish()
                continue
            # The facts of a Capsa export keep the origins that they had.
            origin = origin_of(context, scope, self.path)
            for item in items:
                if self.reading.format != EXPORT and isinstance(item.content, FactRecord):
                    item.content.origin = origin
            kind = next(kind for kind in KINDS if kind.model is model)
            restore = kind.restorer(context, [item.content for item in items], report.approved)
            for batch in self._batches(items) if kind.is_batched else [items]:
                verdicts = restore(scope, [item.content for item in batch], report.dry_run)
                for item, verdict in zip(batch, verdicts, strict=True):
                    report.count(self.path, item, verdict, scope)
                yield len(batch)

    def _batches(self, items: list[Item]) -> Iterator[list[Item]]:
        # A preview writes nothing, so it can find clashes within a file only by seeing it whole.
        return batched(items, max(len(items), 1) if self.report.dry_run else BATCH)

    def _confine(self, named: Scope) -> None:
        """A file of one scope goes into the named one; of several, only that one is taken."""
        own = {scope for scope, _ in self.groups}
        if len(own) > 1 and named not in own:
            raise CapsaError(
                Code.UNKNOWN_SCOPE,
                f"{self.path} holds {len(own)} scopes, and {named} is not one. Leave the scope out "
                "to restore them all.",
            )
        kept = named if len(own) > 1 else next(iter(own), None)
        self.report.other_scopes += sum(len(i) for (s, _), i in self.groups.items() if s != kept)
        self.groups = {(named, model): i for (s, model), i in self.groups.items() if s == kept}


# The tag is how a later import knows whose facts a scope holds.
_TAG = "user_id:"
_MAX_NAME = 40


def person_tag(person: str) -> str:
    return _TAG + _name(person)


def scopes_of(
    context: Context, people: Set[str], target: Scope, *, is_named: bool
) -> dict[str, Scope]:
    """`target` takes one person. Where there are more, each new one gets a scope of their own."""
    if not people:
        return {}
    with context.database.read() as tx:
        known = {scope: scope_id for scope_id, scope in scopes.all_scopes(tx).items()}
        rows = facts.in_scope(tx, known[target]) if target in known else ()
        tags = (tag for row in rows if _TAG in row.tags for tag in tags_of(row))
        present = {tag for tag in tags if tag.startswith(_TAG)}
    everyone = present | set(map(person_tag, people))
    if is_named and len(everyone) > 1 and everyone != present:
        raise CapsaError(
            Code.CROSS_SCOPE_DENIED,
            f"That would put the memories of {len(everyone):,} people (by user_id) into {target}, "
            "so nothing was imported. Name another scope for each person's file, or leave the "
            "scope out to give each their own.",
        )
    placed = {}
    for person in people:
        own = Scope.user(agent=_name(person))
        is_alone = len(everyone) == 1 and own not in known
        placed[person] = target if is_named or is_alone or person_tag(person) in present else own
    return placed


def _name(person: str) -> str:
    """An identifier that fits into a tag, and differs wherever the user ids do."""
    shown = safe_name(person)
    if shown == person and is_identifier(person) and len(person) <= _MAX_NAME:
        return person
    return f"{slug(shown, 24) or 'user'}-{sha256(ascii(person))[:12]}"
