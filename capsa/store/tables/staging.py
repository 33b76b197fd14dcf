"""The next model's vectors, kept aside until every record has one."""

from collections.abc import Iterable
from typing import NamedTuple

from capsa.store.backend import Transaction


class StagedRow(NamedTuple):
    document_id: int
    scope_id: int
    # Of the model and the text, either of which may have changed since.
    digest: int
    vectors: bytes
    tokens: bytes | None


def save(tx: Transaction, rows: list[StagedRow]) -> None:
    ids = (row.document_id for row in rows)
    tx.rows_in("DELETE FROM staged_vectors WHERE document_id {in_list}", ids)
    tx.insert("staged_vectors", rows)


def of_documents(tx: Transaction, ids: Iterable[int]) -> list[StagedRow]:
    sql = f"SELECT {', '.join(StagedRow._fields)} FROM staged_vectors WHERE document_id {{in_list}}"
    return [StagedRow(*row) for row in tx.rows_in(sql, ids)]


def clear(tx: Transaction) -> None:
    tx.rows("DELETE FROM staged_vectors")
