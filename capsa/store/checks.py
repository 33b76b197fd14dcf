"""Read what the indexes really hold, and set it right."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import singledispatch
from typing import NamedTuple

import apsw

from capsa.store import migrations, vectors
from capsa.store.database import Transaction, rows_in, value
from capsa.store.erasure import INDEXED, KINDS
from capsa.store.terms import entry


class Layout(NamedTuple):
    """Where a database keeps what its indexes hold."""

    # The table of keyword entries, and its column with their terms.
    entries: str
    entry: str
    vector_ids: str


class Indexed(NamedTuple):
    """A document, with its keyword entry as stored."""

    id: int
    scope_id: int
    text: str
    term_count: int
    text_key: int
    is_current: int
    entry: str | None


@singledispatch
def layout(tx: Transaction) -> Layout:
    return Layout("terms_content", "c0", "SELECT rowid FROM vectors_rowids")


def count_records(tx: Transaction) -> dict[str, int]:
    return {
        name: value(
            tx, f"SELECT count(*) FROM (SELECT DISTINCT scope_id, {k.id_column} FROM {k.table}) r"
        )
        for name, k in KINDS.items()
    }


@singledispatch
def missing_tables(tx: Transaction) -> list[str]:
    sql = "SELECT name FROM sqlite_schema WHERE type = 'table'"
    with closing(apsw.Connection(":memory:")) as blank:
        expected = blank.execute(";".join([*migrations.MIGRATIONS, sql])).fetchall()
    if has_vector_index(tx):
        expected += [(f"vectors_{part}",) for part in ("chunks", "rowids", "vector_chunks00")]
    return sorted(str(name) for (name,) in set(expected) - set(tx.rows(sql)))


def vector_counts(tx: Transaction) -> dict[int, int]:
    """Every document's id, in order, with the number of vectors that it should have."""
    return dict(tx.rows("SELECT id, vector_count FROM documents ORDER BY id"))


def indexed(tx: Transaction, ids: Iterable[int]) -> list[Indexed]:
    entries, entry, _ = layout(tx)
    sql = (
        f"SELECT d.id, d.scope_id, text, term_count, text_key, is_current, {entry} "
        f"FROM documents d LEFT JOIN {entries} t ON t.id = d.id WHERE d.id IN ({{}})"
    )
    return [Indexed(*row) for row in rows_in(tx, sql, ids)]


@singledispatch
def entry_of(tx: Transaction, scope_id: int, terms: Sequence[str]) -> str:
    return entry(scope_id, terms)


def has_entry(tx: Transaction, stored: Indexed, terms: Sequence[str]) -> bool:
    return (stored.entry, stored.term_count) == (entry_of(tx, stored.scope_id, terms), len(terms))


@singledispatch
def replace_entries(
    tx: Transaction, scope_id: int, entries: Iterable[tuple[int, Sequence[str]]]
) -> None:
    """Write past FTS5, which fails on an index that is wrong. Rebuild the index afterwards."""
    tx.run_many(
        "INSERT OR REPLACE INTO terms_content (id, c0) VALUES (?, ?)",
        ((document_id, entry_of(tx, scope_id, terms)) for document_id, terms in entries),
    )


def labels(tx: Transaction) -> dict[int, set[str]]:
    found = defaultdict(set)
    for document_id, label in tx.rows("SELECT document_id, label FROM labels"):
        found[document_id].add(label)
    return found


@singledispatch
def keyword_index_agrees(tx: Transaction) -> bool:
    """Whether the postings are those of the stored entries."""
    try:
        return tx.rows("PRAGMA integrity_check(terms)") == [("ok",)]
    except apsw.CorruptError:
        return False


def count_strays(tx: Transaction) -> int:
    return sum(value(tx, f"SELECT count(*) {strays}") for strays in _strays(tx))


def delete_strays(tx: Transaction) -> None:
    for strays in _strays(tx):
        tx.rows(f"DELETE {strays}")


def _strays(tx: Transaction) -> list[str]:
    belongs = {
        "labels": "d.id = t.document_id AND d.scope_id = t.scope_id",
        "idempotency_keys": "d.id = t.document_id",
        layout(tx).entries: "d.id = t.id",
    }
    return [
        f"FROM {table} AS t WHERE NOT EXISTS (SELECT 1 FROM documents d WHERE {condition})"
        for table, condition in belongs.items()
    ]


def without_documents(tx: Transaction) -> list[tuple[str, str]]:
    """The kind and id of each record whose text is gone."""
    return [
        (name, its_id)
        for name, kind in KINDS.items()
        if name in INDEXED
        for (its_id,) in tx.rows(
            f"SELECT DISTINCT r.{kind.id_column} FROM {kind.table} r {kind.joins} "
            "WHERE d.id IS NULL"
        )
    ]


@singledispatch
def has_vector_index(tx: Transaction) -> bool:
    return bool(value(tx, "SELECT 1 FROM sqlite_schema WHERE name = 'vectors'"))


def listed_vectors(tx: Transaction) -> set[int]:
    """The ids that the index can look up, whether or not a vector is there."""
    return {vector_id for (vector_id,) in tx.rows(layout(tx).vector_ids)}


def held_vectors(tx: Transaction, scope_id: int, dimension: int) -> Iterator[tuple[int, bytes]]:
    """The usable vectors in a scope's chunks. SQLite's own check does not look inside those."""
    # These mean a chunk of the wrong size. Whatever was not reached counts as missing.
    with suppress(ValueError, IndexError):
        for ids, block in vectors.scan(tx, scope_id):
            # No stored vector is zero, while a cleared slot is.
            used = block.any(axis=1) & (block.shape[1] == dimension)
            yield from zip(ids[used].tolist(), map(bytes, block[used]), strict=True)


def forget_vectors(tx: Transaction, ids: Iterable[int]) -> None:
    rows_in(tx, "UPDATE documents SET vector_count = 0, tokens = NULL WHERE id IN ({})", ids)
