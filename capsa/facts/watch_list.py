"""Which of a scope's facts have gone stale with their files, kept current as both change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Self
from weakref import WeakKeyDictionary

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.core.worktree import WorkTree
from capsa.facts.freshness import has_changed
from capsa.facts.records import parse_policy
from capsa.facts.sources import SourceFile, read_source
from capsa.store.backend import Database, Transaction
from capsa.store.tables import facts, lifecycle
from capsa.store.tables.documents import NEVER
from capsa.store.tables.facts import Watch
from capsa.store.tables.scopes import ScopeRow


class _WatchedFile:
    """The facts that depend on one file, and which of them its latest version has outdated."""

    def __init__(self, watches: Iterable[Watch]) -> None:
        self.watches = list(watches)
        self.recorded = [watch.document_id for watch in self.watches if watch.recorded_stale]
        self._verdict: tuple[str | None, list[int]] | None = None

    def outdated_by(self, source: SourceFile | None) -> list[int]:
        version, verdict = source.sha256 if source else None, self._verdict
        if verdict is None or verdict[0] != version:
            changed = (w for w in self.watches if has_changed(parse_policy(w.freshness), source))
            verdict = self._verdict = version, [watch.document_id for watch in changed]
        return verdict[1]


class _WatchList:
    """As of one state of the scope. Threads on older snapshots may go on using it."""

    def __init__(self, scope: ScopeRow, files: Mapping[str, _WatchedFile]) -> None:
        self.scope = scope
        self.files = files

    @classmethod
    def read(cls, tx: Transaction, scope: ScopeRow) -> Self:
        by_path = _by_path(facts.watched(tx, scope.id))
        return cls(scope, {path: _WatchedFile(watches) for path, watches in by_path.items()})

    def at(self, tx: Transaction, scope: ScopeRow) -> "_WatchList":
        if scope == self.scope:
            return self
        if scope.epoch != self.scope.epoch or scope.sequence < self.scope.sequence:
            return self.read(tx, scope)
        changed = facts.watches_changed_since(tx, scope.id, self.scope.sequence)
        files = dict(self.files)
        for path, watches in _by_path(changed).items():
            earlier = files.pop(path).watches if path in files else []
            latest = {watch.document_id: watch for watch in (*earlier, *watches)}
            if kept := [watch for watch in latest.values() if changed.get(watch, True)]:
                files[path] = _WatchedFile(kept)
        return _WatchList(scope, files)

    def stale(self, tree: WorkTree | None) -> frozenset[int]:
        """Without a tree, as the last recheck recorded."""
        return frozenset(
            chain.from_iterable(
                file.outdated_by(read_source(tree, path)) if tree else file.recorded
                for path, file in self.files.items()
            )
        )


_watch_lists: WeakKeyDictionary[Database, dict[int, _WatchList]] = WeakKeyDictionary()


def stale_by_file(context: Context, tx: Transaction, scope: Scope, row: ScopeRow) -> frozenset[int]:
    """The documents of current facts whose files have changed."""
    known = _watch_lists.setdefault(context.database, {})
    earlier = known.get(row.id)
    watches = known[row.id] = earlier.at(tx, row) if earlier else _WatchList.read(tx, row)
    return watches.stale(context.tree_of(scope)) if watches.files else frozenset()


def stale_documents(
    context: Context, tx: Transaction, scope: Scope, row: ScopeRow
) -> frozenset[int]:
    """The documents of all stale facts: by file and by time."""
    expired = lifecycle.newest(tx, row.id, ["STALE"], context.now(), NEVER)
    return stale_by_file(context, tx, scope, row).union(expired)


def _by_path(watches: Iterable[Watch]) -> dict[str, list[Watch]]:
    grouped = defaultdict(list)
    for watch in watches:
        grouped[watch.path].append(watch)
    return grouped
