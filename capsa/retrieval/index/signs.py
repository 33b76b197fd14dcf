"""One bit for each component of a vector: enough to tell which vectors are worth comparing."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from capsa.retrieval.arrays import GrowingArray, Positions
from capsa.retrieval.encoder.runner import usable_cores

# A query's weak components add more noise than signal, so only this share of them is compared.
_COMPARED_SHARE = 0.55
# Rows at a time: few enough to stay in the processor's cache, and to be shared out evenly.
_BLOCK = 25_000
# Every eighth distance is enough to place the shortlist's cut.
_SAMPLE_STEP = 8


class Scan:
    """How many of a query's signs each row differs in.

    A second thread starts on the blocks at once. The caller can do other work meanwhile, and then
    takes whichever blocks are left, so a busy machine costs it no more than a block's wait.
    """

    def __init__(
        self,
        columns: NDArray[np.uint64],
        query: NDArray[np.int8],
        helper: ThreadPoolExecutor | None,
    ) -> None:
        self.query = query
        self._columns = columns
        self._compared = math.ceil(len(query) * _COMPARED_SHARE)
        flags = np.zeros((2, len(query)), bool)
        flags[0] = query > 0
        flags[1, np.abs(query).argsort(kind="stable")[-self._compared :]] = True
        self._signs, self._mask = _packed(flags)[:, :, None]
        self._distances = np.empty(columns.shape[1], np.min_scalar_type(self._compared + 1))
        self._starts = iter(range(0, len(self._distances), _BLOCK))
        self._help: Future[None] | None = None
        # No thread can be had while the interpreter shuts down.
        with suppress(RuntimeError):
            self._help = helper.submit(self._work) if helper else None

    def shortlist(self, size: int, hidden: NDArray[np.bool_] | None) -> Positions:
        """About `size` of the nearest rows that are not `hidden`."""
        self._work()
        if self._help and not self._help.cancel():
            self._help.result()
        distances = self._distances
        if hidden is not None:
            distances = distances | hidden * distances.dtype.type(np.iinfo(distances.dtype).max)
        within = np.bincount(distances[::_SAMPLE_STEP])[: self._compared + 1].cumsum()
        cut = min(int(within.searchsorted(size // _SAMPLE_STEP)), self._compared)
        rows: Positions = (distances <= cut).nonzero()[0]
        return rows

    def _work(self) -> None:
        for start in self._starts:
            differing = self._columns[:, start : start + _BLOCK] ^ self._signs
            differing &= self._mask
            totals = self._distances[start : start + _BLOCK]
            np.add.reduce(np.bitwise_count(differing), dtype=totals.dtype, out=totals)


class SignIndex:
    def __init__(self, dimension: int, capacity: int) -> None:
        # By column, each of 64 components, which is the order in which numpy is quick.
        self._words = GrowingArray(
            np.uint64, math.ceil(dimension / 64), capacity=capacity, order="F"
        )
        self._helper = ThreadPoolExecutor(1, "capsa-scan") if usable_cores() > 1 else None
        self._latest: Scan | None = None

    def append(self, block: NDArray[np.int8]) -> None:
        self._words.append(_packed(block > 0))
        self._latest = None

    def scan(self, query: NDArray[np.int8]) -> Scan:
        """The query's scan, which may have been started already."""
        if self._latest is None or self._latest.query is not query:
            self._latest = Scan(self._words.values.T, query, self._helper)
        return self._latest


def _packed(flags: NDArray[np.bool_]) -> NDArray[np.uint64]:
    packed = np.packbits(flags, axis=1)
    words = np.zeros((len(packed), math.ceil(packed.shape[1] / 8)), np.uint64)
    words.view(np.uint8)[:, : packed.shape[1]] = packed
    return words
