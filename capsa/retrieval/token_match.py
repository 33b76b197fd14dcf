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


class QueryTokens:
    """A query's word pieces, each weighted by how rare its word is."""

    def __init__(self, table: TokenTable, query: str, idf: Mapping[str, float]) -> None:
        weights: dict[int, float] = {}
        for word, tokens in table.words(query):
            if weight := max((idf.get(term, 0.0) for term in _terms_of(word)), default=0.0):
                for token in tokens:
                    weights[token] = max(weights.get(token, 0.0), weight / len(tokens))
        self._table = table
        self._ids = sorted(weights, key=weights.__getitem__, reverse=True)[:_MAX_QUERY_TOKENS]
        total = sum(weights[token] for token in self._ids)
        self._shares = np.array([[weights[token] / total] for token in self._ids])

    def coverage(self, documents: Sequence[bytes]) -> Scores:
        """For each document, the weighted mean over query tokens of the closest token's cosine."""
        if not self._ids or not documents:
            return np.zeros(len(documents))
        held = np.frombuffer(b"".join(documents), "<i4")
        starts = list(accumulate((len(tokens) // 4 for tokens in documents[:-1]), initial=0))
        closest = np.maximum.reduceat(self._table.similarities(self._ids, held), starts, axis=1)
        return clamped(np.add.reduce(closest * self._shares))


@lru_cache(maxsize=5000)
def _terms_of(word: str) -> list[str]:
    return document_terms(word)
