"""What Capsa asks of an embedding model, and the pinned models that run without torch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]


class PinnedModel(NamedTuple):
    name: str
    revision: str


GRANITE = PinnedModel(
    "ibm-granite/granite-embedding-97m-multilingual-r2", "d0638e6c9b1f30388df3fd3187951b547c422883"
)
RERANKER = PinnedModel(
    "cross-encoder/ms-marco-MiniLM-L6-v2", "233902d25c440f23af6f7d6e94d2946bac0bee0a"
)
DEFAULT_MODEL = GRANITE.name
# The files that each is built from, with their SHA-256. The hub's client checks only their size.
SOURCE_FILES = {
    GRANITE: {
        "config.json": "de948b0bdc6f356afad7a84b276d8dd7e7fe10fb9add1bb5e610621c28e41ebc",
        "tokenizer.json": "4f2842d568e2724370aec203652a42ac783c7937f8347a1a2cc7506d71f1582f",
        "model.safetensors": "f3ea88b230492811046145513710e76b4cc8c2ad49e8708da0e7247e548903be",
    },
    RERANKER: {
        "config.json": "380e02c93f431831be65d99a4e7e5f67c133985bf2e77d9d4eba46847190bacc",
        "tokenizer.json": "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66",
        "model.safetensors": "821d1aa69520101d6e0737f78a042ae25b19e5cb9160701909d10434f4aeb0ae",
    },
}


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
        """The vector of a query. Override it where the model puts queries in its own way."""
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
