"""The record of compaction runs."""

from typing import NamedTuple

from capsa.store.backend import Transaction

KEPT = 100


class RunRow(NamedTuple):
    id: int
    started_by: str
    is_whole_store: int
    older_than_seconds: int
    started_at: int
    finished_at: int | None = None
    outcome: str = "unfinished"
    compacted: int = 0
    vectors_dropped: int = 0
    bytes_freed: int = 0
    error: str | None = None


def next_id(tx: Transaction) -> int:
    return int(tx.value("SELECT coalesce(max(id), 0) + 1 FROM compaction_runs"))


def save(tx: Transaction, run: RunRow) -> None:
    tx.rows("DELETE FROM compaction_runs WHERE id = ? OR id <= ?", (run.id, run.id - KEPT))
    tx.insert("compaction_runs", [run])


def latest(tx: Transaction, limit: int = KEPT) -> list[RunRow]:
    """Newest first."""
    return tx.select(RunRow, "compaction_runs ORDER BY id DESC LIMIT ?", limit)
