"""Count and list a scope's facts by lifecycle state. Only expiry by time counts as STALE here.

The states in use are answered from indexes alone.
"""

from collections.abc import Collection
from typing import Any

from capsa.store.database import Transaction, placeholders, value
from capsa.store.documents import KIND_CODES

_IN_USE = f"FROM documents WHERE scope_id = ? AND kind = {KIND_CODES['fact']} AND is_current = 1"
_PENDING = "FROM facts WHERE scope_id = ? AND state = 'CANDIDATE' AND superseded_at IS NULL"
# CROSS JOIN keeps SQLite from starting at the facts of the whole scope.
_OUT_OF_USE = (
    "FROM documents d CROSS JOIN facts f WHERE f.document_id = d.id AND d.scope_id = ? "
    "AND d.is_current = 0 AND (f.state <> 'CANDIDATE' OR f.superseded_at IS NOT NULL)"
)
_STATE_OUT_OF_USE = (
    "CASE WHEN d.is_historical = 1 THEN 'HISTORICAL' "
    "WHEN f.superseded_at IS NOT NULL THEN 'SUPERSEDED' ELSE f.state END"
)


def count(tx: Transaction, scope_id: int, states: Collection[str], now: int) -> dict[str, int]:
    counts = dict.fromkeys(states, 0)
    live = _live(scope_id, now)
    for state in counts.keys() & live.keys():
        _, rows, parameters = live[state]
        counts[state] = value(tx, f"SELECT count(*) {rows}", parameters)
    if counts.keys() - live.keys():
        sql = f"SELECT {_STATE_OUT_OF_USE}, count(*) {_OUT_OF_USE} GROUP BY 1"
        counts |= {state: n for state, n in tx.rows(sql, (scope_id,)) if state in counts}
    return counts


def newest(
    tx: Transaction, scope_id: int, states: Collection[str], now: int, limit: int
) -> list[int]:
    """Documents in no order, among which are the newest `limit` in these states."""
    live = _live(scope_id, now)
    queries = [live[state] for state in states if state in live]
    if others := [state for state in states if state not in live]:
        rows = f"{_OUT_OF_USE} AND {_STATE_OUT_OF_USE} IN ({placeholders(len(others))})"
        queries.append(("d.id", rows, (scope_id, *others)))
    return [
        document_id
        for column, rows, parameters in queries
        for (document_id,) in tx.rows(
            f"SELECT {column} {rows} ORDER BY 1 DESC LIMIT ?", (*parameters, limit)
        )
    ]


def _live(scope_id: int, now: int) -> dict[str, tuple[str, str, tuple[Any, ...]]]:
    """For each state, its document column, its rows, and their parameters."""
    fresh = f"{_IN_USE} AND (expires_at IS NULL OR expires_at >= ?)"
    return {
        "VALIDATED_CURRENT": ("id", fresh, (scope_id, now)),
        "STALE": ("id", f"{_IN_USE} AND expires_at < ?", (scope_id, now)),
        "CANDIDATE": ("document_id", _PENDING, (scope_id,)),
    }
