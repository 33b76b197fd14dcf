"""Whether a current fact still holds: its time has not run out, and its file has not changed."""

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.records.facts.model import (
    Freshness,
    FreshnessPolicy,
    is_current,
    parse_policy,
)
from capsa.records.facts.sources import SourceFile, read_source
from capsa.store.tables.facts import FactRow


def has_changed(policy: FreshnessPolicy, source: SourceFile | None) -> bool:
    if source is None:
        return True
    if source.sha256 == policy.source_fingerprint:
        return False
    ends_line = bool(policy.anchor_ends_line)
    return not (policy.anchor and source.holds(policy.anchor, ends_line=ends_line))


def freshness_of(context: Context, scope: Scope, row: FactRow, now: int) -> Freshness | None:
    """None for a fact that is not current, or cannot expire."""
    if not is_current(row):
        return None
    if row.expires_at is not None:
        return "stale" if row.expires_at < now else "fresh"
    if row.watched_path is None:
        return None
    if tree := context.tree_of(scope):
        source = read_source(tree, row.watched_path)
        return "stale" if has_changed(parse_policy(row.freshness), source) else "fresh"
    return "stale" if row.recorded_stale else "unchecked"
