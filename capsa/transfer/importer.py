"""Import files, accounting for every item. Each batch commits by itself, so a rerun resumes."""

from collections.abc import Iterator, Sequence, Set
from itertools import chain
from pathlib import Path
from typing import Any

from capsa.context import Context
from capsa.core.errors import CapsaError, Code, bad_file
from capsa.core.fields import is_identifier, safe_name
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.core.text import sha256, slug
from capsa.records.facts.additions import BATCH
from capsa.records.facts.drafts import Draft
from capsa.records.facts.model import tags_of
from capsa.retrieval.index.writer import tidy_after_bulk_write
from capsa.store.tables import facts, scopes
from capsa.transfer.archive import EXPORT
from capsa.transfer.checkpoints import CheckpointRecord
from capsa.transfer.facts import FactRecord
from capsa.transfer.formats import files_in, read_file
from capsa.transfer.items import Hints, Item, Reading, StoredRecord
from capsa.transfer.report import ImportedFile, ImportReport, count_item
from capsa.transfer.statements import ImportRun, StatementImport, origin_of

# The tag is how a later import knows whose facts a named scope holds.
_TAG = "user_id:"
_MAX_NAME = 40

# Items by scope and model. Drafts are dicts.
_Groups = dict[tuple[Scope, type], list[Item]]


def import_files(
    context: Context,
    named_scope: Scope | None,
    paths: Sequence[Path],
    hints: Hints,
    options: Draft,
    *,
    approve: bool,
    dry_run: bool,
) -> ImportReport:
    context.authority.require_writer()
    if approve:
        context.authority.require_trusted("approve an import")
    target = context.resolve(named_scope)
    report = ImportReport(scope=target, dry_run=dry_run, approved=approve)
    # A file that cannot be read, or may not be imported, stops everything before a write.
    named = dict.fromkeys(file for path in paths for file in files_in(path))
    files = {path: read_file(path, hints, context.clock()) for path in named}
    run = ImportRun(approve, dry_run, options, set())
    contents = {path: file.note for path, file in files.items() if file.note is not None}
    files = {path: file for path, file in files.items() if path not in contents}
    groups = _place(context, report, files, target, named_scope is not None)
    if contents:
        from capsa.transfer.notes import import_notes

        import_notes(context, target, contents, run, report)
    total, done = sum(len(reading.items) for reading in files.values()), 0
    context.progress("Importing", done, total)
    for path, reading in files.items():
        for count in _store(context, report, run, path, reading, groups[path]):
            done += count
            context.progress("Importing", done, total)
    tidy_after_bulk_write(context.database, 0 if dry_run else report.stored)
    context.progress("Importing", total, total)
    order = {str(path): position for position, path in enumerate(files)}
    report.refused.sort(
        key=lambda refusal: (order.get(refusal.file, -1), refusal.table or "", refusal.line)
    )
    if approve and any("fact" in counts for counts in report.restored.values()):
        report.notes.append("Restored facts keep their own states: a candidate is still one.")
    if approve and any(item.needs_review for file in files.values() for item in file.items):
        report.notes.append("Rows marked candidate or stale were not approved: run `capsa review`.")
    if report.stored and files and (failure := context.embedder.hindrance):
        report.notes.append(f"Vectors will be filled in later. {failure.message}")
    return report


def _place(
    context: Context,
    report: ImportReport,
    files: dict[Path, Reading],
    target: Scope,
    is_named: bool,
) -> dict[Path, _Groups]:
    """Sort each file's items by scope, and check that every scope may be written."""
    groups = {
        path: _group(report, path, reading, target, is_named) for path, reading in files.items()
    }
    if is_named:
        _refuse_mixing(context, {i.person for f in files.values() for i in f.items}, target)
    for scope, model in chain(*groups.values()):
        context.authority.check_scope(scope)
        with context.database.read() as tx:
            scopes.require_on(tx, scope)
        if model not in (dict, CheckpointRecord):
            context.authority.require_owner("restore records with their own states")
            # They name other records by id, which could be in any scope.
            context.authority.refuse_end_user("restore records with their own states")
    if not is_named and any(item.person for file in files.values() for item in file.items):
        report.notes.append(
            "Each person's memories are in the scope of that end user. To reach them, add "
            "`--end-user ID` to a command; `capsa review --all-scopes` covers everyone."
        )
    return groups


