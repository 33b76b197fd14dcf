"""Write rules that need no stored state.

They take plain values, so that the contract can apply them before it has validated a request.
"""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from capsa.core.authority import Authority, VerifiedBy
from capsa.core.errors import CapsaError, Code
from capsa.core.time import to_micros

# Clocks of two machines differ; a minute ahead is not yet the future.
_CLOCK_SKEW = 60_000_000
_CROSS_PROJECT_TYPES = ("WORKFLOW_RULE", "DECISION_RATIONALE")
_OWNER_MODES = ("REJECT", "REVOKE", "ACCEPT", "UNDO")


def check_cross_project(fields: Mapping[str, Any]) -> None:
    """A rule for every project cannot lean on one project's files. Absent fields pass."""
    if fields.get("memory_type") not in (None, *_CROSS_PROJECT_TYPES):
        raise CapsaError(
            Code.SCOPE_TYPE_MISMATCH,
            f"memory_type: a cross-project fact is {' or '.join(_CROSS_PROJECT_TYPES)}.",
        )
    provenance, policy = fields.get("source_provenance"), fields.get("freshness_policy")
    if isinstance(provenance, Mapping) and provenance.get("source_fingerprint") is not None:
        raise CapsaError(
            Code.SCOPE_FRESHNESS_MISMATCH,
            "source_provenance.source_fingerprint: not allowed across projects; leave it out.",
        )
    if isinstance(policy, Mapping) and policy.get("kind") != "on_change":
        has_reference = policy.get("recheck_ref") or policy.get("source_fingerprint")
        if policy.get("kind") != "manual" or has_reference:
            raise CapsaError(
                Code.INVALID_FRESHNESS,
                "freshness_policy: a cross-project fact is on_change, or manual with neither "
                "recheck_ref nor source_fingerprint.",
            )


def store_verifier(authority: Authority, state: object, stated: object) -> VerifiedBy:
    """Check a new fact against the write profile, and return who verified it."""
    authority.require_writer()
    if state == "VALIDATED_CURRENT":
        return current_verifier(authority, stated)
    if state != "CANDIDATE":
        if state is not None:
            authority.require_trusted("store anything but a CANDIDATE")
        raise CapsaError(
            Code.INVALID_ENUM, "requested_lifecycle_state: must be CANDIDATE or VALIDATED_CURRENT."
        )
    if stated not in (None, "UNVERIFIED"):
        raise authority.denial("mark a candidate as verified; leave verified_by out")
    return "UNVERIFIED"


def update_verifier(authority: Authority, mode: object, stated: object) -> VerifiedBy:
    if mode in _OWNER_MODES:
        authority.require_owner(f"use the mode {mode}")
    authority.require_trusted("update a fact")
    return current_verifier(authority, stated)


def current_verifier(authority: Authority, stated: object) -> VerifiedBy:
    own = authority.require_trusted("make a fact current").verified_by
    if stated == "UNVERIFIED":
        raise CapsaError(
            Code.UNVERIFIED_CURRENT, f"verified_by: a current fact is verified; use {own}."
        )
    if stated not in (None, own):
        raise authority.denial(f"state any verified_by but {own}")
    return own


def require_source_time(source_timestamp: object) -> None:
    if source_timestamp is None:
        raise CapsaError(
            Code.PROVENANCE_REQUIRED,
            "source_timestamp: a current fact needs the time of its source.",
        )


def verification_time(stated: datetime | None, now: int) -> int:
    micros = now if stated is None else to_micros(stated)
    if micros > now + _CLOCK_SKEW:
        raise CapsaError(Code.INVALID_TIMESTAMP, "last_verified_at: cannot be in the future.")
    return micros
