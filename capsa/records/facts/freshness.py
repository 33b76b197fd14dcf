"""Whether a current fact still holds: its time has not run out, and its file has not changed."""

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.records.facts.model import (
    FROM_NOTES,
    Freshness,
    is_current,
    parse_policy,
    place_of,
)
from capsa.records.facts.sources import SourceFile, read_source
from capsa.store.tables.facts import FactRow, Watch


def has_changed(fact: FactRow | Watch, source: SourceFile | None) -> bool:
    if source is None:
        return True
    policy = parse_policy(fact.freshness)
    if source.is_version(policy.source_fingerprint):
        return False
    if place := place_of(fact.note):
        return place.fingerprint not in source.items(fact.watched_path or "", place.inherited)
    if not (policy.anchor and source.holds(policy.anchor, ends_line=bool(policy.anchor_ends_line))):
        return True
    if policy.anchor_context is not None:
        return policy.anchor_context not in source.contexts(policy.anchor)
    # Format 1 kept an item's context only in the text.
    return fact.extraction_method == FROM_NOTES and source.lacks_context(fact.text, policy.anchor)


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
        return "stale" if has_changed(row, source) else "fresh"
    return "stale" if row.recorded_stale else "unchecked"
