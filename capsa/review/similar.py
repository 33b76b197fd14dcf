"""The current facts that are most like a stored one.

The stored vector is the query, so the inbox never waits for the model.
"""

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.facts import reading
from capsa.facts.records import CANDIDATE
from capsa.retrieval.catalog import Filter, Selection
from capsa.retrieval.embedder import EncodedQuery
from capsa.retrieval.indexing import stored_embeddings
from capsa.retrieval.query import Query, Ranked
from capsa.retrieval.ranker import Ranker
from capsa.retrieval.space import QueryVector
from capsa.review.items import Similar
from capsa.store.backend import Transaction
from capsa.store.tables import facts
from capsa.store.tables.facts import FactRow

SHOWN = 3
# Two statements on one matter are far closer than a short query is to its answer.
_CLOSE_COSINE = 0.5


def similar_facts(context: Context, tx: Transaction, scope: Scope, row: FactRow) -> list[Similar]:
    """The fact that `row` contradicts, then the nearest. `tx` comes from the index."""
    ranker = context.index.ranker(tx, scope)
    assert ranker is not None
    hits = {hit.document_id: hit for hit in _nearest(context, tx, ranker, row)}
    subjects = [row.subject_key] if row.state == CANDIDATE else []
    clashing = [
        other.document_id for other in facts.current_on_subjects(tx, row.scope_id, subjects)
    ]
    ids = list(dict.fromkeys([*clashing, *hits]))[:SHOWN]
    loaded = reading.load(context, tx, scope, ids)
    similar = []
    for document_id in ids:
        fact, hit = loaded[document_id], hits.get(document_id)
        similar.append(
            Similar(
                id=fact.id,
                text=fact.text,
                source=fact.source_provenance.source_ref,
                date=fact.source_timestamp or fact.created_at,
                similarity=hit.explanation.cosine if hit and hit.explanation else None,
                is_close=document_id in clashing or bool(hit and _is_close(hit)),
                contradicts=document_id in clashing and row.contradiction_state == "UNRESOLVED",
                is_stale=fact.freshness == "stale",
            )
        )
    return similar


def _is_close(hit: Ranked) -> bool:
    cosine = hit.explanation.cosine if hit.explanation else None
    return hit.is_close and (cosine is None or cosine >= _CLOSE_COSINE)


def _nearest(context: Context, tx: Transaction, ranker: Ranker, row: FactRow) -> list[Ranked]:
    catalog = ranker.catalog
    # Stale facts count: they are the likeliest to be replaced.
    fresh, expired = catalog.select(tx, Filter(kinds=("fact",)), context.now())
    others = Selection(catalog, (fresh.mask | expired.mask) & (catalog["id"] != row.document_id))
    by_words = Query(row.text, "KEYWORD")
    embedding = stored_embeddings(tx, [row.document_id]).get(row.document_id)
    if embedding is None:
        return ranker.rank(tx, by_words, others, SHOWN)
    encoded = EncodedQuery(embedding.space, QueryVector.of_stored(embedding.vectors[0]), None)
    hits = ranker.rank(tx, Query(row.text, "SEMANTIC", encoded, explain=True), others, SHOWN)
    unencoded = Selection(catalog, others.mask & (catalog["vector_count"] == 0))
    hits += ranker.rank(tx, by_words, unencoded, SHOWN)
    return sorted(hits, key=lambda hit: not _is_close(hit))
