"""A scope's capsules, whole, for moving between stores. The keys are capsule-engine's columns."""

from collections import defaultdict
from typing import Annotated, Any

from pydantic import Field, field_validator

from capsa.context import Context
from capsa.core.errors import bad_file
from capsa.core.fields import Model, refuse_secrets
from capsa.core.scope import Scope
from capsa.core.text import UNSTORABLE, canonical_json
from capsa.core.time import to_micros
from capsa.records.capsules import evidence, model
from capsa.records.capsules.model import CapsuleEvent, CapsuleLink, CaseCard, Moment, Spore
from capsa.records.capsules.observations import CASES, SPORES
from capsa.records.capsules.requests import (
    CapsuleMetrics,
    Id,
    Line,
    Lines,
    OptionalId,
    OptionalLine,
    OptionalText,
)
from capsa.records.capsules.vocabulary import CapsuleClass, CapsuleStatus, KnowledgeKind
from capsa.records.capsules.writer import document_text, keyed, writing
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, scopes
from capsa.store.tables.capsules import CapsuleRow, EventRow, LinkRow

_Count = Annotated[int, Field(ge=0, le=2**53)]


class _StatusAndMetrics(CapsuleMetrics):
    status: CapsuleStatus = "candidate"
    success_count: _Count = 0
    failure_count: _Count = 0


class Baseline(_StatusAndMetrics):
    """Where a capsule stood before the first event that Capsa itself recorded."""

    is_policy: bool = False
    is_vouched: bool = False
    last_applied_at: _Count | None = None


class DumpedCapsule(_StatusAndMetrics):
    id: Id
    name: Line
    capsule_class: CapsuleClass
    knowledge_kind: KnowledgeKind
    summary: OptionalText
    what_worked: OptionalText
    when_to_apply: OptionalText
    why_it_works: OptionalText
    failure_conditions: OptionalText
    bound_scenarios: Lines = Field(default_factory=list)
    tags: Lines = Field(default_factory=list)
    source_refs: Lines = Field(default_factory=list)
    target_skills: Lines = Field(default_factory=list)
    supersedes: OptionalId = None
    created_at: Moment
    updated_at: Moment
    last_applied_at: Moment | None = None
    # Present in Capsa's own exports; the status and the metrics then follow from the events.
    baseline: Baseline | None = None


class DumpedEvent(CapsuleEvent):
    id: _Count
    context_key: OptionalLine = ""
    context: OptionalText = ""
    result: OptionalText = ""
    source: OptionalText = ""

    @field_validator("detail")
    @classmethod
    def _check_detail(cls, detail: dict[str, Any] | None) -> dict[str, Any] | None:
        if UNSTORABLE.search(refuse_secrets(canonical_json(detail))):
            raise ValueError("holds bytes that are not valid UTF-8")
        return detail


class CapsuleBundle(Model):
    capsules: list[DumpedCapsule] = Field(default_factory=list)
    events: list[DumpedEvent] = Field(default_factory=list)
    links: list[CapsuleLink] = Field(default_factory=list)
    spores: list[Spore] = Field(default_factory=list)
    cases: list[CaseCard] = Field(default_factory=list)


def dump(tx: Transaction, scope: Scope) -> CapsuleBundle:
    scope_id = scopes.id_of(tx, scope)
    rows = sorted(capsules.in_scope(tx, scope_id))
    events = sorted(event for row in rows for event in capsules.events(tx, scope_id, row.id))
    return CapsuleBundle.model_construct(
        capsules=[_dumped(row) for row in rows],
        events=[
            DumpedEvent.model_construct(**model.fields_of(CapsuleEvent, event)) for event in events
        ],
        links=[model.to_link(link) for link in capsules.links_in(tx, scope_id)],
        spores=SPORES.select(tx, scope_id)[::-1],
        cases=CASES.select(tx, scope_id)[::-1],
    )


def insert(context: Context, scope: Scope, bundle: CapsuleBundle, *, confirmed: bool) -> None:
    """Add, in one transaction, whatever of `bundle` the scope lacks.

    Without `confirmed`, the successes of capsule-engine's validated capsules await review.
    """
    context.authority.require_owner("import capsules")
    for items in (bundle.capsules, bundle.events, bundle.spores, bundle.cases):
        if len({item.id for item in items}) < len(items):
            raise bad_file("Two records of one kind have the same id.")
    by_capsule = defaultdict(list)
    for event in sorted(bundle.events, key=lambda event: event.id):
        by_capsule[event.capsule_id].append(event)
    rows = [_row(dumped, by_capsule[dumped.id], confirmed) for dumped in bundle.capsules]
    embeddings = context.embedder.try_embed([document_text(row) for row in rows])
    successors = {k.to_capsule: k.from_capsule for k in bundle.links if k.relation == "supersedes"}
    with writing(context, scope) as writer:
        tx, scope_id = writer.tx, writer.scope_id
        held = {row.id for row in capsules.in_scope(tx, scope_id)}
        pairs = zip(rows, embeddings, strict=True)
        added = [writer.add(row, embedding).id for row, embedding in pairs if row.id not in held]
        writer.restore([_event_row(e, successors) for name in added for e in by_capsule[name]])
        held.update(added)
        linked = {link[1:4] for link in capsules.links_in(tx, scope_id)}
        for link in bundle.links:
            row = LinkRow(scope_id, **{name: model.stored(value) for name, value in link})
            if row[1:4] not in linked and held.issuperset(row[1:3]):
                capsules.save_link(tx, row)
        SPORES.restore(writer, bundle.spores)
        CASES.restore(writer, bundle.cases)


def _dumped(row: CapsuleRow) -> DumpedCapsule:
    fields = model.fields_of(DumpedCapsule, row)
    fields["baseline"] = Baseline.model_validate_json(row.baseline)
    return DumpedCapsule.model_construct(**fields)


def _event_row(event: CapsuleEvent, successors: dict[str, str]) -> EventRow:
    named = event.result if event.event_type == "link" else successors.get(event.capsule_id)
    is_named = named and named in event.result and named != "(forgotten)"
    columns: dict[str, Any] = dict(event) | {
        "created_at": to_micros(event.created_at),
        "detail": canonical_json(event.detail) if event.detail else None,
        "other_id": named if is_named and event.event_type in ("link", "deprecation") else None,
    }
    return EventRow(0, **columns, context_fold=evidence.context_fold(event.context_key))


def _row(dumped: DumpedCapsule, events: list[DumpedEvent], confirmed: bool) -> CapsuleRow:
    columns: dict[str, Any] = {name: model.stored(value) for name, value in dumped}
    baseline = dumped.baseline or Baseline(
        **{name: columns[name] for name in Baseline.model_fields if name in columns},
        is_policy=_was_policy(events),
        is_vouched=dumped.status == "active" or (confirmed and dumped.status == "validated"),
    )
    columns["baseline"] = canonical_json(baseline.model_dump(exclude_unset=True))
    row = keyed(CapsuleRow(document_id=0, scope_id=0, content_key=0, **columns))
    return evidence.replay(row, [_event_row(event, {}) for event in events])


def _was_policy(events: list[DumpedEvent]) -> bool:
    """capsule-engine marks a policy only by its default reason, or by the proof that it lacks."""
    is_policy = was_validated = False
    for event in events:
        was_validated |= event.event_type == "promotion" and event.result.endswith("validated")
        if event.event_type == "activation":
            is_policy = not was_validated or event.result == "user-confirmed policy decision"
    return is_policy
