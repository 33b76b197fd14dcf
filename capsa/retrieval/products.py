"""Dot products of int8 vectors. They are whole numbers, so every machine gets the same."""

import numpy as np
import simsimd
from numpy.typing import NDArray

Bytes = NDArray[np.int8]


def all_pairs(rows: Bytes, columns: Bytes) -> NDArray[np.float64]:
    return np.asarray(simsimd.cdist(rows, columns, metric="dot"))


def row_by_row(left: Bytes, right: Bytes) -> NDArray[np.float64]:
    # simsimd refuses an empty matrix.
    return np.asarray(simsimd.dot(left, right)) if len(left) else np.empty(0)


def lengths(matrix: Bytes) -> NDArray[np.float64]:
    # Only damage leaves a vector of zeros, which must not make a score NaN.
    return np.sqrt(np.maximum(row_by_row(matrix, matrix), 1))