def _group(
    report: ImportReport, path: Path, reading: Reading, target: Scope, is_named: bool
) -> _Groups:
    """A file of one scope goes into a named `target`; of several, only that one is taken."""
    report.files.append(
        ImportedFile(file=str(path), format=reading.format, items=len(reading.items))
    )
    report.notes += [f"{path}: {note}" for note in reading.notes]
    groups: _Groups = {}
    has_people = any(item.person for item in reading.items)
    for item in reading.items:
        scope = item.content.scope if isinstance(item.content, StoredRecord) else item.scope
        if isinstance(item.content, CapsaError):
            count_item(report, path, item, item.content)
        elif has_people and not (item.person or scope or is_named):
            problem = "has no user_id, though others have. Give it one, or import it by itself."
            count_item(report, path, item, bad_file(problem))
        else:
            if item.person and not (scope or is_named):
                scope = Scope.user(item.person)
            elif item.person and item.person != target.user_id and isinstance(item.content, dict):
                item.content["tags"] = [*item.content.get("tags", ()), _person_tag(item.person)]
            groups.setdefault((scope or target, type(item.content)), []).append(item)
    if not is_named:
        return groups
    own = {scope for scope, _ in groups}
    if len(own) > 1 and target not in own:
        raise CapsaError(
            Code.UNKNOWN_SCOPE,
            f"{path} holds {len(own)} scopes, and {target} is not one. Leave the scope out to "
            "restore them all.",
        )
    kept = target if len(own) > 1 else next(iter(own), None)
    report.other_scopes += sum(len(items) for (s, _), items in groups.items() if s != kept)
    return {(target, model): items for (s, model), items in groups.items() if s == kept}


def _store(
    context: Context,
    report: ImportReport,
    run: ImportRun,
    path: Path,
    reading: Reading,
    groups: _Groups,
) -> Iterator[int]:
    """Yields how many items each step dealt with."""
    for (scope, model), items in groups.items():
        context.resolve(scope, writing=not run.dry_run)
        # A preview writes nothing, so it can find clashes within a file only by seeing it whole.
        batches = list(batched(items, max(len(items), 1) if run.dry_run else BATCH))
        if not issubclass(model, StoredRecord):
            yield from StatementImport(context, report, scope, path, run).store(batches)
            continue
        records: list[list[Any]] = [[item.content for item in batch] for batch in batches]
        # The facts of a Capsa export keep the origins that they had.
        if model is FactRecord and reading.format != EXPORT:
            origin = origin_of(context, scope, path)
            for record in chain(*records):
                record.origin = origin
        verdicts = model.restore(context, scope, records, run.approve, run.dry_run)
        for batch in batches:
            for item in batch:
                count_item(report, path, item, next(verdicts), scope)
            yield len(batch)


def _person_tag(person: str) -> str:
    return _TAG + _name(person)


def _refuse_mixing(context: Context, people: Set[str | None], target: Scope) -> None:
    """A scope that is named takes the memories of one person."""
    if not any(people):
        return
    with context.database.read() as tx:
        rows = facts.in_scope(tx, scopes.id_of(tx, target))
        tags = (tag for row in rows if _TAG in row.tags for tag in tags_of(row))
        present = {tag for tag in tags if tag.startswith(_TAG)}
    everyone = present | {_person_tag(person) for person in (*people, target.user_id) if person}
    if len(everyone) > 1 and everyone != present:
        raise CapsaError(
            Code.CROSS_SCOPE_DENIED,
            f"That would put the memories of {len(everyone):,} people (by user_id) into {target}, "
            "so nothing was imported. Name another scope for each person's file, or leave the "
            "scope out to give each their own.",
        )


def _name(person: str) -> str:
    """An identifier that fits into a tag, and differs wherever the user ids do."""
    shown = safe_name(person)
    if shown == person and is_identifier(person) and len(person) <= _MAX_NAME:
        return person
    return f"{slug(shown, 24) or 'user'}-{sha256(ascii(person))[:12]}"
