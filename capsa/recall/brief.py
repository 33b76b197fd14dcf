"""What an agent should know at the start of work, within a token budget. No model is needed."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import chain, islice

from pydantic import Field

from capsa.context import Context
from capsa.core.envelope import Budget, Envelope
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import omitted_when_none
from capsa.core.scope import Scope
from capsa.recall.evidence import BriefEntry, Page, check_budget, framed, quoted
from capsa.recall.holdings import Holdings, Sort
from capsa.recall.projects import link_advice
from capsa.recall.unfinished import unfinished
from capsa.store.tables import scopes

Queue = Iterator[list[BriefEntry]]

# An id and a date alone take this many, which bounds how many records are worth reading.
_FEWEST_TOKENS_A_LINE = 15
_SHORT_LINE_TOKENS = 80
# The most of the room that a checkpoint takes: usually, and when the agent has just lost its place.
_CHECKPOINT_SHARE, _CHECKPOINT_SHARE_AFTER_COMPACTION = 0.3, 0.7
# Capsules are long, so after this many they share the room with the rules from files.
_FIRST_CAPSULES = 3
# A queue ends when this many of its records in a row did not fit.
_MOST_MISSES = 12


class BriefResponse(Envelope):
    """What an agent should know at the start of work."""

    # In the order in which they were given room.
    results: list[BriefEntry] = Field(default_factory=list)
    # The checkpoint of unfinished work that `text` opens with.
    checkpoint_id: str | None = omitted_when_none()
    scopes: list[Scope]
    pending: int
    stale: int
    # The brief itself, which is what the budget measures.
    text: str
    # For an empty repository: the project that probably has its memory. It is in `text` too.
    advice: str | None = omitted_when_none()

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to tell."""
        counts = self.pending + self.stale + self.budget.dropped
        return not (self.results or self.checkpoint_id or counts or self.advice)


def brief(
    context: Context,
    searched: Sequence[Scope],
    max_tokens: int,
    loaded: Sequence[str],
    after_compaction: bool,
) -> BriefResponse:
    check_budget(max_tokens)
    if isinstance(loaded, str):
        raise CapsaError(Code.INVALID_ENVELOPE, "must be a list of globs.", field="loaded")
    advice, work, held = link_advice(context, searched[0]), None, list[Holdings]()

    def render(entries: list[BriefEntry]) -> str:
        closing = [*_left_out(held, len(entries)), *filter(None, [advice])]
        return framed(searched, entries, closing, work.lines if work else ())

    with context.database.read() as tx:
        known = [scopes.find(tx, scope) for scope in searched]
        for scope, row in zip(searched, known, strict=True):
            if row:
                own = Holdings(context, tx, scope, row, max_tokens // _FEWEST_TOKENS_A_LINE + 1)
                own.add_facts()
                own.add_notes(loaded)
                held.append(own)
        if known[0]:
            share = _CHECKPOINT_SHARE_AFTER_COMPACTION if after_compaction else _CHECKPOINT_SHARE
            room = max_tokens - context.count_tokens(render([]))
            work = unfinished(context, tx, known[0].id, room, int(room * share))
        page = Page(context, render, max_tokens)
        _fill(page, held)
        if marked := _with_updates(page.groups, held):
            page = Page(context, render, max_tokens)
            for group in marked:
                page.add(group)
    entries, text = page.finished()
    dropped = sum(own.in_use for own in held) - len(entries)
    is_starved = bool(dropped and not entries and not work)
    # Its parts are checked already, so a command need not build a validator for it.
    return BriefResponse.model_construct(
        status="DEGRADED" if is_starved else "OK",
        degradation="BUDGET_EXCEEDED" if is_starved else None,
        scope=searched[0],
        scopes=list(searched),
        results=entries,
        checkpoint_id=work.checkpoint_id if work else None,
        contradictions=[],
        notes=[],
        pending=sum(own.pending for own in held),
        stale=sum(own.stale for own in held),
        text=text,
        advice=advice,
        budget=Budget(
            returned=len(entries),
            serialized_bytes=len(text.encode()),
            serialized_tokens=context.count_tokens(text),
            truncated=dropped > 0,
            dropped=dropped,
            max_tokens=max_tokens,
        ),
        audit=context.audit("brief", searched[0]),
    )


def _fill(page: Page, held: list[Holdings]) -> None:
    def queues(sort: Sort) -> list[Queue]:
        return [queue for own in held for queue in own.queues(sort)]

    capsules = [own.capsules() for own in held]
    first: list[Queue] = [islice(queue, _FIRST_CAPSULES) for queue in capsules]
    _share(page, queues("stated rules") + first)
    rules, stated = [*queues("filed rules"), *capsules], queues("stated facts")
    # Notes have hundreds of rules, which must leave room for what the owner took the time to say.
    _share(page, rules, leaving=page.room // 3)
    _share(page, stated, leaving=page.room // 4)
    # A rule for some files does not bear on every task, and `recall` brings it with its file.
    for rest in (
        [*rules, *stated, *queues("filed facts")],
        queues("descriptions"),
        queues("for paths"),
    ):
        if _share(page, rest):
            page.recount()
            # What better records are too long for would only hold fragments.
            if _share(page, rest) and page.room < _SHORT_LINE_TOKENS:
                break


def _share(page: Page, queues: list[Queue], leaving: int = 0) -> bool:
    """Add from `queues`, `leaving` that much room. The one that has had the least goes next.

    Returns whether anything did not fit. That keeps its place in its queue, for a later round.
    """
    missed: list[list[list[BriefEntry]]] = [[] for _ in queues]
    waiting = [(0, number, 0) for number in range(len(queues))]
    while waiting and page.room > leaving:
        spent, number, misses = heappop(waiting)
        if misses < _MOST_MISSES and (group := next(queues[number], None)):
            if not (cost := page.add(group, leaving)):
                missed[number].append(group)
            heappush(waiting, (spent + cost, number, 0 if cost else misses + 1))
    queues[:] = map(chain, missed, queues)
    return any(missed)


def _with_updates(groups: list[list[BriefEntry]], held: list[Holdings]) -> list[list[BriefEntry]]:
    """`groups`, with each outdated fact marked and after its updates. Empty if none is outdated."""
    updates = {i: later for own in held for i, later in own.updates(chain(*groups)).items()}
    if not updates:
        return []
    from capsa.recall.outdated import in_order

    def mark(entry: BriefEntry) -> BriefEntry:
        if entry.id not in updates:
            return entry
        fields = {name: getattr(entry, name) for name in BriefEntry.model_fields}
        return BriefEntry(**fields | {"outdated_by": updates[entry.id][0].id})

    shown = {entry.id for entry in chain(*groups)}
    others = {entry.id: [entry] for entry in chain(*updates.values()) if entry.id not in shown}
    every = [*groups, *others.values()]
    places = {entry.id: at for at, group in enumerate(every) for entry in group}
    ahead: dict[int, list[int]] = {}
    for i, later in updates.items():
        ahead.setdefault(places[i], []).extend(places[entry.id] for entry in later)
    return [list(map(mark, every[at])) for at in in_order(range(len(groups)), ahead)]


def _left_out(held: list[Holdings], shown: int) -> Iterator[str]:
    pending, stale = sum(own.pending for own in held), sum(own.stale for own in held)
    yield f"Not shown: {pending:,} awaiting review, {stale:,} stale."
    # A note's name is chosen by whoever commits it.
    yield from (quoted(own.advice)[1:-1] for own in held if own.advice)
    if dropped := sum(own.in_use for own in held) - shown:
        yield f"Cut to fit: {dropped:,} more in use. Search the memory for them."
