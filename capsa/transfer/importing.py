"""Import files, accounting for every item. Each batch commits by itself, so a rerun resumes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.facts.storing import BATCH
from capsa.retrieval.tidying import tidy_after
from capsa.transfer.archive import KINDS
from capsa.transfer.checkpoint_records import CheckpointRecord
from capsa.transfer.earlier import Notes
from capsa.transfer.items import Hints, Item, Reading, Whole
from capsa.transfer.recognition import read_file
from capsa.transfer.report import FileSummary
from capsa.transfer.report import ImportReport as ImportReport
from capsa.transfer.statements import Run, StatementImport, passages_of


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
    total, done = sum(summary.items for summary in report.files), 0
    passages = {text for file in files for text in passages_of(file.reading)}
    run = Run(passages, set(), Notes(context, report.scope))
    context.progress("Importing", done, total)
    for file in files:
        for count in file.store(run):
            done += count
            context.progress("Importing", done, total)
    tidy_after(context.database, 0 if dry_run else report.stored)
    context.progress("Importing", total, total)
    order = {summary.file: position for position, summary in enumerate(report.files)}
    report.refused.sort(
        key=lambda refusal: (order[refusal.file], refusal.table or "", refusal.line)
    )
    if approve and any("fact" in counts for counts in report.restored.values()):
        report.notes.append("Restored facts keep their own states: a candidate is still one.")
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
        self.statements = [item for item in items if isinstance(item.content, dict)]
        self.wholes: dict[tuple[Scope, type[Whole]], list[Item]] = defaultdict(list)
        for item in items:
            if isinstance(item.content, CapsaError):
                report.count(path, item, item.content)
            elif isinstance(item.content, Whole):
                self.wholes[item.content.scope or report.scope, type(item.content)].append(item)
        if named:
            self._confine(named)
        for scope, model in self.wholes:
            context.authority.check_scope(scope)
            if model is not CheckpointRecord:
                context.authority.require_owner("restore records with their own states")

    def store(self, run: Run) -> Iterator[int]:
        """Yields how many items each step dealt with."""
        context, report = self.context, self.report
        if self.statements or self.reading.is_notes:
            job = StatementImport(context, report, self.path, self.reading, run)
            yield from job.store(list(self._batches(self.statements)))
            job.finish()
        for (scope, model), items in self.wholes.items():
            context.resolve(scope, writing=not report.dry_run)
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
        own = {scope for scope, _ in self.wholes}
        if len(own) > 1 and named not in own:
            raise CapsaError(
                Code.UNKNOWN_SCOPE,
                f"{self.path} holds {len(own)} scopes, and {named} is not one. Leave the scope out "
                "to restore them all.",
            )
        kept = named if len(own) > 1 else next(iter(own), None)
        self.report.other_scopes += sum(len(i) for (s, _), i in self.wholes.items() if s != kept)
        self.wholes = {(named, model): i for (s, model), i in self.wholes.items() if s == kept}
