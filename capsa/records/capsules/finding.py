"""Search among capsules alone, and find the ones that say nearly the same."""

from collections.abc import Sequence
from functools import partial

from capsa.context import Context
from capsa.core.fields import Model
from capsa.core.scope import Scope
from capsa.recall import search as shared
from capsa.recall.request import SearchRequest, SearchResponse
from capsa.records.capsules import ledger
from capsa.records.capsules.records import CapsuleHit
from capsa.records.capsules.requests import Selector
from capsa.records.capsules.vocabulary import CapsuleStatus
from capsa.retrieval.query import Filter, Query
from capsa.retrieval.text.analyzer import document_terms
from capsa.store.backend import Transaction
from capsa.store.tables import capsules
from capsa.store.tables.capsules import CapsuleRow

# The order in which capsules that hold the query word for word are offered.
_PREFERENCE = ("active", "validated", "provisional", "candidate", "deprecated", "archived")
_UNARCHIVED: list[CapsuleStatus] = ["candidate", "provisional", "validated", "active", "deprecated"]
# With the default model, gibberish and other topics stay near 0.1; a loose paraphrase gives 0.3.
_RELATED_COSINE = 0.2
_MAX_SIMILAR = 5
# Two capsules are similar when this share of their words is common to both.
_SIMILAR_OVERLAP = 0.5
_PROBE_CHARACTERS = 1000


class Similar(Model):
    id: str
    name: str
    status: str
    # The share of their words that the two have in common.
    overlap: float


def search(
    context: Context, searched: Sequence[Scope], request: SearchRequest, selector: Selector
) -> SearchResponse[CapsuleHit]:
    labels = ledger.label_groups(
        selector.model_copy(update={"status": selector.status or _UNARCHIVED})
    )
    # capsule-engine has no ceiling on --limit, so the shared search's is passed by.
    limit = selector.limit or request.max_memories
    request = request.model_copy(update={"kinds": ["capsule"], "max_memories": limit})
    leading = partial(_containing, request.query)
    find = partial(shared.search, context, searched, labels=labels, leading=leading)
    found = find(request)
    if found.match == "strong" or request.strict:
        return found
    # A vector search ranks every capsule, so a weak answer needs something behind it.
    whole = {"explain": True, "detail": "full", "max_bytes": None, "max_tokens": None}
    explained = find(request.model_copy(update=whole))
    reasons = (hit.explanation for hit in explained.results)
    if any(why.matched_terms or (why.cosine or 0.0) >= _RELATED_COSINE for why in reasons):
        return found
    return find(request.model_copy(update={"strict": True}))


def words(row: CapsuleRow) -> frozenset[str]:
    """The analysed words of the lesson itself; a name or a tag does not make it another."""
    lesson = row._replace(name="", tags="[]", bound_scenarios="[]")
    return frozenset(document_terms(ledger.document_text(lesson)))


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(len(first | second), 1)


def similar(context: Context, scope: Scope, row: CapsuleRow) -> list[Similar]:
    """Capsules that share most of their words with `row`, or that its summary finds strongly."""
    query = Query(f"{row.name}\n{row.summary}"[:_PROBE_CHARACTERS], "HYBRID")
    with context.database.read() as tx:
        if not capsules.count_by_status(tx, ledger.scope_id(tx, scope)):
            return []
    with context.searcher.read(scope, query) as reader:
        if reader is None:
            return []
        wanted = Filter(history=True, kinds=("capsule",))
        ranked = reader.search(query, wanted, _MAX_SIMILAR, context.now()).hits
        ids = [hit.document_id for hit in ranked]
        rows = {other.document_id: other for other in capsules.by_documents(reader.tx, ids)}
    own, found = words(row), []
    for hit in ranked:
        other = rows[hit.document_id]
        share = round(overlap(own, words(other)), 2)
        if hit.is_close or share >= _SIMILAR_OVERLAP:
            found.append(Similar(id=other.id, name=other.name, status=other.status, overlap=share))
    return found


def _containing(text: str, tx: Transaction, scope_id: int) -> list[int]:
    found = capsules.containing(tx, scope_id, text)
    return [i for i, _ in sorted(found, key=lambda item: _PREFERENCE.index(item[1]))]
