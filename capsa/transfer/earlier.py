"""What earlier imports left in a scope, and how an edited file brings it up to date."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from os.path import commonprefix
from typing import get_args

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.core.text import fold
from capsa.records.facts import revisions
from capsa.records.facts.drafts import ImportMethod
from capsa.records.facts.model import CANDIDATE, CURRENT, Decision
from capsa.retrieval.index.writer import stored_embeddings, text_key
from capsa.store.tables import documents, facts, review, scopes
from capsa.store.tables.facts import FactRow

FROM_NOTES: ImportMethod = "import-notes"
GONE = "Its passage is no longer in the imported file."
# The share of letter pairs from which a new passage counts as an edit of one that has gone.
_MIN_LIKENESS = 0.55
# Past this many comparisons a file has been rewritten, not edited.
_MAX_COMPARISONS = 10_000


class Notes:
    """What imports of notes left in a scope. No index finds them, so one pass serves all files."""

    def __init__(self, context: Context, scope: Scope) -> None:
        self._context, self._scope = context, scope

    def imported_from(self, label: str) -> list[FactRow]:
        """The current facts and candidates that imports of this file stored."""
        start = f"{label}:"
        # Whatever starts that way sorts between these two, as ";" follows ":".
        first, end = (bisect_left(self._sources, (edge,)) for edge in (start, f"{label};"))
        with self._context.database.read() as tx:
            ids = review.latest_documents(tx, (its_id for _, its_id in self._sources[first:end]))
            rows = facts.by_documents(tx, ids)
        # An earlier file of this import may have taken some over.
        rows = [row for row in rows if row.source_ref.startswith(start)]
        return sorted(row for row in rows if row.state in (CURRENT, CANDIDATE))

    @cached_property
    def _sources(self) -> list[tuple[str, str]]:
        with self._context.database.read() as tx:
            known = scopes.find(tx, self._scope)
            return sorted(facts.latest_sources(tx, known.id, FROM_NOTES)) if known else []


def set_aside(
    context: Context, scope: Scope, texts: Iterable[str], passages: Set[str] | None
) -> set[str]:
    """Of `texts`, folded, those that were imported before and then retired or replaced by hand.

    `passages` is all that the notes say now, when notes are being imported.
    """
    with context.database.read() as tx:
        known = scopes.find(tx, scope)
        ids = documents.retired_with_text(tx, known.id, set(map(text_key, texts))) if known else []
        latest = {row.memory_id: row for row in sorted(facts.by_documents(tx, ids))}
        decided = set()
        for row in latest.values():
            if row.replaced_by:
                # An edit of the file replaced it, and that edit has been taken back.
                is_back = passages is not None and any(
                    successor.extraction_method == FROM_NOTES
                    and fold(successor.text) not in passages
                    for successor in facts.revisions(tx, row.replaced_by, limit=1)
                )
                by_hand = not is_back
            else:
                by_hand = row.superseded_at is None and GONE not in (row.decision or "")
            if by_hand and row.extraction_method in get_args(ImportMethod):
                decided.add(fold(row.text))
        return decided


def edits(gone: list[FactRow], added: list[str]) -> Mapping[str, FactRow]:
    """For each new text that rewords a fact that has gone, that fact."""
    if len(gone) * len(added) > _MAX_COMPARISONS:
        return {}
    scored = [(_likeness(fold(row.text), text), text, row) for row in gone for text in added]
    pairs: dict[str, FactRow] = {}
    taken = set()
    for likeness, text, row in sorted(scored, key=lambda entry: -entry[0]):
        if likeness >= _MIN_LIKENESS and text not in pairs and row.document_id not in taken:
            pairs[text] = row
            taken.add(row.document_id)
    return pairs


def withdraw(context: Context, scope: Scope, rows: list[FactRow]) -> None:
    """Retire facts and candidates alike. A rejection would keep their text out for good."""
    by = context.authority.contributor
    decision = Decision(mode="REVOKE", by=by, reason=GONE).model_dump_json()
    now = context.now()
    with revisions.writing(context, scope) as writer:
        latest = facts.by_documents(writer.tx, (row.document_id for row in rows))
        live = sorted(row for row in latest if row.superseded_at is None)
        copied = stored_embeddings(writer.tx, [row.document_id for row in live])
        for row in live:
            writer.supersede(row, None)
        writer.append(
            [revisions.next_revision(r, now, state="REVOKED", decision=decision) for r in live],
            {row.text: copied.get(row.document_id) for row in live},
        )


def _likeness(old: str, new: str) -> float:
    # A heading that both share says nothing about the passages under it.
    context = commonprefix([old, new]).rfind(": ") + 1  # noqa: RUF071
    first, second = (set(zip(t[context:], t[context + 1 :], strict=False)) for t in (old, new))
    return 2 * len(first & second) / (len(first) + len(second) or 1)
