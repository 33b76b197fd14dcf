"""Where a fact comes from and when it expires: as a caller declares it, and once completed."""

import re
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from capsa.core.errors import CapsaError, Code, FieldError
from capsa.core.fields import BlankIsAbsent, Choices, Model, NotBoolean, stored_text
from capsa.core.text import sha256
from capsa.core.worktree import WorkTree
from capsa.records.facts.model import (
    MAX_FACT_BYTES,
    FreshnessKind,
    FreshnessPolicy,
    NotePlace,
    Provenance,
)
from capsa.records.facts.sources import find_source, unseen_file

MAX_TTL_SECONDS = 31_536_000


def _one_line(text: str) -> str:
    text = text.strip()
    if len(text.splitlines()) > 1:
        raise FieldError(Code.RAW_OR_SENSITIVE_CONTENT, "must be one line")
    return text


def hex_digest(text: str, code: Code = Code.PROVENANCE_REQUIRED) -> str:
    if not re.fullmatch("[0-9a-fA-F]{64}", text.strip()):
        raise FieldError(code, "must be a SHA-256 digest of 64 hex digits")
    return text.strip().lower()


check_reference = stored_text(256, normalise=_one_line, code=Code.PROVENANCE_REQUIRED)
check_quote = stored_text(2 * MAX_FACT_BYTES, secret_code=Code.INVALID_ENVELOPE)
_Label = Annotated[str, stored_text(96, normalise=_one_line, code=Code.PROVENANCE_REQUIRED)]
_Digest = Annotated[str, AfterValidator(hex_digest)]
_Recheck = Annotated[
    Annotated[str, stored_text(256, normalise=str.strip, secret_code=Code.INVALID_ENVELOPE)] | None,
    BlankIsAbsent,
]


# In both, a field marked `SkipJsonSchema` is accepted, but not advertised to agents.
class ProvenanceInput(Model):
    source_class: _Label
    source_ref: Annotated[str, check_reference]
    # By default the hash of the file that `source_ref` names in the project, else of the fact.
    source_hash: SkipJsonSchema[_Digest | None] = None
    extraction_method: SkipJsonSchema[_Label] = "stated"
    review_ref: SkipJsonSchema[Annotated[str, check_reference]] = "none"
    source_fingerprint: SkipJsonSchema[_Digest | None] = None


class FreshnessInput(Choices):
    kind: FreshnessKind
    ttl_seconds: Annotated[int, Field(ge=1, le=MAX_TTL_SECONDS), NotBoolean] | None = None
    recheck_ref: SkipJsonSchema[_Recheck] = None
    source_fingerprint: SkipJsonSchema[_Recheck] = None
    anchor: Annotated[str, check_quote] | None = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.kind == "ttl") != (self.ttl_seconds is not None):
            raise ValueError("ttl_seconds is needed when kind is ttl, and only then")
        if self.anchor and self.kind != "on_change":
            raise FieldError(Code.INVALID_FRESHNESS, "an anchor needs the kind on_change")
        return self


class Source(NamedTuple):
    """With nothing left to fill in."""

    provenance: Provenance
    policy: FreshnessPolicy
    watched_path: str | None = None
    note: NotePlace | None = None

    def columns(self) -> dict[str, Any]:
        return {
            **vars(self.provenance),
            "freshness": self.policy.model_dump_json(exclude_none=True),
            "watched_path": self.watched_path,
            "recorded_stale": 0,
            "note": self.note and self.note.model_dump_json(),
        }


def complete(
    tree: WorkTree | None, text: str, given: ProvenanceInput, wanted: FreshnessInput
) -> Source:
    """Fill in the hashes that a caller left out, and check the `on_change` rule."""
    on_change = wanted.kind == "on_change"
    source = None
    if tree and (on_change or given.source_hash is None):
        source = find_source(tree, given.source_ref)
    recheck_ref = wanted.recheck_ref or (source[0] if source and on_change else None)
    watched = find_source(tree, recheck_ref) if tree and on_change and recheck_ref else None
    hashed = watched or source
    source_hash = given.source_hash or (hashed[1].sha256 if hashed else sha256(text))
    provenance = Provenance(**{**vars(given), "source_hash": source_hash})
    if not on_change:
        return Source(provenance, FreshnessPolicy(**vars(wanted)))

    fingerprint = wanted.source_fingerprint or (watched[1].sha256 if watched else None)
    if not recheck_ref or fingerprint != source_hash:
        raise CapsaError(
            Code.INVALID_FRESHNESS,
            "on_change needs a source_ref that is a file in this project, or else a recheck_ref "
            "and a source_fingerprint equal to the source_hash.",
            field="freshness",
        )
    if watched:
        return Source(
            provenance, watched[1].policy(recheck_ref, wanted.anchor, fingerprint), watched[0]
        )
    policy = FreshnessPolicy(**vars(wanted) | {"recheck_ref": recheck_ref})
    return Source(provenance, policy, unseen_file(tree, recheck_ref))
