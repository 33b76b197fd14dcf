"""Which of a scope's facts have gone stale with their files, kept current as both change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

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


class _Verdict(NamedTuple):
    version: str | None
    stale: list[int]
    # Whether it is a followed note that no sync has seen in this version.
    is_due: bool


class _WatchedFile:
    """The facts that depend on one file, and which of them its latest version has outdated."""

    def __init__(self, watches: Iterable[Watch]) -> None:
        self.watches = list(watches)
        self.recorded = [watch.document_id for watch in self.watches if watch.recorded_stale]
        self._verdict: _Verdict | None = None

    def _synced(self) -> set[str]:
        """For a note or a shared file, the versions that syncs have seen."""
        if is_shared_file(self.watches[0].watched_path):
            policies = (parse_policy(watch.freshness) for watch in self.watches)
            return {policy.source_fingerprint or "" for policy in policies} - {WITHDRAWN}
        synced = {place.synced for watch in self.watches if (place := place_of(watch.note))}
        # Format 1 knew only the version that it imported.
        imported = (parse_policy(watch.freshness) for watch in self.watches if watch.text)
        return synced or {policy.source_fingerprint or "" for policy in imported}

    def verdict(self, source: SourceFile | None) -> _Verdict:
        version, verdict = source.sha256 if source else None, self._verdict
        if verdict is None or verdict.version != version:
            stale = [watch.document_id for watch in self.watches if has_changed(watch, source)]
            synced = self._synced()
            is_seen = any(map(source.is_version, synced)) if source else "" in synced
            verdict = self._verdict = _Verdict(version, stale, bool(synced) and not is_seen)
        return verdict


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


class FileCheck(NamedTuple):
    # The documents of current facts whose files have changed; without a tree, as last recorded.
    stale: frozenset[int]
    # A sentence that names the followed notes which have changed since the last sync.
    advice: str | None


def check_files(context: Context, tx: Transaction, scope: Scope, row: ScopeRow) -> FileCheck:
    files = context.searcher.cache(row.id, _WatchList).files(tx, row)
    if (tree := context.tree_of(scope) if files else None) is None:
        return FileCheck(frozenset(i for file in files.values() for i in file.recorded), None)
    verdicts = {path: file.verdict(read_source(tree, path)) for path, file in files.items()}
    stale = frozenset(chain.from_iterable(verdict.stale for verdict in verdicts.values()))
    if not (due := sorted(path for path, verdict in verdicts.items() if verdict.is_due)):
        return FileCheck(stale, None)
    named = ", ".join(due[:_NAMED]) + f" and {len(due) - _NAMED} more" * (len(due) > _NAMED)
    return FileCheck(stale, f"Notes have changed since the last `capsa sync`: {named}.")


def stale_by_file(context: Context, tx: Transaction, scope: Scope, row: ScopeRow) -> frozenset[int]:
    return check_files(context, tx, scope, row).stale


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
