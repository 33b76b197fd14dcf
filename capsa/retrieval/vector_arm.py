"""Nearest documents by cosine. sqlite-vec or the resident index proposes; this module scores."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsa.retrieval.arrays import Positions, Scores, all_are_one, best_first, distinct
from capsa.retrieval.catalog import Catalog, Selection
from capsa.retrieval.resident import EXACT_SCAN_LIMIT, ResidentVectors, read_stored
from capsa.retrieval.space import QueryVector
from capsa.store.backend import PASSAGE_BITS, Transaction

# Proposals come from a coarser query than scores do, so a few more are taken than are wanted.
_MARGIN = 16
# sqlite-vec's selection is quadratic in the count; past this, loading the vectors is cheaper.
_MAX_STORE_PROPOSALS = 512
# So few vectors, such as those of the stale facts, are read without searching for them.
_MAX_READ_BY_ID = 128
# Past this many changed documents, a bulk load is cheaper than fetching each.
_PATCH_LIMIT = 2000


class Compared(NamedTuple):
    # Each document's best passage; NaN for a document without vectors.
    cosines: Scores
    # Each document's first vector; zeros for a document without one.
    directions: NDArray[np.int8]


class VectorArm:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._resident: ResidentVectors | None = None
        self._first_query: QueryVector | None = None

    def catch_up(self, tx: Transaction, changed: Positions) -> None:
        if len(changed) > max(_PATCH_LIMIT, len(self._catalog) // 10):
            self._resident = None
        if self._resident:
            self._resident.catch_up(tx, changed)

    def load(self, tx: Transaction, dimension: int) -> ResidentVectors:
        if self._resident is None:
            self._resident = ResidentVectors(tx, self._catalog, dimension)
        return self._resident

    def look_ahead(self, query: QueryVector, selection: Selection) -> None:
        if self._resident:
            self._resident.look_ahead(query.coarse, selection)

    def propose(
        self, tx: Transaction, query: QueryVector, selection: Selection, count: int
    ) -> Positions:
        """Documents among which are the `count` nearest."""
        with_vectors = selection.size - len(selection.without_vectors)
        if with_vectors == 0:
            return np.empty(0, np.intp)
        wanted = min(count + _MARGIN, with_vectors)
        # A process that searches once is better off leaving the vectors where they are.
        self._first_query = self._first_query or query
        proposed = None
        if self._resident is None and query is self._first_query:
            if selection.vector_count <= _MAX_READ_BY_ID:
                return selection.positions[self._catalog["vector_count"][selection.positions] > 0]
            proposed = self._ask_store(tx, query, selection, wanted)
        depth = wanted
        while proposed is None or len(proposed) < wanted:
            proposed = self.load(tx, len(query.coarse)).nearest(query.coarse, selection, depth)
            if depth >= selection.vector_count:
                break
            # A long document may have taken several of the places.
            depth *= 4
        return proposed

    def best(
        self, tx: Transaction, query: QueryVector, selection: Selection, count: int
    ) -> tuple[Positions, Scores]:
        """The `count` nearest documents with their cosines, nearest first."""
        proposed = self.propose(tx, query, selection, count)
        cosines = self.compare(tx, query, proposed).cosines
        order = best_first(cosines, proposed, count)
        return proposed[order], cosines[order]

    def compare(self, tx: Transaction, query: QueryVector, positions: Positions) -> Compared:
        counts = self._catalog["vector_count"][positions]
        if len(counts) and all_are_one(counts):
            stored = self._read(tx, positions)
            return Compared(query.cosines(stored), stored)
        cosines = np.full(len(positions), np.nan)
        directions = np.zeros((len(positions), len(query.coarse)), np.int8)
        if (present := counts > 0).any():
            stored, starts = self._read(tx, positions), (counts.cumsum() - counts)[present]
            cosines[present] = np.maximum.reduceat(query.cosines(stored), starts)
            directions[present] = stored[starts]
        return Compared(cosines, directions)

    def _read(self, tx: Transaction, positions: Positions) -> NDArray[np.int8]:
        if self._resident:
            return self._resident.of_documents(positions)
        return read_stored(tx, self._catalog, positions)

    def _ask_store(
        self, tx: Transaction, query: QueryVector, selection: Selection, wanted: int
    ) -> Positions | None:
        """None when the store cannot give, cheaply, the same answer as the resident index."""
        held = self._catalog.vector_count
        if held > EXACT_SCAN_LIMIT and tx.vectors.is_local:
            # Its scan takes twice as long as loading the vectors does, and by now that is felt.
            return None
        # It knows no filter, so it is asked for as many more as the selection is likely to hide.
        depth = 2 * wanted * held // selection.vector_count
        while depth <= _MAX_STORE_PROPOSALS:
            rows = tx.vectors.nearest(self._catalog.scope.id, query.coarse.tobytes(), depth)
            is_everything = len(rows) < depth
            # Which of several equally distant vectors made the cut is not defined.
            ids = [vector for vector, distance in rows if is_everything or distance < rows[-1][1]]
            owners = self._catalog.positions_of(np.array(ids, np.int64) >> PASSAGE_BITS)
            proposed = distinct(owners[selection.mask[owners]])
            if len(proposed) >= wanted:
                return proposed
            if is_everything:
                break
            depth *= 3
        return None
