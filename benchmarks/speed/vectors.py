"""The vectors that stores are loaded with, and exact search over them."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.speed.systems import LIMIT
from benchmarks.speed.systems.ours import cached_encoder, fast_encoder
from benchmarks.speed.workspace import COPIES, Workspace
from capsa.core.locations import cache_directory
from capsa.core.progress import batched
from capsa.core.text import digest
from capsa.retrieval.encoder.models import unit_rows

# A copy's vector moves by this share of its distance from the centre: a cosine of about 0.9.
_NOISE = 0.5
# The cache is saved after each batch, so an interrupted run loses little.
_BATCH = 2000

Part = tuple[list[str], np.ndarray]


def vectors_file(space: Workspace, texts: list[str]) -> Path:
    path = space.path("inputs", f"{digest(texts)[:16]}.npy")
    if not path.exists():
        print(f"Encoding {len(texts):,} texts, or reading them from the cache", flush=True)
        vectors = [_text_encoder().encode(batch) for batch in batched(texts, _BATCH)]
        scratch = path.with_suffix(".part.npy")
        np.save(scratch, np.concatenate(vectors))
        scratch.replace(path)
    return path


def corpus(space: Workspace, size: int) -> Part:
    texts = space.texts(size)
    return texts, np.load(vectors_file(space, texts))


def copies(texts: list[str], vectors: np.ndarray) -> Iterator[Part]:
    """The huge scope, part by part: the texts, then marked copies with perturbed vectors."""
    yield texts, vectors
    reach = _NOISE * np.linalg.norm(vectors - fast_encoder().centre(), axis=1, keepdims=True)
    for copy in range(1, COPIES):
        noise = unit_rows(np.random.default_rng(copy).standard_normal(vectors.shape, np.float32))
        yield [f"v{copy} {text}" for text in texts], unit_rows(vectors + reach * noise)


def query_cache(space: Workspace) -> Path:
    return space.folder / "query-vectors"


def query_vectors(space: Workspace, queries: list[str]) -> np.ndarray:
    """Also leaves them in `query_cache`, where Capsa's worker finds them."""
    encoder = cached_encoder(query_cache(space))
    vectors = np.array([encoder.encode_query(query) for query in queries])
    encoder.save()
    return vectors


def recall(
    found: list[list[str]], queries: np.ndarray, parts: Iterable[Part], *, centred: bool
) -> float:
    """The share of the exact float32 top ten that was found, by the plain or centred cosine."""
    centre = fast_encoder().centre() if centred else 0
    best: list[list[tuple[float, str]]] = [[] for _ in queries]
    for texts, vectors in parts:
        cosines = unit_rows(queries - centre) @ unit_rows(vectors - centre).T
        for kept, row in zip(best, cosines, strict=True):
            kept += [(row[place], texts[place]) for place in np.argpartition(-row, LIMIT)[:LIMIT]]
    exact = [{text for _, text in sorted(kept)[-LIMIT:]} for kept in best]
    shared = sum(len(wanted & set(hits)) for wanted, hits in zip(exact, found, strict=True))
    return shared / (LIMIT * len(found))


@cache
def _text_encoder():
    return cached_encoder(cache_directory() / "eval")
