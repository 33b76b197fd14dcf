"""A scope's capsules, whole, for moving between stores. The keys are capsule-engine's columns."""

from collections import defaultdict
from typing import Annotated, Any

from pydantic import Field, field_validator

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, refuse_secrets
from capsa.core.scope import Scope
from capsa.core.text import UNSTORABLE, canonical_json
from capsa.core.time import to_micros
from capsa.records.capsules import evidence, model, writer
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
    no_lines,
)
from capsa.records.capsules.vocabulary import CapsuleClass, CapsuleStatus, KnowledgeKind
from capsa.records.capsules.writer import CapsuleWriter
from capsa.store.backend import Transaction
from capsa.store.tables import capsules
from capsa.store.tables.capsules import CapsuleRow, EventRow, LinkRow

_Count = Annotated[int, Field(ge=0, le=2**53)]


class _Progress(CapsuleMetrics):
    status: CapsuleStatus = "candidate"
    success_count: _Count = 0
    failure_count: _Count = 0


class Baseline(_Progress):
    """Where a capsule stood before the first event that Capsa itself recorded."""

    is_policy: bool = False
    is_vouched: bool = False
    last_applied_at: _Count | None = None


class DumpedCapsule(_Progress):
    id: Id
    name: Line
    capsule_class: CapsuleClass
    knowledge_kind: KnowledgeKind
    summary: OptionalText
    what_worked: OptionalText
    when_to_apply: OptionalText
    why_it_works: OptionalText
    failure_conditions: OptionalText
    bound_scenarios: Lines = no_lines()
    tags: Lines = no_lines()
    source_refs: Lines = no_lines()
    target_skills: Lines = no_lines()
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


class InsertedCapsules(Model):
    capsules: int = 0
    events: int = 0
    links: int = 0
    spores: int = 0
    cases: int = 0
    # Ids that the scope held already. They and their events were left as they are.
    existing: list[str] = Field(default_factory=list)


def dump(tx: Transaction, scope: Scope) -> CapsuleBundle:
    scope_id = writer.scope_id(tx, scope)
    rows = sorted(capsules.in_scope(tx, scope_id))
    events = sorted(event for row in rows for event in capsules.events(tx, scope_id, row.id))
    return CapsuleBundle.model_construct(
        capsules=[_whole(row) for row in rows],
        events=[
            DumpedEvent.model_construct(**model.fields_of(CapsuleEvent, event)) for event in events
        ],
        links=[model.to_link(link) for link in capsules.links_in(tx, scope_id)],
        spores=SPORES.select(tx, scope_id)[::-1],
        cases=CASES.select(tx, scope_id)[::-1],
    )


def insert(
    context: Context, scope: Scope, bundle: CapsuleBundle, *, confirmed: bool, dry_run: bool
) -> InsertedCapsules:
    """Add, in one transaction, whatever of `bundle` the scope lacks."""
    context.authority.require_owner("import capsules")
    by_capsule = defaultdict(list)
    for event in sorted(bundle.events, key=lambda event: event.id):
        by_capsule[event.capsule_id].append(event)
    rows = {whole.id: _row(whole, by_capsule[whole.id], confirmed) for whole in bundle.capsules}
    with context.database.read() as tx:
        new, report = _lacking(tx, writer.scope_id(tx, scope), bundle)
    if dry_run:
        return report
    texts = {whole.id: writer.document_text(rows[whole.id]) for whole in new.capsules}
    embeddings = dict(zip(texts, context.embedder.try_embed(list(texts.values())), strict=True))
    with writer.writing(context, scope) as book:
        new, report = _lacking(book.tx, book.scope_row.id, bundle)
        for whole in new.capsules:
            book.add(rows[whole.id], embeddings.get(whole.id))
        _insert_history(book, new)
    return report


def _whole(row: CapsuleRow) -> DumpedCapsule:
    fields = model.fields_of(DumpedCapsule, row)
    fields["baseline"] = Baseline.model_validate_json(row.baseline)
    return DumpedCapsule.model_construct(**fields)


