"""Read capsules: one with its whole story, a list, the counts, or what awaits the owner."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Literal

from capsa.context import Context
from capsa.core.fields import Model
from capsa.core.scope import Scope
from capsa.records.capsules import evidence, lifecycle, model, relations
from capsa.records.capsules.model import Capsule, CapsuleEvent, CapsuleLink, CaseCard, Spore
from capsa.records.capsules.observations import CASES, SPORES
from capsa.records.capsules.reader import CapsuleReader, reading
from capsa.records.capsules.requests import CapsuleSelector
from capsa.records.capsules.writer import label_groups
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, documents, observations, scopes
from capsa.store.tables.capsules import CapsuleRow, EventRow

_CAUSES = {
    evidence.SUCCESS: ("success", "successes"),
    evidence.FAILURE: ("failure", "failures"),
    evidence.COUNTEREXAMPLE: ("counterexample", "counterexamples"),
}
_PENDING_EVENTS = 20


class MetricHistory(Model):
    """One of a capsule's five metrics, and how it came to its value."""

    value: float
    start: float
    # How far each cause has moved it: an event type, or "age".
    changes: dict[str, float]
    explanation: str


class NextStatus(Model):
    """The status above a capsule's own, and what the capsule lacks for it."""

    status: str
    missing: list[str]


class CapsuleCard(Model):
    """A capsule with everything that led to it."""

    capsule: Capsule
    events: list[CapsuleEvent]
    links: list[CapsuleLink]
    spores: list[Spore]
    cases: list[CaseCard]
    metrics: dict[str, MetricHistory]
    # The ids of counterexamples and reported failures that the owner set aside.
    dismissed: list[int]
    next: NextStatus | None

    def __repr__(self) -> str:
        return f"<CapsuleCard of {self.capsule!r}>"


class PendingCapsule(Model):
    """A decision for the owner.

    counterexample: `acknowledge` or `dismiss` it, with any reported failures. successes: `confirm`
    them, or `reject` the capsule; if it is active, `dismiss` them. activation: `activate` the
    capsule, once nothing is `missing`. proposal: `confirm` an agent's new capsule, or `reject` it.
    """

    needs: Literal["counterexample", "successes", "activation", "proposal"]
    capsule: Capsule
    # The latest of the events to decide on.
    events: list[CapsuleEvent]
    missing: list[str]


class CapsuleStats(Model):
    """The counts of one scope."""

    capsules: int
    by_status: dict[str, int]
    spores_pending: int
    events: int
    links: int
    cases_pending: int
    scope: Scope


def card(reader: CapsuleReader, row: CapsuleRow) -> CapsuleCard:
    tx, events = reader.tx, capsules.events(reader.tx, row.scope_id, row.id)
    return CapsuleCard(
        capsule=reader.present(row),
        events=[model.to_event(event) for event in events],
        links=[model.to_link(link) for link in capsules.links_of(tx, row.scope_id, row.id)],
        spores=SPORES.select(tx, row.scope_id, consumed_by=row.id)[::-1],
        cases=CASES.select(tx, row.scope_id, consumed_by=row.id)[::-1],
        metrics=_explain(row, events, reader.now),
        dismissed=sorted(evidence.dismissed(events)),
        next=_next_status(tx, row),
    )


def _explain(row: CapsuleRow, events: Sequence[EventRow], now: int) -> dict[str, MetricHistory]:
    start = before = evidence.at_start(row)
    counts: Counter[tuple[str, str]] = Counter()
    changes: dict[str, dict[str, float]] = {name: {} for name in evidence.METRICS}
    for event, after in evidence.history(row, events):
        for name, moved in changes.items():
            if step := getattr(after, name) - getattr(before, name):
                moved[event.event_type] = round(moved.get(event.event_type, 0) + step, 4)
                counts[name, event.event_type] += 1
        before = after
    origin = "imported at" if events and events[0].actor == evidence.IMPORTED else "started at"
    metrics = {}
    for name, moved in changes.items():
        value = getattr(row, name)
        parts = [f"{origin} {getattr(start, name):.2f}"]
        for cause, step in moved.items():
            count = counts[name, cause]
            parts.append(f"{step:+.2f} from {count:,} {_CAUSES[cause][count != 1]}")
        if name == "freshness":
            value = evidence.freshness(row, now)
            moved["age"] = round(value - row.freshness, 4)
            days = max(now - row.evidence_at, 0) // evidence.DAY
            age = {0: "today", 1: "1 day ago"}.get(days, f"{days:,} days ago")
            parts.append(f"last evidence {age}; halves every {evidence.HALF_LIFE_DAYS} days")
        metrics[name] = MetricHistory(
            value=value, start=getattr(start, name), changes=moved, explanation=", ".join(parts)
        )
    return metrics


