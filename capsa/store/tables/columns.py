"""Whole columns of a scope: integers as arrays, and the values that filters test.

One string for a column crosses into Python several times faster than one tuple for each row.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from capsa.core.metadata import Value
from capsa.core.progress import batched
from capsa.store.backend import MAX_LIST, Transaction
from capsa.store.tables.documents import CHANGED, NEVER

# The narrow columns travel together in one integer, with this many bits each.
_NARROW_BITS = {
    "is_current": 1,
    "is_historical": 1,
    "is_code": 1,
    "kind": 3,
    "vector_count": 13,
    "term_count": 31,
}
_SHIFTS = dict(zip(_NARROW_BITS, accumulate(_NARROW_BITS.values(), initial=0), strict=False))
_WIDE = ("id", "dated_at", "source_key")
CATALOG_COLUMNS = (*_WIDE, *_NARROW_BITS, "expires_at")
_PACKED = " + ".join(f"{name} * {1 << shift}" for name, shift in _SHIFTS.items())
# NULL is left out of a list, so the last two list only the documents that expire.
_LISTS = ", ".join(
    f"string_agg(CAST({column} AS TEXT), ' ')"
    for column in (*_WIDE, _PACKED, "id + 0 * expires_at", "expires_at")
)


def changed_since(tx: Transaction, scope_id: int, sequence: int) -> dict[str, NDArray[np.int64]]:
    """The catalog columns of documents written after `sequence`, in insertion order."""
    (lists,) = tx.rows(f"SELECT {_LISTS} FROM documents d WHERE {CHANGED}", (scope_id, sequence))
    *unordered, expiring, expiries = map(integers, lists)
    order = unordered[0].argsort(kind="stable")
    *wide, packed = (column[order] for column in unordered)
    columns = dict(zip(_WIDE, wide, strict=True))
    for name, bits in _NARROW_BITS.items():
        columns[name] = (packed >> _SHIFTS[name]) & ((1 << bits) - 1)
    columns["expires_at"] = np.full(len(order), NEVER)
    columns["expires_at"][columns["id"].searchsorted(expiring)] = expiries
    return columns


def labelled(tx: Transaction, scope_id: int, labels: Sequence[str]) -> NDArray[np.int64]:
    """Documents that carry any of `labels`."""
    sql = (
        "SELECT string_agg(CAST(document_id AS TEXT), ' ') FROM labels "
        "WHERE scope_id = ? AND label {in_list}"
    )
    return integers(" ".join(ids for (ids,) in tx.rows_in(sql, labels, scope_id) if ids))


def labelled_among(
    tx: Transaction, scope_id: int, labels: Sequence[str], ids: Sequence[int]
) -> list[int]:
    sql = (
        "SELECT document_id FROM labels WHERE scope_id = ? AND label = ? AND document_id {in_list}"
    )
    return [row[0] for label in labels for row in tx.rows_in(sql, ids, scope_id, label)]


def sources_since(tx: Transaction, scope_id: int, sequence: int) -> list[tuple[int, str]]:
    """The facts written or moved after `sequence`, each with its source."""
    return tx.rows(
        "SELECT d.id, f.source_ref FROM documents d CROSS JOIN facts f "
        f"WHERE f.document_id = d.id AND {CHANGED}",
        (scope_id, sequence),
    )


def metadata_since(
    tx: Transaction, scope_id: int, sequence: int, key: str
) -> Iterator[tuple[int, Value]]:
    """The facts written after `sequence` that have `key`, each with its value.

    Python reads the JSON, since each database would make something else of a large integer.
    """
    changed = f"FROM documents d WHERE {CHANGED}"
    ids = tx.value(f"SELECT string_agg(CAST(id AS TEXT), ' ') {changed}", (scope_id, sequence))
    sql = (
        "SELECT document_id, metadata FROM facts WHERE metadata <> '{{}}' AND document_id {in_list}"
    )
    # A batch at a time, as the other keys may be large.
    for batch in batched(integers(ids).tolist(), MAX_LIST):
        rows = tx.rows_in(sql, batch)
        objects = json.loads(f"[{','.join(stored for _, stored in rows)}]")
        yield from ((i, own[key]) for (i, _), own in zip(rows, objects, strict=True) if key in own)


def integers(text: str | None) -> NDArray[np.int64]:
    return np.fromstring(text or "", dtype=np.int64, sep=" ")
