"""One bit for each component of a vector: enough to tell which vectors are worth comparing."""

import math

import numpy as np
from numpy.typing import NDArray

from capsa.retrieval.arrays import GrowingArray, Positions

# A query's weak components add more noise than signal, so only this share of them is compared.
_COMPARED_SHARE = 0.55
# Rows at a time, so that the intermediate words stay in the processor's cache.
_BLOCK = 65_536
# Every eighth distance is enough to place the shortlist's cut.
_SAMPLE_STEP = 8


class SignIndex:
    """Stored by column, each of 64 components, which is the order in which numpy is quick."""

    def __init__(self, dimension: int, capacity: int) -> None:
        words = math.ceil(dimension / 64)
        self._columns = [GrowingArray(np.uint64, capacity=capacity) for _ in range(words)]

    def append(self, block: NDArray[np.int8]) -> None:
        for column, words in zip(self._columns, _packed(block > 0).T, strict=True):
            column.append(words)

    def shortlist(
        self, query: NDArray[np.int8], size: int, hidden: NDArray[np.bool_] | None
    ) -> Positions:
        """About `size` rows that are not `hidden`, whose signs differ least from the query's."""
        compared = math.ceil(len(query) * _COMPARED_SHARE)
        distances = self._distances(query, compared)
        if hidden is not None:
            distances |= hidden * distances.dtype.type(np.iinfo(distances.dtype).max)
        within = np.bincount(distances[::_SAMPLE_STEP])[: compared + 1].cumsum()
        cut = min(int(within.searchsorted(size // _SAMPLE_STEP)), compared)
        return (distances <= cut).nonzero()[0]

    def _distances(self, query: NDArray[np.int8], compared: int) -> NDArray[np.unsignedinteger]:
        flags = np.array([query > 0, np.zeros(len(query), bool)])
        flags[1, np.abs(query).argsort(kind="stable")[-compared:]] = True
        signs, masks = _packed(flags)
        distances = np.zeros(len(self._columns[0].values), np.min_scalar_type(compared + 1))
        scratch = np.empty(min(_BLOCK, len(distances)), np.uint64)
        for start in range(0, len(distances), _BLOCK):
            totals = distances[start : start + _BLOCK]
            differing = scratch[: len(totals)]
            for column, sign, mask in zip(self._columns, signs, masks, strict=True):
                np.bitwise_xor(column.values[start : start + _BLOCK], sign, differing)
                differing &= mask
                totals += np.bitwise_count(differing)
        return distances


def _packed(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(flags, axis=1)
    words = np.zeros((len(packed), math.ceil(packed.shape[1] / 8)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words
