"""Import files, accounting for every item. Each batch commits by itself, so a rerun resumes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.records.facts.additions import BATCH
from capsa.retrieval.index.writer import merge_after_bulk_write
from capsa.store.tables import scopes
from capsa.transfer.archive import EXPORT, KINDS
from capsa.transfer.checkpoint_records import CheckpointRecord
from capsa.transfer.earlier import Notes
from capsa.transfer.fact_records import FactRecord
from capsa.transfer.items import Hints, Item, Reading, Whole
from capsa.transfer.people import scopes_of
from capsa.transfer.recognition import read_file
from capsa.transfer.report import FileSummary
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
            FileSummary(file=str(path), format=self.reading.format, items=len(items))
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
            if isinstance(item.content, CapsaError):
                report.count(path, item, item.content)
            elif item.person and not item.scope:
                self.personal.append(item)
            else:
                own = item.content.scope if isinstance(item.content, Whole) else item.scope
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
