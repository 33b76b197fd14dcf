"""Array helpers. Dot products of int8 vectors are whole numbers, so every machine gets the same."""

from typing import Any, Literal

import numpy as np
import simsimd
from numpy.typing import DTypeLike, NDArray

Positions = NDArray[np.intp]
Scores = NDArray[np.float64]
Bytes = NDArray[np.int8]


class GrowingArray:
    """An array that takes appends without being copied each time."""

    def __init__(
        self, dtype: DTypeLike, *row_shape: int, capacity: int = 0, order: Literal["C", "F"] = "C"
    ) -> None:
        self._buffer = np.empty((capacity, *row_shape), dtype, order)
        self._order = order
        self.values: NDArray[Any] = self._buffer[:0]

    def append(self, rows: NDArray[Any]) -> None:
        used, needed = len(self.values), len(self.values) + len(rows)
        if needed > len(self._buffer):
            shape = (with_room(needed), *rows.shape[1:])
            self._buffer = np.empty(shape, self._buffer.dtype, self._order)
            self._buffer[:used] = self.values
        self._buffer[used:needed] = rows
        self.values = self._buffer[:needed]


def with_room(size: int) -> int:
    # Pages that are never written take no memory.
    return size + size // 4 + 16


def best_first(scores: Scores, positions: Positions, count: int) -> Positions:
    """Indexes of the `count` highest scores. Ties go by position, which is insertion order."""
    return np.lexsort((positions, -scores))[:count]


def among_highest(scores: NDArray[Any], count: int) -> Positions:
    """Indexes of the `count` highest scores and of all that tie with them, in no order."""
    if len(scores) <= count:
        return np.arange(len(scores))
    return np.flatnonzero(scores >= np.partition(scores, -count)[-count])


def distinct(*arrays: NDArray[Any]) -> Positions:
    """The values of all `arrays`, in order, once each; several times quicker than np.unique."""
    values = np.concatenate(arrays, axis=None, dtype=np.intp)
    values.sort()
    return values[_edges(values)[:-1]]


def counted(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The value and the length of each run of equal values."""
    edges = _edges(values).nonzero()[0]
    return values[edges[:-1]], np.subtract(edges[1:], edges[:-1], dtype=np.int32)


def _edges(values: NDArray[Any]) -> NDArray[np.bool_]:
    """True where a run of equal values starts, and once more at the end."""
    edges = np.empty(len(values) + 1, bool)
    edges[0] = edges[-1] = True
    np.not_equal(values[1:], values[:-1], edges[1:-1])
    return edges


def runs(starts: NDArray[Any], lengths: NDArray[Any]) -> Positions:
    """Every range(start, start + length), joined."""
    if all_are_one(lengths):
        return starts.astype(np.intp)
    firsts = (starts - lengths.cumsum() + lengths).repeat(lengths)
    joined: Positions = firsts + np.arange(len(firsts))
    return joined


def all_are_one(counts: NDArray[Any]) -> bool:
    """Most records have one vector, which spares the work of grouping them."""
    return not np.count_nonzero(counts != 1)


def clamped(values: Scores) -> Scores:
    """Held between 0 and 1, in a third of the time that np.clip takes on a short array."""
    return np.minimum(np.maximum(values, 0), 1)


def dot_products(rows: Bytes, columns: Bytes) -> Scores:
    if not (len(rows) and len(columns)):
        return np.empty((len(rows), len(columns)))
    return np.asarray(simsimd.cdist(rows, columns, metric="dot"))


def row_dots(left: Bytes, right: Bytes) -> Scores:
    # simsimd refuses an empty matrix.
    return np.asarray(simsimd.dot(left, right)) if len(left) else np.empty(0)


def norms(matrix: Bytes) -> Scores:
    # Only damage leaves a vector of zeros, which must not make a score NaN.
    return np.sqrt(np.maximum(row_dots(matrix, matrix), 1))
