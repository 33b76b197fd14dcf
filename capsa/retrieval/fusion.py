"""HYBRID: one score from both arms, the period that the query names, and a record's neighbours.

Every signal is on a fixed scale, so a record's score does not depend on which others were
proposed. docs/evaluation.md has the ablation behind each weight.
"""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from capsa.retrieval.arrays import Positions, Scores, best_first, distinct
from capsa.retrieval.catalog import Selection
from capsa.retrieval.code import names_identifier
from capsa.retrieval.embedder import EncodedQuery
from capsa.retrieval.keyword_arm import K1, KeywordScores
from capsa.retrieval.neighbours import Neighbourhood
from capsa.retrieval.periods import Period, named_period
from capsa.retrieval.token_match import QueryTokens
from capsa.retrieval.vector_arm import VectorArm
from capsa.store.backend import Transaction
from capsa.store.tables import documents


class Weights(NamedTuple):
    """Each is relative to a cosine of 1."""

    keyword: float = 0.6
    tokens: float = 0.7
    period: float = 0.3
    context: float = 1.0
    # What is left of the two word signals when the matches are source code, and the query
    # names no identifier.
    in_code: float = 0.1
    # One word of two is more often an accident than four of eight. A partial match is raised to a
    # power of this over the squared number of query terms, which matters only for short queries.
    partial_match: float = 12.0


# Each arm proposes this many. Token matching is slower, and sees only the best of them.
_POOL = 40
_FINALISTS = 20
# A record without vectors is credited with the cosine that usually goes with its keyword
# strength. Otherwise a compacted record would rank under every record that has a vector.
_USUAL_COSINE_AT_NONE, _USUAL_COSINE_AT_FULL = 0.3, 0.95


class Fused(NamedTuple):
    positions: Positions
    cosines: Scores
    # Each signal's share of the score; together they lie between 0 and 1.
    contributions: dict[str, Scores]

    @property
    def scores(self) -> Scores:
        return reduce(operator.add, self.contributions.values())

    def take(self, indexes: Positions) -> "Fused":
        parts = {name: values[indexes] for name, values in self.contributions.items()}
        return Fused(self.positions[indexes], self.cosines[indexes], parts)


@dataclass
class Fusion:
    tx: Transaction
    text: str
    encoded: EncodedQuery
    selection: Selection
    keywords: KeywordScores
    vectors: VectorArm
    weights: Weights

    def fuse(self, count: int) -> Fused:
        weights, catalog = self.weights, self.selection.catalog
        depth, finalists = max(_POOL, count), max(_FINALISTS, count)
        by_words = self.keywords.best(depth)
        word_weight = self._word_weight(by_words[:_POOL])
        # A long record holds something like every word, so this signal fades out as the records
        # grow from one passage each to two.
        brevity = min(max(2 - self.selection.vector_count / self.selection.size, 0), 1)
        token_weight = weights.tokens * word_weight * brevity
        # Before the pool, whose scan of the vectors may still be under way.
        tokens = self._query_tokens() if token_weight else None
        found = _best(self._own_signals(*self._pool(by_words, depth), word_weight), finalists)
        if weights.context and catalog["source_key"][found.positions].any():
            found = _best(self._with_context(found.positions, word_weight), finalists)
        if tokens:
            coverage = self._token_coverage(tokens, found.positions)
            found.contributions["tokens"] = token_weight * coverage ** (1 + self._strictness)
        highest = 2 + (K1 + 1) * weights.keyword + weights.tokens + weights.period
        return found._replace(
            contributions={name: values / highest for name, values in found.contributions.items()}
        )

    @cached_property
    def _strictness(self) -> float:
        return self.weights.partial_match / max(len(self.keywords.terms), 1) ** 2

    @cached_property
    def _period(self) -> Period | None:
        return named_period(self.text)

    def _word_weight(self, best_by_words: Positions) -> float:
        if len(best_by_words) == 0 or names_identifier(self.text):
            return 1.0
        is_code = self.selection.catalog["is_code"][best_by_words]
        code_share = int(np.count_nonzero(is_code)) / len(is_code)
        return 1 - (1 - self.weights.in_code) * code_share

    def _pool(self, by_words: Positions, depth: int) -> tuple[Positions, Scores]:
        """`by_words` and the `depth` nearest by meaning, with their cosines."""
        vector = self.encoded.vector
        pool = distinct(by_words, self.vectors.propose(self.tx, vector, self.selection, depth))
        cosines = self.vectors.compare(self.tx, vector, pool).cosines
        kept = distinct(pool.searchsorted(by_words), best_first(cosines, pool, depth))
        return pool[kept], cosines[kept]

    def _own_signals(self, positions: Positions, cosines: Scores, word_weight: float) -> Fused:
        coverage = self.keywords.coverage(positions)
        strength = self.keywords.strength(positions) * coverage**self._strictness
        credited = cosines
        if len(self.selection.without_vectors):
            credited = np.where(np.isnan(cosines), _usual_cosine(strength), cosines)
        signals: dict[str, Scores] = {
            "semantic": 1 + credited,
            "keyword": self.weights.keyword * word_weight * strength,
        }
        if self._period and self.weights.period:
            dates = self.selection.catalog["dated_at"][positions]
            signals["period"] = np.where(self._period.holds(dates), self.weights.period, 0.0)
        return Fused(positions, cosines, signals)

    def _with_context(self, seeds: Positions, word_weight: float) -> Fused:
        around = Neighbourhood(self.selection, seeds)
        cosines, directions = self.vectors.compare(self.tx, self.encoded.vector, around.positions)
        everyone = self._own_signals(around.positions, cosines, word_weight)
        found = everyone.take(around.borrowers)
        gains = around.gains(everyone.scores, directions)
        found.contributions["context"] = self.weights.context * gains
        return found

    def _query_tokens(self) -> QueryTokens | None:
        table = self.encoded.token_table
        idf = dict(zip(self.keywords.terms, self.keywords.idf.tolist(), strict=True))
        return QueryTokens(table, self.text, idf) if table else None

    def _token_coverage(self, query: QueryTokens, positions: Positions) -> Scores:
        ids = self.selection.catalog["id"][positions].tolist()
        stored = documents.tokens(self.tx, ids)
        held = [tokens for document_id in ids if (tokens := stored[document_id])]
        measured = query.coverage(held)
        if len(held) == len(ids):
            return measured
        coverage = _usual_cosine(self.keywords.strength(positions))
        coverage[[bool(stored[document_id]) for document_id in ids]] = measured
        return coverage


def _best(found: Fused, count: int) -> Fused:
    return found.take(best_first(found.scores, found.positions, count))


def _usual_cosine(strength: Scores) -> Scores:
    usual = np.interp(strength, (0, 1), (_USUAL_COSINE_AT_NONE, _USUAL_COSINE_AT_FULL))
    return np.where(strength > 0, usual, 0.0)
