"""Checkpoint rows."""

from typing import NamedTuple

from capsa.store.backend import Transaction


class CheckpointRow(NamedTuple):
    scope_id: int
    checkpoint_id: str
    taken_at: int
    sequence: int
    body: str
    # The name of the token that it was saved with; empty if there was none.
    token_name: str


def insert(tx: Transaction, row: CheckpointRow) -> None:
    tx.insert("checkpoints", [row])


def newest(tx: Transaction, scope_id: int, limit: int = 2**62) -> list[CheckpointRow]:
    """The last saved first: `taken_at` is whatever the caller said."""
    source = "checkpoints WHERE scope_id = ? ORDER BY sequence DESC LIMIT ?"
    return tx.select(CheckpointRow, source, scope_id, limit)


def starting_with(tx: Transaction, scope_id: int, prefix: str, limit: int) -> list[CheckpointRow]:
    matching = "scope_id = ? AND checkpoint_id >= ? AND checkpoint_id < ?"
    source = f"checkpoints WHERE {matching} ORDER BY checkpoint_id LIMIT ?"
    return tx.select(CheckpointRow, source, scope_id, prefix, prefix + "~", limit)


def latest_saved_with(tx: Transaction, scope_id: int, token_name: str) -> CheckpointRow | None:
    source = "checkpoints WHERE scope_id = ? AND token_name = ? ORDER BY sequence DESC LIMIT 1"
    return next(iter(tx.select(CheckpointRow, source, scope_id, token_name)), None)
