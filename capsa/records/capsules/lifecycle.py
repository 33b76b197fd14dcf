"""Every way that a capsule's status can change, as one table."""

import json
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

from capsa.records.capsules.vocabulary import CapsuleStatus
from capsa.store.tables.capsules import CapsuleRow

STATUSES: tuple[CapsuleStatus, ...] = get_args(CapsuleStatus)
UNPROVEN = ("candidate", "provisional")
LIVE = (*UNPROVEN, "validated", "active")
MIN_EVIDENCE = 0.70
MIN_POLICY_EVIDENCE = 0.85

Trigger = Literal["evidence", "counterexample", "activate", "policy", "deprecate", "archive"]


class Condition(NamedTuple):
    holds: Callable[[CapsuleRow], object]
    # What is missing while it does not hold. `{0}` is the capsule's row.
    lack: str


class Move(NamedTuple):
    trigger: Trigger
    sources: tuple[str, ...]
    target: CapsuleStatus
    conditions: tuple[Condition, ...] = ()

    def unmet(self, row: CapsuleRow) -> list[str]:
        return [item.lack.format(row) for item in self.conditions if not item.holds(row)]


def _evidence(least: float) -> Condition:
    return Condition(
        lambda row: row.evidence_confidence >= least,
        f"evidence of at least {least:.2f} (it has {{0.evidence_confidence:.2f}}, and each success "
        "that names a new context and a source adds 0.10)",
    )


ONE_CONTEXT = Condition(lambda row: row.context_count >= 1, "a success with a context key")
TWO_CONTEXTS = Condition(
    lambda row: row.context_count >= 2, "successes in two contexts (it has {0.context_count})"
)
UNCHALLENGED = Condition(
    lambda row: not row.is_challenged, "a success since the last counterexample"
)
HAS_USE = Condition(
    lambda row: json.loads(row.target_skills) or json.loads(row.bound_scenarios),
    "a target skill or a scenario",
)
HAS_BOUNDARY = Condition(lambda row: row.failure_conditions.strip(), "failure conditions")
IS_POLICY = Condition(
    lambda row: row.capsule_class == "architecture" and row.knowledge_kind in ("rule", "process"),
    "the class architecture and the kind rule or process",
)
_PROOF = (_evidence(MIN_EVIDENCE), UNCHALLENGED)
_POLICY = (IS_POLICY, _evidence(MIN_POLICY_EVIDENCE), UNCHALLENGED)
_USABLE = (HAS_USE, HAS_BOUNDARY)

# "evidence" and "counterexample" moves are automatic; the rest are the owner's. Where two moves
# could follow one trigger, the first wins. No move to active passes an unresolved conflict.
TRANSITIONS = (
    Move("evidence", UNPROVEN, "validated", (TWO_CONTEXTS, *_PROOF)),
    Move("evidence", ("candidate",), "provisional", (ONE_CONTEXT,)),
    Move("activate", ("validated",), "active", (*_PROOF, *_USABLE)),
    Move("policy", LIVE, "active", (*_POLICY, *_USABLE)),
    Move("counterexample", ("active",), "validated"),
    Move("counterexample", ("validated",), "provisional"),
    Move("deprecate", STATUSES, "deprecated"),
    Move("archive", STATUSES, "archived"),
)


VALIDATION = TRANSITIONS[0]


def moves(trigger: Trigger, status: str) -> list[Move]:
    return [move for move in TRANSITIONS if move.trigger == trigger and status in move.sources]


def status_after(trigger: Trigger, row: CapsuleRow) -> str:
    possible = (move for move in moves(trigger, row.status) if not move.unmet(row))
    return next((move.target for move in possible), row.status)


def next_move(row: CapsuleRow) -> Move | None:
    """The next step up, unless the capsule is active or out of use."""
    upward = moves("evidence", row.status) or moves("activate", row.status)
    return upward[-1] if upward else None


def is_current(row: CapsuleRow) -> bool:
    return row.status == "active" or (row.status == "validated" and bool(row.is_vouched))
