"""The current facts that are most like a stored one.

The stored vector is the query, so the inbox never waits for the model.
"""

import math

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.records.facts import lookup
from capsa.records.facts.model import CANDIDATE
from capsa.retrieval.query import Filter, Query, Ranked
from capsa.retrieval.searcher import ScopeReader
from capsa.review.items import Similar
from capsa.store.tables import facts
from capsa.store.tables.facts import FactRow

SHOWN = 3
# Two statements on one matter are far closer than a short query is to its answer.
_CLOSE_COSINE = 0.5


def similar_facts(
    context: Context, reader: ScopeReader, scope: Scope, row: FactRow
) -> list[Similar]:
    """The fact that `row` contradicts, then the nearest."""
    tx = reader.tx
    hits = {hit.document_id: hit for hit in _nearest(reader, row, context.now())}
    subjects = [row.subject_key] if row.state == CANDIDATE else []
    clashing = [
        other.document_id for other in facts.current_on_subjects(tx, row.scope_id, subjects)
    ]
    ids = list(dict.fromkeys([*clashing, *hits]))[:SHOWN]
    loaded = lookup.load(context, tx, scope, ids)
    similar = []
    for document_id in ids:
        fact, hit = loaded[document_id], hits.get(document_id)
        similar.append(
            Similar(
                id=fact.id,
                text=fact.text,
                source=fact.source_provenance.source_ref,
                date=fact.source_timestamp or fact.created_at,
                similarity=round(hit.cosine, 6) if hit and not math.isnan(hit.cosine) else None,
                is_close=document_id in clashing or bool(hit and _is_close(hit)),
                contradicts=document_id in clashing and row.contradiction_state == "UNRESOLVED",
                is_stale=fact.freshness == "stale",
            )
        )
    return similar


def _is_close(hit: Ranked) -> bool:
    return hit.is_close and (math.isnan(hit.cosine) or hit.cosine >= _CLOSE_COSINE)


def _nearest(reader: ScopeReader, row: FactRow, now: int) -> list[Ranked]:
    # Stale facts count: they are the likeliest to be replaced.
    others = Filter(kinds=("fact",), excluded=row.document_id, admits_stale=True)
    by_words, by_meaning = Query(row.text, "KEYWORD"), reader.query_like(row.document_id)
    if by_meaning is None:
        return reader.search(by_words, others, SHOWN, now).hits
    hits = reader.search(by_meaning, others, SHOWN, now).hits
    hits += reader.search(by_words, others._replace(only_without_vectors=True), SHOWN, now).hits
    return sorted(hits, key=lambda hit: not _is_close(hit))
