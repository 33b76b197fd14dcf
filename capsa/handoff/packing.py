"""Choose the memory that travels with a handoff."""

from typing import NamedTuple

from capsa.context import Context
from capsa.core.envelope import Budget, Degradation, Explanation, Record
from capsa.core.scope import Scope
from capsa.handoff.building import Entry, ExportOptions
from capsa.recall.request import MAX_RESULTS, SearchRequest
from capsa.recall.search import search
from capsa.records.capsules.records import CapsuleHit
from capsa.retrieval.ranking.budget import allocate

# A search ranks everything, and a handoff leaves the machine. So a record that shares no word with
# the query goes only when the search is a strong match, and it is this near to the nearest record.
_NEARNESS = 0.8


class Packed(NamedTuple):
    kept: list[Entry]
    dropped: list[Entry]
    budget: Budget
    degradation: Degradation | None
    notes: list[str]


def pack(context: Context, scope: Scope, options: ExportOptions, room: int) -> Packed:
    """The current facts and active capsules that match, best first, in at most `room` entries."""
    if options.query is None:
        return Packed([], [], Budget(), None, [])
    request = SearchRequest(query=options.query, max_memories=MAX_RESULTS, explain=True)
    found = search(context, [scope], request)
    matches = _matching(found.results, found.match == "strong")
    wanted = [_entry(record) for record in matches]
    allocation = allocate(
        [str(entry) for entry in wanted[:room]],
        max_bytes=options.max_bytes,
        max_tokens=options.max_tokens,
        count_tokens=context.count_tokens,
    )
    dropped = [entry for index, entry in enumerate(wanted) if index not in allocation.kept]
    budget = Budget(
        returned=len(allocation.kept),
        serialized_bytes=allocation.bytes,
        serialized_tokens=allocation.tokens,
        truncated=bool(dropped),
        dropped=len(dropped),
        max_bytes=options.max_bytes,
        max_tokens=options.max_tokens,
    )
    notes = list(found.notes)
    if not wanted:
        notes.append("No current fact or active capsule matches the query, so none was added.")
    elif len(wanted) == MAX_RESULTS:
        notes.append(f"Only the best {MAX_RESULTS} matches were considered.")
    kept = [wanted[index] for index in allocation.kept]
    return Packed(kept, dropped, budget, found.degradation, notes)


def _entry(record: Record) -> Entry:
    if not isinstance(record, CapsuleHit):
        return Entry("Fact", record.text)
    # A lesson without its bounds would be applied where it is known to fail.
    bounds = f"applies when: {record.when_to_apply}; fails when: {record.failure_conditions}"
    return Entry("Lesson", f"{record.name}: {record.summary} ({bounds})")


def _matching(records: list[Record], is_strong: bool) -> list[Record]:
    explained = [(record, record.explanation) for record in records if record.explanation]
    nearest = max((why.cosine or 0.0 for _, why in explained), default=0.0)

    def is_near(why: Explanation) -> bool:
        return is_strong and (why.cosine or 0.0) >= _NEARNESS * nearest > 0

    return [record for record, why in explained if why.matched_terms or is_near(why)]
