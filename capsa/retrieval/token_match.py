"""How well a document's word pieces cover a query's, counting near matches and translations."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np

from capsa.retrieval.analyzer import document_terms
from capsa.retrieval.arrays import Scores, clamped
from capsa.retrieval.encoder.base import TokenTable

# Bounds the work for a very long query, whose rarest words carry it.
_MAX_QUERY_TOKENS = 48


def token_coverage(
    table: TokenTable, query: str, idf: Mapping[str, float], documents: Sequence[bytes]
) -> Scores:
    """For each document, the weighted mean over query tokens of the closest token's cosine."""
    weights: dict[int, float] = {}
    for word, tokens in table.words(query):
        if weight := max((idf.get(term, 0.0) for term in _terms_of(word)), default=0.0):
            for token in tokens:
                weights[token] = max(weights.get(token, 0.0), weight / len(tokens))
    if not weights or not documents:
        return np.zeros(len(documents))
    heaviest = sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_QUERY_TOKENS]
    shares = np.array([weights[token] for token in heaviest])
    similarities = table.similarities(heaviest, np.frombuffer(b"".join(documents), "<i4"))
    starts = list(accumulate((len(tokens) // 4 for tokens in documents[:-1]), initial=0))
    closest = np.maximum.reduceat(similarities, starts, axis=1)
    return clamped(np.add.reduce(closest * shares[:, None]) / shares.sum())


@lru_cache(maxsize=5000)
def _terms_of(word: str) -> list[str]:
    return document_terms(word)
