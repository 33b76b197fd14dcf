"""Count and list a scope's facts by lifecycle state. Only expiry by time counts as STALE here.

A fact counts once, in the state of its latest revision. The states in use are
answered from indexes alone.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from capsa.core.time import DAY_MICROS, Bound
from capsa.store.backend import Transaction
from capsa.store.tables.documents import CHANGED, KIND_CODES

_IN_USE = f"FROM documents WHERE scope_id = ? AND kind = {KIND_CODES['fact']} AND is_current = 1"
_PENDING = "FROM facts WHERE scope_id = ? AND state = 'CANDIDATE' AND superseded_at IS NULL"
_IS_LATEST = (
    "NOT EXISTS (SELECT 1 FROM facts n WHERE n.memory_id = f.memory_id AND n.revision > f.revision)"
)
# CROSS JOIN keeps SQLite from starting at the facts of the whole scope.
_OUT_OF_USE = (
    "FROM documents d CROSS JOIN facts f WHERE f.document_id = d.id AND d.scope_id = ? "
    "AND d.is_current = 0 AND (f.state <> 'CANDIDATE' OR f.superseded_at IS NOT NULL) "
    f"AND (f.superseded_at IS NULL OR {_IS_LATEST})"
)
_STATE_OUT_OF_USE = (
    "CASE WHEN d.is_historical = 1 THEN 'HISTORICAL' "
    "WHEN f.superseded_at IS NOT NULL THEN 'SUPERSEDED' ELSE f.state END"
)


class _Part(NamedTuple):
    """One run of an index, all of whose facts are in one state."""

    state: str
    column: str
    rows: str
    parameters: tuple[Any, ...]


def count(tx: Transaction, scope_id: int, states: Collection[str], now: int) -> dict[str, int]:
    counts = dict.fromkeys(states, 0)
    parts = _live_parts(scope_id, states, now)
    for part in parts:
        counts[part.state] += tx.value(f"SELECT count(*) {part.rows}", part.parameters)
    if counts.keys() - {part.state for part in parts}:
        sql = f"SELECT {_STATE_OUT_OF_USE}, count(*) {_OUT_OF_USE} GROUP BY 1"
        counts |= {state: n for state, n in tx.rows(sql, (scope_id,)) if state in counts}
    return counts


def newest(
    tx: Transaction, scope_id: int, states: Collection[str], now: int, limit: int
) -> list[int]:
    """Documents in no order, among which are the newest `limit` in these states."""
    parts = _live_parts(scope_id, states, now)
    if others := set(states) - {part.state for part in parts}:
        rows = f"{_OUT_OF_USE} AND {_STATE_OUT_OF_USE} {tx.in_list}"
        parts.append(_Part("", "d.id", rows, (scope_id, tx.as_list(others))))
    return [
        document_id
        for _, column, rows, parameters in parts
        for (document_id,) in tx.rows(
            f"SELECT {column} {rows} ORDER BY 1 DESC LIMIT ?", (*parameters, limit)
        )
    ]


def out_of_use_since(tx: Transaction, scope_id: int, sequence: int) -> list[tuple[int, str]]:
    """The states of the documents of any kind that changed after `sequence` and are not current."""
    capsule = "CASE WHEN c.status IN ('deprecated', 'archived') THEN 'REVOKED' ELSE 'CANDIDATE' END"
    return tx.rows(
        f"SELECT d.id, coalesce({_STATE_OUT_OF_USE}, {capsule}) FROM documents d "
        "LEFT JOIN facts f ON f.document_id = d.id LEFT JOIN capsules c ON c.document_id = d.id "
        f"WHERE {CHANGED} AND d.is_current = 0",
        (scope_id, sequence),
    )


def revised_since(tx: Transaction, scope_id: int, sequence: int) -> list[int]:
    """The documents that a revision written or changed after `sequence` has followed."""
    sql = (
        "SELECT string_agg(CAST(p.document_id AS TEXT), ' ') "
        f"FROM documents d CROSS JOIN facts f CROSS JOIN facts p WHERE {CHANGED} "
        "AND f.document_id = d.id AND f.revision > 1 "
        "AND p.memory_id = f.memory_id AND p.revision = f.revision - 1"
    )
    return list(map(int, (tx.value(sql, (scope_id, sequence)) or "").split()))


def current_at(tx: Transaction, scope_id: int, time: Bound) -> list[int]:
    """The latest revisions of the facts that were current at `time`, and had not expired.

    A fact that was stored as current counts from the date of its source, if that is earlier. A
    replacement with such a date ends the fact before it then.
    """
    # A bare date begins at the caller's midnight.
    has_begun = f"""({{0}}.created_at <= ? OR ({{0}}.revision = 1 AND {{0}}.source_timestamp - CASE
        WHEN {{0}}.source_timestamp / {DAY_MICROS} * {DAY_MICROS} = {{0}}.source_timestamp
        THEN {time.offset} ELSE 0 END <= ?))"""
    sql = f"""
        SELECT string_agg(CAST(CASE WHEN f.superseded_at IS NULL THEN f.document_id ELSE
            (SELECT max(document_id) FROM facts WHERE memory_id = f.memory_id) END AS TEXT), ' ')
        FROM documents d CROSS JOIN facts f WHERE f.document_id = d.id AND d.scope_id = ?
        AND f.state = 'VALIDATED_CURRENT' AND {has_begun.format("f")}
        AND (d.expires_at IS NULL OR d.expires_at >= ?)
        AND (f.superseded_at IS NULL OR (f.superseded_at > ? AND NOT EXISTS (
            SELECT 1 FROM facts r CROSS JOIN facts n WHERE r.memory_id = f.memory_id
            AND r.revision >= f.revision AND n.memory_id = r.replaced_by AND n.revision = 1
            AND n.state = f.state AND n.supersedes IS NOT NULL AND {has_begun.format("n")})))
    """
    return list(map(int, (tx.value(sql, (scope_id, *[time.instant] * 6)) or "").split()))


def _live_parts(scope_id: int, states: Collection[str], now: int) -> list[_Part]:
    parts = [
        _Part("VALIDATED_CURRENT", "id", f"{_IN_USE} AND expires_at IS NULL", (scope_id,)),
        _Part("VALIDATED_CURRENT", "id", f"{_IN_USE} AND expires_at >= ?", (scope_id, now)),
        _Part("STALE", "id", f"{_IN_USE} AND expires_at < ?", (scope_id, now)),
        _Part("CANDIDATE", "document_id", _PENDING, (scope_id,)),
    ]
    return [part for part in parts if part.state in states]
