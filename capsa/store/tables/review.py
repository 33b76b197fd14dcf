"""What awaits a decision, and what was decided."""

from collections.abc import Iterable
from typing import NamedTuple

from capsa.store.backend import Transaction
from capsa.store.tables import capsules
from capsa.store.tables.facts import IN_STORED_ORDER


class ReviewRow(NamedTuple):
    """Enough of a fact's latest revision to sort, group and filter it."""

    memory_id: str
    revision: int
    source_ref: str
    contributor_class: str
    contributor_ref: str | None
    contradiction_state: str
    subject_key: int
    created_at: int
    document_id: int


_COLUMNS = ", ".join(f"f.{column}" for column in ReviewRow._fields)
_LATEST = "f.scope_id = ? AND f.superseded_at IS NULL"


def candidates(tx: Transaction, scope_id: int) -> list[ReviewRow]:
    """Oldest first."""
    rows = tx.rows(
        f"SELECT {_COLUMNS} FROM facts f WHERE {_LATEST} AND f.state = 'CANDIDATE' "
        "ORDER BY f.document_id",
        (scope_id,),
    )
    return [ReviewRow(*row) for row in rows]


def entries(tx: Transaction, ids: Iterable[int]) -> list[ReviewRow]:
    """Of these documents, oldest first."""
    sql = f"SELECT f.document_id, {_COLUMNS} FROM facts f WHERE f.document_id {{in_list}}"
    return [ReviewRow(*row[1:]) for row in sorted(tx.rows_in(sql, sorted(ids)))]


def count_waiting(tx: Transaction, scope_id: int) -> int:
    """Candidates, and capsules that await the owner."""
    sql = f"SELECT count(*) FROM facts f WHERE {_LATEST} AND f.state = 'CANDIDATE'"
    return int(tx.value(sql, (scope_id,))) + capsules.count_awaiting_owner(tx, scope_id)


def decided(tx: Transaction, scope_id: int, *, on_candidates: bool) -> list[ReviewRow]:
    """Facts whose latest revision is a decision other than an undo, newest first."""
    was_candidate = (
        "AND EXISTS (SELECT 1 FROM facts p WHERE p.memory_id = f.memory_id "
        "AND p.revision = f.revision - 1 AND p.state = 'CANDIDATE')"
    )
    # A reworded candidate's rejection is undone with the edit, through the new wording.
    rows = tx.rows(
        f"SELECT {_COLUMNS} FROM facts f WHERE {IN_STORED_ORDER} "
        "AND f.superseded_at IS NULL AND f.replaced_by IS NULL "
        f"AND {tx.json_text('f.decision', 'mode')} <> 'UNDO' "
        f"{was_candidate if on_candidates else ''} "
        "ORDER BY f.document_id DESC",
        (scope_id,),
    )
    return [ReviewRow(*row) for row in rows]


def latest_documents(tx: Transaction, memory_ids: Iterable[str]) -> list[int]:
    """The latest revisions of these facts, leaving out any that another fact has replaced."""
    sql = "SELECT document_id FROM facts WHERE superseded_at IS NULL AND memory_id {in_list}"
    return [document_id for (document_id,) in tx.rows_in(sql, memory_ids)]
