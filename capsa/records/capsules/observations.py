"""Spores and case cards: capture them, then consume them into a capsule or reject them."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from capsa.core.errors import CapsaError, Code
from capsa.core.time import from_micros
from capsa.records.capsules import decisions, writer
from capsa.records.capsules.model import Capsule, CaseCard, Spore, decoded, stored
from capsa.records.capsules.requests import Application, CaseDraft, SporeDraft
from capsa.records.capsules.writer import CapsuleWriter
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
        rows = observations.select(tx, self.table, scope_id, **equal)
        return [self.model.model_construct(**decoded(row)) for row in rows]

    def get(self, book: CapsuleWriter, identifier: str) -> Item:
        if not (found := self.select(book.tx, book.scope_row.id, id=identifier)):
            raise writer.not_found(self.table)
        return found[0]

    def insert(self, book: CapsuleWriter, item: Item) -> None:
        columns = {name: stored(value) for name, value in item}
        columns["content_key"] = self._content_key(item)
        observations.insert(book.tx, self.table, book.scope_row.id, columns)
        book.charge(columns.values())

    def capture(self, book: CapsuleWriter, draft: SporeDraft | CaseDraft) -> Item:
        if draft.id and self.select(book.tx, book.scope_row.id, id=draft.id):
            raise CapsaError(Code.ALREADY_EXISTS, "id: it is in use already; choose another.")
        if isinstance(draft, CaseDraft) and draft.spore_id:
            SPORES.get(book, draft.spore_id)
        identifier = draft.id or writer.new_id(self.prefix, getattr(draft, self.content[0]))
        fields: dict[str, Any] = dict(draft) | {"id": identifier}
        item = self.model.model_construct(
            **fields,
            created_at=from_micros(book.now),
            actor=book.context.authority.contributor.contributor_class,
        )
        self.insert(book, item)
        return item

    def twin(self, book: CapsuleWriter, draft: SporeDraft | CaseDraft) -> Item | None:
        """One that says the same, whatever became of it."""
        key = self._content_key(draft)
        return next(iter(self.select(book.tx, book.scope_row.id, content_key=key)), None)

    def consume(self, book: CapsuleWriter, identifier: str, capsule_id: str) -> Item:
        book.get(capsule_id)
        return self._settle(
            book, identifier, status="consumed", consumed_by=capsule_id, consumed_at=book.now
        )

    def reject(self, book: CapsuleWriter, identifier: str, reason: str) -> Item:
        return self._settle(book, identifier, status="rejected", reason=reason or None)

    def _settle(self, book: CapsuleWriter, identifier: str, **columns: object) -> Item:
        if (status := self.get(book, identifier).status) != "pending":
            noun, _ = writer.NOUNS[self.table]
            raise CapsaError(Code.ILLEGAL_TRANSITION, f"That {noun} is {status}, not pending.")
        observations.update(book.tx, self.table, book.scope_row.id, identifier, **columns)
        return self.get(book, identifier)

    def _content_key(self, item: SporeDraft | CaseDraft) -> int:
        return writer.content_key(*(getattr(item, name) for name in self.content))


SPORES = ObservationTable(
    observations.SPORES, Spore, "spore", ("statement", "kind", "context", "source")
)
CASES = ObservationTable(
    observations.CASES,
    CaseCard,
    "case",
    ("result", "inputs", "output", "change", "outcome", "context_key", "source"),
)


def consume_case(book: CapsuleWriter, case_id: str, capsule_id: str) -> Capsule:
    """The card's outcome becomes an event, and the spore that led to it comes along."""
    card = CASES.consume(book, case_id, capsule_id)
    if card.spore_id and SPORES.get(book, card.spore_id).status == "pending":
        SPORES.consume(book, card.spore_id, capsule_id)
    application = Application(
        outcome=card.outcome,
        result=card.result,
        context_key=card.context_key,
        context=card.inputs,
        source=card.source,
    )
    return decisions.record(book, book.get(capsule_id), application, {"case_id": card.id})
