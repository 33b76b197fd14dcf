"""The keyword and vector indexes. They hand back the same integers as SQLite's."""

import struct
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from capsa.store import terms, vectors
from capsa.store.database import rows_in
from capsa.store.postgres.connections import Encoded
from capsa.store.postgres.transaction import PostgresTransaction

_VECTORS_PER_READ = 16_384
# The rows of `postings` that stand for the entries in a table like `terms`.
POSTINGS_OF = (
    "SELECT scope_id, term, id, count(*) FROM {}, string_to_table(body, ' ') AS term "
    "GROUP BY 1, 2, 3"
)


@terms.insert.register
def _insert_terms(
    tx: PostgresTransaction, scope_id: int, entries: Iterable[tuple[int, Sequence[str]]]
) -> None:
    if bodies := {document_id: " ".join(its_terms) for document_id, its_terms in entries}:
        tx.rows(
            "WITH added AS (INSERT INTO terms (scope_id, id, body) "
            "SELECT ?, * FROM unnest(?, CAST(? AS text[])) RETURNING *) "
            f"INSERT INTO postings {POSTINGS_OF.format('added')}",
            (scope_id, list(bodies), list(bodies.values())),
        )


@terms.erase.register(PostgresTransaction)
@terms.delete.register
def _delete_terms(tx: PostgresTransaction, ids: Iterable[int]) -> None:
    entries = rows_in(tx, "DELETE FROM terms WHERE id IN ({}) RETURNING id, scope_id, body", ids)
    # Named in full, since a join could walk all the postings of a common term for each document.
    tx.run_many(
        "DELETE FROM postings WHERE document_id = ? AND scope_id = ? AND term = ANY(?)",
        ((document_id, scope_id, body.split(" ")) for document_id, scope_id, body in entries),
    )


@terms.merge_some.register
def _merge_some(tx: PostgresTransaction, *, is_first: bool) -> bool:
    """The postings are one B-tree, with no segments to merge."""
    return False


@terms.occurrences_of.register
def _occurrences_of(
    tx: PostgresTransaction, scope_id: int, wanted: Sequence[str]
) -> list[NDArray[np.int64]]:
    sql = (
        "SELECT wanted, (SELECT string_agg(int8send(document_id) || int8send(count), '') "
        "FROM postings WHERE scope_id = ? AND term = wanted) "
        "FROM unnest(CAST(? AS text[])) AS wanted"
    )
    packed: dict[str, bytes] = dict(tx.rows(sql, (scope_id, list(wanted)))) if wanted else {}
    pairs = (np.frombuffer(packed.get(term) or b"", ">i8").astype(np.int64) for term in wanted)
    return [np.sort(pair[::2].repeat(pair[1::2]), kind="stable") for pair in pairs]


@terms.of_documents.register
def _terms_of(tx: PostgresTransaction, scope_id: int, ids: Iterable[int]) -> dict[int, list[str]]:
    rows = rows_in(tx, "SELECT id, body FROM terms WHERE id IN ({})", ids)
    return {document_id: body.split(" ") if body else [] for document_id, body in rows}


@vectors.reset.register
def _reset_vectors(tx: PostgresTransaction, dimension: int) -> None:
    # TRUNCATE would empty the table for readers that began earlier, too.
    tx.rows("DELETE FROM vectors")


@vectors.insert.register
def _insert_vectors(
    tx: PostgresTransaction, scope_id: int, entries: Iterable[tuple[int, bytes]]
) -> None:
    tx.run_many(
        "INSERT INTO vectors (id, scope_id, embedding) VALUES (?, ?, ?)",
        ((vector_id, scope_id, _to_halfvec(vector)) for vector_id, vector in entries),
    )


@vectors.delete.register
def _delete_vectors(tx: PostgresTransaction, ids: Iterable[int]) -> None:
    rows_in(tx, "DELETE FROM vectors WHERE id IN ({})", ids)


@vectors.read.register
def _read_vectors(tx: PostgresTransaction, ids: Iterable[int]) -> dict[int, bytes]:
    wanted = list(ids)
    found: dict[int, bytes] = dict(
        rows_in(tx, "SELECT id, embedding FROM vectors WHERE id IN ({})", wanted)
    )
    return {i: _from_halfvecs([found[i]]).tobytes() for i in wanted if i in found}


@vectors.nearest.register
def _nearest(
    tx: PostgresTransaction, scope_id: int, query: bytes, count: int
) -> list[tuple[int, float]]:
    return tx.rows(
        f"SELECT id, {tx.pgvector}.cosine_distance(embedding, ?) FROM vectors "
        "WHERE scope_id = ? ORDER BY 2 LIMIT ?",
        (_to_halfvec(query), scope_id, count),
    )


@vectors.is_local.register
def _is_local(tx: PostgresTransaction) -> bool:
    return False


@vectors.scan.register
def _scan(
    tx: PostgresTransaction, scope_id: int
) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int8]]]:
    sql = "SELECT id, embedding FROM vectors WHERE scope_id = ? AND id > ? ORDER BY id LIMIT ?"
    last_id = -1
    while rows := tx.rows(sql, (scope_id, last_id, _VECTORS_PER_READ)):
        ids, stored = zip(*rows, strict=True)
        last_id = ids[-1]
        yield np.array(ids, np.int64), _from_halfvecs(stored)


@vectors.in_sparse_chunks.register
def _in_sparse_chunks(tx: PostgresTransaction, scope_id: int) -> list[int]:
    """There are no chunks: after VACUUM, new rows fill the holes."""
    return []


def _to_halfvec(vector: bytes) -> Encoded:
    """pgvector's binary form: the dimension and a zero in 16 bits each, then the values."""
    values = np.frombuffer(vector, np.int8).astype(">f2")
    return Encoded(struct.pack(">HH", len(vector), 0) + values.tobytes())


def _from_halfvecs(stored: Sequence[bytes]) -> NDArray[np.int8]:
    return np.frombuffer(b"".join(stored), ">f2").reshape(len(stored), -1)[:, 2:].astype(np.int8)
