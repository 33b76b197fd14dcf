"""Checkpoint rows."""

from typing import NamedTuple

from capsa.store.backend import Transaction


class CheckpointRow(NamedTuple):
    scope_id: int
    checkpoint_id: str
    taken_at: int
    sequence: int
    body: str


_SELECT = f"SELECT {', '.join(CheckpointRow._fields)} FROM checkpoints WHERE scope_id = ?"


def insert(tx: Transaction, row: CheckpointRow) -> None:
    tx.insert("checkpoints", [row])


def newest(tx: Transaction, scope_id: int, limit: int = 2**62) -> list[CheckpointRow]:
    """The last saved first: `taken_at` is whatever the caller said."""
    sql = _SELECT + " ORDER BY sequence DESC LIMIT ?"
    return [CheckpointRow(*row) for row in tx.rows(sql, (scope_id, limit))]


def starting_with(tx: Transaction, scope_id: int, prefix: str, limit: int) -> list[CheckpointRow]:
    sql = _SELECT + " AND checkpoint_id >= ? AND checkpoint_id < ? ORDER BY checkpoint_id LIMIT ?"
    return [CheckpointRow(*row) for row in tx.rows(sql, (scope_id, prefix, prefix + "~", limit))]
