"""The one writer of capsules: it keeps rows, events, links and the search index in step."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from capsa.context import Context
from capsa.core.authority import Authority
from capsa.core.scope import Scope
from capsa.core.text import canonical_json, fold, lookup_key, slug
from capsa.records import quota
from capsa.records.capsules import evidence, lifecycle
from capsa.records.capsules.model import TEXT_COLUMNS
from capsa.records.capsules.reader import CapsuleReader
from capsa.records.capsules.requests import CapsuleSelector
from capsa.records.facts.model import tag_label
from capsa.retrieval.encoder.embedder import Embedding
from capsa.retrieval.index.writer import Document, add_documents, rewrite_text
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, documents, scopes
from capsa.store.tables.capsules import CapsuleRow, EventRow
from capsa.store.tables.scopes import ScopeRow

_SLUG_LENGTH = 28


def new_id(prefix: str, text: str) -> str:
    return f"{prefix}_{slug(text, _SLUG_LENGTH) or prefix}_{secrets.token_hex(4)}"


def content_key(*texts: str) -> int:
    return lookup_key(canonical_json([fold(text) for text in texts]))


def keyed(row: CapsuleRow) -> CapsuleRow:
    return row._replace(content_key=content_key(*(getattr(row, name) for name in TEXT_COLUMNS)))


def document_text(row: CapsuleRow) -> str:
    listed = [*json.loads(row.bound_scenarios), *json.loads(row.tags)]
    return "\n".join([*(getattr(row, name) for name in TEXT_COLUMNS), *listed])


def label_groups(selector: CapsuleSelector) -> tuple[tuple[str, ...], ...]:
    required = _listed_labels(selector.scenarios, selector.tags, selector.skills)
    statuses = tuple(f"status:{status}" for status in selector.status)
    return (*((label,) for label in required), *([statuses] if statuses else []))


def labels_of(row: CapsuleRow) -> set[str]:
    lists = (row.bound_scenarios, row.tags, row.target_skills)
    return {*_listed_labels(*map(json.loads, lists)), f"status:{row.status}"}


def _listed_labels(scenarios: list[str], tags: list[str], skills: list[str]) -> list[str]:
    return [
        *(f"scenario:{fold(scenario)}" for scenario in scenarios),
        *(f"skill:{fold(skill)}" for skill in skills),
        *map(tag_label, tags),
    ]


@dataclass(frozen=True)
class CapsuleWriter(CapsuleReader):
    scope_row: ScopeRow
    authority: Authority

    def charge(self, *rows: Iterable[object]) -> None:
        quota.charge(self.authority, self.tx, "lessons", rows)

    def add(self, row: CapsuleRow, embedding: Embedding | None) -> CapsuleRow:
        document = Document(
            kind="capsule",
            text=document_text(row),
            is_current=lifecycle.is_current(row),
            dated_at=row.created_at,
            retired_at=row.updated_at if row.status == "archived" else None,
            labels=sorted(labels_of(row)),
            embedding=embedding,
        )
        (document_id,) = add_documents(self.tx, self.scope_row, [document])
        row = row._replace(document_id=document_id, scope_id=self.scope_id)
        capsules.insert(self.tx, [row])
        return row

    def append(
        self,
        row: CapsuleRow,
        event_type: str,
        *,
        context_key: str = "",
        context: str = "",
        result: str = "",
        source: str = "",
        other_id: str | None = None,
        detail: Mapping[str, Any] | None = None,
        **columns: Any,
    ) -> CapsuleRow:
        """Write an event, and save the capsule as the event and `columns` leave it."""
        event = EventRow(
            scope_id=row.scope_id,
            id=capsules.last_event_id(self.tx, row.scope_id) + 1,
            capsule_id=row.id,
            event_type=event_type,
            context_key=context_key,
            context=context,
            result=result,
            source=source,
            created_at=self.now,
            actor=self.authority.contributor.contributor_class,
            context_fold=evidence.context_fold(context_key),
            other_id=other_id,
            detail=canonical_json(detail) if detail else None,
        )
        changed = row._replace(updated_at=self.now, **columns)
        changed = evidence.apply(changed, event, is_repeat=capsules.repeats(self.tx, event))
        capsules.append_events(self.tx, [event])
        # A capsule counts as unreviewed by its first event, so it is charged with that.
        self.charge(event, *([row] if event_type == "capture" else []))
        return self.save(row, changed)

    def restore(self, events: Sequence[EventRow]) -> None:
        """Write imported events. They keep their order, and their ids if those are free."""
        first = min((event.id for event in events), default=0)
        shift = max(capsules.last_event_id(self.tx, self.scope_id) + 1 - first, 0)
        moved = [event._replace(scope_id=self.scope_id, id=event.id + shift) for event in events]
        capsules.append_events(self.tx, moved)

    def reindex(self, row: CapsuleRow, embedding: Embedding | None) -> CapsuleRow:
        """After a change to the capsule's text."""
        rewrite_text(self.tx, self.scope_row, row.document_id, document_text(row), embedding)
        return self.save(row, keyed(row))

    def save(self, old: CapsuleRow, new: CapsuleRow) -> CapsuleRow:
        tx, scope, document_id = self.tx, self.scope_row, new.document_id
        capsules.update(tx, old, new)
        was, now = labels_of(old), labels_of(new)
        if was == now and lifecycle.is_current(old) == lifecycle.is_current(new):
            return new
        documents.remove_labels(tx, scope.id, ((label, document_id) for label in was - now))
        documents.add_labels(tx, scope.id, ((label, document_id) for label in now - was))
        if new.status == "archived":
            documents.retire(tx, scope, document_id, self.now)
        else:
            state = {"is_current": int(lifecycle.is_current(new)), "is_historical": 0}
            documents.update(tx, scope, [document_id], retired_at=None, **state)
        return new


@contextmanager
def writing(context: Context, scope: Scope) -> Iterator[CapsuleWriter]:
    context.resolve(scope, writing=True)
    with context.database.write(scope) as tx:
        row = scopes.advance(tx, scope)
        yield CapsuleWriter(tx, scope, row.id, context.now(), row, context.authority)


def index_state(tx: Transaction, ids: Sequence[int]) -> dict[int, tuple[set[str], bool]]:
    rows = capsules.by_documents(tx, ids)
    return {row.document_id: (labels_of(row), lifecycle.is_current(row)) for row in rows}
