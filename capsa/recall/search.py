"""One search over every kind of record, under one budget, saying whatever is missing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from capsa.context import Context
from capsa.core.envelope import Budget, Contradiction, Degradation, Hit, Record, RecordKind, Status
from capsa.core.errors import CapsaError
from capsa.core.scope import Scope
from capsa.core.time import to_micros
from capsa.facts import reading
from capsa.facts.records import tag_label, type_label
from capsa.facts.watch_list import stale_by_file
from capsa.recall.request import Coverage, SearchRequest, SearchResponse
from capsa.retrieval.budget import allocate
from capsa.retrieval.catalog import Catalog, Filter, Selection
from capsa.retrieval.query import Query, Ranked
from capsa.retrieval.ranker import Ranker
from capsa.store.backend import Transaction
from capsa.store.tables import facts
from capsa.store.tables.scopes import ScopeRow

Loader = Callable[[Context, Transaction, Scope, Sequence[int]], Mapping[int, Record]]
# Given a scope's id, the documents of capsules that come first, whatever their score.
Leading = Callable[[Transaction, int], Sequence[int]]

_NOTES: dict[Degradation, str] = {
    "HISTORY_SEMANTIC_PARTIAL": "Compacted records have no vectors, so only keywords can find "
    "them. `capsa reindex --history` restores their vectors.",
    "SEMANTIC_PARTIAL": "Some records have no vectors yet, so only keywords can find them. "
    "`capsa reindex` fills them in.",
    "STALE_ONLY": "Only stale facts match. Search the history to see them.",
    "CONTRADICTION_UNRESOLVED": "Only a candidate that contradicts a current fact matches.",
    "BUDGET_EXCEEDED": "No result fits the budget; raise it, or ask for brief results.",
}
# The candidates in contradiction, as of one state of each scope.
_clashing: WeakKeyDictionary[Catalog, tuple[ScopeRow, frozenset[int]]] = WeakKeyDictionary()


@dataclass
class _Findings:
    """What the scopes of one search hold."""

    hits: list[tuple[Ranked, Record]] = field(default_factory=list)
    # Each leading document, with its place.
    leading: dict[int, int] = field(default_factory=dict)
    contradictions: list[Contradiction] = field(default_factory=list)
    stale_matches: int = 0
    records: int = 0
    compacted: int = 0
    awaiting_vectors: int = 0

    def order(self, hit: Ranked) -> tuple[int, float, int]:
        return self.leading.get(hit.document_id, len(self.leading)), -hit.score, hit.document_id


def search(
    context: Context,
    scopes: Sequence[Scope],
    request: SearchRequest,
    *,
    labels: tuple[tuple[str, ...], ...] = (),
    leading: Leading | None = None,
    rerank: bool = False,
) -> "SearchResponse[Any]":
    """Each scope is ranked by itself; their hits are then merged by score."""
    query = Query(
        request.query, request.retrieval_mode_kind, explain=request.explain, rerank=rerank
    )
    wanted = _filter(request, labels)
    found = _Findings()
    with context.index.searching(query) as (tx, failure):
        for scope in scopes:
            if ranker := context.index.ranker(tx, scope):
                _ScopeSearch(context, tx, scope, ranker, query, request.max_memories).add_to(
                    found, wanted, leading
                )
    return _respond(context, scopes[0], request, query, found, failure)


def _loader(kind: RecordKind) -> Loader:
    if kind == "fact":
        return reading.load
    # Imported late, so that a search which finds only facts does not pay for it.
    from capsa.capsules.hits import load

    return load


def _filter(request: SearchRequest, labels: tuple[tuple[str, ...], ...]) -> Filter:
    required = [tag_label(tag) for tag in request.tags or ()]
    if request.memory_type:
        required.append(type_label(request.memory_type))
    return Filter(
        history=request.retrieval_mode == "REVIEW_HISTORY",
        kinds=tuple(request.kinds) if request.kinds else None,
        labels=(*labels, *((label,) for label in required)),
        since=to_micros(request.since) if request.since else None,
        until=to_micros(request.until) if request.until else None,
    )


@dataclass
class _ScopeSearch:
    context: Context
    tx: Transaction
    scope: Scope
    ranker: Ranker
    query: Query
    limit: int

    def add_to(self, found: _Findings, wanted: Filter, leading: Leading | None) -> None:
        catalog = self.ranker.catalog
        if not wanted.history:
            wanted = wanted._replace(
                stale=stale_by_file(self.context, self.tx, self.scope, catalog.scope)
            )
        selection, stale = catalog.select(self.tx, wanted, self.context.now())
        ranked = self.ranker.rank(self.tx, self.query, selection, self.limit)
        if leading:
            ranked = self._with_leading(found, ranked, selection, leading)
        records: dict[int, Record] = {}
        for kind in {hit.kind for hit in ranked}:
            ids = [hit.document_id for hit in ranked if hit.kind == kind]
            records |= _loader(kind)(self.context, self.tx, self.scope, ids)
        found.hits += [(hit, records[hit.document_id]) for hit in ranked]
        found.stale_matches += len(self._bearing(stale, ranked[0].score if ranked else 0.0))
        found.contradictions += self._contradictions(ranked, wanted)
        found.records += selection.size
        if self.query.is_semantic:
            compacted = int(catalog["is_historical"][selection.without_vectors].sum())
            found.compacted += compacted
            found.awaiting_vectors += len(selection.without_vectors) - compacted

    def _with_leading(
        self, found: _Findings, ranked: list[Ranked], selection: Selection, leading: Leading
    ) -> list[Ranked]:
        catalog = self.ranker.catalog
        ids = np.array(leading(self.tx, catalog.scope.id), np.int64)
        admitted = ids[selection.mask[catalog.positions_of(ids)]][: self.limit].tolist()
        hits = {hit.document_id: hit for hit in ranked}
        for place, document_id in enumerate(admitted):
            found.leading[document_id] = place
            hit = hits.get(document_id) or Ranked(document_id, "capsule", 0.0, True, None)
            hits[document_id] = hit._replace(is_close=True)
        return list(hits.values())

    def _bearing(self, withheld: Selection, to_beat: float) -> list[int]:
        """Withheld documents that match the query well, or better than anything returned."""
        ranked = self.ranker.rank(self.tx, self.query, withheld, self.limit)
        return [hit.document_id for hit in ranked if hit.is_close or hit.score >= to_beat]

    def _contradictions(self, ranked: list[Ranked], wanted: Filter) -> list[Contradiction]:
        catalog = self.ranker.catalog
        if (clashing := _clashing.get(catalog)) is None or clashing[0] != catalog.scope:
            ids = frozenset(facts.in_contradiction(self.tx, catalog.scope.id))
            clashing = _clashing[catalog] = catalog.scope, ids
        if not clashing[1]:
            return []
        among_them = wanted._replace(history=True, stale=frozenset(), only=clashing[1])
        candidates, _ = catalog.select(self.tx, among_them, self.context.now())
        # A vector search always returns something; a keyword hit is a match in itself.
        floor = 1.0 if self.query.is_semantic else 0.0
        returned = [hit.document_id for hit in ranked if hit.is_close]
        bearing = {
            *self._bearing(candidates, ranked[0].score if ranked else floor),
            *facts.clashing_with(self.tx, catalog.scope.id, returned),
        }
        return reading.contradictions(self.tx, self.scope, bearing)


def _respond(
    context: Context,
    scope: Scope,
    request: SearchRequest,
    query: Query,
    found: _Findings,
    failure: CapsaError | None,
) -> "SearchResponse[Any]":
    page = sorted(found.hits, key=lambda hit: found.order(hit[0]))[: request.max_memories]
    for _, record in page:
        record.keep_clashes_with(other for _, other in page)
    is_strong = any(ranked.is_close for ranked, _ in page)
    hits = [] if request.strict and not is_strong else _ranked_hits(page, request)
    allocation = allocate(
        [hit.model_dump_json() for hit in hits],
        max_bytes=request.max_bytes,
        max_tokens=request.max_tokens,
        count_tokens=context.count_tokens,
    )
    results = [hits[index] for index in allocation.kept]
    unencoded = query.is_semantic and query.encoded is None and found.records > 0
    conditions: dict[Degradation, object] = {
        "HISTORY_SEMANTIC_PARTIAL": found.compacted,
        "STALE_ONLY": not hits and found.stale_matches,
        "CONTRADICTION_UNRESOLVED": not hits and found.contradictions,
        "SEMANTIC_PARTIAL": found.awaiting_vectors or unencoded,
        "BUDGET_EXCEEDED": hits and not results,
    }
    degradations = [name for name, applies in conditions.items() if applies]
    notes = {name: _NOTES[name] for name in degradations}
    if failure and unencoded:
        notes["SEMANTIC_PARTIAL"] = f"Meaning was not searched. {failure.message}"
    with_vectors = found.records - found.compacted - found.awaiting_vectors
    is_partial = with_vectors < found.records or unencoded
    # Its parts are checked already, so a command need not build a validator for it.
    return SearchResponse.model_construct(
        status=_status(degradations),
        degradation=degradations[0] if degradations else None,
        degradations=degradations,
        scope=scope,
        results=results,
        match="strong" if is_strong else "weak",
        contradictions=found.contradictions[: reading.MAX_CONTRADICTIONS],
        coverage=Coverage(records=found.records, with_vectors=with_vectors) if is_partial else None,
        stale_matches=found.stale_matches or None,
        notes=list(notes.values()),
        budget=Budget(
            requested_top_k=request.max_memories,
            returned=len(results),
            serialized_bytes=allocation.bytes,
            serialized_tokens=allocation.tokens,
            truncated=len(results) < len(hits),
            dropped=len(hits) - len(results),
            max_bytes=request.max_bytes,
            max_tokens=request.max_tokens,
        ),
        audit=context.audit("memory_search", scope),
    )


def _ranked_hits(page: list[tuple[Ranked, Record]], request: SearchRequest) -> list[Hit]:
    hits: list[Hit] = []
    for rank, (ranked, record) in enumerate(page, 1):
        hit = record.brief() if request.detail == "brief" else record
        hit.relevance_score = round(ranked.score, 6)
        hit.retrieval_rank = rank
        hit.explanation = ranked.explanation
        hits.append(hit)
    return hits


def _status(degradations: list[Degradation]) -> Status:
    if not degradations:
        return "OK"
    return "CONTRADICTION" if degradations[0] == "CONTRADICTION_UNRESOLVED" else "DEGRADED"
