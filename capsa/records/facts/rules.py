"""Write rules that need no stored state.

They take plain values, so that the contract can apply them before it has validated a request.
"""

from collections.abc import Mapping
from datetime import datetime

from capsa.core.authority import Authority, VerifiedBy
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.core.time import to_micros
from capsa.records.facts.provenance import Source

# Clocks of two machines differ; a minute ahead is not yet the future.
_CLOCK_SKEW = 60_000_000
_CROSS_PROJECT_TYPES = ("WORKFLOW_RULE", "DECISION_RATIONALE")
_OWNER_MODES = ("REJECT", "REVOKE", "ACCEPT", "UNDO")


def check_cross_project(memory_type: object, provenance: object, policy: object) -> None:
    """A rule for every project cannot lean on one project's files. What is absent passes."""
    if memory_type not in (None, *_CROSS_PROJECT_TYPES):
        problem = f"a cross-project fact is {' or '.join(_CROSS_PROJECT_TYPES)}."
        raise CapsaError(Code.SCOPE_TYPE_MISMATCH, problem, field="memory_type")
    if isinstance(provenance, Mapping) and provenance.get("source_fingerprint") is not None:
        problem = "not allowed across projects; leave it out."
        raise CapsaError(Code.SCOPE_FRESHNESS_MISMATCH, problem, field="source_fingerprint")
    if isinstance(policy, Mapping) and policy.get("kind") != "on_change":
        has_reference = policy.get("recheck_ref") or policy.get("source_fingerprint")
        if policy.get("kind") != "manual" or has_reference:
            raise CapsaError(
                Code.INVALID_FRESHNESS,
                "a cross-project fact has no time to live. It is on_change, or manual with "
                "neither recheck_ref nor source_fingerprint.",
                field="freshness",
            )


def check_scope(scope: Scope, memory_type: str | None, source: Source | None) -> None:
    if scope.scope == "CROSS_PROJECT_WORKFLOW":
        parts = (vars(source.provenance), vars(source.policy)) if source else (None, None)
        check_cross_project(memory_type, *parts)


def store_verifier(authority: Authority, state: object, stated: object) -> VerifiedBy:
    """Check a new fact against the write profile, and return who verified it."""
    authority.require_writer()
    if state == "VALIDATED_CURRENT":
        return current_verifier(authority, stated)
    if state != "CANDIDATE":
        if state is not None:
            authority.require_trusted("store anything but a CANDIDATE")
        raise CapsaError(
            Code.INVALID_ENUM,
            "must be CANDIDATE or VALIDATED_CURRENT.",
            field="requested_lifecycle_state",
        )
    if stated not in (None, "UNVERIFIED"):
        raise authority.denial("mark a candidate as verified; leave verified_by out")
    return "UNVERIFIED"


def update_verifier(authority: Authority, mode: object, stated: object) -> VerifiedBy:
    if mode in ("FLAG", "WITHDRAW"):
        authority.require_writer()
        return "UNVERIFIED"
    if mode in _OWNER_MODES:
        authority.require_owner(f"use the mode {mode}")
    authority.require_trusted("update a fact, other than by the modes FLAG and WITHDRAW")
    return current_verifier(authority, stated)


def current_verifier(authority: Authority, stated: object) -> VerifiedBy:
    own = authority.require_trusted("make a fact current").verified_by
    if stated == "UNVERIFIED":
        raise CapsaError(
            Code.UNVERIFIED_CURRENT, f"a current fact is verified; use {own}.", field="verified_by"
        )
    if stated not in (None, own):
        raise authority.denial(f"state any verified_by but {own}")
    return own


def require_source_time(source_timestamp: object) -> None:
    if source_timestamp is None:
        raise CapsaError(
            Code.PROVENANCE_REQUIRED,
            "a current fact needs the time of its source.",
            field="source_time",
        )


def verification_time(stated: datetime | None, now: int) -> int:
    micros = now if stated is None else to_micros(stated)
    if micros > now + _CLOCK_SKEW:
        raise CapsaError(Code.INVALID_TIMESTAMP, "cannot be in the future.", field="verified_at")
    return micros
