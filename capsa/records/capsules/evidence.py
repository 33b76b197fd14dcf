"""What each event does to a capsule. Recording, `validate` and `show` all use this one fold."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from capsa.core.text import fold
from capsa.records.capsules import lifecycle
from capsa.records.capsules.requests import CapsuleMetrics
from capsa.store.tables.capsules import CapsuleRow, EventRow

METRICS = tuple(CapsuleMetrics.model_fields)
HALF_LIFE_DAYS = 180
DAY = 86_400 * 10**6
EVIDENCE_STEP = 0.10
EVIDENCE_CEILING = 0.90

SUCCESS, FAILURE, NEUTRAL = "application_success", "application_failure", "application_neutral"
COUNTEREXAMPLE = "counterexample"
OUTCOME_EVENTS = {
    "success": SUCCESS,
    "failure": FAILURE,
    "neutral": NEUTRAL,
    "counterexample": COUNTEREXAMPLE,
}
# What an agent records on an active capsule is a report, which moves nothing. Accepting one
# records its outcome.
REPORTS = {f"reported_{outcome}": outcome for outcome in OUTCOME_EVENTS}
REPORTS_FOR = ("reported_success", "reported_neutral")
REPORTS_AGAINST = ("reported_failure", "reported_counterexample")
STEPS: dict[str, dict[str, float]] = {
    SUCCESS: {"context_fit": 0.03, "utility_score": 0.05, "stability": 0.03},
    FAILURE: {"context_fit": -0.05, "utility_score": -0.08, "stability": -0.03},
    NEUTRAL: {},
    COUNTEREXAMPLE: {"evidence_confidence": -0.15, "stability": -0.15},
}
# The actor of events from another program, whose effects are already in the baseline.
IMPORTED = "LEGACY_UNKNOWN"
DERIVED = tuple(CapsuleRow._field_defaults)

_TRUSTED = ("OWNER", "AUTOMATION")
# After any of these, the owner has seen everything before it that speaks against the capsule.
_REVIEWS = ("acknowledgement", "dismissal", "activation", "deprecation", "archival")


def context_fold(key: str) -> str:
    return fold(key).replace(" ", "")


def freshness(row: CapsuleRow, now: int) -> float:
    age = max(now - row.evidence_at, 0) / DAY
    return round(float(row.freshness * 0.5 ** (age / HALF_LIFE_DAYS)), 4)


def at_start(row: CapsuleRow) -> CapsuleRow:
    """The capsule before its first event."""
    start = {**CapsuleRow._field_defaults, "evidence_at": row.created_at}
    return row._replace(**start | json.loads(row.baseline))


def apply(row: CapsuleRow, event: EventRow, *, is_repeat: bool) -> CapsuleRow:
    """`is_repeat`: an earlier event has the same type and context."""
    row = row._replace(revision=row.revision + 1)
    if event.event_type in STEPS:
        row = _noted(row, event, is_repeat)
        if event.actor != IMPORTED:
            row = _judged(_measured(row, event, is_repeat), event)
    elif event.actor != IMPORTED:
        row = _decided(row, event)
    return row


def history(row: CapsuleRow, events: Sequence[EventRow]) -> Iterator[tuple[EventRow, CapsuleRow]]:
    """Each event, with the capsule as it stood after it."""
    row = at_start(row)
    void = dismissed(events)
    seen = set()
    for event in events:
        key = event.event_type, event.context_fold
        if event.id in void:
            row = row._replace(revision=row.revision + 1)
        else:
            row = apply(row, event, is_repeat=key in seen)
        seen.add(key)
        yield event, row


def replay(row: CapsuleRow, events: Sequence[EventRow]) -> CapsuleRow:
    last = deque(history(row, events), maxlen=1)
    return last[0][1] if last else at_start(row)


def dismissed(events: Sequence[EventRow]) -> set[int]:
    """The counterexamples and reports against it that the owner set aside."""
    void, is_dismissing = set(), False
    for event in reversed(events):
        if event.event_type in _REVIEWS:
            is_dismissing = event.event_type == "dismissal"
        elif is_dismissing and needs_owner(event):
            void.add(event.id)
    return void


def open_reports(events: Sequence[EventRow], types: Sequence[str]) -> list[EventRow]:
    """Those of `REPORTS_FOR` or `REPORTS_AGAINST` that await a decision, oldest first."""
    void, found = dismissed(events), []
    for event in reversed(events):
        if types == REPORTS_AGAINST:
            is_decided = event.event_type in _REVIEWS
        else:
            # Recorded now, an older success would pass for one since the counterexample.
            is_decided = event.event_type == COUNTEREXAMPLE and event.id not in void
            is_decided |= event.event_type in ("confirmation", "activation")
            is_decided |= _dismisses_successes(event)
        if is_decided:
            break
        if event.event_type in types:
            found.append(event)
    return found[::-1]


def needs_owner(event: EventRow) -> bool:
    if event.event_type in REPORTS_AGAINST:
        return True
    return event.event_type == COUNTEREXAMPLE and event.actor not in ("OWNER", IMPORTED)


def _dismisses_successes(event: EventRow) -> bool:
    return event.event_type == "dismissal" and "successes" in json.loads(event.detail or "{}")


def _noted(row: CapsuleRow, event: EventRow, is_repeat: bool) -> CapsuleRow:
    if event.event_type != NEUTRAL and not is_repeat:
        row = row._replace(evidence_at=max(row.evidence_at, event.created_at))
    if event.event_type == SUCCESS:
        is_new_context = bool(event.context_fold) and not is_repeat
        return row._replace(context_count=row.context_count + is_new_context, is_challenged=0)
    return row._replace(is_challenged=1) if event.event_type == COUNTEREXAMPLE else row


def _measured(row: CapsuleRow, event: EventRow, is_repeat: bool) -> CapsuleRow:
    is_success = event.event_type == SUCCESS
    steps = {} if is_success and is_repeat else dict(STEPS[event.event_type])
    if is_success and not is_repeat and event.context_fold and event.source:
        room = max(EVIDENCE_CEILING - row.evidence_confidence, 0)
        steps["evidence_confidence"] = min(EVIDENCE_STEP, room)
    moved: dict[str, Any] = {
        name: round(min(max(getattr(row, name) + step, 0.0), 1.0), 4)
        for name, step in steps.items()
    }
    return row._replace(
        success_count=row.success_count + is_success,
        failure_count=row.failure_count + (event.event_type in (FAILURE, COUNTEREXAMPLE)),
        last_applied_at=event.created_at,
        **moved,
    )


def _judged(row: CapsuleRow, event: EventRow) -> CapsuleRow:
    if event.event_type == SUCCESS and event.actor not in _TRUSTED:
        row = row._replace(unconfirmed_successes=row.unconfirmed_successes + 1)
    if needs_owner(event) and row.status in lifecycle.LIVE:
        row = row._replace(unseen_counterexamples=row.unseen_counterexamples + 1)
    if event.event_type == COUNTEREXAMPLE:
        row = row._replace(status=lifecycle.status_after("counterexample", row))
    before = row.status
    row = row._replace(status=lifecycle.status_after("evidence", row))
    if before not in lifecycle.UNPROVEN:
        return row
    is_vouched = event.actor in _TRUSTED and not row.unconfirmed_successes
    return row._replace(is_vouched=int(is_vouched and row.status == "validated"))


def _decided(row: CapsuleRow, event: EventRow) -> CapsuleRow:
    if event.event_type in _REVIEWS:
        row = row._replace(unseen_counterexamples=0)
    if event.event_type in REPORTS_AGAINST:
        return row._replace(unseen_counterexamples=row.unseen_counterexamples + 1)
    if event.event_type in REPORTS_FOR:
        return row._replace(unconfirmed_successes=row.unconfirmed_successes + 1)
    if _dismisses_successes(event):
        return row._replace(unconfirmed_successes=0)
    match event.event_type:
        case "confirmation":
            is_vouched = row.status in ("validated", "active")
            return row._replace(unconfirmed_successes=0, is_vouched=int(is_vouched))
        case "activation":
            is_policy = int(bool(json.loads(event.detail or "{}").get("policy")))
            return row._replace(
                status="active", is_policy=is_policy, is_vouched=1, unconfirmed_successes=0
            )
        case "deprecation":
            return row._replace(status=lifecycle.status_after("deprecate", row))
        case "archival":
            return row._replace(status=lifecycle.status_after("archive", row))
    return row
