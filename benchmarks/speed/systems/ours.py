"""Capsa, through its public library."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

import capsa
from benchmarks.speed.systems import LIMIT, Store, read_lines

PROJECT = "bench"
FILE_NAME = "memory.db"


@cache
def fast_encoder() -> capsa.Encoder:
    from capsa.retrieval.encoder.fast import FastEncoder

    return FastEncoder()


def cached_encoder(folder: Path) -> capsa.Encoder:
    from capsa.eval.scratch import CachedEncoder

    return CachedEncoder(fast_encoder(), folder)


class Precomputed(capsa.Encoder):
    """Stands in for the default model while a store is loaded."""

    def __init__(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        model = fast_encoder()
        self.name, self.revision, self.token_table = model.name, model.revision, model.token_table
        self._vectors = dict(zip(texts, vectors, strict=True))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        # The importer may tidy a line or split it, and a new store probes its model.
        if unknown := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(unknown, fast_encoder().encode(unknown), strict=True))
        return np.array([self._vectors[text] for text in texts])

    def centre(self) -> np.ndarray:
        return fast_encoder().centre()


class Adapter(Store):
    def __init__(
        self, folder: Path, project: str = PROJECT, query_vectors: str | None = None
    ) -> None:
        """Capsa takes no query vector. It is given an encoder that holds `query_vectors`."""
        self._path = folder / FILE_NAME
        self._scope = capsa.Scope.project(project)
        model = cached_encoder(Path(query_vectors)) if query_vectors else None
        self._memory = capsa.open(self._path, model=model)

    def load(self, file: Path, vectors: np.ndarray | None = None) -> None:
        if vectors is None:
            self._memory.import_files(file, scope=self._scope, approve=True)
            return
        with capsa.open(self._path, model=Precomputed(read_lines(file), vectors)) as memory:
            memory.import_files(file, scope=self._scope, approve=True)

    def add(self, text: str) -> None:
        self._memory.add(text, scope=self._scope)

    def search(self, query: str, vector: np.ndarray | None = None) -> list[str]:
        return self._find(query, "hybrid")

    def nearest(self, query: str, vector: np.ndarray) -> list[str]:
        return self._find(query, "semantic")

    def count(self) -> int:
        (held,) = self._memory.status(scope=self._scope).scopes
        return min(held.counts["VALIDATED_CURRENT"], held.with_vectors)

    def close(self) -> None:
        self._memory.close()

    def _find(self, query: str, mode: str) -> list[str]:
        found = self._memory.search(query, scope=self._scope, mode=mode, limit=LIMIT)
        if found.degradation:
            raise RuntimeError(f"The search was degraded: {found.degradation}")
        return [hit.text for hit in found.results]
