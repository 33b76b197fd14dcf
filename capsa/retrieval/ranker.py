"""Rank one scope's documents in any of the four modes."""

import math

import numpy as np

from capsa.core.envelope import Explanation
from capsa.core.text import fold, lookup_key
from capsa.retrieval import rerank
from capsa.retrieval.arrays import Positions, Scores, best_first
from capsa.retrieval.catalog import Catalog, Selection
from capsa.retrieval.closeness import are_close
from capsa.retrieval.fusion import Fused, Fusion, Weights
from capsa.retrieval.keyword_arm import K1, KeywordArm, KeywordScores
from capsa.retrieval.query import Query, Ranked
from capsa.retrieval.vector_arm import VectorArm
from capsa.store.backend import Transaction
from capsa.store.tables import documents
from capsa.store.tables.documents import KIND_CODES
from capsa.store.tables.scopes import ScopeRow

_KINDS = list(KIND_CODES)


class Ranker:
    def __init__(self, scope: ScopeRow) -> None:
        self.catalog = Catalog(scope)
        self.keyword_arm = KeywordArm(self.catalog)
        self.vector_arm = VectorArm(self.catalog)
        self.weights = Weights()

    def catch_up(self, tx: Transaction, scope: ScopeRow) -> None:
        if scope != self.catalog.scope:
            change = self.catalog.catch_up(tx, scope)
            self.keyword_arm.catch_up(tx, change.added)
            self.vector_arm.catch_up(tx, change.vectors_changed)

    def rank(self, tx: Transaction, query: Query, selection: Selection, count: int) -> list[Ranked]:
        if selection.size == 0:
            return []
        keywords = None
        depth = max(count, rerank.DEPTH) if query.reranker else count
        if query.mode == "EXACT":
            found = self._exact(tx, query, selection)
        elif query.mode == "SEMANTIC":
            found = self._semantic(tx, query, selection, depth)
        else:
            if query.encoded:
                self.vector_arm.look_ahead(query.encoded.vector, selection)
            keywords = self.keyword_arm.score(tx, query.terms, selection)
            if query.mode == "KEYWORD" or query.encoded is None:
                positions = keywords.best(depth)
                found = _single(positions, "keyword", keywords.strength(positions) / (K1 + 1))
            else:
                fusion = Fusion(
                    tx,
                    query.text,
                    query.encoded,
                    selection,
                    keywords,
                    self.vector_arm,
                    self.weights,
                )
                found = fusion.fuse(depth)
        if query.reranker:
            found = self._reranked(tx, query.reranker, query.text, found)
        return self._results(query, selection, found, keywords, count)

    def _exact(self, tx: Transaction, query: Query, selection: Selection) -> Fused:
        wanted = fold(query.text)
        rows = documents.with_text_key(tx, self.catalog.scope.id, lookup_key(wanted))
        ids = np.array(
            [document_id for document_id, text in rows if fold(text) == wanted], np.int64
        )
        positions = self.catalog.positions_of(ids)
        positions = positions[selection.mask[positions]]
        return _single(positions, "exact", np.ones(len(positions)))

    def _semantic(self, tx: Transaction, query: Query, selection: Selection, count: int) -> Fused:
        if query.encoded is None:
            return _single(np.empty(0, np.intp), "semantic", np.empty(0))
        positions, cosines = self.vector_arm.best(tx, query.encoded.vector, selection, count)
        return Fused(positions, cosines, {"semantic": (1 + cosines) / 2})

    def _reranked(self, tx: Transaction, model: rerank.Reranker, query: str, found: Fused) -> Fused:
        head = best_first(found.scores, found.positions, rerank.DEPTH)
        ids = self.catalog["id"][found.positions[head]].tolist()
        texts = documents.texts(tx, ids)
        judged = rerank.rerank_scores(model, query, [texts[document_id] for document_id in ids])
        if judged is None:
            return found
        shares = {name: part * (1 - rerank.WEIGHT) for name, part in found.contributions.items()}
        shares["rerank"] = np.zeros(len(found.positions))
        shares["rerank"][head] = rerank.WEIGHT * judged
        return found._replace(contributions=shares)

    def _results(
        self,
        query: Query,
        selection: Selection,
        found: Fused,
        keywords: KeywordScores | None,
        count: int,
    ) -> list[Ranked]:
        scores = found.scores
        order = best_first(scores, found.positions, count)
        positions = found.positions[order]
        close = [True] * len(order)
        if query.mode != "EXACT":
            coverage = keywords.coverage(positions) if keywords else None
            close = are_close(found.cosines[order], coverage, selection.vector_count)
        return [
            Ranked(
                document_id,
                _KINDS[kind],
                min(max(score, 0.0), 1.0),
                is_close,
                _explain(found, index, keywords) if query.explain else None,
            )
            for index, document_id, kind, score, is_close in zip(
                order.tolist(),
                self.catalog["id"][positions].tolist(),
                self.catalog["kind"][positions].tolist(),
                scores[order].tolist(),
                close,
                strict=True,
            )
        ]


def _single(positions: Positions, signal: str, scores: Scores) -> Fused:
    return Fused(positions, np.full(len(positions), np.nan), {signal: scores})


def _explain(found: Fused, index: int, keywords: KeywordScores | None) -> Explanation:
    position, cosine = int(found.positions[index]), float(found.cosines[index])
    return Explanation(
        bm25=round(float(keywords.bm25[position]), 6) if keywords else None,
        matched_terms=keywords.matched_terms(position) if keywords else [],
        cosine=None if math.isnan(cosine) else round(cosine, 6),
        contributions={
            name: round(float(shares[index]), 6) for name, shares in found.contributions.items()
        },
    )
