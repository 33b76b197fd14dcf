"""Which of a scope's facts have gone stale with their files, kept current as both change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.records.facts.freshness import has_changed
from capsa.records.facts.model import WITHDRAWN, is_shared_file, parse_policy, place_of
from capsa.records.facts.sources import SourceFile, read_source
from capsa.store.backend import Transaction
from capsa.store.tables import facts, lifecycle
from capsa.store.tables.documents import NEVER
from capsa.store.tables.facts import Watch
from capsa.store.tables.scopes import ScopeRow

_NAMED = 3


class _WatchedFile:
    """The facts that depend on one file, and which of them its latest version has outdated."""

    def __init__(self, watches: Iterable[Watch]) -> None:
        self.watches = list(watches)
        self.recorded = [watch.document_id for watch in self.watches if watch.recorded_stale]
        self._verdict: tuple[str | None, list[int]] | None = None

    @cached_property
    def synced(self) -> set[str]:
        """For a note or a shared file, the versions that syncs have seen."""
        if is_shared_file(self.watches[0].watched_path):
            policies = (parse_policy(watch.freshness) for watch in self.watches)
            return {policy.source_fingerprint or "" for policy in policies} - {WITHDRAWN}
        return {place.synced for watch in self.watches if (place := place_of(watch.note))}

    def outdated_by(self, source: SourceFile | None) -> list[int]:
        version, verdict = source.sha256 if source else None, self._verdict
        if verdict is None or verdict[0] != version:
            changed = (w for w in self.watches if has_changed(w, source))
            verdict = self._verdict = version, [watch.document_id for watch in changed]
        return verdict[1]


class _WatchList:
    """A scope's watched files. A state is never changed, since older snapshots may be using it."""

    def __init__(self) -> None:
        self._state: tuple[ScopeRow, Mapping[str, _WatchedFile]] | None = None

    def files(self, tx: Transaction, scope: ScopeRow) -> Mapping[str, _WatchedFile]:
        known, files = self._state or (None, {})
        if known is None or known.epoch != scope.epoch or known.sequence > scope.sequence:
            by_path = _by_path(facts.watched(tx, scope.id))
            files = {path: _WatchedFile(watches) for path, watches in by_path.items()}
        elif known != scope:
            changed = facts.watches_changed_since(tx, scope.id, known.sequence)
            files = dict(files)
            for path, watches in _by_path(changed).items():
                earlier = files.pop(path).watches if path in files else []
                latest = {watch.document_id: watch for watch in (*earlier, *watches)}
                if kept := [watch for watch in latest.values() if changed.get(watch, True)]:
                    files[path] = _WatchedFile(kept)
        self._state = scope, files
        return files


def stale_by_file(context: Context, tx: Transaction, scope: Scope, row: ScopeRow) -> frozenset[int]:
    """The documents of current facts whose files have changed; without a tree, as last recorded."""
    files = context.searcher.cache(row.id, _WatchList).files(tx, row)
    tree = context.tree_of(scope) if files else None
    return frozenset(
        chain.from_iterable(
            file.outdated_by(read_source(tree, path)) if tree else file.recorded
            for path, file in files.items()
        )
    )


def sync_advice(context: Context, tx: Transaction, scope: Scope, row: ScopeRow) -> str | None:
    """A sentence that names the followed notes which have changed since the last sync."""
    files = context.searcher.cache(row.id, _WatchList).files(tx, row)
    notes = {path: file.synced for path, file in files.items() if file.synced}
    if not notes or (tree := context.tree_of(scope)) is None:
        return None
    changed = [
        path
        for path, synced in sorted(notes.items())
        if not (
            any(map(source.is_version, synced))
            if (source := read_source(tree, path))
            else "" in synced
        )
    ]
    if not changed:
        return None
    more = f" and {len(changed) - _NAMED} more" if len(changed) > _NAMED else ""
    return f"Notes have changed since the last `capsa sync`: {', '.join(changed[:_NAMED])}{more}."


def stale_documents(
    context: Context, tx: Transaction, scope: Scope, row: ScopeRow
) -> frozenset[int]:
    """The documents of all stale facts: by file and by time."""
    expired = lifecycle.newest(tx, row.id, ["STALE"], context.now(), NEVER)
    return stale_by_file(context, tx, scope, row).union(expired)


def _by_path(watches: Iterable[Watch]) -> dict[str, list[Watch]]:
    grouped = defaultdict(list)
    for watch in watches:
        grouped[watch.watched_path].append(watch)
    return grouped
