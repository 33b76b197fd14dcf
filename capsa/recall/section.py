"""The section of a note that a fact was read from, in the note's order."""

from bisect import bisect_left

from pydantic import Field

from capsa.context import Context
from capsa.core.envelope import Brief, Budget, Envelope
from capsa.core.fields import Model, omitted_when_none
from capsa.core.scope import Scope
from capsa.recall.openings import joined
from capsa.recall.request import ByteBudget, TokenBudget
from capsa.records.facts import lookup
from capsa.records.facts.model import CANDIDATE, CURRENT, is_current, is_in_section, place_of
from capsa.records.facts.note_items import file_of
from capsa.retrieval.ranking.budget import Allocation, allocate
from capsa.store.tables import facts
from capsa.store.tables.facts import FactRow


class SectionBudget(Model):
    max_bytes: ByteBudget | None = None
    max_tokens: TokenBudget | None = None


class SectionResponse(Envelope):
    """A fact among the other items of its section."""

    results: list[Brief] = Field(default_factory=list)
    """In the note's order. A fact that is not from a note comes alone."""
    section: str | None = omitted_when_none()
    """The note and the headings, as `AGENTS.md#Shop > Releases`."""
    stale: int = 0
    """How many items were left out because the note no longer says them."""


def section(context: Context, scope: Scope, row: FactRow, room: SectionBudget) -> SectionResponse:
    """Only the owner is shown candidates, and only around one that is a candidate itself."""
    is_pending = row.state == CANDIDATE and row.superseded_at is None
    if not (is_current(row) or (is_pending and context.authority.is_owner)):
        raise lookup.not_found()
    rows, name = [row], None
    if place := place_of(row.note):
        name = f"{file_of(row)}#{place.section}".removesuffix("#")
        with context.database.read() as tx:
            items = facts.of_note(tx, row.scope_id, file_of(row))
        placed = sorted(
            (other.position, item)
            for item in items
            if item.state in (CURRENT, row.state)
            and (other := place_of(item.note))
            and is_in_section(other.section, place.section)
        )
        rows = [item for _, item in placed]
    found = lookup.present(context, scope, rows)
    centre = next((n for n, fact in enumerate(found) if fact.id == row.memory_id), 0)
    fresh = {n: fact.brief() for n, fact in enumerate(found) if fact.freshness != "stale"}
    # The nearest items stay, so that what is given has no gap.
    nearest = sorted(fresh, key=lambda n: (abs(n - centre), n))

    def measured(count: int) -> tuple[list[Brief], Allocation]:
        entries = joined([fresh[n] for n in sorted(nearest[:count])], keeps_order=True)
        items = [entry.model_dump_json() for entry in entries]
        return entries, allocate(items, **dict(room), count_tokens=context.count_tokens)

    def overflows(count: int) -> bool:
        entries, allocation = measured(count)
        return len(allocation.kept) < len(entries)

    count = bisect_left(range(1, len(fresh) + 1), True, key=overflows)
    results, size = measured(count)
    stale, dropped = len(found) - len(fresh), len(fresh) - count
    notes = [f"Left out as stale: {stale:,} of the section's items."] if stale else []
    if dropped:
        before = sum(n < centre for n in nearest[count:])
        notes.append(
            f"Cut to fit the budget: {before:,} before these items, and {dropped - before:,} after."
        )
    return SectionResponse(
        status="OK" if results else "DEGRADED",
        degradation=None if results else "BUDGET_EXCEEDED" if dropped else "STALE_ONLY",
        scope=scope,
        results=results,
        section=name,
        stale=stale,
        notes=notes,
        budget=Budget(
            returned=len(results),
            serialized_bytes=size.bytes,
            serialized_tokens=size.tokens,
            truncated=dropped > 0,
            dropped=dropped,
            **dict(room),
        ),
        audit=context.audit("memory_get", scope),
    )
