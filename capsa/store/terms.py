"""The keyword index: FTS5 as a store of postings.

Each term is prefixed with its scope, so a lookup costs and reveals nothing of other scopes. No
MATCH expression is ever built, which is why any text is a valid query.
"""

from collections.abc import Iterable, Sequence
from functools import singledispatch

import numpy as np
from numpy.typing import NDArray

from capsa.store.columns import integers
from capsa.store.database import Transaction, rows_in, value

_MERGED_PAGES = 500


def entry(scope_id: int, terms: Sequence[str]) -> str:
    """A document's terms as FTS5 is given them."""
    return f" {scope_id}:".join(["", *terms])[1:]


@singledispatch
def insert(tx: Transaction, scope_id: int, entries: Iterable[tuple[int, Sequence[str]]]) -> None:
    tx.run_many(
        "INSERT INTO terms (rowid, body) VALUES (?, ?)",
        ((document_id, entry(scope_id, terms)) for document_id, terms in entries),
    )


@singledispatch
def delete(tx: Transaction, ids: Iterable[int]) -> None:
    tx.run_many("DELETE FROM terms WHERE rowid = ?", ((document_id,) for document_id in ids))


@singledispatch
def erase(tx: Transaction, ids: Iterable[int]) -> None:
    """Delete entries as part of an erasure, which goes on to rebuild the index."""
    # Secure deletion rewrites a term's whole list for each row, and the rebuild makes it needless.
    tx.rows("INSERT INTO terms (terms, rank) VALUES ('secure-delete', 0)")
    delete(tx, ids)
    tx.rows("INSERT INTO terms (terms, rank) VALUES ('secure-delete', 1)")


@singledispatch
def merge_some(tx: Transaction, *, is_first: bool) -> bool:
    """One step towards a single segment. False when nothing was left to do."""
    # A negative count starts a merge of all segments, and a positive one goes on with it.
    pages = -_MERGED_PAGES if is_first else _MERGED_PAGES
    before: int = value(tx, "SELECT total_changes()")
    tx.rows("INSERT INTO terms (terms, rank) VALUES ('merge', ?)", (pages,))
    # The command itself counts as one change.
    return bool(value(tx, "SELECT total_changes()") > before + 1)


@singledispatch
def occurrences_of(
    tx: Transaction, scope_id: int, wanted: Sequence[str]
) -> list[NDArray[np.int64]]:
    """For each term, one document id for each time that it occurs, in rising order."""
    sql = "SELECT string_agg(doc, ' ') FROM postings WHERE term = ?"
    return [integers(value(tx, sql, (f"{scope_id}:{term}",))) for term in wanted]


@singledispatch
def of_documents(tx: Transaction, scope_id: int, ids: Iterable[int]) -> dict[int, list[str]]:
    separator = f" {scope_id}:"
    rows = rows_in(tx, "SELECT rowid, body FROM terms WHERE rowid IN ({})", ids)
    return {document_id: f" {terms}".split(separator)[1:] for document_id, terms in rows}
