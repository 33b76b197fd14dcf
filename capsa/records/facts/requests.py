"""What callers may ask of facts. The scope travels beside a request, not in it.

A field marked `SkipJsonSchema` is accepted but not advertised.
"""

import re
from functools import cache
from typing import Annotated, Literal, Self, get_args, get_origin

from pydantic import AfterValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from capsa.core.authority import VerifiedBy
from capsa.core.errors import Code
from capsa.core.fields import (
    BlankIsAbsent,
    FieldError,
    Fraction,
    Identifier,
    Model,
    NotBoolean,
    Tags,
    Timestamp,
    Uuid,
    omitted_when_none,
    stored_text,
)
from capsa.records.facts.model import FreshnessKind, MemoryType, RetrievalMode, UpdateMode

MAX_FACT_BYTES = 2000
MAX_TTL_SECONDS = 31_536_000
_REASON_CODES = {
    "REVOKE": ("INCORRECT", "OUTDATED", "WITHDRAWN", "POLICY_REVOKED"),
    "REJECT": (
        *("INCORRECT", "DUPLICATE", "CONTRADICTED"),
        *("INSUFFICIENT_EVIDENCE", "POLICY_REJECTED"),
    ),
}


def _one_line(text: str) -> str:
    text = text.strip()
    if len(text.splitlines()) > 1:
        raise FieldError(Code.RAW_OR_SENSITIVE_CONTENT, "must be one line")
    return text


def _sha256(text: str, code: Code = Code.PROVENANCE_REQUIRED) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text.strip()):
        raise FieldError(code, "must be a SHA-256 digest of 64 hex digits")
    return text.strip().lower()


FactText = Annotated[str, stored_text(MAX_FACT_BYTES)]
Subject = Annotated[str, stored_text(96, secret_code=Code.INVALID_ENVELOPE)]
Reason = Annotated[str, stored_text(1000)]
Anchor = Annotated[str, stored_text(2 * MAX_FACT_BYTES, secret_code=Code.INVALID_ENVELOPE)]
Revision = Annotated[int, Field(ge=1, le=2**53), NotBoolean]
_Label = Annotated[str, stored_text(96, normalise=_one_line, code=Code.PROVENANCE_REQUIRED)]
_Pointer = Annotated[str, stored_text(256, normalise=_one_line, code=Code.PROVENANCE_REQUIRED)]
_Digest = Annotated[str, AfterValidator(_sha256)]
_Token = Annotated[str, AfterValidator(lambda text: _sha256(text, Code.INVALID_ENVELOPE))]
_Time = Annotated[Timestamp | None, BlankIsAbsent]
_Reference = Annotated[
    Annotated[str, stored_text(256, normalise=str.strip, secret_code=Code.INVALID_ENVELOPE)] | None,
    BlankIsAbsent,
]


class Request(Model):
    @model_validator(mode="before")
    @classmethod
    def _name_missing_choices(cls, data: object) -> object:
        for name, choices in _required_choices(cls):
            if isinstance(data, dict) and name not in data:
                raise ValueError(f"{name} is required, and is one of {choices}")
        return data


@cache
def _required_choices(model: type[Model]) -> list[tuple[str, str]]:
    return [
        (name, ", ".join(get_args(field.annotation)))
        for name, field in model.model_fields.items()
        if field.is_required() and get_origin(field.annotation) is Literal
    ]


class ProvenanceInput(Model):
    source_class: _Label
    source_ref: _Pointer
    # By default the hash of the file that `source_ref` names in the project, else of the fact.
    source_hash: SkipJsonSchema[_Digest | None] = None
    extraction_method: SkipJsonSchema[_Label] = "stated"
    review_ref: SkipJsonSchema[_Pointer] = "none"
    source_fingerprint: SkipJsonSchema[_Digest | None] = None


class FreshnessInput(Request):
    kind: FreshnessKind
    ttl_seconds: Annotated[int, Field(ge=1, le=MAX_TTL_SECONDS), NotBoolean] | None = None
    recheck_ref: SkipJsonSchema[_Reference] = None
    source_fingerprint: SkipJsonSchema[_Reference] = None
    anchor: Anchor | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.kind == "ttl") != (self.ttl_seconds is not None):
            raise ValueError("ttl_seconds is needed when kind is ttl, and only then")
        if self.anchor and self.kind != "on_change":
            raise FieldError(Code.INVALID_FRESHNESS, "an anchor needs the kind on_change")
        return self


class StoreRequest(Model):
    fact: FactText
    memory_type: MemoryType
    source_provenance: ProvenanceInput
    freshness_policy: FreshnessInput
    # None is for callers in the same process, which cannot lose an answer.
    idempotency_key: Identifier | None
    requested_lifecycle_state: Literal["CANDIDATE", "VALIDATED_CURRENT"] = "CANDIDATE"
    source_timestamp: _Time = None
    last_verified_at: _Time = None
    verified_by: VerifiedBy | None = None
    confidence: Fraction = 0.5
    tags: Tags = Field(default_factory=list)
    subject: Subject | None = None


class Verification(Model):
    source_provenance: SkipJsonSchema[ProvenanceInput | None] = None
    freshness_policy: SkipJsonSchema[FreshnessInput | None] = None
    source_timestamp: _Time = None
    last_verified_at: SkipJsonSchema[_Time] = None
    verified_by: SkipJsonSchema[VerifiedBy | None] = None
    memory_type: SkipJsonSchema[MemoryType | None] = None
    confidence: SkipJsonSchema[Fraction | None] = None
    tags: SkipJsonSchema[Tags | None] = None
    subject: SkipJsonSchema[Subject | None] = None


class Replacement(Verification):
    fact: FactText
    source_provenance: ProvenanceInput
    freshness_policy: FreshnessInput


class UpdateRequest(Model):
    memory_id: Uuid
    expected_revision: Revision
    mode: UpdateMode
    idempotency_key: Identifier | None
    expected_record_id: Uuid | None = None
    verification: Verification | None = None
    replacement: Replacement | None = None
    reason: Reason | None = None
    reason_code: str | None = omitted_when_none()
    # Not part of what a replay must repeat: the first attempt itself changed the group.
    observed_group_token: _Token | None = Field(default=None, exclude=True)
    # For ACCEPT: the current fact to replace, if not the one that the candidate clashes with.
    replaces: SkipJsonSchema[Uuid | None] = None

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if (self.mode == "REPLACE") != (self.replacement is not None):
            raise ValueError("replacement is needed when mode is REPLACE, and only then")
        if self.verification and self.mode not in ("REVERIFY", "ACCEPT"):
            raise ValueError("verification goes only with the modes REVERIFY and ACCEPT")
        if self.replaces and self.mode != "ACCEPT":
            raise ValueError("replaces goes only with the mode ACCEPT")
        codes = _REASON_CODES.get(self.mode)
        if codes and self.reason_code not in (None, *codes):
            raise FieldError(
                Code.INVALID_ENUM, f"reason_code: for {self.mode}, use one of {', '.join(codes)}"
            )
        return self

    @property
    def stated_reason(self) -> str | None:
        """As FactLane does, the modes that have no reason codes pass over one."""
        code = self.reason_code if self.mode in _REASON_CODES else None
        return ": ".join(filter(None, (code, self.reason))) or None


class GetRequest(Model):
    memory_id: Uuid
    retrieval_mode: RetrievalMode = "CURRENT"
    before_revision: Revision | None = None
