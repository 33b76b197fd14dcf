"""Change capsules inside one transaction, keeping rows, events and the search index in step."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.core.text import UNSTORABLE, canonical_json, fold, lookup_key, slug
from capsa.records import quota
from capsa.records.capsules import evidence, lifecycle
from capsa.records.capsules.model import TEXT_COLUMNS, Capsule, to_capsule
from capsa.records.capsules.requests import CapsuleSelector
from capsa.records.facts.model import tag_label
from capsa.retrieval.encoder.embedder import Embedding
from capsa.retrieval.index.writer import Document, add_documents
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, documents, observations, scopes
from capsa.store.tables.capsules import CapsuleRow, EventRow
from capsa.store.tables.scopes import ScopeRow

CAPSULES = "capsules"
# For each table: what its rows are called, and the command that lists them.
NOUNS = {
    CAPSULES: ("capsule", "list"),
    observations.SPORES: ("spore", "spores"),
    observations.CASES: ("case card", "cases"),
}
_SLUG_LENGTH = 28


def new_id(prefix: str, text: str) -> str:
    return f"{prefix}_{slug(text, _SLUG_LENGTH) or prefix}_{secrets.token_hex(4)}"


def not_found(table: str = CAPSULES) -> CapsaError:
    noun, command = NOUNS[table]
    return CapsaError(
        Code.NOT_FOUND, f"No such {noun} here. `capsa capsule {command}` shows the ids in a scope."
    )


def locate(context: Context, identifier: str, scope: Scope | None, table: str = CAPSULES) -> Scope:
    """The scope that holds this id: `scope` if given, else any, and the default among several."""
    if scope:
        context.authority.check_scope(scope)
    found = [holder for holder in _holders(context, identifier, table) if scope in (None, holder)]
    if not found:
        raise not_found(table)
    if len(found) == 1:
        return found[0]
    if (default := context.resolve(None)) in found:
        return default
    raise CapsaError(
        Code.INVALID_ENVELOPE,
        f"That id is in several scopes ({'; '.join(map(str, found))}); name one of them.",
    )


def require_beside(context: Context, home: Scope, identifier: str, table: str = CAPSULES) -> None:
    """Refuse an id that is not in `home`, saying where it is if the caller may know."""
    found = _holders(context, identifier, table)
    if not found:
        raise not_found(table)
    if home not in found:
        raise CapsaError(
            Code.CROSS_SCOPE_DENIED,
            f"That {NOUNS[table][0]} is in {found[0]}, not in {home}; only records of one scope "
            "can be joined.",
        )


def _holders(context: Context, identifier: str, table: str) -> list[Scope]:
    if not isinstance(identifier, str) or UNSTORABLE.search(identifier):
        return []
    with context.database.read() as tx:
        found = [scopes.by_id(tx, i) for i in capsules.scopes_holding(tx, table, identifier)]
    return [scope for scope in found if context.authority.permits(scope)]


def get(tx: Transaction, scope_id: int, capsule_id: str) -> CapsuleRow:
    if (row := capsules.find(tx, scope_id, capsule_id)) is None:
        raise not_found()
    return row


def scope_id(tx: Transaction, scope: Scope) -> int:
    """0, which matches no row, for a scope that was never written."""
    known = scopes.find(tx, scope)
    return known.id if known else 0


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
class CapsuleWriter:
    context: Context
    tx: Transaction
    scope: Scope
    scope_row: ScopeRow
    now: int

    def get(self, capsule_id: str, expected_revision: int | None = None) -> CapsuleRow:
        row = get(self.tx, self.scope_row.id, capsule_id)
        if expected_revision not in (None, row.revision):
            raise CapsaError(
                Code.VERSION_CONFLICT,
                f"The capsule has moved on to revision {row.revision}; look at it again.",
            )
        return row

    def present(self, row: CapsuleRow) -> Capsule:
        return to_capsule(row, self.scope, self.now)

    def charge(self, *rows: Iterable[object]) -> None:
        quota.charge(self.context.authority, self.tx, "lessons", rows)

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
        row = row._replace(document_id=document_id, scope_id=self.scope_row.id)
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
            actor=self.context.authority.contributor.contributor_class,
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
            documents.update(
                tx,
                scope,
                [document_id],
                is_current=int(lifecycle.is_current(new)),
                retired_at=None,
                is_historical=0,
            )
        return new


@contextmanager
def writing(context: Context, scope: Scope) -> Iterator[CapsuleWriter]:
    context.resolve(scope, writing=True)
    with context.database.write(scope) as tx:
        yield CapsuleWriter(context, tx, scope, scopes.advance(tx, scope), context.now())


def index_state(tx: Transaction, ids: Sequence[int]) -> dict[int, tuple[set[str], bool]]:
    rows = capsules.by_documents(tx, ids)
    return {row.document_id: (labels_of(row), lifecycle.is_current(row)) for row in rows}
