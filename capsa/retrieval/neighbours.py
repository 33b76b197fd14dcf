"""Context: a record gains from better records that were written beside it, from the same source."""

import numpy as np
from numpy.typing import NDArray

from capsa.retrieval import products
from capsa.retrieval.arrays import Positions, Scores, clamped, distinct
from capsa.retrieval.catalog import Selection

# The share of the gap that a record gains from a better neighbour, by the neighbour's offset. An
# answer follows its question, so the one before counts most.
_OFFSETS = np.array([[-1], [1], [-2], [2]])
_SHARES = np.array([[0.4], [0.2], [0.15], [0.15]])
# The same, from the best record anywhere in its source.
_SOURCE_SHARE = 0.3
# Unrelated notes can share a source, so a gain fades in between these cosines of the two records.
_UNRELATED, _RELATED = 0.1, 0.3


class Neighbourhood:
    """The records beside some seeds, which may gain; and the records beside those, which lend."""

    def __init__(self, selection: Selection, seeds: Positions) -> None:
        self._selection = selection
        self._sources = selection.catalog["source_key"]
        borrowers = distinct(seeds, self._neighbours(seeds))
        lenders = self._neighbours(borrowers)
        # All of them, in order. The next two are indexes into it.
        self.positions = distinct(borrowers, lenders)
        self.borrowers = self.positions.searchsorted(borrowers)
        self._lenders = self.positions.searchsorted(lenders)

    def gains(self, own: Scores, directions: NDArray[np.int8]) -> Scores:
        """For each borrower, from the score and the first vector of each of `positions`."""
        sources = self._sources[self.positions]
        its_sources = sources[self.borrowers]
        by_source = np.lexsort((-own, sources))
        leaders = by_source[sources[by_source].searchsorted(its_sources)]
        others = np.concatenate([self._lenders, leaders[None]])
        gaps = np.maximum(own[others] - own[self.borrowers], 0) * (its_sources != 0)
        gaining = gaps.nonzero()
        lenders, borrowers = others[gaining], self.borrowers[gaining[1]]
        dots = products.row_by_row(directions.take(lenders, 0), directions.take(borrowers, 0))
        lengths = products.lengths(directions)
        cosines = dots / (lengths[lenders] * lengths[borrowers])
        related = np.zeros(gaps.shape)
        related[gaining] = clamped((cosines - _UNRELATED) / (_RELATED - _UNRELATED))
        lift = np.add.reduce(_SHARES * gaps[:-1] * related[:-1])
        gains: Scores = lift + _SOURCE_SHARE * (gaps[-1] - lift) * related[-1]
        return gains

    def _neighbours(self, positions: Positions) -> Positions:
        """For each offset, the selected record there if it has the same source; else the record."""
        visible = self._selection.positions
        places = visible.searchsorted(positions) + _OFFSETS
        others = visible.take(places, mode="clip")
        own = self._sources[positions]
        related = (self._sources[others] == own) & (own != 0)
        return np.where(related & (places >= 0) & (places < len(visible)), others, positions)