def _lacking(
    tx: Transaction, scope_id: int, bundle: CapsuleBundle
) -> tuple[CapsuleBundle, InsertedCapsules]:
    for items in (bundle.capsules, bundle.events, bundle.spores, bundle.cases):
        if len({item.id for item in items}) < len(items):
            raise CapsaError(Code.INVALID_FILE, "Two records of one kind have the same id.")
    held = {row.id for row in capsules.in_scope(tx, scope_id)}
    added = {whole.id for whole in bundle.capsules} - held
    known = held | added
    held_links = {link[1:4] for link in capsules.links_in(tx, scope_id)}
    links = {(link.from_capsule, link.to_capsule, link.relation): link for link in bundle.links}
    held_spores = {spore.id for spore in SPORES.select(tx, scope_id)}
    held_cases = {card.id for card in CASES.select(tx, scope_id)}
    new = CapsuleBundle.model_construct(
        capsules=[whole for whole in bundle.capsules if whole.id in added],
        events=[event for event in bundle.events if event.capsule_id in added],
        links=[
            link for key, link in links.items() if key not in held_links and known >= set(key[:2])
        ],
        spores=[spore for spore in bundle.spores if spore.id not in held_spores],
        cases=[card for card in bundle.cases if card.id not in held_cases],
    )
    existing = [
        *(whole.id for whole in bundle.capsules if whole.id in held),
        *(spore.id for spore in bundle.spores if spore.id in held_spores),
        *(card.id for card in bundle.cases if card.id in held_cases),
    ]
    return new, InsertedCapsules(**{name: len(items) for name, items in new}, existing=existing)


def _insert_history(book: CapsuleWriter, new: CapsuleBundle) -> None:
    tx, scope_id = book.tx, book.scope_row.id
    # Events keep their ids where the scope has room, and always their order.
    first = min((event.id for event in new.events), default=0)
    shift = max(capsules.last_event_id(tx, scope_id) + 1 - first, 0)
    successors = {
        link.to_capsule: link.from_capsule for link in new.links if link.relation == "supersedes"
    }
    capsules.append_events(
        tx,
        [
            _event_row(event)._replace(
                scope_id=scope_id, id=event.id + shift, other_id=_other_id(event, successors)
            )
            for event in new.events
        ],
    )
    for link in new.links:
        columns = {name: model.stored(value) for name, value in link}
        capsules.save_link(tx, LinkRow(scope_id, **columns))
    for spore in new.spores:
        SPORES.insert(book, spore)
    for card in new.cases:
        CASES.insert(book, card)


def _other_id(event: CapsuleEvent, successors: dict[str, str]) -> str | None:
    named = event.result if event.event_type == "link" else successors.get(event.capsule_id)
    is_named = named and named in event.result and named != "(forgotten)"
    return named if is_named and event.event_type in ("link", "deprecation") else None


def _event_row(event: CapsuleEvent) -> EventRow:
    columns: dict[str, Any] = dict(event) | {
        "created_at": to_micros(event.created_at),
        "detail": canonical_json(event.detail) if event.detail else None,
    }
    return EventRow(
        0, **columns, context_fold=evidence.context_fold(event.context_key), other_id=None
    )


def _row(whole: DumpedCapsule, events: list[DumpedEvent], confirmed: bool) -> CapsuleRow:
    columns: dict[str, Any] = {name: model.stored(value) for name, value in whole}
    baseline = whole.baseline or Baseline(
        **{name: columns[name] for name in Baseline.model_fields if name in columns},
        is_policy=_was_policy(events),
        is_vouched=whole.status == "active" or (confirmed and whole.status == "validated"),
    )
    columns["baseline"] = canonical_json(baseline.model_dump(exclude_unset=True))
    row = writer.keyed(CapsuleRow(document_id=0, scope_id=0, content_key=0, **columns))
    return evidence.replay(row, [_event_row(event) for event in events])


def _was_policy(events: list[DumpedEvent]) -> bool:
    """capsule-engine marks a policy only by its default reason, or by the proof that it lacks."""
    is_policy = was_validated = False
    for event in events:
        was_validated |= event.event_type == "promotion" and event.result.endswith("validated")
        if event.event_type == "activation":
            is_policy = not was_validated or event.result == "user-confirmed policy decision"
    return is_policy
