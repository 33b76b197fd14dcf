"""File a loaded capsule's decisions as candidate facts."""

from pathlib import Path

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.handoff.payload import HandoffPayload, instant
from capsa.records.facts.additions import BATCH, Submission, store, submit
from capsa.records.facts.drafts import Draft

_DECISION = "Decision: "


class ProposedDecision(Model):
    """What became of one decision of a loaded handoff."""

    # The decision's place in the capsule, from 1.
    decision: int
    # OK, DUPLICATE, CONTRADICTION, or BLOCKED with the reason beside it.
    status: str
    memory_id: str | None = omitted_when_none()
    error_code: Code | None = omitted_when_none()
    message: str | None = omitted_when_none()


def decisions(payload: HandoffPayload) -> list[str]:
    """The patterns hold them all. The core content may have been cut, so it is second best."""
    patterns = [item.description for item in payload.patterns if item.name.startswith("decision-")]
    entries = [entry for entry in payload.core_content if entry.startswith(_DECISION)]
    return patterns or [entry.removeprefix(_DECISION) for entry in entries]


def propose(
    context: Context, scope: Scope, payload: HandoffPayload, path: Path
) -> list[ProposedDecision]:
    """Always as candidates, whoever calls: the file is untrusted."""
    shared = {
        "memory_type": "DECISION_RATIONALE" if scope.scope == "PROJECT" else None,
        "source": path,
        # Deleting the file later does not make its decisions stale.
        "watch": False,
        "source_time": min(instant(payload.created_at), context.clock()),
    }
    proposals = []
    submissions: list[tuple[int, Submission]] = []
    for number, text in enumerate(decisions(payload), 1):
        try:
            draft = Draft.parse({"text": text, **shared})
            submissions.append((number, submit(context, scope, draft, candidate=True)))
        except CapsaError as error:
            reason = {"error_code": error.code, "message": error.message}
            proposals.append(ProposedDecision(decision=number, status="BLOCKED", **reason))
    for batch in batched(submissions, BATCH):
        outcomes = store(context, scope, [submission for _, submission in batch])
        proposals += [
            ProposedDecision(
                decision=number, status=outcome.status, memory_id=outcome.row.memory_id
            )
            for (number, _), outcome in zip(batch, outcomes, strict=True)
        ]
    return sorted(proposals, key=lambda proposal: proposal.decision)
