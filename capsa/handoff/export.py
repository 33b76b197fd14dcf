"""Build a sanitised, valid payload from a checkpoint and the memory that matches a query."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from capsa.context import Context
from capsa.core.envelope import Budget, Degradation, Explanation, Record
from capsa.core.errors import bad_request
from capsa.core.fields import NotBoolean, Timestamp
from capsa.core.scope import Scope
from capsa.core.secrets.detector import PLACEHOLDER
from capsa.core.text import sha256
from capsa.handoff.codec import check_size
from capsa.handoff.payload import MAX_CORE_ENTRIES, HandoffIssue, HandoffPayload, check, first_units
from capsa.handoff.sanitation import clear_leaks, compact_json, export_rules, redactions
from capsa.recall.request import MAX_RESULTS, ByteBudget, QueryText, SearchRequest, TokenBudget
from capsa.recall.search import search
from capsa.records.capsules.model import CapsuleHit
from capsa.records.checkpoints.masker import SPACES, Masker
from capsa.records.checkpoints.model import (
    CamelModel,
    Checkpoint,
    PortableState,
    milliseconds,
    no_items,
)

_TITLE_UNITS = 80
_ELLIPSIS = "..."
# Masking can shrink a payload, but not by this much; a larger one is refused before it is read.
_UNMASKED_SLACK = 2
# A search ranks everything, and a handoff leaves the machine. So a record that shares no word with
# the query goes only when the search is a strong match, and it is this near to the nearest record.
_NEARNESS = 0.8


class PlannedStep(CamelModel):
    # By default, its place in the list.
    order: Annotated[int, NotBoolean] | None = None
    mode: str = "manual"
    title: str
    prerequisites: list[str] = no_items()
    actions: list[str] = no_items()
    verification: list[str] = no_items()
    rollback: list[str] = no_items()


def _step(value: object) -> object:
    return {"title": value, "actions": [value]} if isinstance(value, str) else value


class Attachment(CamelModel):
    name: str
    media_type: str = "text/plain"
    content: str
    # A loaded payload has one. It is taken anew, after sanitising.
    checksum: str = ""


class ExportOptions(CamelModel):
    """Values that the schema constrains are checked with the payload, under its codes."""

    objective: str | None = None
    title: str | None = None
    created_at: Timestamp | None = None
    sender: str | None = None
    intended_receiver: str = "another SOBA-compatible agent"
    tier: str = "quick"
    category: str = "conversation_thread"
    archetype: str = "handoff"
    integration_plan: list[Annotated[PlannedStep, BeforeValidator(_step)]] = no_items()
    verbatim_payloads: list[Attachment] = no_items()
    # Adds the current facts and active capsules that match, within the budget.
    query: QueryText | None = None
    max_tokens: TokenBudget = 2000
    max_bytes: ByteBudget | None = None


class CoreEntry(NamedTuple):
    label: str
    text: str

    def __str__(self) -> str:
        return f"{self.label}: {self.text}"


class BuiltPayload(NamedTuple):
    payload: HandoffPayload
    warnings: list[HandoffIssue]
    notes: list[str]


def entries(state: PortableState) -> list[CoreEntry]:
    groups = {
        "Goal": [state.goal],
        "Completed": state.completed,
        "In progress": state.in_progress,
        "Pending": state.pending,
        "Decision": _decisions(state, "{} ({})"),
        "Blocker": state.blockers,
        "Next": state.next_steps,
    }
    return [CoreEntry(label, text) for label, texts in groups.items() for text in texts]


def build(
    checkpoint: Checkpoint,
    options: ExportOptions,
    *,
    now: datetime,
    home: str,
    memories: Sequence[CoreEntry] = (),
    left_out: Sequence[CoreEntry] = (),
) -> BuiltPayload:
    """`memories` join the core content. `left_out` are those that the budget had no room for."""
    core, cut = _cut(entries(checkpoint.portable_state) + list(memories), left_out)
    data = _unmasked(checkpoint, options, milliseconds(options.created_at or now), core)
    try:
        size = len(compact_json(data).encode())
    except UnicodeEncodeError:
        raise bad_request("The handoff holds bytes that are not valid UTF-8.") from None
    check_size(size // _UNMASKED_SLACK, "Leave out attachments, or shorten the checkpoint.")

    masker = Masker(export_rules(home))
    data = {
        key: masker.mask_all(value, verbatim=key == "verbatimPayloads")
        for key, value in data.items()
    }
    if options.title is None:
        # Cut after masking: half a secret would no longer be recognised.
        data["title"] = _title(data["objective"])
    compact, spaces = clear_leaks(masker, compact_json(data))
    data = json.loads(compact)
    data["sanitation"]["redactions"] = redactions(compact)
    for verbatim in data["verbatimPayloads"]:
        verbatim["checksum"] = sha256(verbatim["content"])

    notes = [f"{cut}."] if cut else []
    if spaces:
        notes.append(
            f"Spaces added: {spaces}, where a schema v1 reader would take a URL and a later @ for "
            "a password."
        )
    return BuiltPayload(*check(data, home), notes)


def _title(objective: str) -> str:
    objective = objective.strip(SPACES)
    if first_units(objective, _TITLE_UNITS) == objective:
        return objective or "Portable capsule"
    end = len(first_units(objective, _TITLE_UNITS - len(_ELLIPSIS)))
    split = (match for match in PLACEHOLDER.finditer(objective) if match.end() > end)
    if placeholder := next(split, None):
        end = min(end, placeholder.start())
    return objective[:end] + _ELLIPSIS


def _decisions(state: PortableState, layout: str) -> list[str]:
    return [
        layout.format(item.decision, item.rationale) if item.rationale else item.decision
        for item in state.decisions
    ]


def _cut(
    wanted: list[CoreEntry], left_out: Sequence[CoreEntry]
) -> tuple[list[CoreEntry], CoreEntry | None]:
    """At most 100 entries, in their order. After a cut, the last one says what is missing."""
    if len(wanted) <= MAX_CORE_ENTRIES and not left_out:
        return wanted, None
    seen: Counter[str] = Counter()
    ranks = []
    for index, entry in enumerate(wanted):
        seen[entry.label] += 1
        # Blockers and next steps take turns, so that neither crowds the other out.
        is_vital = entry.label in ("Goal", "Blocker", "Next")
        ranks.append((0, seen[entry.label], index) if is_vital else (1, 0, index))
    kept = {index for *_, index in sorted(ranks)[: MAX_CORE_ENTRIES - 1]}
    missing = [entry for index, entry in enumerate(wanted) if index not in kept] + list(left_out)
    counts = Counter(entry.label for entry in missing)
    listed = ", ".join(f"{count} {label}" for label, count in counts.items())
    note = CoreEntry(
        "Left out", f"{listed} {'entry' if len(missing) == 1 else 'entries'}, cut to fit"
    )
    return [*(wanted[index] for index in sorted(kept)), note], note


def _summary(state: PortableState) -> str:
    lists = {"Completed": state.completed, "Blockers": state.blockers}
    rest = (f" {label}: {'; '.join(items)}." for label, items in lists.items() if items)
    return f"{state.goal}.{''.join(rest)}".strip(SPACES)


def _unmasked(
    checkpoint: Checkpoint, options: ExportOptions, created_at: str, core: list[CoreEntry]
) -> dict[str, Any]:
    state = checkpoint.portable_state
    return {
        "schema": "soba.portable-capsule",
        "version": 1,
        "id": f"pc_{sha256(checkpoint.checkpoint_id)[:12]}",
        "title": options.title,
        "createdAt": created_at,
        **({} if options.sender is None else {"sender": options.sender}),
        "intendedReceiver": options.intended_receiver,
        "objective": state.goal if options.objective is None else options.objective,
        "tier": options.tier,
        "category": options.category,
        "archetype": options.archetype,
        "dispatchSummary": _summary(state),
        "coreContent": list(map(str, core)),
        "patterns": [
            {"name": f"decision-{number}", "description": description}
            for number, description in enumerate(_decisions(state, "{} — {}"), 1)
        ],
        "assumptions": state.constraints,
        "signals": state.next_steps,
        "artifacts": checkpoint.artifacts.to_json(),
        "integrationPlan": [
            step.model_dump() | {"order": place if step.order is None else step.order}
            for place, step in enumerate(options.integration_plan, 1)
        ],
        "verbatimPayloads": [attachment.model_dump() for attachment in options.verbatim_payloads],
        "sanitation": {"checkedAt": created_at, "redactions": [], "secretLeakDetected": False},
        "provenance": {"source": "session_checkpoint", "checkpointId": checkpoint.checkpoint_id},
    }


class ChosenMemory(NamedTuple):
    kept: list[CoreEntry]
    dropped: list[CoreEntry]
    budget: Budget
    degradation: Degradation | None
    notes: list[str]


def choose_memory(
    context: Context, scope: Scope, options: ExportOptions, room: int
) -> ChosenMemory:
    """The current facts and active capsules that match, best first, in at most `room` entries."""
    if options.query is None:
        return ChosenMemory([], [], Budget(), None, [])
    request = SearchRequest(query=options.query, limit=MAX_RESULTS, explain=True)
    found = search(context, [scope], request)
    matches = _matching(found.results, found.match == "strong")
    wanted = [_entry(record) for record in matches]
    kept, budget = context.fit(list(map(str, wanted)), options.max_bytes, options.max_tokens, room)
    dropped = [entry for index, entry in enumerate(wanted) if index not in kept]
    notes = list(found.notes)
    if not wanted:
        notes.append("No current fact or active capsule matches the query, so none was added.")
    elif len(wanted) == MAX_RESULTS:
        notes.append(f"Only the best {MAX_RESULTS} matches were considered.")
    return ChosenMemory([wanted[i] for i in kept], dropped, budget, found.degradation, notes)


def _entry(record: Record) -> CoreEntry:
    if not isinstance(record, CapsuleHit):
        return CoreEntry("Fact", record.text)
    # A lesson without its bounds would be applied where it is known to fail.
    bounds = f"applies when: {record.when_to_apply}; fails when: {record.failure_conditions}"
    return CoreEntry("Lesson", f"{record.name}: {record.summary} ({bounds})")


def _matching(records: list[Record], is_strong: bool) -> list[Record]:
    explained = [(record, record.explanation) for record in records if record.explanation]
    nearest = max((why.cosine or 0.0 for _, why in explained), default=0.0)

    def is_near(why: Explanation) -> bool:
        return is_strong and (why.cosine or 0.0) >= _NEARNESS * nearest > 0

    return [record for record, why in explained if why.matched_terms or is_near(why)]