def list_capsules(
    tx: Transaction, searched: Sequence[Scope], selector: CapsuleSelector, now: int
) -> list[Capsule]:
    labels, limit = label_groups(selector), selector.limit or 2**62
    rows = {
        scope: capsules.in_scope(tx, scopes.id_of(tx, scope), labels, limit) for scope in searched
    }
    lists = [[model.to_capsule(row, scope, now) for row in rows[scope]] for scope in searched]
    # Scopes share no order but their dates. A merge keeps each one's own.
    return list(heapq.merge(*lists, key=lambda item: item.updated_at, reverse=True))[:limit]


def pending(reader: CapsuleReader) -> list[PendingCapsule]:
    return [_pending(reader, row) for row in capsules.awaiting_owner(reader.tx, reader.scope_id)]


def pending_one(context: Context, scope: Scope, capsule_id: str) -> PendingCapsule | None:
    with reading(context, scope) as reader:
        row = capsules.find_awaiting_owner(reader.tx, reader.scope_id, capsule_id)
        return _pending(reader, row) if row else None


def events_to_decide(tx: Transaction, row: CapsuleRow, limit: int) -> list[EventRow]:
    """The latest of those that speak against it, else of its successes, else its proposal."""

    def latest(types: Sequence[str], count: int) -> list[EventRow]:
        found = (capsules.latest_events(tx, row.scope_id, row.id, name, count) for name in types)
        return sorted(chain.from_iterable(found))[-count:]

    if row.unseen_counterexamples:
        limit = min(row.unseen_counterexamples, limit)
        applied = capsules.latest_events(tx, row.scope_id, row.id, evidence.COUNTEREXAMPLE)
        against = [*filter(evidence.needs_owner, applied), *latest(evidence.REPORTS_AGAINST, limit)]
        return sorted(against)[-limit:]
    if row.status == "active":
        limit = min(row.unconfirmed_successes, limit)
        # A store of an earlier release holds agents' successes in place of reports.
        return latest(evidence.REPORTS_FOR, limit) or latest([evidence.SUCCESS], limit)
    is_proposal = row.status in lifecycle.UNPROVEN
    return latest([evidence.SUCCESS], limit) or latest(["capture"] * is_proposal, 1)


def count_statuses(tx: Transaction, scope: Scope) -> dict[str, int]:
    counts: dict[str, int] = dict.fromkeys(lifecycle.STATUSES, 0)
    return counts | capsules.count_by_status(tx, scopes.id_of(tx, scope))


def stats(reader: CapsuleReader) -> CapsuleStats:
    tx, scope_id, by_status = reader.tx, reader.scope_id, count_statuses(reader.tx, reader.scope)
    return CapsuleStats(
        capsules=sum(by_status.values()),
        by_status=by_status,
        spores_pending=observations.count_pending(tx, SPORES.table, scope_id),
        events=scopes.count_rows(tx, "capsule_events", scope_id),
        links=scopes.count_rows(tx, "capsule_links", scope_id),
        cases_pending=observations.count_pending(tx, CASES.table, scope_id),
        scope=reader.scope,
    )


def _next_status(tx: Transaction, row: CapsuleRow) -> NextStatus | None:
    if (move := lifecycle.next_move(row)) is None:
        return None
    conflicts = relations.blockers(tx, row) if move.target == "active" else []
    return NextStatus(status=move.target, missing=[*move.unmet(row), *conflicts])


def _pending(reader: CapsuleReader, row: CapsuleRow) -> PendingCapsule:
    needs: Literal["counterexample", "successes", "activation", "proposal"] = "counterexample"
    if not row.unseen_counterexamples:
        needs = "activation" if row.is_vouched and row.status != "active" else "successes"
        needs = "proposal" if row.status in lifecycle.UNPROVEN else needs
    upcoming = _next_status(reader.tx, row)
    events = events_to_decide(reader.tx, row, _PENDING_EVENTS)
    return PendingCapsule(
        needs=needs,
        capsule=reader.present(row),
        events=[model.to_event(event) for event in events],
        missing=upcoming.missing if upcoming else [],
    )


def load(
    context: Context, tx: Transaction, scope: Scope, ids: Sequence[int]
) -> dict[int, model.CapsuleHit]:
    compacted = {item.id for item in documents.standings(tx, ids) if item.is_historical}
    hits = {}
    for row in capsules.by_documents(tx, ids):
        hit = hits[row.document_id] = model.to_hit(row, scope, row.document_id in compacted)
        hit.clashes = relations.clashes(tx, row)
    return hits
