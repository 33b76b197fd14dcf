"""Store the statements of one file through the governed path, as `add` would."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.core.text import fold
from capsa.records.facts import additions, updates
from capsa.records.facts.additions import Embeddings, Submission, new_texts, store, submit
from capsa.records.facts.drafts import Change, Draft
from capsa.records.facts.freshness import freshness_of
from capsa.records.facts.model import CANDIDATE, CURRENT, Outcome
from capsa.records.facts.sources import file_name
from capsa.store.tables.facts import FactRow
from capsa.transfer import earlier
from capsa.transfer.items import Item, Reading, Verdict
from capsa.transfer.report import PREVIEW_ITEMS, ImportReport, PreviewFact, count_item

_MAX_LABEL_BYTES = 240


class ImportRun(NamedTuple):
    """What the files of one import share."""

    approve: bool
    dry_run: bool
    # All that its notes say. A passage that moved from one to another has not gone.
    passages: set[str]
    # What a dry run has dealt with, since the store cannot tell.
    previewed: set[tuple[Scope, str]]
    notes: earlier.Notes


class _Entry(NamedTuple):
    item: Item
    draft: Draft
    submission: Submission


class _Checked(NamedTuple):
    entries: list[_Entry]
    refused: list[tuple[Item, CapsaError]]


def passages_of(reading: Reading) -> list[str]:
    contents = (item.content for item in reading.items if reading.is_notes)
    return [fold(fields["text"]) for fields in contents if isinstance(fields, dict)]


def origin_of(context: Context, scope: Scope, path: Path) -> str:
    """What `forget` knows the file by, however its path was spelt."""
    return file_name(context.tree_of(scope), Path(os.path.realpath(path)))


class StatementImport:
    def __init__(
        self,
        context: Context,
        report: ImportReport,
        scope: Scope,
        path: Path,
        reading: Reading,
        run: ImportRun,
    ) -> None:
        self.context, self.report, self.path, self.seen = context, report, path, run.previewed
        self.scope, self.run = scope, run
        self.label, in_tree = self._name(reading.is_notes)
        self.origin = origin_of(context, scope, path)
        self.is_watched = in_tree and reading.is_notes
        self.method = earlier.FROM_NOTES if reading.is_notes else "import"
        self.passages = run.passages if reading.is_notes else None
        self.gone: list[FactRow] = []
        self.edits: Mapping[str, FactRow] = {}
        self.is_same_document = in_tree
        if reading.is_notes:
            self._compare(passages_of(reading), run)

    def store(self, batches: Sequence[Sequence[Item]]) -> Iterator[int]:
        """Yields how many items each batch dealt with."""
        return additions.in_batches(self.context, batches, self._check, self._write)

    def finish(self) -> None:
        """Deal with what earlier imports stored and the file no longer says."""
        report, replaced = self.report, set(self.report.replaced)
        gone = [row for row in self.gone if row.memory_id not in replaced]
        states = (CANDIDATE, CURRENT) if report.approved else (CANDIDATE,)
        may_retire = self.is_same_document and self.context.authority.is_owner
        leaving = [row for row in gone if may_retire and row.state in states]
        if leaving and not report.dry_run:
            earlier.withdraw(self.context, self.scope, leaving)
        report.retired += [row.memory_id for row in leaving]
        report.outdated += [r.memory_id for r in gone if not (may_retire and r.state in states)]

    def _check(self, batch: Sequence[Item]) -> tuple[_Checked, list[str]]:
        checked = _Checked([], [])
        for item in batch:
            try:
                checked.entries.append(_Entry(item, *self._submit(item)))
            except CapsaError as error:
                checked.refused.append((item, error))
        if self.run.dry_run:
            return checked, []
        submissions = [entry.submission for entry in self._wanted(checked.entries)]
        return checked, new_texts(self.context, self.scope, submissions)

    def _write(self, checked: _Checked, embedded: Embeddings) -> int:
        report, wanted = self.report, self._wanted(checked.entries)
        for item, error in checked.refused:
            count_item(report, self.path, item, error)
        report.duplicates += len(checked.entries) - len(wanted)
        submissions = [s._replace(row=s.row._replace(origin=self.origin)) for _, _, s in wanted]
        outcomes = store(self.context, self.scope, submissions, embedded, dry_run=self.run.dry_run)
        for (item, draft, _), outcome in zip(wanted, outcomes, strict=True):
            count_item(report, self.path, item, self._settle(item, draft, outcome), self.scope)
        return len(checked.entries) + len(checked.refused)

    def _wanted(self, entries: list[_Entry]) -> list[_Entry]:
        texts = (entry.draft.required_text() for entry in entries)
        decided = earlier.set_aside(self.context, self.scope, texts, self.passages)
        return [
            entry
            for entry in entries
            if not decided or fold(entry.draft.required_text()) not in decided
        ]

    def _name(self, is_notes: bool) -> tuple[str, bool]:
        """How sources name the file, and whether it is in the working tree of the scope."""
        path = Path(os.path.abspath(self.path))  # noqa: PTH100
        tree = self.context.tree_of(self.scope)
        in_tree = bool(tree and tree.locate(path))
        # Many files are called CLAUDE.md, and an edit of one must not retire another's facts.
        name = file_name(tree, path) if in_tree or is_notes else file_name(None, Path(path.name))
        label = name.encode()[-_MAX_LABEL_BYTES:].decode(errors="ignore")
        return label, in_tree and label == name

    def _compare(self, texts: list[str], run: ImportRun) -> None:
        rows = run.notes.imported_from(self.label)
        self.gone = [row for row in rows if fold(row.text) not in run.passages]
        current = {fold(row.text) for row in rows if row.state == CURRENT}
        edits = earlier.edits(self.gone, [text for text in texts if text not in current])
        # A scratch file that is used again for other notes has nothing in common with itself.
        self.is_same_document |= bool(edits) or len(self.gone) < len(rows)
        if self.report.approved and self.context.authority.is_owner:
            self.edits = {text: row for text, row in edits.items() if row.state == CURRENT}

    def _submit(self, item: Item) -> tuple[Draft, Submission]:
        assert isinstance(item.content, dict)
        fields: dict[str, Any] = {**item.content, "imported": self.method}
        if "source" not in fields:
            fields |= {"source": f"{self.label}:{item.line}", "watch": self.is_watched}
        draft = Draft.parse(fields)
        # An edit enters as a candidate, and is then accepted in place of what it rewords.
        candidate = (
            not self.run.approve or item.needs_review or fold(draft.required_text()) in self.edits
        )
        if draft.quote and draft.watch:
            try:
                return draft, submit(self.context, self.scope, draft, candidate=candidate)
            except CapsaError:
                pass  # A passage that cannot be an anchor leaves the whole file to be watched.
        draft.quote = None
        return draft, submit(self.context, self.scope, draft, candidate=candidate)

    def _settle(self, item: Item, draft: Draft, outcome: Outcome) -> Verdict:
        report = self.report
        if self.run.dry_run:
            if (key := (self.scope, fold(draft.required_text()))) in self.seen:
                return "duplicate"
            self.seen.add(key)
            if outcome.is_written and len(report.preview) < PREVIEW_ITEMS:
                report.preview.append(
                    PreviewFact(source=outcome.row.source_ref, text=draft.required_text())
                )
        if outcome.status == "CONTRADICTION":
            return "contradiction"
        if (
            self.run.approve
            and not item.needs_review
            and self._awaits_approval(outcome.row)
            and self._approve(draft, outcome.row)
        ):
            report.confirmed += not outcome.is_written
        return "stored" if outcome.is_written else "duplicate"

    def _awaits_approval(self, row: FactRow) -> bool:
        if row.state == CANDIDATE:
            return row.contradiction_state != "UNRESOLVED" or fold(row.text) in self.edits
        # The file still says it, though it has moved or is laid out differently.
        follows_file = (
            self.is_watched and row.extraction_method == earlier.FROM_NOTES and row.watched_path
        )
        now = self.context.now()
        return bool(follows_file) and freshness_of(self.context, self.scope, row, now) == "stale"

    def _approve(self, draft: Draft, row: FactRow) -> bool:
        old = self.edits.get(fold(row.text)) if row.state == CANDIDATE else None
        if not self.run.dry_run:
            # Approving cannot change what a fact is about.
            grounds = draft.model_copy(update=dict.fromkeys(("subject", "memory_type", "tags")))
            request = Change.of(
                row, "ACCEPT" if old else "REVERIFY", grounds, replaces=old and old.memory_id
            )
            try:
                if not updates.update(self.context, self.scope, request).is_written:
                    return False
            except CapsaError as error:
                # A repeat of its text has approved it already, or a current fact is in the way.
                if error.code in (Code.VERSION_CONFLICT, Code.CONTRADICTION):
                    return False
                raise
        if old:
            self.report.replaced.append(old.memory_id)
        return True
