"""What Capsa asks of an embedding model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]


class TokenTable(Protocol):
    """A model's word pieces and how alike they are, which takes no run of the model."""

    def token_ids(self, text: str) -> list[int]: ...

    def words(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        """Each word of `text` with its token ids."""
        ...

    def similarities(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]: ...


class Encoder(ABC):
    """`name` and `revision` identify the model: vectors mix only when both are equal.

    Threads share an encoder.
    """

    name: str
    revision: str
    token_table: TokenTable | None = None

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Floats:
        """One row of unit length for each text."""

    def encode_query(self, query: str) -> Floats:
        vector: Floats = self.encode([query])[0]
        return vector

    def centre(self) -> Floats:
        """The mean vector of a fixed set of varied sentences; never of a user's data."""
        sentences = Path(__file__).with_name("centre_sentences.txt").read_text("utf-8")
        mean: Floats = self.encode(sentences.splitlines()).mean(axis=0)
        return mean


def unit_rows(matrix: Floats) -> Floats:
    rows: Floats = matrix / np.linalg.norm(matrix, axis=-1, keepdims=True)
    return rows
