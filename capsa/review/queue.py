"""Find what awaits a decision, without loading it: an inbox may hold a whole import."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, get_args

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.records.capsules.lookup import events_to_decide
from capsa.records.capsules.model import CapsuleEvent
from capsa.records.facts.recheck import Staleness
from capsa.records.facts.sources import without_line
from capsa.records.facts.watch_list import stale_documents
from capsa.review.model import Backlog, InboxKind, SourceGroup
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, review, scopes
from capsa.store.tables.capsules import CapsuleRow, EventRow
from capsa.store.tables.scopes import ScopeRow

KINDS: tuple[InboxKind, ...] = get_args(InboxKind)
_PROPOSERS = {
    "OWNER": "owner",
    "DELEGATED_AGENT": "agent",
    "AUTOMATION": "automation",
    "INGESTION_OPERATOR": "importer",
}


class QueueEntry(NamedTuple):
    kind: InboxKind
    id: str
    revision: int
    scope: Scope
    source: str
    proposed_by: str
    # For a stale fact, once it has been shown: what the owner was told.
    change: Staleness | None = None
    subject_key: int = 0
    # The fact that it would take the place of.
    replaces: str | None = None

    @property
    def group(self) -> tuple[Scope, str, str]:
        return self.scope, self.source, self.proposed_by

    @property
    def is_candidate(self) -> bool:
        return self.kind in ("candidate", "contradiction")


class InboxFilter(NamedTuple):
    """Which part of the inbox a caller asks for."""

    scopes: Sequence[Scope]
    kinds: Sequence[str] = KINDS
    source: str | None = None
    by: str | None = None


def proposer(contributor_class: str, reference: str | None) -> str:
    name = _PROPOSERS.get(contributor_class, "unknown")
    return name if reference in (None, "local") else f"{name} {reference}"


def waiting(context: Context, wanted: InboxFilter) -> list[QueueEntry]:
    """By kind, then oldest first."""
    if not set(wanted.kinds) <= set(KINDS):
        raise CapsaError(Code.INVALID_ENUM, f"must be one of {', '.join(KINDS)}.", field="kind")
    entries = []
    with context.database.read() as tx:
        for scope in wanted.scopes:
            if (known := scopes.find(tx, scope)) is None:
                continue
            entries += [_entry(scope, row) for row in review.candidates(tx, known.id)]
            if not {"stale", "flag"}.isdisjoint(wanted.kinds):
                entries += _in_doubt(context, tx, scope, known)
            if "capsule" in wanted.kinds:
                awaiting = capsules.awaiting_owner(tx, known.id)
                entries += [_capsule_entry(tx, scope, row) for row in awaiting]
    return sorted(_chosen(context, entries, wanted), key=lambda entry: KINDS.index(entry.kind))


def decided(context: Context, wanted: InboxFilter, *, last: bool) -> list[QueueEntry]:
    """Approved and rejected candidates; with `last`, whatever the latest decision covered."""
    found: dict[QueueEntry, review.ReviewRow] = {}
    with context.database.read() as tx:
        for scope in wanted.scopes:
            if known := scopes.find(tx, scope):
                rows = review.decided(tx, known.id, on_candidates=not last)
                found |= {_entry(scope, row): row for row in rows}
    entries = _chosen(context, found, wanted)
    if not (last and entries):
        return entries
    # Clocks step back, so the store's order finds the latest. Its time only marks its companions.
    latest = max((found[entry] for entry in entries), key=lambda row: row.document_id)
    return [entry for entry in entries if found[entry].created_at == latest.created_at]


def groups(entries: Iterable[QueueEntry]) -> list[SourceGroup]:
    counts = Counter(entry.group for entry in entries if entry.is_candidate)
    return [
        SourceGroup(scope=scope, source=source, proposed_by=by, count=count)
        for (scope, source, by), count in counts.most_common()
    ]


def elsewhere(context: Context, covered: Sequence[Scope]) -> list[Backlog]:
    skipped = set(covered)
    with context.database.read() as tx:
        backlogs = [
            Backlog(scope=scope, count=review.count_waiting(tx, scope_id))
            for scope_id, scope in scopes.all_scopes(tx).items()
            if scope not in skipped and context.authority.permits(scope)
        ]
    return [backlog for backlog in backlogs if backlog.count]


def capsule_origin(
    references: list[str], events: Sequence[CapsuleEvent | EventRow]
) -> tuple[str, str]:
    """A capsule's source, and who recorded the last of the events to decide on."""
    actor = events[-1].actor if events else ""
    return ", ".join(references) or "its own events", proposer(actor, None)


def _in_doubt(context: Context, tx: Transaction, scope: Scope, known: ScopeRow) -> list[QueueEntry]:
    """Stale and flagged facts. One that a candidate would replace is decided with that."""
    stale = stale_documents(context, tx, scope, known)
    ids = stale.union(review.flagged(tx, known.id))
    ids = ids and ids.difference(review.awaiting_replacement(tx, known.id))
    reporters = {
        flag.document_id: proposer(flag.contributor_class, flag.contributor_ref)
        for flag in review.flags_of(tx, ids - stale)
    }
    return [
        _entry(scope, row, "stale")
        if row.document_id in stale
        else _entry(scope, row, "flag")._replace(proposed_by=reporters[row.document_id])
        for row in review.entries(tx, ids)
    ]


def _capsule_entry(tx: Transaction, scope: Scope, row: CapsuleRow) -> QueueEntry:
    origin = capsule_origin(json.loads(row.source_refs), events_to_decide(tx, row, 1))
    return QueueEntry("capsule", row.id, row.revision, scope, *origin)


def _entry(scope: Scope, row: review.ReviewRow, kind: InboxKind | None = None) -> QueueEntry:
    return QueueEntry(
        kind or ("contradiction" if row.contradiction_state == "UNRESOLVED" else "candidate"),
        row.memory_id,
        row.revision,
        scope,
        without_line(row.source_ref),
        proposer(row.contributor_class, row.contributor_ref),
        subject_key=row.subject_key,
        replaces=None if kind else row.replaces,
    )


def _chosen(
    context: Context, entries: Iterable[QueueEntry], wanted: InboxFilter
) -> list[QueueEntry]:
    chosen = [entry for entry in entries if entry.kind in wanted.kinds]
    if (by := wanted.by) is not None:
        exact = [entry for entry in chosen if entry.proposed_by == by]
        chosen = exact or [entry for entry in chosen if by in entry.proposed_by.split()]
    if wanted.source is not None:
        named = _sources_named(context, wanted.source, {entry.source for entry in chosen})
        chosen = [entry for entry in chosen if entry.source in named]
    return chosen


def _sources_named(context: Context, typed: str, sources: set[str]) -> set[str]:
    """The sources that `typed` stands for: as the inbox shows one, or as a file or folder."""
    if typed in sources or not typed.strip():
        return sources & {typed}
    path = Path(os.path.realpath(typed))
    spellings = [path.as_posix(), Path(typed).as_posix()]
    if (tree := context.worktree()) and path.is_relative_to(tree.root):
        spellings.insert(0, path.relative_to(tree.root).as_posix())
    # A file from outside the project is known by its name alone.
    spellings += [path.name] if os.path.isfile(path) and len(spellings) == 2 else []  # noqa: PTH113
    for spelling in spellings:
        if found := {s for s in sources if s == spelling or s.startswith(f"{spelling}/")}:
            return found
    return set()
