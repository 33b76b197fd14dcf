"""One revision of a fact, whole: as an export spells it."""

import json
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from capsa.core.authority import Contributor, VerifiedBy
from capsa.core.fields import Fraction, Identifier, Tags, Timestamp, Uuid, stored_text
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.core.time import from_micros, to_micros
from capsa.records.facts import revisions
from capsa.records.facts.additions import BATCH
from capsa.records.facts.grounds import Grounds
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    Decision,
    FreshnessPolicy,
    MemoryType,
    Provenance,
    provenance_of,
    tags_of,
)
from capsa.records.facts.requests import (
    FactText,
    FreshnessInput,
    ProvenanceInput,
    Reason,
    Revision,
    Subject,
)
from capsa.store.backend import Transaction
from capsa.store.tables import facts, transfer
from capsa.store.tables.facts import FactRow
from capsa.transfer.items import Whole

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
        "origin",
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
    # FactLane takes a record out of use in place, so an earlier import may hold it as in use.
    is_withdrawn: bool = False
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
    # The file that it was imported from. A folder's random name must not be refused as a secret.
    origin: Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]+$")] | None = None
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
