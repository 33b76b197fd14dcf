"""Spores and case cards: what was observed before there was a capsule."""

from collections.abc import Mapping, Sequence
from typing import Any

from capsa.store.backend import Transaction, insertion

SPORES = "capsule_spores"
CASES = "capsule_cases"


def insert(tx: Transaction, table: str, scope_id: int, columns: Mapping[str, Any]) -> None:
    last = tx.value(f"SELECT max(sequence) FROM {table} WHERE scope_id = ?", (scope_id,))
    row = {"scope_id": scope_id, "sequence": (last or 0) + 1, **columns}
    tx.rows(insertion(table, list(row)), tuple(row.values()))


def update(tx: Transaction, table: str, scope_id: int, identifier: str, **columns: object) -> None:
    assignments = ", ".join(f"{name} = ?" for name in columns)
    tx.rows(
        f"UPDATE {table} SET {assignments} WHERE scope_id = ? AND id = ?",
        (*columns.values(), scope_id, identifier),
    )


def select(
    tx: Transaction,
    table: str,
    names: Sequence[str],
    scope_id: int,
    limit: int = 2**62,
    **equal: object,
) -> list[dict[str, Any]]:
    """Rows whose columns have these values, the last written first.

    Rows from format 1 all have the sequence 0, so their dates order them.
    """
    filters = "".join(f" AND {name} = ?" for name in equal)
    rows = tx.rows(
        f"SELECT {', '.join(names)} FROM {table} WHERE scope_id = ?{filters} "
        "ORDER BY sequence DESC, created_at DESC, id LIMIT ?",
        (scope_id, *equal.values(), limit),
    )
    return [dict(zip(names, row, strict=True)) for row in rows]


def count_pending(tx: Transaction, table: str, scope_id: int) -> int:
    sql = f"SELECT count(*) FROM {table} WHERE scope_id = ? AND status = 'pending'"
    return int(tx.value(sql, (scope_id,)))
