"""Which of a caller's own candidates bear on its query, so that it does not propose one twice."""

from capsa.context import Context
from capsa.retrieval.query import Filter, Priors, Query
from capsa.retrieval.searcher import ScopeReader
from capsa.store.tables import facts
from capsa.store.tables.scopes import ScopeRow

_MOST_NAMED = 3


class _Cache:
    # By contributor, as of that state of the scope.
    state: tuple[ScopeRow, dict[tuple[str, str | None], frozenset[int]]] | None = None


def own_candidates(
    context: Context, reader: ScopeReader, query: Query, wanted: Filter
) -> list[str]:
    """Their ids, best first. Several agents may write under one name, so no text comes back."""
    if context.authority.profile == "read-only" or not (own := _documents(context, reader)):
        return []
    among = wanted._replace(history=True, reports_withheld=False, priors=Priors(((own, 1.0),), 0.0))
    hits = reader.search(query, among, _MOST_NAMED, context.now()).hits
    close = [hit.document_id for hit in hits if hit.is_close]
    ids = {row.document_id: row.memory_id for row in facts.by_documents(reader.tx, close)}
    return [ids[document_id] for document_id in close]


def _documents(context: Context, reader: ScopeReader) -> frozenset[int]:
    cache = context.searcher.cache(reader.row.id, _Cache)
    if cache.state is None or cache.state[0] != reader.row:
        cache.state = reader.row, {}
    known, caller = cache.state[1], context.authority.contributor
    key = caller.contributor_class, caller.contributor_ref
    if key not in known:
        known[key] = frozenset(facts.proposed_by(reader.tx, reader.row.id, *key))
    return known[key]
