"""Search among capsules alone."""

from collections.abc import Sequence
from functools import partial

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.recall import search as shared
from capsa.recall.request import SearchRequest, SearchResponse
from capsa.records.capsules import writer
from capsa.records.capsules.model import CapsuleHit
from capsa.records.capsules.requests import CapsuleSelector
from capsa.records.capsules.vocabulary import CapsuleStatus
from capsa.store.backend import Transaction
from capsa.store.tables import capsules

# The order in which capsules that hold the query word for word are offered.
_PREFERENCE = ("active", "validated", "provisional", "candidate", "deprecated", "archived")
_UNARCHIVED: list[CapsuleStatus] = ["candidate", "provisional", "validated", "active", "deprecated"]
# With the default model, gibberish and other topics stay near 0.1; a loose paraphrase gives 0.3.
_RELATED_COSINE = 0.2


def search_capsules(
    context: Context, searched: Sequence[Scope], request: SearchRequest, selector: CapsuleSelector
) -> SearchResponse[CapsuleHit]:
    labels = writer.label_groups(
        selector.model_copy(update={"status": selector.status or _UNARCHIVED})
    )
    # capsule-engine has no ceiling on --limit, so the shared search's is passed by.
    limit = selector.limit or request.limit
    request = request.model_copy(update={"kinds": ["capsule"], "limit": limit})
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


def _containing(text: str, tx: Transaction, scope_id: int) -> list[int]:
    found = capsules.containing(tx, scope_id, text)
    return [i for i, _ in sorted(found, key=lambda item: _PREFERENCE.index(item[1]))]
