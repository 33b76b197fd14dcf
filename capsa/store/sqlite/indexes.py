"""FTS5 as a store of postings, and sqlite-vec as a store of vectors.

numpy is imported where it is used, since the brief reads vectors without it.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import apsw

from capsa.core.progress import batched
from capsa.store.backend import LAST_CHARACTER, Entries, Keywords, Transaction, Vectors

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# sqlite-vec allocates a whole chunk per scope: at its default of 1,024, a scope that holds one
# fact would take 400 KB.
CHUNK_SIZE = 64
_CHUNKS_PER_READ = 32
_MERGED_PAGES = 500


class SqliteKeywords(Keywords):
    """Each term is prefixed with its scope, so a lookup costs and reveals nothing of others."""

    table, column = "terms_content", "c0"

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def entry(self, scope_id: int, terms: Sequence[str]) -> str:
        return f" {scope_id}:".join(["", *terms])[1:]

    def insert(self, scope_id: int, entries: Entries) -> None:
        self._write("INSERT INTO terms (rowid, body) VALUES (?, ?)", scope_id, entries)

    def delete(self, ids: Iterable[int], *, before_rebuild: bool = False) -> None:
        # Secure deletion rewrites a term's whole list for each row, which a rebuild makes needless.
        if before_rebuild:
            self._command("secure-delete", 0)
        self._tx.run_many("DELETE FROM terms WHERE rowid = ?", ((i,) for i in ids))
        if before_rebuild:
            self._command("secure-delete", 1)

    def clear(self) -> None:
        self._tx.rows("DELETE FROM terms_content")
        self.rebuild()

    def overwrite(self, scope_id: int, entries: Entries) -> None:
        # Past FTS5, which fails on an index that is wrong.
        sql = "INSERT OR REPLACE INTO terms_content (id, c0) VALUES (?, ?)"
        self._write(sql, scope_id, entries)

    def occurrences(self, scope_id: int, terms: Sequence[str]) -> list["NDArray[np.int64]"]:
        from capsa.store.tables.columns import integers

        sql = "SELECT string_agg(doc, ' ') FROM postings WHERE term = ?"
        return [integers(self._tx.value(sql, (f"{scope_id}:{term}",))) for term in terms]

    def starting(self, scope_id: int, prefix: str) -> list[str]:
        start = f"{scope_id}:{prefix}"
        sql = "SELECT DISTINCT term FROM postings WHERE term >= ? AND term <= ? ORDER BY term"
        rows = self._tx.rows(sql, (start, start + LAST_CHARACTER))
        return [term.partition(":")[2] for (term,) in rows]

    def of_documents(self, scope_id: int, ids: Iterable[int]) -> dict[int, list[str]]:
        separator = f" {scope_id}:"
        rows = self._tx.rows_in("SELECT id, c0 FROM terms_content WHERE id {in_list}", ids)
        return {document_id: f" {terms}".split(separator)[1:] for document_id, terms in rows}

    def frequent(self, scope_id: int, terms: Sequence[str], count: int) -> set[str]:
        sql = "SELECT 1 FROM postings WHERE term = ? LIMIT 1 OFFSET ?"
        return {term for term in terms if self._tx.rows(sql, (f"{scope_id}:{term}", count))}

    def is_consistent(self) -> bool:
        try:
            # FTS5's check trusts the list of segments that this connection last saw, which another
            # may have merged since. A query renews it.
            self._tx.rows("SELECT rowid FROM terms LIMIT 1")
            return not self._tx.damage_in(["terms"])
        except apsw.CorruptError:
            return False

    def rebuild(self) -> None:
        self._command("rebuild", None)

    def merge_some(self, *, is_first: bool) -> bool:
        before: int = self._tx.value("SELECT total_changes()")
        # A negative count starts a merge of all segments, and a positive one goes on with it.
        self._command("merge", -_MERGED_PAGES if is_first else _MERGED_PAGES)
        # The command itself counts as one change.
        return bool(self._tx.value("SELECT total_changes()") > before + 1)

    def _write(self, sql: str, scope_id: int, entries: Entries) -> None:
        self._tx.run_many(sql, ((i, self.entry(scope_id, terms)) for i, terms in entries))

    def _command(self, name: str, argument: int | None) -> None:
        self._tx.rows("INSERT INTO terms (terms, rank) VALUES (?, ?)", (name, argument))


class SqliteVectors(Vectors):
    is_local = True

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    def exists(self) -> bool:
        return bool(self._tx.value("SELECT 1 FROM sqlite_schema WHERE name = 'vectors'"))

    def reset(self, dimension: int) -> None:
        self._tx.rows("DROP TABLE IF EXISTS vectors")
        self._tx.rows(
            "CREATE VIRTUAL TABLE vectors USING vec0(scope_id INTEGER PARTITION KEY, "
            f"embedding int8[{dimension:d}] distance_metric=cosine, chunk_size={CHUNK_SIZE})"
        )
        # sqlite-vec looks up a scope's chunks on every insert and search, and has no index for it.
        self._tx.rows("CREATE INDEX vector_chunks_by_scope ON vectors_chunks (partition00)")

    def insert(self, scope_id: int, entries: Iterable[tuple[int, bytes]]) -> None:
        self._tx.run_many(
            "INSERT INTO vectors (rowid, scope_id, embedding) VALUES (?, ?, vec_int8(?))",
            ((vector_id, scope_id, vector) for vector_id, vector in entries),
        )

    def load(self, entries: Iterable[tuple[int, int, bytes]]) -> None:
        # Whole chunks, laid out as `scan` reads them: the virtual table opens three blobs a vector.
        tx = self._tx
        by_scope = (its_entries for _, its_entries in groupby(entries, itemgetter(0)))
        for chunk in (chunk for own in by_scope for chunk in batched(own, CHUNK_SIZE)):
            (scope_id, *_), ids, vectors = zip(*chunk, strict=True)
            validity = ((1 << len(ids)) - 1).to_bytes(CHUNK_SIZE // 8, "little")
            packed_ids = struct.pack(f"{len(ids)}q", *ids).ljust(8 * CHUNK_SIZE, b"\0")
            chunk_id = tx.value(
                "INSERT INTO vectors_chunks (size, partition00, validity, rowids) "
                "VALUES (?, ?, ?, ?) RETURNING chunk_id",
                (CHUNK_SIZE, scope_id, validity, packed_ids),
            )
            tx.rows(
                "INSERT INTO vectors_vector_chunks00 (_rowid_, rowid, vectors) VALUES (?1, ?1, ?2)",
                (chunk_id, b"".join(vectors).ljust(len(vectors[0]) * CHUNK_SIZE, b"\0")),
            )
            tx.rows(
                "INSERT INTO vectors_rowids (rowid, chunk_id, chunk_offset) "
                "SELECT value, ?, key FROM json_each(?)",
                (chunk_id, tx.as_list(ids)),
            )

    def delete(self, ids: Iterable[int]) -> None:
        self._tx.run_many("DELETE FROM vectors WHERE rowid = ?", ((i,) for i in ids))

    def read(self, ids: Iterable[int]) -> dict[int, bytes]:
        # One lookup each: given a list, sqlite-vec scans the whole table.
        sql = "SELECT embedding FROM vectors WHERE rowid = ?"
        return {i: blob for i in ids if (blob := self._tx.value(sql, (i,)))}

    def nearest(self, scope_id: int, query: bytes, count: int) -> list[tuple[int, float]]:
        return self._tx.rows(
            "SELECT rowid, distance FROM vectors "
            "WHERE embedding MATCH vec_int8(?) AND k = ? AND scope_id = ? ORDER BY distance",
            (query, count, scope_id),
        )

    def scan(self, scope_id: int) -> Iterator[tuple["NDArray[np.int64]", "NDArray[np.int8]"]]:
        import numpy as np

        # This reads sqlite-vec's chunks as they are stored (its ARCHITECTURE.md gives the layout),
        # because the virtual table visits every scope's rows and opens a blob for each.
        last_chunk = -1
        while rows := self._tx.rows(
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

    def listed(self) -> set[int]:
        return {vector_id for (vector_id,) in self._tx.rows("SELECT rowid FROM vectors_rowids")}

    def in_sparse_chunks(self, scope_id: int) -> list[int]:
        import numpy as np

        # sqlite-vec frees a chunk only when it is empty, and inserts only into a scope's last one.
        chunks = self._tx.rows(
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


def _used_slots(validity: bytes) -> "NDArray[np.bool_]":
    import numpy as np

    return np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little").astype(bool)
