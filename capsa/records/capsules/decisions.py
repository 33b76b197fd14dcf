"""Record outcomes, and make the decisions that move a capsule through its lifecycle."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from capsa.core.errors import CapsaError, Code
from capsa.core.text import digest
from capsa.records.capsules import evidence, lifecycle, relations
from capsa.records.capsules.model import Capsule, list_column
from capsa.records.capsules.requests import Activation, Application, CapsuleDecision
from capsa.records.capsules.writer import CapsuleWriter
from capsa.store.tables import capsules, idempotency
from capsa.store.tables.capsules import CapsuleRow

# The source of automatic moves, as capsule-engine spells it.
_ENGINE = "capsule-engine"
_OUTCOME_TEXTS = ("context_key", "context", "result", "source")


def record(
    writer: CapsuleWriter,
    row: CapsuleRow,
    request: Application,
    detail: Mapping[str, Any] | None = None,
) -> Capsule:
    key, payload = request.idempotency_key, digest(["record", row.id, request.to_json()])
    if idempotency.replayed(writer.tx, row.scope_id, key, payload) is not None:
        return writer.present(row).model_copy(update={"idempotent_replay": True})
    idempotency.remember(writer.tx, row.scope_id, key, payload, row.document_id)
    texts = {name: getattr(request, name) for name in _OUTCOME_TEXTS}
    if not writer.authority.is_trusted and _may_be_active(writer, row):
        row = writer.append(row, f"reported_{request.outcome}", detail=detail, **texts)
    else:
        row = _apply(writer, row, request.outcome, detail=detail, **texts)
    return writer.present(row)


def _may_be_active(writer: CapsuleWriter, row: CapsuleRow) -> bool:
    """It is, or dismissing the counterexamples that await the owner may make it so again."""
    if row.status == "active" or not row.unseen_counterexamples:
        return row.status == "active"
    return bool(capsules.latest_events(writer.tx, row.scope_id, row.id, "activation", 1))


def _apply(writer: CapsuleWriter, row: CapsuleRow, outcome: str, **event: Any) -> CapsuleRow:
    after = writer.append(row, evidence.OUTCOME_EVENTS[outcome], **event)
    if after.status != row.status:
        rose = lifecycle.LIVE.index(after.status) > lifecycle.LIVE.index(row.status)
        after = writer.append(
            after,
            "promotion" if rose else "demotion",
            context=outcome,
            result=f"auto-{'promoted' if rose else 'demoted'} to {after.status}",
            source=_ENGINE,
        )
    return after


def activate(writer: CapsuleWriter, row: CapsuleRow, request: Activation) -> CapsuleRow:
    skills = list_column([*json.loads(row.target_skills), *request.target_skills])
    wanted = row._replace(target_skills=skills)
    proven = lifecycle.moves("activate", row.status)
    policy = lifecycle.moves("policy", row.status) if request.policy_decision else []
    move = next((move for move in (*policy, *proven) if not move.unmet(wanted)), None)
    conflicts = relations.blockers(writer.tx, row)
    if move is None or conflicts:
        _refuse(row, [*([] if move else _unmet(wanted, policy)), *conflicts])
    # A policy that a counterexample left at validated has still not been proven.
    was_never_proven = bool(row.is_policy) and not lifecycle.TWO_CONTEXTS.holds(row)
    is_policy = move.trigger == "policy" or was_never_proven
    default = "user-confirmed policy decision" if is_policy else "validated capsule activation"
    return writer.append(
        row,
        "activation",
        context=", ".join(json.loads(skills)),
        result=request.reason or default,
        source=request.source,
        detail={"policy": is_policy},
        target_skills=skills,
    )


def decide(
    writer: CapsuleWriter, row: CapsuleRow, request: CapsuleDecision, event_type: str, **event: Any
) -> CapsuleRow:
    return writer.append(row, event_type, result=request.reason, source=request.source, **event)


def confirm(writer: CapsuleWriter, row: CapsuleRow, request: CapsuleDecision) -> CapsuleRow:
    is_proposal = row.status in lifecycle.UNPROVEN and not row.unseen_counterexamples
    is_proposal = is_proposal and bool(
        capsules.find_awaiting_owner(writer.tx, row.scope_id, row.id)
    )
    is_unvouched = row.status == "validated" and not row.is_vouched
    if not (row.unconfirmed_successes or is_unvouched or is_proposal):
        raise CapsaError(Code.ILLEGAL_TRANSITION, "This capsule has no successes to confirm.")
    return _accept(writer, row, request, "confirmation", evidence.REPORTS_FOR)


def acknowledge(writer: CapsuleWriter, row: CapsuleRow, request: CapsuleDecision) -> CapsuleRow:
    _require_unseen(row)
    return _accept(writer, row, request, "acknowledgement", evidence.REPORTS_AGAINST)


def dismiss(writer: CapsuleWriter, row: CapsuleRow, request: CapsuleDecision) -> CapsuleRow:
    if row.status == "active" and row.unconfirmed_successes and not row.unseen_counterexamples:
        return decide(writer, row, request, "dismissal", detail={"successes": True})
    _require_unseen(row)
    row = decide(writer, row, request, "dismissal")
    restored = evidence.replay(row, capsules.events(writer.tx, row.scope_id, row.id))
    is_revived = restored.status == "active" != row.status
    if is_revived and (conflicts := relations.blockers(writer.tx, row)):
        _refuse(row, conflicts)
    return writer.save(row, restored)


def _accept(
    writer: CapsuleWriter,
    row: CapsuleRow,
    request: CapsuleDecision,
    event_type: str,
    types: Sequence[str],
) -> CapsuleRow:
    """Write the decision, then the outcome of each report that it accepts."""
    reports = evidence.open_reports(capsules.events(writer.tx, row.scope_id, row.id), types)
    row = decide(writer, row, request, event_type)
    for report in reports:
        texts = {name: getattr(report, name) for name in _OUTCOME_TEXTS}
        outcome = evidence.REPORTS[report.event_type]
        row = _apply(writer, row, outcome, detail={"reported": True}, **texts)
    return row


def _require_unseen(row: CapsuleRow) -> None:
    if not row.unseen_counterexamples:
        raise CapsaError(
            Code.ILLEGAL_TRANSITION,
            "No failure or counterexample of this capsule awaits a decision.",
        )


def _unmet(row: CapsuleRow, policy: list[lifecycle.Move]) -> list[str]:
    if policy and row.status != "validated":
        return policy[0].unmet(row)
    (move,) = lifecycle.moves("activate", "validated")
    if row.status == "validated":
        return move.unmet(row)
    wrong_status = f"the status validated (it is {row.status})"
    if not (earning := lifecycle.moves("evidence", row.status)):
        return [wrong_status]
    return list(dict.fromkeys([wrong_status, *earning[0].unmet(row), *move.unmet(row)]))


def _refuse(row: CapsuleRow, unmet: list[str]) -> NoReturn:
    raise CapsaError(
        Code.ACTIVATION_REFUSED,
        f"To become active, {row.id} needs: {'; '.join(unmet)}.",
        {"unmet": unmet},
    )
