"""The JSON inside a .capsule.md file: SOBA's portable schema, version 1."""

from datetime import UTC, datetime
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, ConfigDict, Field

from capsa.core.fields import NotBoolean, omitted_when_none
from capsa.core.text import short_repr
from capsa.records.checkpoints.masker import SPACES
from capsa.records.checkpoints.model import CamelModel, VerificationStatus

MAX_FILE_BYTES = 2**20
MAX_VERBATIM_BYTES = 2**18
MAX_ALL_VERBATIM_BYTES = 2**19
MAX_CORE_ENTRIES = 100
MAX_STEPS = 50

Tier = Literal["quick", "standard", "deep"]
Category = Literal["full_system", "knowledge_pillar", "conversation_thread", "living_reference"]
Archetype = Literal["perishable", "handoff", "seed", "steroid", "delta", "trainer", "dormant"]


def is_blank(text: str) -> bool:
    return not text.strip(SPACES)


def first_units(text: str, count: int) -> str:
    """The start of `text` that fits `count` UTF-16 units, with no character split."""
    return text[:count].encode("utf-16-le")[: 2 * count].decode("utf-16-le", "ignore")


def _filled(text: str) -> str:
    if is_blank(text):
        raise ValueError("must not be blank")
    return text


def instant(text: str) -> datetime:
    """A date of the schema, which may leave out the time or the zone; then it is in UTC."""
    try:
        parsed = datetime.fromisoformat(text.upper())
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be an ISO 8601 date") from None


def _date(text: str) -> str:
    instant(text)
    return text


Item = TypeVar("Item")
# Only a list's first bad item is reported, or a small file could yield a million issues.
Items = Annotated[list[Item], Field(fail_fast=True)]
Filled = Annotated[str, AfterValidator(_filled)]
Date = Annotated[str, AfterValidator(_date)]


class PayloadPart(CamelModel):
    model_config = ConfigDict(extra="ignore", strict=True, validate_by_name=False)


class PayloadPattern(PayloadPart):
    """A decision or another lesson of the work."""

    name: str
    description: str


class PayloadArtifacts(PayloadPart):
    """The files that the work touched, and how it was verified."""

    read_files: Items[str]
    modified_files: Items[str]
    verification_commands: Items[str]
    verification_status: VerificationStatus
    checkpoint_summaries: Items[str] | None = omitted_when_none()


class IntegrationStep(PayloadPart):
    """One step that the receiver is asked to take. Capsa never runs it."""

    order: int
    mode: Literal["auto", "manual"]
    title: Filled
    prerequisites: Items[str]
    actions: Items[str]
    verification: Items[str]
    rollback: Items[str]


class VerbatimPayload(PayloadPart):
    """An attached text, with its SHA-256 checksum."""

    name: str
    media_type: str
    content: str
    checksum: str


class Redaction(PayloadPart):
    """How many secrets of one category were masked."""

    category: str
    count: Annotated[int, Field(ge=0)]


class Sanitation(PayloadPart):
    """When the handoff was checked for secrets, and what was masked."""

    checked_at: Date
    redactions: Items[Redaction]
    secret_leak_detected: bool


class PayloadOrigin(PayloadPart):
    """What the handoff was made from."""

    source: Literal["session_checkpoint", "session_branch", "external"]
    checkpoint_id: str | None = omitted_when_none()


class HandoffPayload(PayloadPart):
    """A portable capsule. The order of the fields is the order in the file."""

    schema_name: Literal["soba.portable-capsule"] = Field(alias="schema")
    version: Annotated[Literal[1], NotBoolean]
    id: Annotated[str, Field(pattern=r"^pc_[a-z0-9]{12}$")]
    title: Filled
    created_at: Date
    sender: str | None = omitted_when_none()
    intended_receiver: Filled
    objective: Filled
    tier: Tier
    category: Category
    archetype: Archetype
    dispatch_summary: Filled
    core_content: Annotated[list[str], Field(max_length=MAX_CORE_ENTRIES)]
    patterns: Items[PayloadPattern]
    assumptions: Items[str]
    signals: Items[str]
    artifacts: PayloadArtifacts
    integration_plan: Annotated[list[IntegrationStep], Field(max_length=MAX_STEPS)]
    verbatim_payloads: Items[VerbatimPayload]
    sanitation: Sanitation
    provenance: PayloadOrigin

    def __repr__(self) -> str:
        return short_repr(self, self.id, text=self.title)
