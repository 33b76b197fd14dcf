"""Capsules with their events, and the links, spores and case cards around them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from capsa.context import Context
from capsa.core.errors import CapsaError, Code, bad_file
from capsa.core.fields import Identifier, Model, refuse_secrets
from capsa.core.scope import Scope
from capsa.core.text import collapse
from capsa.core.time import to_micros
from capsa.records.capsules import bundles, lifecycle
from capsa.records.capsules.bundles import CapsuleBundle, DumpedCapsule, DumpedEvent
from capsa.records.capsules.model import Capsule, CapsuleLink, CaseCard, Spore, to_capsule
from capsa.records.capsules.vocabulary import status_label
from capsa.records.capsules.writer import writing
from capsa.retrieval.index.writer import drop_vectors
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, documents, idempotency
from capsa.transfer.items import StoredRecord, Verdict, ViewRow


class CapsulePart(StoredRecord):
    """`record` names the one of `capsule`, `link`, `spore` and `case` that it holds."""

    record: Literal["capsule", "link", "spore", "case"]
    capsule: DumpedCapsule | None = None
    link: CapsuleLink | None = None
    spore: Spore | None = None
    case: CaseCard | None = None
    # A capsule's status follows from all of its events, so they come and go with it.
    events: list[DumpedEvent] = Field(default_factory=list)
    is_historical: bool = False
    idempotency_keys: dict[Identifier, Identifier] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        held = [name for name in ("capsule", "link", "spore", "case") if getattr(self, name)]
        if held != [self.record]:
            raise ValueError(f"{self.record}: field required, and no other part")
        for event in self.events:
            if not self.capsule or event.capsule_id != self.capsule.id:
                raise ValueError("events: must belong to the capsule")
            for value in (event.detail or {}).values():
                refuse_secrets(str(value))
        return self

    @property
    def part(self) -> Any:
        return getattr(self, self.record)

    @property
    def identity(self) -> tuple[str, ...]:
        if link := self.link:
            return link.from_capsule, link.to_capsule, link.relation
        return self.record, self.part.id

    @property
    def key(self) -> tuple[str, str, int] | None:
        is_record = self.capsule or self.spore
        return (self.record, self.part.id, to_micros(self.part.created_at)) if is_record else None

    @classmethod
    def export(cls, tx: Transaction, scope_id: int, scope: Scope) -> Iterator[dict[str, object]]:
        bundle = bundles.dump(tx, scope)
        events = defaultdict(list)
        for event in bundle.events:
            events[event.capsule_id].append(_fields(event))
        document_of = {row.id: row.document_id for row in capsules.in_scope(tx, scope_id)}
        compacted = {s.id for s in documents.standings(tx, document_of.values()) if s.is_historical}
        keys = idempotency.by_document(tx, scope_id)
        for capsule in bundle.capsules:
            yield {
                "record": "capsule",
                "capsule": _fields(capsule),
                "events": events[capsule.id],
                "is_historical": document_of[capsule.id] in compacted,
                "idempotency_keys": keys.get(document_of[capsule.id], {}),
            }
        for name in ("link", "spore", "case"):
            for part in getattr(bundle, f"{name}s"):
                yield {"record": name, name: _fields(part)}

    @classmethod
    def restore(
        cls, context: Context, scope: Scope, batches: list[list[Self]], approve: bool, dry_run: bool
    ) -> Iterator[Verdict]:
        # In one step, since the parts refer to one another.
        batch = list(chain(*batches))
        with context.database.read() as tx:
            held = bundles.dump(tx, scope)
        verdicts = list(_verdicts(held, batch))
        new = [part for part, verdict in zip(batch, verdicts, strict=True) if verdict == "stored"]
        if new and not dry_run:
            lists: dict[str, Any] = defaultdict(list)
            for part in new:
                lists[f"{part.record}s"].append(part.part)
                lists["events"] += part.events
            bundle = CapsuleBundle.model_construct(**lists)
            bundles.insert(context, scope, bundle, confirmed=approve)
        # For duplicates too, in case an earlier run was stopped between the two steps.
        kept = (p for p, v in zip(batch, verdicts, strict=True) if not isinstance(v, CapsaError))
        extras = [p for p in kept if p.capsule and (p.is_historical or p.idempotency_keys)]
        if extras and not dry_run:
            _complete(context, scope, extras)
        return iter(verdicts)

    @classmethod
    def view(
        cls, context: Context, tx: Transaction, scope_id: int, scope: Scope, history: bool
    ) -> Iterator[ViewRow]:
        for row in sorted(capsules.in_scope(tx, scope_id)):
            capsule = to_capsule(row, scope, context.now())
            if history or capsule.status in lifecycle.LIVE:
                lesson = (f"{label}: {text}" for label, text in _lesson(capsule).items() if text)
                yield ViewRow(
                    id=capsule.id,
                    kind="capsule",
                    scope=str(scope),
                    state=status_label(capsule.status, capsule.is_policy),
                    text=collapse(" — ".join(lesson)),
                    type=capsule.knowledge_kind,
                    tags=capsule.tags,
                    source=", ".join(capsule.source_refs),
                    date=capsule.created_at.isoformat(),
                )


def _fields(model: Model) -> dict[str, Any]:
    # Not the JSON form, which rounds times to the second.
    return model.model_dump(exclude_unset=True)


def _complete(context: Context, scope: Scope, parts: Sequence[CapsulePart]) -> None:
    """Restore what a bundle does not carry."""
    with writing(context, scope) as writer:
        for part in parts:
            row = writer.get(part.part.id)
            keys = ((*entry, row.document_id) for entry in part.idempotency_keys.items())
            idempotency.restore(writer.tx, row.scope_id, keys)
            if part.is_historical and row.status == "archived":
                ids = [row.document_id]
                drop_vectors(writer.tx, writer.scope_row, documents.standings(writer.tx, ids))
                documents.update(writer.tx, writer.scope_row, ids, is_historical=1)


def _lesson(capsule: Capsule) -> dict[str, str]:
    return {
        capsule.name: capsule.summary,
        "When": capsule.when_to_apply,
        "What worked": capsule.what_worked,
        "Why": capsule.why_it_works,
        "Fails when": capsule.failure_conditions,
    }


def _verdicts(held: CapsuleBundle, batch: Sequence[CapsulePart]) -> Iterator[Verdict]:
    present: set[tuple[str, ...]] = {
        *(("capsule", capsule.id) for capsule in held.capsules),
        *((link.from_capsule, link.to_capsule, link.relation) for link in held.links),
        *(("spore", spore.id) for spore in held.spores),
        *(("case", card.id) for card in held.cases),
    }
    history = {_moment(event) for event in held.events}
    known = {capsule.id for capsule in held.capsules} | {p.part.id for p in batch if p.capsule}
    for part in batch:
        if part.identity not in present:
            is_loose = part.link and not known.issuperset(part.identity[:2])
            yield bad_file("links a capsule that is not here.") if is_loose else "stored"
            present.add(part.identity)
            history.update(map(_moment, part.events))
        elif history.issuperset(map(_moment, part.events)):
            yield "duplicate"
        else:
            yield CapsaError(
                Code.VERSION_CONFLICT,
                "the store has this capsule with other events, and keeps its own. To take the "
                "file's, forget the capsule first.",
            )


def _moment(event: DumpedEvent) -> tuple[object, ...]:
    """What an event is known by in any store, since its id may have been moved."""
    return event.capsule_id, event.event_type, event.created_at, event.context_key
