"""Whether a current fact still holds: its time has not run out, and its file has not changed."""

from collections import defaultdict
from weakref import WeakKeyDictionary

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.core.worktree import WorkTree
from capsa.facts.records import (
    Freshness,
    FreshnessPolicy,
    is_current,
    parse_policy,
)
from capsa.facts.sources import SourceFile, read_source
from capsa.store import briefing, facts
from capsa.store.database import Database, Transaction
from capsa.store.documents import KIND_CODES
from capsa.store.facts import FactRow, Watch
from capsa.store.scopes import ScopeRow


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


class _WatchList:
    """A scope's file-bound facts, and what each version of a file means for them."""

    def __init__(self, scope: ScopeRow, watches: list[Watch]) -> None:
        self.scope = scope
        self.recorded = frozenset(watch.document_id for watch in watches if watch.recorded_stale)
        self.by_path: dict[str, list[Watch]] = defaultdict(list)
        for watch in watches:
            self.by_path[watch.path].append(watch)
        self._verdicts: dict[str, tuple[str | None, list[int]]] = {}

    def stale_in(self, tree: WorkTree) -> frozenset[int]:
        stale: list[int] = []
        for path, watches in self.by_path.items():
            source = read_source(tree, path)
            version = source.sha256 if source else None
            verdict = self._verdicts.get(path)
            if verdict is None or verdict[0] != version:
                changed = (w for w in watches if has_changed(parse_policy(w.freshness), source))
                verdict = self._verdicts[path] = version, [w.document_id for w in changed]
            stale += verdict[1]
        return frozenset(stale)


_watch_lists: WeakKeyDictionary[Database, dict[int, _WatchList]] = WeakKeyDictionary()


def stale_by_file(context: Context, tx: Transaction, scope: Scope, row: ScopeRow) -> frozenset[int]:
    """The documents of current facts whose files have changed."""
    known = _watch_lists.setdefault(context.database, {})
    watches = known.get(row.id)
    if watches is None or watches.scope != row:
        watches = known[row.id] = _WatchList(row, facts.watched(tx, row.id))
    tree = context.tree_of(scope) if watches.by_path else None
    return watches.stale_in(tree) if tree else watches.recorded


def stale_documents(
    context: Context, tx: Transaction, scope: Scope, row: ScopeRow
) -> frozenset[int]:
    """The documents of all stale facts: by file and by time."""
    expired = briefing.expired(tx, row.id, KIND_CODES["fact"], context.now())
    return stale_by_file(context, tx, scope, row).union(expired)
