"""Spores and case cards: capture them, then consume them into a capsule or reject them."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from capsa.core.errors import CapsaError, Code
from capsa.core.time import from_micros
from capsa.records.capsules import decisions
from capsa.records.capsules.model import Capsule, CaseCard, Spore, decoded, stored
from capsa.records.capsules.reader import NOUNS, not_found
from capsa.records.capsules.requests import Application, CaseDraft, SporeDraft
from capsa.records.capsules.writer import CapsuleWriter, content_key, new_id
from capsa.store.backend import Transaction
from capsa.store.tables import observations

Item = TypeVar("Item", Spore, CaseCard)


@dataclass(frozen=True)
class ObservationTable(Generic[Item]):
    table: str
    model: type[Item]
    prefix: str
    # The fields that make two of them the same. The first one gives a new id its slug.
    content: tuple[str, ...]

    def select(self, tx: Transaction, scope_id: int, **equal: Any) -> list[Item]:
        columns = [name for name, field in self.model.model_fields.items() if not field.exclude]
        rows = observations.select(tx, self.table, columns, scope_id, **equal)
        return [self.model.model_construct(**decoded(row)) for row in rows]

    def get(self, writer: CapsuleWriter, identifier: str) -> Item:
        if not (found := self.select(writer.tx, writer.scope_id, id=identifier)):
            raise not_found(self.table)
        return found[0]

    def insert(self, writer: CapsuleWriter, item: Item) -> None:
        columns = {name: stored(value) for name, value in item.model_dump().items()}
        columns["content_key"] = self._content_key(item)
        observations.insert(writer.tx, self.table, writer.scope_id, columns)
        writer.charge(columns.values())

    def restore(self, writer: CapsuleWriter, items: list[Item]) -> None:
        for item in items:
            if not self.select(writer.tx, writer.scope_id, id=item.id):
                self.insert(writer, item)

    def capture(self, writer: CapsuleWriter, draft: SporeDraft | CaseDraft, once: bool) -> Item:
        select = partial(self.select, writer.tx, writer.scope_id)
        if once and (twins := select(content_key=self._content_key(draft))):
            twins[0].is_duplicate = True
            if isinstance(twins[0], Spore) and isinstance(draft, SporeDraft):
                # Its other tags may be another agent's words.
                twins[0].tags = [tag for tag in twins[0].tags if tag in draft.tags]
            return twins[0]
        if draft.id and select(id=draft.id):
            raise CapsaError(
                Code.ALREADY_EXISTS, "it is in use already; choose another.", field="id"
            )
        if isinstance(draft, CaseDraft) and draft.spore_id:
            SPORES.get(writer, draft.spore_id)
        identifier = draft.id or new_id(self.prefix, getattr(draft, self.content[0]))
        fields: dict[str, Any] = dict(draft) | {"id": identifier}
        actor = writer.authority.contributor.contributor_class
        item = self.model.model_construct(**fields, created_at=from_micros(writer.now), actor=actor)
        self.insert(writer, item)
        return item

    def consume(self, writer: CapsuleWriter, identifier: str, capsule_id: str) -> Item:
        consumed = {"consumed_by": writer.get(capsule_id).id, "consumed_at": writer.now}
        return self.settle(writer, identifier, status="consumed", **consumed)

    def settle(self, writer: CapsuleWriter, identifier: str, **columns: object) -> Item:
        if (status := self.get(writer, identifier).status) != "pending":
            noun, _ = NOUNS[self.table]
            raise CapsaError(Code.ILLEGAL_TRANSITION, f"That {noun} is {status}, not pending.")
        observations.update(writer.tx, self.table, writer.scope_id, identifier, **columns)
        return self.get(writer, identifier)

    def _content_key(self, item: SporeDraft | CaseDraft) -> int:
        return content_key(*(getattr(item, name) for name in self.content))


SPORES = ObservationTable(
    observations.SPORES, Spore, "spore", ("statement", "kind", "context", "source")
)
CASES = ObservationTable(
    observations.CASES,
    CaseCard,
    "case",
    ("result", "inputs", "output", "change", "outcome", "context_key", "source"),
)


def consume_case(writer: CapsuleWriter, case_id: str, capsule_id: str) -> Capsule:
    """The card's outcome becomes an event, and the spore that led to it comes along."""
    card = CASES.consume(writer, case_id, capsule_id)
    if card.spore_id and SPORES.get(writer, card.spore_id).status == "pending":
        SPORES.consume(writer, card.spore_id, capsule_id)
    shared = card.model_dump(include={"outcome", "result", "context_key", "source"})
    application = Application(context=card.inputs, **shared)
    return decisions.record(writer, writer.get(capsule_id), application, {"case_id": card.id})
