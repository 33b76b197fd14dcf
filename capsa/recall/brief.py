"""What an agent should know at the start of work, within a token budget. No model is needed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, zip_longest
from typing import get_args

from pydantic import Field

from capsa.context import Context
from capsa.core.envelope import Budget, Envelope
from capsa.core.fields import omitted_when_none
from capsa.core.scope import Scope
from capsa.core.time import from_micros
from capsa.recall.evidence import STANDING, BriefEntry, check_budget, entry_of, fit, framed, quoted
from capsa.recall.loaded import loaded_notes
from capsa.recall.projects import link_advice
from capsa.records.facts import lookup
from capsa.records.facts.freshness import freshness_of
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    LIVE_STATES,
    Freshness,
    MemoryType,
    caution_for,
    dated_at,
    paths_of,
    position_of,
    type_label,
)
from capsa.records.facts.paths import path_rules
from capsa.records.facts.watch_list import stale_by_file, sync_advice
from capsa.retrieval.ranking.budget import allocate
from capsa.store.backend import Transaction, vector_ids
from capsa.store.tables import capsules, documents, facts, scopes
from capsa.store.tables.facts import FactRow
from capsa.store.tables.scopes import ScopeRow

# An id and a date alone take this many, which bounds how many records are worth reading.
_FEWEST_TOKENS_A_LINE = 10
# Updates are looked for among the first this many facts of each queue.
_MOST_COMPARED = 200
_OTHER_TYPES = [name for name in get_args(MemoryType) if name not in STANDING]


class BriefResponse(Envelope):
    """What an agent should know at the start of work."""

    # In the order in which they were given room.
    results: list[BriefEntry] = Field(default_factory=list)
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
        return not (
            self.results or self.pending or self.stale or self.budget.dropped or self.advice
        )


@dataclass
class _Holdings:
    """What the scopes hold. Each queue is one scope's records of one sort, best first."""

    standing: list[list[BriefEntry]] = field(default_factory=list)
    others: list[list[BriefEntry]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # For each scope, the facts among those.
    rows: list[list[FactRow]] = field(default_factory=list)
    in_use: int = 0
    pending: int = 0
    stale: int = 0
    advice: str | None = None


def brief(
    context: Context, searched: Sequence[Scope], max_tokens: int, loaded: Sequence[str]
) -> BriefResponse:
    check_budget(max_tokens)
    held = _Holdings(advice=link_advice(context, searched[0]))
    limit = max_tokens // _FEWEST_TOKENS_A_LINE + 1
    with context.database.read() as tx:
        for scope in searched:
            if known := scopes.find(tx, scope):
                _add_facts(context, tx, scope, known, limit, held, loaded)
                _add_capsules(context, tx, scope, known, limit, held)
        ordered = [*_in_turns(held.standing), *_in_turns(held.others)]
        # Judging takes time, so it is kept to the records that have a chance of being shown.
        lines = [entry.text[entry.context_length :] for entry in ordered]
        room = allocate(lines, max_tokens=max_tokens, count_tokens=context.count_tokens)
        marked = _with_updates(tx, ordered, room.kept, held)
    entries = fit(context, marked, partial(_render, searched, held), max_tokens)
    text = _render(searched, held, entries)
    dropped = held.in_use - len(entries)
    is_starved = bool(dropped and not entries)
    # Its parts are checked already, so a command need not build a validator for it.
    return BriefResponse.model_construct(
        status="DEGRADED" if is_starved else "OK",
        degradation="BUDGET_EXCEEDED" if is_starved else None,
        scope=searched[0],
        scopes=list(searched),
        results=entries,
        contradictions=[],
        notes=[],
        pending=held.pending,
        stale=held.stale,
        text=text,
        advice=held.advice,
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


def _add_facts(
    context: Context,
    tx: Transaction,
    scope: Scope,
    known: ScopeRow,
    limit: int,
    held: _Holdings,
    loaded: Sequence[str],
) -> None:
    stale, now = stale_by_file(context, tx, scope, known), context.now()

    for_paths = path_rules(context, tx, known).documents
    noted = facts.in_note_order(tx, known.id)
    listed = {document_id for document_id, *_ in noted}
    files = (
        loaded_notes(context.tree_of(scope), loaded, {file for *_, file in noted}) if noted else ()
    )
    noted = [row for row in noted if row[2] not in files]

    def newest(types: Collection[str]) -> list[int]:
        depth = limit + len(stale | for_paths | listed)
        found = (documents.newest_unexpired(tx, known.id, type_label(t), now, depth) for t in types)
        return sorted(set(chain(*found)) - listed, reverse=True)

    def queue(ids: Iterable[int]) -> list[BriefEntry]:
        places = {i: n for n, i in enumerate(islice((i for i in ids if i not in stale), limit))}
        rows = sorted(facts.by_documents(tx, places), key=lambda row: places[row.document_id])
        held.rows[-1] += rows[:_MOST_COMPARED]
        return [_fact_entry(row, scope, freshness_of(context, scope, row, now)) for row in rows]

    held.rows.append([])
    local: list[int] = []
    for queues, types in ((held.standing, STANDING), (held.others, _OTHER_TYPES)):
        for ids in (newest(types), [i for i, memory_type, _ in noted if memory_type in types]):
            queues.append(queue(i for i in ids if i not in for_paths))
            local += (i for i in ids if i in for_paths)
    # A rule for some files does not bear on every task, so it waits for the project's own.
    held.others.append(queue(local))
    counts = lookup.counts_in(tx, known.id, LIVE_STATES, now, len(stale))
    held.in_use += counts[CURRENT]
    held.pending += counts[CANDIDATE]
    held.stale += counts["STALE"]
    held.notes += filter(None, [sync_advice(context, tx, scope, known)])


def _fact_entry(row: FactRow, scope: Scope, freshness: Freshness | None) -> BriefEntry:
    return BriefEntry(
        kind="fact",
        memory_id=row.memory_id,
        revision=row.revision,
        fact=row.text,
        lifecycle_state=row.state,
        date=from_micros(dated_at(row)),
        source=row.source_ref,
        caution=caution_for(freshness),
        paths=paths_of(row) or None,
        context_length=row.context_length,
        place=position_of(row),
        scope=scope,
        label=STANDING.get(row.memory_type, "fact"),
    )


def _add_capsules(
    context: Context, tx: Transaction, scope: Scope, known: ScopeRow, limit: int, held: _Holdings
) -> None:
    if ids := capsules.best_active(tx, known.id, limit):
        held.others.append(_capsule_entries(context, tx, scope, ids))
    held.in_use += capsules.count_by_status(tx, known.id).get("active", 0)
    held.pending += capsules.count_awaiting_owner(tx, known.id)


def _capsule_entries(
    context: Context, tx: Transaction, scope: Scope, ids: list[int]
) -> list[BriefEntry]:
    # Imported late: an agent waits for the brief, and many scopes hold only facts.
    from capsa.records.capsules import lookup as hits

    loaded = hits.load(context, tx, scope, ids)
    queue = []
    for hit in map(loaded.__getitem__, ids):
        hit.keep_clashes_with(loaded.values())
        queue.append(entry_of(hit))
    return queue


def _with_updates(
    tx: Transaction, ordered: list[BriefEntry], kept: Sequence[int], held: _Holdings
) -> list[BriefEntry]:
    """The entries at `kept`, with each outdated fact marked and after the one that updates it."""
    entries = list(ordered)
    if all(len(rows) < 2 for rows in held.rows):
        return entries
    from capsa.recall.outdated import Likeness, in_order, updates_among

    places = {entry.id: at for at, entry in enumerate(entries) if entry.kind == "fact"}
    ahead: dict[int, list[int]] = {}
    for rows in held.rows:
        at = {row.document_id: places[row.memory_id] for row in rows}
        firsts = {vector_ids(i, 1)[0]: i for i in at}
        stored = tx.vectors.read(firsts) if tx.vectors.exists() else {}
        likeness = Likeness({firsts[i]: vector for i, vector in stored.items()})
        wanted = {i for i in at if at[i] in kept}
        for i, updates in updates_among(rows, likeness, only=wanted).items():
            ahead[at[i]] = [at[update.later.document_id] for update in updates]
            fields = {name: getattr(entries[at[i]], name) for name in BriefEntry.model_fields}
            entries[at[i]] = BriefEntry(**fields | {"outdated_by": updates[0].later.memory_id})
    return [entries[at] for at in in_order(kept, ahead)]


def _in_turns(queues: list[list[BriefEntry]]) -> list[BriefEntry]:
    """So that a large scope, or a flood of one sort, cannot crowd out the rest."""
    return [entry for turn in zip_longest(*queues) for entry in turn if entry]


def _render(searched: Sequence[Scope], held: _Holdings, entries: list[BriefEntry]) -> str:
    lines = [f"Not shown: {held.pending:,} awaiting review, {held.stale:,} stale."]
    # A note's name is chosen by whoever commits it.
    lines += (quoted(note)[1:-1] for note in held.notes)
    if dropped := held.in_use - len(entries):
        lines.append(f"Cut to fit: {dropped:,} more in use. Search the memory for them.")
    if held.advice:
        lines.append(held.advice)
    return framed(searched, entries, lines)
