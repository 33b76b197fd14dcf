"""Likeness of word pieces, from the model's input vectors."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from capsa.retrieval import products
from capsa.retrieval.analyzer import is_unspaced
from capsa.retrieval.encoder.base import Floats, unit_rows
from capsa.retrieval.encoder.bpe import BytePairTokenizer

# The length of every stored direction. At 384 dimensions, few components reach a quarter of it.
_LENGTH = 500


class MappedTokenTable:
    def __init__(self, tokenizer: BytePairTokenizer, directions: NDArray[np.int8]) -> None:
        self._tokenizer = tokenizer
        self._directions = directions

    # With the leading space, a first word gets the same tokens as it would further on.
    def token_ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(f" {text}")

    def words(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        words = []
        for piece, ids in self._tokenizer.pieces(f" {text}"):
            # Without spaces a piece is a whole clause, and its tokens are the best guess at words.
            words += self._tokenizer.spellings(piece) if is_unspaced(piece) else [(piece, ids)]
        return words

    def similarities(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]:
        left, right = (self._directions.take(np.asarray(ids), axis=0) for ids in (rows, columns))
        return products.all_pairs(left, right) / _LENGTH**2


def token_directions(vectors: Floats) -> NDArray[np.int8]:
    directions = unit_rows(vectors - vectors.mean(axis=0))
    return np.clip(np.rint(directions * _LENGTH), -127, 127).astype(np.int8)
