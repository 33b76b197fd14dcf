"""Complete what a caller says of a fact's source and expiry, from the project's files."""

from typing import NamedTuple

from capsa.core.errors import CapsaError, Code
from capsa.core.text import sha256
from capsa.core.worktree import WorkTree
from capsa.records.facts.model import FreshnessPolicy, Provenance
from capsa.records.facts.requests import FreshnessInput, ProvenanceInput
from capsa.records.facts.sources import find_source, unseen_file


class Grounds(NamedTuple):
    """Where a fact comes from and when it expires, with nothing left to fill in."""

    provenance: Provenance
    policy: FreshnessPolicy
    watched_path: str | None


def complete_grounds(
    tree: WorkTree | None, text: str, given: ProvenanceInput, wanted: FreshnessInput
) -> Grounds:
    """Fill in the hashes that a caller left out, and check the `on_change` rule."""
    on_change = wanted.kind == "on_change"
    source = None
    if tree and (on_change or given.source_hash is None):
        source = find_source(tree, given.source_ref)
    recheck_ref = wanted.recheck_ref or (source[0] if source and on_change else None)
    watched = find_source(tree, recheck_ref) if tree and on_change and recheck_ref else None
    hashed = watched or source
    source_hash = given.source_hash or (hashed[1].sha256 if hashed else sha256(text))
    provenance = Provenance(**{**vars(given), "source_hash": source_hash})
    if not on_change:
        return Grounds(provenance, FreshnessPolicy(**vars(wanted)), None)
    fingerprint = wanted.source_fingerprint or (watched[1].sha256 if watched else None)
    if not recheck_ref or fingerprint != source_hash:
        raise CapsaError(
            Code.INVALID_FRESHNESS,
            "freshness_policy: on_change needs a source_ref that is a file in this project, or "
            "else a recheck_ref and a source_fingerprint equal to the source_hash.",
        )
    ends_line = None
    if wanted.anchor and watched:
        if not watched[1].holds(wanted.anchor):
            raise CapsaError(
                Code.INVALID_FRESHNESS,
                "freshness_policy.anchor: that passage is not in the file; quote it exactly.",
            )
        ends_line = watched[1].holds(wanted.anchor, ends_line=True) or None
    policy = FreshnessPolicy(
        kind="on_change",
        recheck_ref=recheck_ref,
        source_fingerprint=fingerprint,
        anchor=wanted.anchor,
        anchor_ends_line=ends_line,
    )
    return Grounds(provenance, policy, watched[0] if watched else unseen_file(tree, recheck_ref))
