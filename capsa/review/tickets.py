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
from capsa.records.facts.recheck import Change
from capsa.records.facts.sources import without_line
from capsa.records.facts.watch_list import stale_documents
from capsa.review.items import Backlog, Group, ItemKind
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, review, scopes
from capsa.store.tables.capsules import CapsuleRow, EventRow

KINDS: tuple[ItemKind, ...] = get_args(ItemKind)
_PROPOSERS = {
    "OWNER": "owner",
    "DELEGATED_AGENT": "agent",
    "AUTOMATION": "automation",
    "INGESTION_OPERATOR": "importer",
}


class Ticket(NamedTuple):
    kind: ItemKind
    id: str
    revision: int
    scope: Scope
    source: str
    proposed_by: str
    # For a stale fact, once it has been shown: what the owner was told.
    change: Change | None = None
    subject_key: int = 0

    @property
    def group(self) -> tuple[Scope, str, str]:
        return self.scope, self.source, self.proposed_by

    @property
    def is_candidate(self) -> bool:
        return self.kind in ("candidate", "contradiction")


class Wanted(NamedTuple):
    """Which part of the inbox a caller asks for."""

    scopes: Sequence[Scope]
    kinds: Sequence[str] = KINDS
    source: str | None = None
    by: str | None = None


def proposer(contributor_class: str, reference: str | None) -> str:
    name = _PROPOSERS.get(contributor_class, "unknown")
    return name if reference in (None, "local") else f"{name} {reference}"


def waiting(context: Context, wanted: Wanted) -> list[Ticket]:
    """By kind, then oldest first."""
    if not set(wanted.kinds) <= set(KINDS):
        raise CapsaError(Code.INVALID_ENUM, f"kind: must be one of {', '.join(KINDS)}.")
    tickets = []
    with context.database.read() as tx:
        for scope in wanted.scopes:
            if (known := scopes.find(tx, scope)) is None:
                continue
            tickets += [_ticket(scope, entry) for entry in review.candidates(tx, known.id)]
            if "stale" in wanted.kinds:
                stale = review.entries(tx, stale_documents(context, tx, scope, known))
                tickets += [_ticket(scope, entry, "stale") for entry in stale]
            if "capsule" in wanted.kinds:
                awaiting = capsules.awaiting_owner(tx, known.id)
                tickets += [_capsule_ticket(tx, scope, row) for row in awaiting]
    return sorted(_chosen(context, tickets, wanted), key=lambda ticket: KINDS.index(ticket.kind))


def decided(context: Context, wanted: Wanted, *, last: bool) -> list[Ticket]:
    """Approved and rejected candidates; with `last`, whatever the latest decision covered."""
    found: dict[Ticket, review.Entry] = {}
    with context.database.read() as tx:
        for scope in wanted.scopes:
            if known := scopes.find(tx, scope):
                entries = review.decided(tx, known.id, on_candidates=not last)
                found |= {_ticket(scope, entry): entry for entry in entries}
    tickets = _chosen(context, found, wanted)
    if not (last and tickets):
        return tickets
    # Clocks step back, so the store's order finds the latest. Its time only marks its companions.
    latest = max((found[ticket] for ticket in tickets), key=lambda entry: entry.document_id)
    return [ticket for ticket in tickets if found[ticket].created_at == latest.created_at]


def groups(tickets: Iterable[Ticket]) -> list[Group]:
    counts = Counter(ticket.group for ticket in tickets if ticket.is_candidate)
    return [
        Group(scope=scope, source=source, proposed_by=by, count=count)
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


def _capsule_ticket(tx: Transaction, scope: Scope, row: CapsuleRow) -> Ticket:
    origin = capsule_origin(json.loads(row.source_refs), events_to_decide(tx, row, 1))
    return Ticket("capsule", row.id, row.revision, scope, *origin)


def _ticket(scope: Scope, entry: review.Entry, kind: ItemKind | None = None) -> Ticket:
    return Ticket(
        kind or ("contradiction" if entry.contradiction_state == "UNRESOLVED" else "candidate"),
        entry.memory_id,
        entry.revision,
        scope,
        without_line(entry.source_ref),
        proposer(entry.contributor_class, entry.contributor_ref),
        subject_key=entry.subject_key,
    )


def _chosen(context: Context, tickets: Iterable[Ticket], wanted: Wanted) -> list[Ticket]:
    chosen = [ticket for ticket in tickets if ticket.kind in wanted.kinds]
    if (by := wanted.by) is not None:
        exact = [ticket for ticket in chosen if ticket.proposed_by == by]
        chosen = exact or [ticket for ticket in chosen if by in ticket.proposed_by.split()]
    if wanted.source is not None:
        named = _sources_named(context, wanted.source, {ticket.source for ticket in chosen})
        chosen = [ticket for ticket in chosen if ticket.source in named]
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
