"""A scope's vectors in memory, scanned with SIMD kernels."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from capsa.core.errors import CapsaError, Code
from capsa.retrieval import products
from capsa.retrieval.arrays import GrowingArray, Positions, among_highest, distinct, runs, with_room
from capsa.retrieval.catalog import Catalog, Selection
from capsa.retrieval.signs import SignIndex
from capsa.store.backend import PASSAGE_BITS, Transaction

# In a scope of up to this many records, every vector is compared. Above it, sign bits choose.
EXACT_SCAN_LIMIT = 20_000
# The shortlist grows a little slower than the vectors do: 1,100 of 100,000, and 6,300 of a million.
# That holds recall@10 above 0.99.
_SHORTLIST_FACTOR, _SHORTLIST_POWER = 0.2, 0.75
# Picking out and comparing one vector takes as long as scanning the signs of this many.
_SIGNS_PER_VECTOR = 16


class ResidentVectors:
    def __init__(self, tx: Transaction, catalog: Catalog, dimension: int) -> None:
        self._catalog = catalog
        capacity = with_room(catalog.vector_count)
        self._matrix = GrowingArray(np.int8, dimension, capacity=capacity)
        self._signs = SignIndex(dimension, capacity)
        self._inverse_norms = GrowingArray(np.float32, capacity=capacity)
        self._hidden_rows: WeakKeyDictionary[Selection, NDArray[np.bool_]] = WeakKeyDictionary()
        stored_ids = GrowingArray(np.int64, capacity=capacity)
        for ids, block in tx.vectors.scan(catalog.scope.id):
            stored_ids.append(ids)
            self._append(block)
        # Rows lie in the store's order, which repacking changes; `_rows` lists them by document.
        self._rows = GrowingArray(np.int32)
        self._rows.append(np.argsort(stored_ids.values))
        self._owners = GrowingArray(np.int32)
        self._owners.append(catalog.positions_of(stored_ids.values >> PASSAGE_BITS))
        counts = catalog["vector_count"]
        check_complete(np.array_equal(np.bincount(self._owners.values, None, len(counts)), counts))
        self._first_row = GrowingArray(np.int32)
        self._first_row.append(np.cumsum(counts) - counts)

    def catch_up(self, tx: Transaction, changed: Positions) -> None:
        catalog = self._catalog
        known = len(self._first_row.values)
        self._first_row.append(np.zeros(len(catalog) - known))
        if (changed < known).any():
            self._owners.values[np.isin(self._owners.values, changed)] = -1
        counts = catalog["vector_count"][changed]
        start = len(self._rows.values)
        self._first_row.values[changed] = start + np.cumsum(counts) - counts
        if counts.any():
            self._append(read_stored(tx, catalog, changed))
            self._rows.append(np.arange(start, start + counts.sum()))
            self._owners.append(np.repeat(changed, counts))

    def of_documents(self, positions: Positions) -> NDArray[np.int8]:
        return self._matrix.values.take(self._rows_of(positions), axis=0)

    def look_ahead(self, query: NDArray[np.int8], selection: Selection) -> None:
        """Start what `nearest` can have done in the background."""
        if self._goes_by_signs(selection):
            self._signs.scan(query)

    def nearest(self, query: NDArray[np.int8], selection: Selection, count: int) -> Positions:
        """The documents of the `count` nearest vectors, and of any that tie with them."""
        matrix, inverse_norms = self._matrix.values, self._inverse_norms.values
        if self._goes_by_signs(selection):
            size = int(_SHORTLIST_FACTOR * self._catalog.vector_count**_SHORTLIST_POWER) + 2 * count
            rows = self._signs.scan(query).shortlist(size, self._hidden(selection))
        elif selection.vector_count * 2 < len(matrix):
            rows = self._rows_of(selection.positions)
        else:
            scores = products.all_pairs(query[None], matrix)[0] * inverse_norms
            if (hidden := self._hidden(selection)) is not None:
                scores[hidden] = -np.inf
            best = among_highest(scores, min(count, selection.vector_count))
            return distinct(self._owners.values[best])
        scores = products.all_pairs(query[None], matrix.take(rows, axis=0))[0]
        best = among_highest(scores * inverse_norms[rows], count)
        return distinct(self._owners.values[rows[best]])

    def _goes_by_signs(self, selection: Selection) -> bool:
        is_large_share = selection.vector_count * _SIGNS_PER_VECTOR > self._catalog.vector_count
        return len(self._catalog) > EXACT_SCAN_LIMIT and is_large_share

    def _hidden(self, selection: Selection) -> NDArray[np.bool_] | None:
        """Which rows the selection leaves out, if any."""
        if selection.vector_count == len(self._owners.values):
            return None
        if (hidden := self._hidden_rows.get(selection)) is None:
            # A dropped vector's owner is -1, which lands on the appended False.
            hidden = ~np.append(selection.mask, False).take(self._owners.values)
            self._hidden_rows[selection] = hidden
        return hidden

    def _rows_of(self, positions: Positions) -> Positions:
        counts = self._catalog["vector_count"][positions]
        return self._rows.values.take(runs(self._first_row.values[positions], counts))

    def _append(self, block: NDArray[np.int8]) -> None:
        self._matrix.append(block)
        self._signs.append(block)
        self._inverse_norms.append(1 / products.lengths(block))


def read_stored(tx: Transaction, catalog: Catalog, positions: Positions) -> NDArray[np.int8]:
    """The vectors of these documents, at least one of which has some, from the store."""
    first_ids = catalog["id"][positions] << PASSAGE_BITS
    ids = runs(first_ids, catalog["vector_count"][positions]).tolist()
    stored = tx.vectors.read(ids)
    check_complete(len(stored) == len(ids))
    return np.frombuffer(b"".join(stored.values()), np.int8).reshape(len(ids), -1)


def check_complete(agrees: bool) -> None:
    if not agrees:
        raise CapsaError(
            Code.BACKEND_CORRUPT,
            "The vector index does not agree with the records. Run `capsa doctor --repair`.",
        )
