"""A sync that also takes in what teammates have shared."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, time
from itertools import chain, count
from pathlib import Path, PurePosixPath
from typing import Any

from capsa.capsules import Capsules
from capsa.core.errors import CapsaError
from capsa.core.worktree import WorkTree
from capsa.notes.plan import Followed
from capsa.notes.sharing import lineage
from capsa.notes.sharing.folder import Folder, SharedFile, earlier_keys
from capsa.notes.sharing.lineage import BY_SYNC, is_copy, is_live, key_of
from capsa.notes.sharing.records import SharedCapsule, SharedFact
from capsa.notes.sharing.share import changed_here
from capsa.notes.sync import NoteChange, Omission, Sync, SyncReport, Write, change_of
from capsa.records.capsules import bundles
from capsa.records.capsules.lifecycle import LIVE
from capsa.records.capsules.lifecycle import is_current as is_in_use
from capsa.records.capsules.model import TEXT_COLUMNS
from capsa.records.facts import revisions
from capsa.records.facts.additions import submit
from capsa.records.facts.drafts import Draft
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    SHARED,
    SHARED_FOLDER,
    WITHDRAWN,
    FreshnessPolicy,
    Provenance,
    is_current,
    is_shared_file,
    parse_policy,
)
from capsa.records.facts.paths import as_given
from capsa.records.facts.provenance import Source
from capsa.records.facts.sources import file_name, read_source
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, facts, scopes
from capsa.store.tables.capsules import CapsuleRow
from capsa.store.tables.facts import FactRow

_GONE = "The team's shared files no longer say so."


class TeamSync(Sync):
    _folder: Folder | None = None

    def find(
        self, tree: WorkTree, paths: Sequence[Path], *, is_everything: bool = False
    ) -> list[Followed]:
        names = {file_name(tree, path.resolve()) for path in paths}
        around = {SHARED_FOLDER, *map(str, PurePosixPath(SHARED_FOLDER).parents)}
        if is_everything or names & around or any(map(is_shared_file, names)):
            self._folder = self._shared
        return super().find(tree, paths, is_everything=is_everything)

    def run(self, files: Sequence[Followed]) -> SyncReport:
        """The notes come first, since a shared record may repeat or replace one of their facts."""
        report = super().run(files)
        if (folder := self._folder) is None:
            return report
        for name, error in folder.unreadable.items():
            self._omit(name, error)
        self._in_force = {
            file.record.key: file
            for file in reversed(folder.files)
            if file.record.key not in self._withdrawn
        }
        report.files |= {f.name: int(f.record.key in self._in_force) for f in folder.files}
        self._unread = folder.unreadable.keys()
        with self._context.database.read() as tx:
            scope_id = scopes.id_of(tx, self._scope)
            writes = list(self._fact_writes(tx, scope_id))
            held = {row: lineage.capsule_keys(tx, row) for row in capsules.in_scope(tx, scope_id)}
            kept = {r for r in held if r.status in LIVE or lineage.was_withdrawn_here(tx, r)}
        if writes:
            self._apply(writes)
        self._sync_capsules(held, kept)
        self._advise(folder)
        return report

    def _fact_writes(self, tx: Transaction, scope_id: int) -> Iterator[Write]:
        twins = lineage.by_key(tx, scope_id, [*self._in_force, *self._withdrawn])
        copies = filter(is_copy, facts.latest_by_method(tx, scope_id, SHARED))
        overruled = (row for key in self._withdrawn for row in twins[key])
        going = {
            row.memory_id: row
            for row in (*copies, *overruled)
            if is_live(row) and self._must_go(row)
        }
        self._leaving = set(going)
        by_origin = {row.origin: row for row in going.values() if is_copy(row)}
        self._taken: dict[object, FactRow] = {}
        for key, file in self._in_force.items():
            if isinstance(record := file.record, SharedFact):
                earlier = [row for other in sorted(earlier_keys(record)) for row in twins[other]]
                earlier += filter(None, [by_origin.get(file.name)])
                old = next((r for r in earlier if r.memory_id in going and is_current(r)), None)
                try:
                    writes = list(self._receive(tx, scope_id, file, twins[key], old))
                except CapsaError as error:
                    self._omit(file.name, error)
                    continue
                for write in writes:
                    if old and write.change and write.change.old_id:
                        # With approval it has gone with this write. Otherwise it waits, stale.
                        del going[old.memory_id]
                        if not is_current(write.appended[0]):
                            yield from self._hold_back(old)
                    yield write
        awaiting = {r.replaces for key in self._in_force for r in twins[key] if is_live(r)}
        for row in going.values():
            if self._approve or row.state == CANDIDATE:
                retired = self._next(row, "REVOKE", _GONE, state="REVOKED")
                yield Write(change_of("retired", row), [retired], [(row, None)])
                continue
            if row.memory_id not in awaiting:
                self._report.changes.append(change_of("stale", row))
            yield from self._hold_back(row)

    def _must_go(self, row: FactRow) -> bool:
        """The owner's word stands while the file is as it was when they edited or confirmed it."""
        key, seen = key_of(row), parse_policy(row.freshness).source_fingerprint
        if key in self._in_force or (row.state == CANDIDATE and not (row.note or is_copy(row))):
            return False
        if file := self._withdrawn.get(key):
            return not self._is_version(file.name, seen) or row.watched_path != file.name
        if {row.origin, SHARED_FOLDER} & self._unread:
            return False
        return row.watched_path != row.origin or not self._is_version(row.origin or "", seen)

    def _is_version(self, name: str, digest: str | None) -> bool:
        source = read_source(self._tree, name) if self._tree else None
        return bool(source and source.is_version(digest))

    def _receive(
        self,
        tx: Transaction,
        scope_id: int,
        file: SharedFile,
        twins: list[FactRow],
        old: FactRow | None,
    ) -> Iterator[Write]:
        own = next(filter(is_current, twins), None) or next(
            (row for row in twins if is_live(row) and is_copy(row)), None
        )
        decided = None if own else lineage.changed_here(tx, twins)
        if decided and decided.memory_id not in self._leaving:
            self._report.unchanged += 1
            return
        row = own._replace(**_columns(file)) if own and is_copy(own) else own
        if own and row and not (own.state == CANDIDATE and self._may_approve(tx, scope_id, row)):
            self._report.unchanged += 1
            self._report.waiting += own.state == CANDIDATE
            # A time to live is set by a revision, and stays as it is.
            if row != own and "ttl" not in (parse_policy(r.freshness).kind for r in (row, own)):
                yield Write(relocated=row)
            return
        # Neither an agent's proposal nor an earlier refusal that the files overtook keeps it out.
        self._leaving |= {twin.memory_id for twin in twins}
        row = row or self._candidate(file)._replace(replaces=old and old.memory_id)
        action = "approved" if own else "edited" if old else "added"
        if not (own or self._may_approve(tx, scope_id, row)):
            yield Write(change_of(action, row, old), [row])
            return
        current = self._current(old)
        if own:
            row = self._next(row, "ACCEPT" if old else "REVERIFY", **current)
        else:
            first = {"revision": 1, "parent_record_id": old and old.record_id}
            decision = self._decision("REPLACE") if old else None
            row = revisions.next_revision(row, row.created_at, **current | first, decision=decision)
        appended, superseded = [row], list[tuple[FactRow, str | None]]([(own, None)] if own else [])
        if old and old.note:
            # Not replaced, which would keep its item out for good: it may return on another branch.
            appended.append(self._next(old, "REVOKE", _GONE, state="REVOKED"))
        if old:
            superseded.append((old, None if old.note else row.memory_id))
        yield Write(change_of(action, row, old), appended, superseded)

    def _may_approve(self, tx: Transaction, scope_id: int, row: FactRow) -> bool:
        """One that contradicts a fact that stays is left for review."""
        if not self._approve:
            return False
        rivals = facts.current_on_subjects(tx, scope_id, [row.subject_key])
        rivals = [other for other in rivals if other.memory_id not in self._leaving]
        subject = row.subject_key, row.paths
        if any(revisions.clashes(row, r) for r in (*rivals, self._taken.get(subject)) if r):
            self._report.notes.append(
                f"{row.origin} contradicts a current fact. Decide on it in `capsa review`."
            )
            return False
        self._taken[subject] = row._replace(state=CURRENT)
        return True

    def _candidate(self, file: SharedFile) -> FactRow:
        record, context = file.record, self._context
        assert isinstance(record, SharedFact)
        day = record.date and min(datetime.combine(record.date, time(), UTC), context.clock())
        fields = record.model_dump(include={"text", "tags", "subject"})
        fields |= {"memory_type": record.type, "paths": as_given(record.paths), "source_time": day}
        row = submit(context, self._scope, Draft.parse(fields), candidate=True).row
        # As the file spells them, since they are part of its key.
        return row._replace(**_columns(file), paths=revisions.list_column(record.paths))

    def _hold_back(self, row: FactRow) -> Iterator[Write]:
        """Make it stale, so that it leaves search and comes up in review."""
        file = self._withdrawn.get(key_of(row))
        columns = _source(file.name if file else row.origin or "", WITHDRAWN)
        if is_copy(row) and row.expires_at is None:
            moved = row._replace(**columns)
            yield from [Write(relocated=moved)] if moved != row else []
        else:
            yield Write(None, [self._next(row, "REVERIFY", _GONE, **columns)], [(row, None)])

    def _sync_capsules(self, held: dict[CapsuleRow, list[str]], kept: set[CapsuleRow]) -> None:
        """`held` has the keys of each capsule. Those that are not `kept` went with their files."""
        for row, (key, *_) in held.items():
            origin = next(filter(is_shared_file, json.loads(row.source_refs)), None)
            is_orphan = origin and not (
                self._in_force.keys() & held[row] or {origin, SHARED_FOLDER} & self._unread
            )
            if row.status in LIVE and (key in self._withdrawn or is_orphan):
                self._withdraw_capsule(row, origin or self._withdrawn[key].name)
        known = {key: row for row in kept for key in held[row]}
        ids = {row.id for row in held}
        for key, file in self._in_force.items():
            if isinstance(record := file.record, SharedCapsule):
                try:
                    self._receive_capsule(file, record, known.get(key), ids)
                except CapsaError as error:
                    self._omit(file.name, error)

    def _withdraw_capsule(self, row: CapsuleRow, source: str) -> None:
        goes = self._approve or not is_in_use(row)
        self._capsule_change("retired" if goes else "stale", row.id, source, row.summary)
        if goes and not self._report.dry_run:
            Capsules(self._context).deprecate(row.id, _GONE, scope=self._scope, source=BY_SYNC)
        elif not goes:
            self._report.notes.append(
                f"The team has withdrawn the capsule {row.id}. It stays in use until "
                "`capsa sync --approve` or `capsa capsule deprecate`."
            )

    def _receive_capsule(
        self, file: SharedFile, record: SharedCapsule, row: CapsuleRow | None, ids: set[str]
    ) -> None:
        # One that has any event is the owner's to decide on from then.
        is_waiting = row and row.revision == 0 and file.name in json.loads(row.source_refs)
        if row and not (is_waiting and self._approve):
            self._report.unchanged += 1
            self._report.waiting += bool(is_waiting)
            return
        names = (f"{record.capsule_id[:190]}-{number}" for number in count(2))
        name = row.id if row else next(n for n in chain([record.capsule_id], names) if n not in ids)
        ids.add(name)
        if not (row or self._report.dry_run):
            bundle = bundles.CapsuleBundle(capsules=[self._dumped(file, record, name)])
            bundles.insert(self._context, self._scope, bundle, confirmed=False)
        if self._approve and not self._report.dry_run:
            Capsules(self._context).activate(name, scope=self._scope, source=BY_SYNC)
        self._capsule_change("approved" if row else "added", name, file.name, record.summary)

    def _dumped(self, file: SharedFile, record: SharedCapsule, name: str) -> bundles.DumpedCapsule:
        """Validated by a teammate's word, which nobody here has vouched for yet."""
        alike = {*TEXT_COLUMNS, "capsule_class", "knowledge_kind", "tags", "target_skills"}
        standing = record.model_dump(include={"evidence_confidence", "is_policy"})
        return bundles.DumpedCapsule(
            **record.model_dump(include=alike),
            id=name,
            bound_scenarios=record.scenarios,
            source_refs=[file.name],
            created_at=self._context.clock(),
            updated_at=self._context.clock(),
            baseline=bundles.Baseline(**standing, status="validated"),
        )

    def _capsule_change(self, action: str, name: str, source: str, text: str) -> None:
        fields = {"action": action, "id": name, "source": source, "text": text}
        self._report.changes.append(NoteChange.model_validate(fields))

    def _advise(self, folder: Folder) -> None:
        with self._context.database.read() as tx:
            changed = changed_here(tx, scopes.id_of(tx, self._scope), folder)
        if changed:
            self._report.notes.append(
                f"Shared records that you have replaced or retired: {len(changed):,}. "
                "`capsa share` writes that into their files."
            )
        direct = [
            (f.record.replaces[0], f.name) for f in self._in_force.values() if f.record.replaces
        ]
        counts = Counter(key for key, _ in direct)
        if rivals := sorted(name for key, name in direct if counts[key] > 1):
            self._report.notes.append(
                f"Several shared records replace the same one: {', '.join(rivals)}. "
                "Retire those that do not hold."
            )

    def _omit(self, name: str, error: CapsaError) -> None:
        self._report.omissions.append(
            Omission(file=name, reason=error.message, error_code=error.code)
        )


def _columns(file: SharedFile) -> dict[str, Any]:
    """A copy watches its file, unless it expires as the sharer's own fact does."""
    columns = _source(file.name, file.digest)
    if isinstance(file.record, SharedFact) and (own := file.record.freshness):
        policy = FreshnessPolicy(**dict(own))
        columns["freshness"] = policy.model_dump_json(exclude_none=True)
        columns["watched_path"] = policy.recheck_ref if policy.kind == "on_change" else None
    return columns


def _source(name: str, digest: str) -> dict[str, Any]:
    provenance = Provenance(
        source_class="file",
        source_ref=name.encode()[:256].decode(errors="ignore"),
        source_hash=digest,
        extraction_method=SHARED,
        review_ref="none",
    )
    reference = provenance.source_ref
    policy = FreshnessPolicy(kind="on_change", recheck_ref=reference, source_fingerprint=digest)
    return Source(provenance, policy, name).columns() | {"origin": name}
