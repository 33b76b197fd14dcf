"""The durable vector index: int8 vectors in sqlite-vec, partitioned by scope.

A vector's id is its document's id followed by the number of its passage.
"""

from collections.abc import Iterable, Iterator
from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from capsa.store.database import Transaction, value

PASSAGE_BITS = 12
# sqlite-vec allocates a whole chunk per scope: at its default of 1,024, a scope that holds one
# fact would take 400 KB.
CHUNK_SIZE = 64
_CHUNKS_PER_READ = 32


def vector_ids(document_id: int, count: int) -> range:
    first = document_id << PASSAGE_BITS
    return range(first, first + count)


@singledispatch
def reset(tx: Transaction, dimension: int) -> None:
    """Replace the index with an empty one."""
    tx.rows("DROP TABLE IF EXISTS vectors")
    tx.rows(
        "CREATE VIRTUAL TABLE vectors USING vec0(scope_id INTEGER PARTITION KEY, "
        f"embedding int8[{dimension:d}] distance_metric=cosine, chunk_size={CHUNK_SIZE})"
    )
    # sqlite-vec looks up a scope's chunks on every insert and search, and has no index for it.
    tx.rows("CREATE INDEX vector_chunks_by_scope ON vectors_chunks (partition00)")


@singledispatch
def insert(tx: Transaction, scope_id: int, entries: Iterable[tuple[int, bytes]]) -> None:
    tx.run_many(
        "INSERT INTO vectors (rowid, scope_id, embedding) VALUES (?, ?, vec_int8(?))",
        ((vector_id, scope_id, vector) for vector_id, vector in entries),
    )


@singledispatch
def delete(tx: Transaction, ids: Iterable[int]) -> None:
    tx.run_many("DELETE FROM vectors WHERE rowid = ?", ((vector_id,) for vector_id in ids))


@singledispatch
def read(tx: Transaction, ids: Iterable[int]) -> dict[int, bytes]:
    # One lookup each: given a list, sqlite-vec scans the whole table.
    sql = "SELECT embedding FROM vectors WHERE rowid = ?"
    return {vector_id: blob for vector_id in ids if (blob := value(tx, sql, (vector_id,)))}


@singledispatch
def nearest(tx: Transaction, scope_id: int, query: bytes, count: int) -> list[tuple[int, float]]:
    """The ids and cosine distances of the scope's nearest vectors, nearest first."""
    return tx.rows(
        "SELECT rowid, distance FROM vectors "
        "WHERE embedding MATCH vec_int8(?) AND k = ? AND scope_id = ? ORDER BY distance",
        (query, count, scope_id),
    )


@singledispatch
def is_local(tx: Transaction) -> bool:
    """Whether `scan` costs no more than reading a file."""
    return True


@singledispatch
def scan(tx: Transaction, scope_id: int) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int8]]]:
    """Every vector of the scope with its id, in blocks.

    This reads sqlite-vec's chunks as they are stored (its ARCHITECTURE.md gives the layout),
    because the virtual table visits every scope's rows and opens a blob for each.
    """
    last_chunk = -1
    while rows := tx.rows(
        "SELECT chunk_id, validity, rowids, vectors FROM vectors_chunks "
        "JOIN vectors_vector_chunks00 AS stored ON stored._rowid_ = chunk_id "
        "WHERE partition00 = ? AND chunk_id > ? ORDER BY chunk_id LIMIT ?",
        (scope_id, last_chunk, _CHUNKS_PER_READ),
    ):
        chunk_ids, validity, ids, vectors = zip(*rows, strict=True)
        last_chunk = chunk_ids[-1]
        used = _used_slots(b"".join(validity))
        matrix = np.frombuffer(b"".join(vectors), np.int8).reshape(len(used), -1)
        yield np.frombuffer(b"".join(ids), np.int64)[used], matrix[used]


@singledispatch
def in_sparse_chunks(tx: Transaction, scope_id: int) -> list[int]:
    """Vectors whose chunks have holes that no insert will fill.

    sqlite-vec frees a chunk only when it is empty, and inserts only into a scope's last one.
    """
    chunks = tx.rows(
        "SELECT validity, rowids FROM vectors_chunks WHERE partition00 = ? ORDER BY chunk_id",
        (scope_id,),
    )
    stranded: list[int] = []
    for validity, ids in chunks[:-1]:
        used = _used_slots(validity)
        # Moving a nearly full chunk would cost far more writing than the space it returns.
        if used.sum() < CHUNK_SIZE * 7 // 8:
            stranded += np.frombuffer(ids, np.int64)[used].tolist()
    return stranded


def move_to_end(tx: Transaction, scope_id: int, ids: Iterable[int]) -> None:
    vectors = read(tx, ids)
    delete(tx, vectors)
    insert(tx, scope_id, vectors.items())


def _used_slots(validity: bytes) -> NDArray[np.bool_]:
    return np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little").astype(bool)
