"""Find the capsules that say nearly the same as another."""

from capsa.context import Context
from capsa.core.fields import Model
from capsa.core.scope import Scope
from capsa.records.capsules import lifecycle
from capsa.records.capsules.reader import reading
from capsa.records.capsules.writer import document_text
from capsa.retrieval.query import Filter, Query
from capsa.retrieval.text.analyzer import document_terms
from capsa.store.tables import capsules
from capsa.store.tables.capsules import CapsuleRow

_MAX_SIMILAR = 5
# Two capsules are similar when this share of their words is common to both.
_SIMILAR_OVERLAP = 0.5
_PROBE_CHARACTERS = 1000


class SimilarCapsule(Model):
    """A stored capsule that says nearly the same as a new one."""

    id: str
    name: str
    status: str
    # The share of their words that the two have in common.
    overlap: float


def words(row: CapsuleRow) -> frozenset[str]:
    """The analysed words of the lesson itself; a name or a tag does not make it another."""
    lesson = row._replace(name="", tags="[]", bound_scenarios="[]")
    return frozenset(document_terms(document_text(lesson)))


def overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(len(first | second), 1)


def similar(context: Context, scope: Scope, row: CapsuleRow) -> list[SimilarCapsule]:
    """Capsules that share most of their words with `row`, or that its summary finds strongly."""
    query = Query(f"{row.name}\n{row.summary}"[:_PROBE_CHARACTERS], "HYBRID")
    with reading(context, scope) as held:
        if not capsules.count_by_status(held.tx, held.scope_id):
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
        # Unless it is current, its id and name are an agent's words, which nobody has reviewed.
        may_see = context.authority.is_trusted or lifecycle.is_current(other)
        if may_see and (hit.is_close or share >= _SIMILAR_OVERLAP):
            found.append(
                SimilarCapsule(id=other.id, name=other.name, status=other.status, overlap=share)
            )
    return found
