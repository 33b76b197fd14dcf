"""Bring a project's memory in line with its notes. Each batch commits by itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

from pydantic import Field

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.core.worktree import WorkTree
from capsa.notes.discovery import find_notes, renamed
from capsa.notes.plan import Followed, Said, Step, plan
from capsa.notes.reader.items import folder_title
from capsa.notes.sharing.folder import Folder
from capsa.notes.sharing.records import fact_key
from capsa.recall.related import related
from capsa.records.facts import revisions
from capsa.records.facts.additions import BATCH, Embeddings, in_batches, submit
from capsa.records.facts.drafts import Draft
from capsa.records.facts.duplicates import identity, stored_twins
from capsa.records.facts.freshness import has_changed
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    FROM_NOTES,
    Decision,
    MemoryType,
    RelatedFact,
    UpdateMode,
    is_shared_file,
    place_of,
    tags_of,
)
from capsa.records.facts.note_items import file_of, source_at
from capsa.records.facts.sources import file_name, read_source
from capsa.retrieval.index.writer import stored_embeddings, tidy_after_bulk_write
from capsa.store.backend import Transaction
from capsa.store.tables import facts, scopes
from capsa.store.tables.facts import FactRow

_TYPES: dict[str, MemoryType] = {"rule": "WORKFLOW_RULE", "decision": "DECISION_RATIONALE"}
_GONE = "Its note no longer says so."
_DEAD = "Its decision record is superseded, rejected or deprecated."


class NoteChange(Model):
    """One difference between the notes and memory."""

    # edited: `text` is the new wording of `old_id`. archived: a dead decision went to the history.
    # stale: nothing says it any more, and it waits for review.
    action: Literal["added", "edited", "approved", "moved", "retired", "archived", "stale"]
    id: str
    source: str
    text: str
    old_id: str | None = omitted_when_none()
    old_text: str | None = omitted_when_none()


class Omission(Model):
    """A file, or a part of one, that did not become a fact."""

    file: str
    line: int | None = None
    reason: str
    # Set where it should have become one, but was refused or could not be read.
    error_code: Code | None = omitted_when_none()


class SyncReport(Model):
    """What a sync changed, or in a dry run would change."""

    status: str = "OK"
    scope: Scope
    dry_run: bool
    approved: bool
    # Each note that was read, with the number of its items.
    files: dict[str, int] = Field(default_factory=dict)
    changes: list[NoteChange] = Field(default_factory=list)
    # Items that memory holds already, or that the owner has set aside.
    unchanged: int = 0
    # Of those, the ones that are still candidates.
    waiting: int = 0
    # Added facts that probably update or repeat current ones. A dry run finds none.
    related: list[RelatedFact] = Field(default_factory=list)
    omissions: list[Omission] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)

    @property
    def is_in_line(self) -> bool:
        """Whether current memory said what the notes say, before anything was changed."""
        return not (self.changes or self.waiting)


class Write(NamedTuple):
    """What one step does to the store."""

    change: NoteChange | None = None
    # New revisions. All but a first one repeat the text of a row in `superseded`.
    appended: Sequence[FactRow] = ()
    superseded: Sequence[tuple[FactRow, str | None]] = ()
    relocated: FactRow | None = None


def sync(
    kind: "type[Sync]",
    context: Context,
    scope: Scope | None,
    paths: Sequence[Path],
    *,
    approve: bool,
    dry_run: bool,
) -> SyncReport:
    """Without `paths`: the usual notes, and all that were ever named."""
    scope = context.resolve(scope)
    context.authority.require_owner("sync notes")
    context.authority.refuse_end_user("sync notes")
    if (tree := context.tree_of(scope)) is None or not (tree.root / ".git").exists():
        raise CapsaError(
            Code.UNKNOWN_PROJECT_ID,
            "Sync follows the notes of a git repository, in that repository's project. Run it "
            "there, or use `capsa import` for other files.",
        )
    job = kind(context, scope, approve=approve, dry_run=dry_run)
    return job.run(job.find(tree, paths, is_everything=not paths))


class Sync:
    def __init__(
        self,
        context: Context,
        scope: Scope,
        *,
        approve: bool,
        dry_run: bool,
        options: Draft | None = None,
    ) -> None:
        """`options` has a type and tags for the new facts."""
        # One time for all of it is what lets `undo --last` take it back as a whole.
        now = context.clock()
        context = replace(context, clock=lambda: now)
        self._context, self._scope, self._options = context, scope, options or Draft()
        self._approve, self._tree = approve, context.tree_of(scope)
        self._report = SyncReport(scope=scope, dry_run=dry_run, approved=approve)
        # By file, the hash of each one that this run has seen; empty where it is followed no more.
        self._covered: dict[str, str] = {}
        # Known once the steps are: scratch files, and the facts that have a new wording or must go.
        self._unrelated: set[str] = set()
        self._proposed: set[str | None] = set()
        self._leaving: set[str] = set()
        self._added: list[FactRow] = []
        self._shared = Folder(self._tree) if self._tree else None
        # By key, the records that the team has replaced or retired, a note's items among them.
        self._withdrawn = self._shared.withdrawn() if self._shared else {}
        with context.database.read() as tx:
            scopes.require_on(tx, scope)
            known = scopes.find(tx, scope)
            self._rows = facts.latest_by_method(tx, known.id, FROM_NOTES) if known else []
        self._by_id = {row.memory_id: row for row in self._rows}

    def find(
        self, tree: WorkTree, paths: Sequence[Path], *, is_everything: bool = False
    ) -> list[Followed]:
        """Read the notes at `paths` in the working tree, and those that they include."""
        stored = {row.watched_path for row in self._rows if row.watched_path}
        named = [file_name(tree, path.resolve()) for path in paths]
        for name in named:
            if not (tree.root / name).exists() and not any(_holds(name, file) for file in stored):
                raise CapsaError(Code.INVALID_FILE, f"{name} does not exist.")
        remembered = self._remembered(tree)
        given = sorted(remembered) if is_everything else named
        found = find_notes(tree.root, given, is_default=is_everything)
        self._report.omissions += [Omission(file=file, reason=why) for file, why in found.skipped]
        self._report.omissions += [
            Omission(file=file, reason=why, error_code=Code.INVALID_FILE)
            for file, why in found.unreadable
        ]
        in_reach = (f for f in stored if is_everything or any(_holds(name, f) for name in named))
        unread = {file for file, _ in found.unreadable}
        self._covered |= {file: "" for file in in_reach if file not in unread}
        known = {*remembered, *named}
        return [
            Followed(
                file.path,
                file.note,
                file.digest,
                inherited=file.inherited,
                given=next((name for name in _enclosing(file.path) if name in known), None),
            )
            for file in found.files
            if not is_shared_file(file.path)
        ]

    def run(self, files: Sequence[Followed]) -> SyncReport:
        report = self._report
        self._covered |= {file.name: file.digest for file in files}
        for file in files:
            report.files[file.name] = len(file.note.items)
            report.omissions += [
                Omission(file=file.name, line=line, reason=why) for line, why in file.note.skipped
            ]
            report.omissions += [
                Omission(file=file.name, line=line, reason=why, error_code=code)
                for line, code, why in file.note.refused
            ]
        steps, report.unchanged = plan(files, self._rows, lambda row: file_of(row) in self._covered)
        self._unrelated = _unrelated(files, steps)
        self._proposed = {s.row.replaces for s in steps if s.action == "keep" and s.row}
        self._leaving = {s.row.memory_id for s in steps if s.action != "keep" and s.row}
        self._apply([write for step in steps for write in self._writes(step)])
        return report

    def _apply(self, writes: list[Write]) -> None:
        context, report = self._context, self._report
        batches, earlier = list(batched(writes, BATCH)), len(report.changes)
        if report.dry_run:
            done: Iterator[list[Write]] = (self._check(batch)[0] for batch in batches)
        else:
            context.resolve(self._scope, writing=bool(batches))
            done = in_batches(context, batches, self._check, self._commit)
        for number, batch in enumerate(done, 1):
            report.changes += [write.change for write in batch if write.change]
            context.progress("Syncing", min(number * BATCH, len(writes)), len(writes))
        made = () if report.dry_run else report.changes[earlier:]
        new = sum(change.action in ("added", "edited") for change in made)
        tidy_after_bulk_write(context.database, new)
        report.related = related(context, self._scope, self._added)
        if new and (failure := context.embedder.hindrance):
            report.notes.append(f"Vectors will be filled in later. {failure.message}")

    def _remembered(self, tree: WorkTree) -> set[str]:
        """The paths that were named before, under the names that git has for them now."""
        names = {
            place.given if (place := place_of(row.note)) else row.watched_path
            for row in self._rows
            if row.watched_path
        }
        missing = {name for name in names if name and not (tree.root / name).exists()}
        present = {name for name in names - missing if name and tree.locate(name)}
        return present | set(renamed(tree.root, missing))

    def _writes(self, step: Step) -> Iterator[Write]:
        action, said, row, reworded = step
        try:
            if said is None:
                assert row is not None
                yield from self._drop(row)
            elif action == "keep":
                assert row is not None
                yield from self._keep(said, row)
            elif self._withdrawn and (
                fact_key(said.item.text, said.file.note.applies_to) in self._withdrawn
            ):
                self._report.unchanged += 1
                yield from self._drop(row) if row else ()
            elif action == "add" or self._context.authority.is_trusted:
                yield from self._add(said, row, reworded, is_dead=action == "archive")
        except CapsaError as error:
            assert said is not None
            where = {"file": said.file.name, "line": said.item.line, "error_code": error.code}
            self._report.omissions.append(Omission(**where, reason=error.message))
            yield from self._drop(row) if row else ()

    def _keep(self, said: Said, row: FactRow) -> Iterator[Write]:
        moved = row._replace(**_columns(said, row.text))
        is_elsewhere = file_of(row) != said.file.name
        if not self._context.authority.is_trusted or (is_elsewhere and self._stays_put(row)):
            moved, is_elsewhere = row, False
        if row.state == CANDIDATE and self._approve:
            old = self._by_id.get(row.replaces or "")
            old = old if old and old.memory_id in self._leaving and old.state == CURRENT else None
            approved = self._next(moved, "ACCEPT" if old else "REVERIFY", **self._current(old))
            superseded = [(row, None), *([(old, row.memory_id)] if old else [])]
            yield Write(change_of("approved", approved, old), [approved], superseded)
            return
        self._report.unchanged += not is_elsewhere
        self._report.waiting += row.state == CANDIDATE
        if moved != row:
            yield Write(change_of("moved", moved) if is_elsewhere else None, relocated=moved)

    def _stays_put(self, row: FactRow) -> bool:
        """Whether a file that this run has not read still says it too."""
        if file_of(row) in self._covered:
            return False
        source = (
            read_source(self._tree, row.watched_path) if self._tree and row.watched_path else None
        )
        return not row.watched_path or not has_changed(row, source)

    def _add(
        self, said: Said, old: FactRow | None, reworded: FactRow | None, *, is_dead: bool
    ) -> Iterator[Write]:
        context, item, day = self._context, said.item, said.file.note.date
        text, earlier = item.text, reworded or old
        kind = reworded.memory_type if reworded else _TYPES.get(item.kind)
        if reworded:
            text = reworded.text
            if (title := folder_title(file_of(reworded))) and text.startswith(title):
                text = (folder_title(said.file.name) + text.removeprefix(title)).lstrip(" >:")
        draft = Draft.parse(
            {
                "text": text,
                "memory_type": self._options.memory_type or kind,
                "tags": self._options.tags or (earlier and tags_of(earlier)),
                "metadata": earlier and earlier.metadata,
                "source_time": day and min(datetime.combine(day, time(), UTC), context.clock()),
            }
        )
        is_current = self._approve and not is_dead and (old is None or context.authority.is_owner)
        row = submit(context, self._scope, draft, candidate=not is_current).row
        row = row._replace(**_columns(said, row.text))
        if is_dead:
            row = row._replace(state="REVOKED", decision=self._decision("REVOKE", _DEAD))
            yield Write(change_of("archived", row), [row])
        elif old is None and reworded and reworded.text == text and not reworded.superseded_at:
            # The same fact again, so that forgetting it leaves no copy to come back.
            state = self._current(None) if is_current else {"state": CANDIDATE, "replaces": None}
            row = self._next(reworded, "REVERIFY", **state | _columns(said, text))
            row = (
                row if is_current else row._replace(verified_by="UNVERIFIED", last_verified_at=None)
            )
            yield Write(change_of("added", row), [row], [(reworded, None)])
        elif old is None:
            # A decision, so that it can be undone.
            row = row._replace(decision=self._decision("REVERIFY")) if is_current else row
            yield Write(change_of("added", row), [row])
        elif is_current:
            lineage: dict[str, Any] = {
                "parent_record_id": old.record_id,
                "decision": self._decision("REPLACE"),
            }
            row = row._replace(**self._current(old) | lineage)
            yield Write(change_of("edited", row, old), [row], [(old, row.memory_id)])
        else:
            yield Write(change_of("edited", row, old), [row._replace(replaces=old.memory_id)])
            yield from self._mark_seen(old)

    def _drop(self, row: FactRow) -> Iterator[Write]:
        if row.memory_id in self._proposed:
            yield from () if self._approve else self._mark_seen(row)
        elif (
            self._context.authority.is_owner
            and (self._approve or row.state == CANDIDATE)
            and file_of(row) not in self._unrelated
        ):
            retired = self._next(row, "REVOKE", _GONE, state="REVOKED")
            yield Write(change_of("retired", row), [retired], [(row, None)])
        else:
            self._report.changes.append(change_of("stale", row))
            yield from self._mark_seen(row)

    def _mark_seen(self, row: FactRow) -> Iterator[Write]:
        """So that searches stop saying that its file has changed since the last sync."""
        place, seen = place_of(row.note), self._covered[file_of(row)]
        if place and place.synced != seen and self._context.authority.is_trusted:
            note = place.model_copy(update={"synced": seen}).model_dump_json()
            yield Write(relocated=row._replace(note=note))

    def _current(self, old: FactRow | None) -> dict[str, Any]:
        return {
            "state": CURRENT,
            "verified_by": self._context.authority.require_trusted("approve").verified_by,
            "last_verified_at": self._context.now(),
            "supersedes": old and old.memory_id,
        }

    def _next(
        self, row: FactRow, mode: UpdateMode, reason: str | None = None, **columns: object
    ) -> FactRow:
        decision = self._decision(mode, reason)
        return revisions.next_revision(row, self._context.now(), decision=decision, **columns)

    def _decision(self, mode: UpdateMode, reason: str | None = None) -> str:
        by = self._context.authority.contributor
        return Decision(mode=mode, by=by, reason=reason, by_sync=True).model_dump_json()

    def _check(self, batch: list[Write]) -> tuple[list[Write], list[str]]:
        """The writes that still apply, and the texts that they need encoded."""
        with self._context.database.read() as tx:
            known = scopes.find(tx, self._scope)
            wanted = self._applicable(tx, known.id if known else 0, batch)
        self._report.unchanged += sum(map(_is_new, batch)) - sum(map(_is_new, wanted))
        new = ((row, _is_new(write)) for write in wanted for row in write.appended)
        return wanted, [row.text for row, is_new in new if is_new or row.revision == 1]

    def _applicable(self, tx: Transaction, scope_id: int, batch: list[Write]) -> list[Write]:
        """Another process may have decided on a fact meanwhile, or stored the same text."""
        touched = {row.document_id for write in batch for row in _touched(write)}
        latest = {r.document_id for r in facts.by_documents(tx, touched) if r.superseded_at is None}
        new = [write.appended[0] for write in batch if _is_new(write)]
        held = {
            key
            for key, twins in stored_twins(tx, scope_id, new).items()
            if any(row.state != "REVOKED" and row.memory_id not in self._leaving for row in twins)
        }
        wanted = []
        for write in batch:
            if not all(row.document_id in latest for row in _touched(write)):
                continue
            if not (_is_new(write) and identity(write.appended[0]) in held):
                wanted.append(write)
                held.update([identity(write.appended[0])] if _is_new(write) else [])
            elif write.superseded and write.superseded[0][0].state == CURRENT:
                # Its new wording is a fact already, so the old one simply goes.
                wanted += self._drop(write.superseded[0][0])
        return wanted

    def _commit(self, batch: list[Write], embedded: Embeddings) -> list[Write]:
        if not batch:
            return batch
        with revisions.writing(self._context, self._scope) as writer:
            batch = self._applicable(writer.tx, writer.scope.id, batch)
            leaving = [entry for write in batch for entry in write.superseded]
            copied = stored_embeddings(writer.tx, [row.document_id for row, _ in leaving])
            for row, replaced_by in leaving:
                writer.supersede(row, replaced_by)
            writer.relocate([write.relocated for write in batch if write.relocated])
            embeddings = {row.text: copied.get(row.document_id) for row, _ in leaving} | embedded
            rows = writer.append([row for write in batch for row in write.appended], embeddings)
        added = {w.change.id for w in batch if w.change and w.change.action == "added"}
        self._added += [row for row in rows if row.memory_id in added]
        return batch


def _columns(said: Said, text: str) -> dict[str, Any]:
    file, item = said.file, said.item
    context = item.text.removesuffix(item.statement)
    return source_at(file.name, said.place, file.digest, is_watched=file.is_watched).columns() | {
        "origin": file.name,
        "paths": revisions.list_column(file.note.applies_to),
        "context_length": len(context) if text.startswith(context) else 0,
    }


def change_of(action: str, row: FactRow, old: FactRow | None = None) -> NoteChange:
    before = {"old_id": old.memory_id, "old_text": old.text} if old else {}
    fields = {"action": action, "id": row.memory_id, "source": row.source_ref, "text": row.text}
    return NoteChange.model_validate(fields | before)


def _is_new(write: Write) -> bool:
    is_added = bool(write.change and write.change.action == "added")
    return is_added or any(row.revision == 1 and row.state != "REVOKED" for row in write.appended)


def _touched(write: Write) -> list[FactRow]:
    return [write.relocated] if write.relocated else [row for row, _ in write.superseded]


def _unrelated(files: Sequence[Followed], steps: Sequence[Step]) -> set[str]:
    """Files outside the tree that have nothing in common with their last import: scratch files."""
    kept = {said.file.name for _, said, row, _ in steps if said and row}
    return {file.name for file in files if not file.is_watched} - kept


def _enclosing(file: str) -> list[str]:
    return [file, *map(str, PurePosixPath(file).parents)]


def _holds(name: str, file: str) -> bool:
    return name in _enclosing(file)
