"""A checkpoint: where a piece of work stands. Its JSON is one line of a SOBA session log."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)
from pydantic.alias_generators import to_camel

from capsa.core.errors import bad_request
from capsa.core.fields import Model, NotBoolean, Timestamp, omitted_when_none
from capsa.core.text import short_repr

Trigger = Literal[
    "hard_limit",
    "context_overflow",
    "user_request",
    "auto_threshold",
    "turn_complete",
    "milestone",
    "plan_pivot",
]
Strategy = Literal["native_portable", "portable_only", "deterministic"]
Quality = Literal["native", "portable", "degraded"]
VerificationStatus = Literal["passed", "failed", "unknown"]

_QUALITIES: dict[Strategy, Quality] = {
    "native_portable": "native",
    "portable_only": "portable",
    "deterministic": "degraded",
}


def milliseconds(instant: datetime) -> str:
    """A UTC instant as JavaScript writes it."""
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


NotBlank = Annotated[str, AfterValidator(_not_blank)]
Amount = Annotated[int | float, Field(gt=-(2**53), lt=2**53), NotBoolean]


def no_items() -> Any:
    """A list's default. Validation stops at its first bad item, however many follow."""
    return Field(default_factory=list, fail_fast=True)


class CamelModel(Model):
    """Attributes are in snake case and JSON keys in camel case; input may use either."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True
    )


class _Bookkeeping(CamelModel):
    """What a runtime records for itself. Keys that a later release adds are passed over."""

    model_config = ConfigDict(extra="ignore")


class CheckpointDecision(CamelModel):
    """What was decided, and why."""

    decision: str
    rationale: str | None = omitted_when_none()


def _decision(value: object) -> object:
    return {"decision": value} if isinstance(value, str) else value


class PortableState(CamelModel):
    """The goal of a piece of work, and how far it has come."""

    goal: NotBlank
    constraints: list[str] = no_items()
    completed: list[str] = no_items()
    in_progress: list[str] = no_items()
    pending: list[str] = no_items()
    decisions: list[Annotated[CheckpointDecision, BeforeValidator(_decision)]] = no_items()
    blockers: list[str] = no_items()
    next_steps: list[str] = no_items()


class CheckpointArtifacts(CamelModel):
    """The files that the work touched, and how it was verified."""

    read_files: list[str] = no_items()
    modified_files: list[str] = no_items()
    verification_commands: list[str] = no_items()
    verification_status: VerificationStatus = "unknown"
    checkpoint_summaries: list[str] | None = omitted_when_none()


class ActivatedSkill(_Bookkeeping):
    """A skill that was in use when the checkpoint was taken."""

    name: str
    scope: Literal["project", "user", "bundled"]
    revision: str | int
    content_hash: str


class SessionEntries(_Bookkeeping):
    """The entries of a session log that the checkpoint sums up."""

    first_compacted_entry_id: str = ""
    first_kept_entry_id: str = ""
    source_entry_ids: list[str] = no_items()


class TokenMetrics(_Bookkeeping):
    """The size of the context before and after the checkpoint."""

    # Zero when the size of the context before the checkpoint is not known.
    effective_tokens_before: Amount = 0
    estimated_tokens_after: Amount = 0
    reclaimed_tokens: Amount = 0
    savings_ratio: Amount = 0
    generation_duration_ms: Amount = 0


class Checkpoint(_Bookkeeping):
    """Where a piece of work stands. A provider's continuation is never stored or sent."""

    type: Literal["context_capsule"] = "context_capsule"
    id: str
    parent_id: str | None = None
    timestamp: Annotated[Timestamp, PlainSerializer(milliseconds, when_used="json")]
    checkpoint_id: Annotated[str, Field(pattern=r"^ck_[0-9a-f]{12}$")]
    trigger: Trigger = "user_request"
    strategy: Strategy = "portable_only"
    quality: Quality = "portable"
    portable_state: PortableState
    artifacts: CheckpointArtifacts = Field(default_factory=CheckpointArtifacts)
    activated_skills: list[ActivatedSkill] = no_items()
    provenance: SessionEntries = Field(default_factory=SessionEntries)
    metrics: TokenMetrics = Field(default_factory=TokenMetrics)

    @model_validator(mode="after")
    def _check_quality(self) -> Self:
        expected = _QUALITIES[self.strategy]
        if "quality" in self.model_fields_set and self.quality != expected:
            raise ValueError(f"quality: must be {expected} with the strategy {self.strategy}")
        self.quality = expected
        return self

    def __repr__(self) -> str:
        return short_repr(self, self.checkpoint_id, text=self.portable_state.goal)


class CheckpointFields(TypedDict, total=False):
    goal: str
    constraints: Sequence[str]
    completed: Sequence[str]
    in_progress: Sequence[str]
    pending: Sequence[str]
    # A mapping has `decision`, and may have `rationale`.
    decisions: Sequence[str | Mapping[str, str]]
    blockers: Sequence[str]
    next_steps: Sequence[str]
    read_files: Sequence[str]
    modified_files: Sequence[str]
    verification_commands: Sequence[str]
    verification_status: VerificationStatus
    checkpoint_summaries: Sequence[str]
    checkpoint_id: str
    timestamp: str | datetime
    trigger: Trigger
    strategy: Strategy
    metrics: Mapping[str, float]


_OWN_KEYS = {*map(to_camel, Checkpoint.model_fields), "nativeContinuation"}
_ARTIFACT_KEYS = set(map(to_camel, CheckpointArtifacts.model_fields))


def nested(fields: object) -> dict[str, Any]:
    """Accept `goal`, `modifiedFiles` and their like at the top level, as people write them.

    Outside a session log a stray key is a slip, so it goes where it will be refused by name.
    """
    if not isinstance(fields, Mapping):
        raise bad_request("A checkpoint is an object with at least a goal.")
    given = _camel_keys(fields)
    result = {key: value for key, value in given.items() if key in _OWN_KEYS}
    for part in ("portableState", "artifacts", "metrics"):
        if isinstance(result.get(part), Mapping):
            result[part] = _camel_keys(result[part])
    if given.get("type") == "context_capsule" and "portableState" in given:
        return result
    parts: dict[str, dict[str, Any]] = {}
    for key, value in given.items():
        if key not in _OWN_KEYS:
            part = "artifacts" if key in _ARTIFACT_KEYS else "portableState"
            parts.setdefault(part, {})[key] = value
    return with_items(result, parts)


def with_items(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `extra` laid over it. Objects merge, and lists gain the items that they lack."""
    merged = dict(base)
    for key, value in extra.items():
        present = merged.get(key)
        if isinstance(present, Mapping) and isinstance(value, Mapping):
            value = with_items(present, value)
        elif isinstance(present, list) and isinstance(value, list | tuple):
            known = {item for item in present if isinstance(item, str)}
            value = present + [new for new in value if not (isinstance(new, str) and new in known)]
        merged[key] = value
    return merged


def _camel_keys(fields: Mapping[Any, Any]) -> dict[str, Any]:
    return {to_camel(str(key)): value for key, value in fields.items()}
