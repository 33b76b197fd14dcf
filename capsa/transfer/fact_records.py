"""One revision of a fact, whole: as an export spells it, and as it is put back."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from capsa.context import Context
from capsa.core.authority import Contributor, VerifiedBy
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Fraction, Identifier, Tags, Timestamp, Uuid, stored_text
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.core.text import fold
from capsa.core.time import from_micros, to_micros
from capsa.facts import revisions, rules
from capsa.facts.grounds import Grounds
from capsa.facts.records import (
    CANDIDATE,
    CURRENT,
    Decision,
    FreshnessPolicy,
    MemoryType,
    Provenance,
    is_current,
    provenance_of,
    tags_of,
)
from capsa.facts.requests import (
    FactText,
    FreshnessInput,
    ProvenanceInput,
    Reason,
    Revision,
    Subject,
)
from capsa.facts.storing import BATCH, demoted, embed
from capsa.retrieval.indexing import text_key
from capsa.store import documents, facts, scopes, transfer
from capsa.store.database import Transaction
from capsa.store.facts import FactRow
from capsa.transfer.items import Verdict, Whole

_TIMES = ("created_at", "superseded_at", "source_timestamp", "last_verified_at")
_PLAIN = (
    *("memory_id", "revision", "record_id", "parent_record_id", "supersedes", "replaced_by"),
    *(
        "state",
        "contradiction_state",
        "memory_type",
        "subject",
        "verified_by",
        "confidence",
        "text",
    ),
)


class _Policy(FreshnessInput):
    anchor_ends_line: bool | None = None


class _Contributor(Contributor):
    contributor_ref: Identifier | None = None


class _Decision(Decision):
    by: _Contributor
    reason: Reason | None = None


class FactRecord(Whole):
    record: Literal["fact"] = "fact"
    text: FactText
    memory_id: Uuid
    revision: Revision
    record_id: Uuid
    # What the revision was written as. Being superseded or compacted is recorded beside it.
    state: Literal["CANDIDATE", "VALIDATED_CURRENT", "QUARANTINED", "REJECTED", "REVOKED"]
    superseded_at: Timestamp | None = None
    is_historical: bool = False
    parent_record_id: Uuid | None = None
    supersedes: Uuid | None = None
    replaced_by: Uuid | None = None
    contradiction_state: Literal["NONE", "UNRESOLVED", "RESOLVED", "QUARANTINED"] = "NONE"
    memory_type: MemoryType
    subject: Subject | None = None
    tags: Tags = Field(default_factory=list)
    confidence: Fraction
    provenance: ProvenanceInput
    freshness: _Policy
    watched_path: Annotated[str, stored_text(4096, normalise=str)] | None = None
    recorded_stale: bool = False
    source_timestamp: Timestamp | None = None
    created_at: Timestamp
    last_verified_at: Timestamp | None = None
    verified_by: VerifiedBy
    contributor: _Contributor
    decision: _Decision | None = None
    # Each key that wrote this revision, with the digest of its request.
    idempotency_keys: dict[Identifier, Identifier] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_standing(self) -> Self:
        if self.provenance.source_hash is None:
            raise ValueError("provenance.source_hash: field required")
        if self.state == CURRENT and (
            self.verified_by == "UNVERIFIED" or not self.last_verified_at
        ):
            raise ValueError("A current fact needs verified_by and last_verified_at")
        if self.is_historical and not self.superseded_at and self.state in (CURRENT, CANDIDATE):
            raise ValueError("A fact that is still in use cannot be historical")
        return self

    def to_row(self) -> FactRow:
        times = {name: (time := getattr(self, name)) and to_micros(time) for name in _TIMES}
        provenance = Provenance(**dict(self.provenance))
        grounds = Grounds(provenance, FreshnessPolicy(**dict(self.freshness)), self.watched_path)
        return revisions.new_memory(
            to_micros(self.created_at),
            self.contributor,
            **{name: getattr(self, name) for name in _PLAIN},
            **revisions.grounds_columns(grounds) | {"recorded_stale": int(self.recorded_stale)},
            **times,
            tags=revisions.tags_column(self.tags),
            decision=self.decision and self.decision.model_dump_json(),
            is_historical=int(self.is_historical),
        )


def fact_rows(tx: Transaction, scope_id: int) -> Iterator[FactRow]:
    for ids in batched(transfer.fact_documents(tx, scope_id), BATCH):
        yield from sorted(facts.by_documents(tx, ids))


def dump_facts(tx: Transaction, scope_id: int, scope: Scope) -> Iterator[dict[str, object]]:
    """Nothing is validated on the way out, so that an export leaves no record behind."""
    keys = transfer.idempotency_keys(tx, scope_id)
    for row in fact_rows(tx, scope_id):
        times = {name: getattr(row, name) for name in _TIMES}
        fields = {
            "record": "fact",
            **{name: getattr(row, name) for name in ("text", *_PLAIN, "watched_path")},
            **{name: from_micros(t).isoformat() for name, t in times.items() if t is not None},
            "is_historical": bool(row.is_historical) or None,
            "recorded_stale": bool(row.recorded_stale) or None,
            "tags": tags_of(row) or None,
            "provenance": {name: part for name, part in provenance_of(row).items() if part},
            "freshness": json.loads(row.freshness),
            "contributor": {name: getattr(row, name) for name in Contributor.model_fields},
            "decision": json.loads(row.decision or "null"),
            "idempotency_keys": keys.get(row.document_id),
        }
        yield {name: value for name, value in fields.items() if value is not None}


class FactRestorer:
    """Merges one file's revisions into the store, which may hold some, or later ones, already."""

    def __init__(self, context: Context, records: Sequence[FactRecord], approve: bool) -> None:
        self.context = context
        self.by_record = {record.record_id: record for record in records}
        by_age = sorted(records, key=lambda record: record.revision)
        self.heads = {record.memory_id: record for record in by_age}

    def __call__(self, scope: Scope, batch: Sequence[FactRecord], dry_run: bool) -> list[Verdict]:
        rows = [record.to_row() for record in batch]
        with self.context.database.read() as tx:
            verdicts, new, outlived = self._decide(tx, scope, rows)
        if dry_run or not (new or outlived):
            return verdicts
        texts = list(dict.fromkeys(row.text for row in new if not row.is_historical))
        embeddings = embed(self.context, texts)
        with self.context.database.write() as tx:
            scope_row = scopes.advance(tx, scope)
            verdicts, new, outlived = self._decide(tx, scope, rows)
            for row in outlived:
                revisions.supersede(tx, scope_row, row, row.superseded_at or 0, row.replaced_by)
            written: list[FactRow] = []
            for is_historical, run in groupby(new, key=lambda row: row.is_historical):
                vectors = {} if is_historical else embeddings
                written += revisions.append(tx, scope_row, list(run), vectors)
            compacted = [row.document_id for row in written if row.is_historical]
            documents.update(tx, scope_row, compacted, is_historical=1)
            keys = (
                (key, payload, row.document_id)
                for row in written
                for key, payload in self.by_record[row.record_id].idempotency_keys.items()
            )
            transfer.restore_keys(tx, scope_row.id, keys)
            subjects = (row.subject_key for row in (*new, *outlived))
            revisions.settle_contradictions(tx, scope_row.id, subjects)
        return verdicts

    def _decide(
        self, tx: Transaction, scope: Scope, rows: list[FactRow]
    ) -> tuple[list[Verdict], list[FactRow], list[FactRow]]:
        """The verdicts, the rows to append, and stored rows that the file shows superseded."""
        scope_id = known.id if (known := scopes.find(tx, scope)) else 0
        history = defaultdict(list)
        ids = transfer.documents_of_memories(tx, {row.memory_id for row in rows})
        for stored in facts.by_documents(tx, ids):
            history[stored.memory_id].append(stored)
        # The file's records have stood together already; only the store's others can be in the way.
        same_text = defaultdict(list)
        for other in facts.latest_with_text(tx, scope_id, {text_key(row.text) for row in rows}):
            if other.record_id not in self.by_record:
                same_text[fold(other.text)].append(other)
        rivals = {
            other.subject_key: other
            for other in facts.current_on_subjects(tx, scope_id, {row.subject_key for row in rows})
            if other.record_id not in self.by_record
        }
        verdicts: list[Verdict] = []
        new, outlived = [], []
        for row in rows:
            earlier = history[row.memory_id]
            twin = next((other for other in earlier if other.record_id == row.record_id), None)
            verdict: Verdict = "stored"
            if earlier and earlier[0].scope_id != scope_id:
                verdict = CapsaError(
                    Code.ALREADY_EXISTS,
                    "its id is in use in another scope. To copy facts, import a CSV export.",
                )
            elif twin:
                verdict = "duplicate"
                if row.superseded_at is not None and twin.superseded_at is None:
                    outlived.append(row._replace(document_id=twin.document_id))
            elif refusal := self._refusal(scope, row, earlier):
                verdict = refusal
            elif not earlier and self._is_held(row, same_text[fold(row.text)]):
                verdict = "duplicate"
            else:
                rival = rivals.get(row.subject_key)
                if rival and is_current(row) and revisions.clashes(row, rival):
                    verdict, row = "contradiction", demoted(row)
                new.append(row)
                earlier.append(row._replace(scope_id=scope_id))
            verdicts.append(verdict)
        return verdicts, new, outlived

    def _refusal(self, scope: Scope, row: FactRow, earlier: list[FactRow]) -> CapsaError | None:
        if row.superseded_at is None and row.revision < self.heads[row.memory_id].revision:
            return CapsaError(Code.INVALID_FILE, "has a later revision, yet is not superseded.")
        for other in earlier:
            record = self.by_record.get(other.record_id)
            is_shared = record and other.replaced_by in (None, record.replaced_by)
            if not is_shared or other.revision == row.revision:
                return CapsaError(
                    Code.VERSION_CONFLICT,
                    f"the fact {row.memory_id} has changed in another way in this store, whose "
                    "version stays.",
                )
        if scope.scope == "CROSS_PROJECT_WORKFLOW":
            try:
                rules.check_cross_project({"memory_type": row.memory_type})
            except CapsaError as error:
                return error
        return None

    def _is_held(self, row: FactRow, same_text: list[FactRow]) -> bool:
        """Whether the store has this fact under another id."""
        head = self.heads[row.memory_id]
        rivals = {CURRENT: (CURRENT, "REJECTED"), CANDIDATE: (CURRENT, CANDIDATE, "REJECTED")}
        states = () if head.superseded_at else rivals.get(head.state, ())
        return any(other.state in states for other in same_text)
