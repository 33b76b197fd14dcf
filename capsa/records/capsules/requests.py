"""What callers may ask of capsules: keywords for type checkers, and models that validate them."""

from collections.abc import Sequence
from typing import Annotated, Required, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, model_validator

from capsa.core.fields import BlankIsAbsent, Fraction, Identifier, Model, NotBoolean, stored_text
from capsa.core.scope import Scope
from capsa.records.capsules.vocabulary import (
    CapsuleClass,
    CapsuleStatus,
    KnowledgeKind,
    ObservationStatus,
    Outcome,
    Relation,
    SporeKind,
)

MAX_TEXT_BYTES = 100_000
DEFAULT_EVIDENCE = 0.5


_MayBeBlank = WrapValidator(
    lambda text, check: "" if text is None or not str(text).strip() else check(text)
)
_AsList = BeforeValidator(lambda items: [items] if isinstance(items, str) else items or [])

Text = Annotated[str, stored_text(MAX_TEXT_BYTES, normalise=str.strip)]
OptionalText = Annotated[Text, _MayBeBlank]
Line = Annotated[str, stored_text(1000, normalise=str.strip)]
OptionalLine = Annotated[Line, _MayBeBlank]
Lines = Annotated[
    list[Line],
    Field(max_length=100),
    _AsList,
    AfterValidator(lambda items: list(dict.fromkeys(items))),
]
Id = Annotated[str, stored_text(200, normalise=str.strip)]
OptionalId = Annotated[Id | None, BlankIsAbsent]
Limit = Annotated[int, Field(ge=1, le=2**53), NotBoolean]


class CapsuleMetrics(Model):
    evidence_confidence: Fraction = DEFAULT_EVIDENCE
    context_fit: Fraction = 0.5
    utility_score: Fraction = 0.5
    freshness: Fraction = 1.0
    stability: Fraction = 0.5


class LessonFields(TypedDict, total=False):
    name: Required[str]
    knowledge_kind: Required[KnowledgeKind]
    summary: Required[str]
    what_worked: Required[str]
    when_to_apply: Required[str]
    why_it_works: Required[str]
    failure_conditions: Required[str]
    id: str | None
    scenarios: Sequence[str] | None
    tags: Sequence[str] | None
    source_refs: Sequence[str] | None
    idempotency_key: str | None
    evidence_confidence: float
    context_fit: float
    utility_score: float
    freshness: float
    stability: float


class CapsuleFields(LessonFields):
    capsule_class: CapsuleClass


class CapsuleDraft(CapsuleMetrics):
    id: OptionalId = None
    name: Line
    capsule_class: CapsuleClass
    knowledge_kind: KnowledgeKind
    summary: Text
    what_worked: Text
    when_to_apply: Text
    why_it_works: Text
    failure_conditions: Text
    scenarios: Lines = Field(default_factory=list)
    tags: Lines = Field(default_factory=list)
    source_refs: Lines = Field(default_factory=list)
    idempotency_key: Identifier | None = None


class SporeFields(TypedDict, total=False):
    id: str | None
    context: str
    source: str
    evidence_confidence: float
    tags: Sequence[str] | None


class SporeDraft(Model):
    id: OptionalId = None
    kind: SporeKind
    statement: Text
    context: OptionalText = ""
    source: OptionalLine = ""
    evidence_confidence: Fraction = DEFAULT_EVIDENCE
    tags: Lines = Field(default_factory=list)


class CaseFields(TypedDict, total=False):
    inputs: Required[str]
    output: Required[str]
    result: Required[str]
    id: str | None
    change: str
    outcome: Outcome
    context_key: str
    source: str
    spore_id: str | None


class CaseDraft(Model):
    id: OptionalId = None
    inputs: Text
    output: Text
    result: Text
    # The change to the prompt or the workflow that the experiment tried.
    change: OptionalText = ""
    outcome: Outcome = "neutral"
    context_key: OptionalLine = ""
    source: OptionalLine = ""
    spore_id: OptionalId = None


class OutcomeFields(TypedDict, total=False):
    context_key: str
    context: str
    source: str
    idempotency_key: str | None


class Application(Model):
    outcome: Outcome
    result: Text
    context_key: OptionalLine = ""
    context: OptionalText = ""
    source: OptionalLine = ""
    idempotency_key: Identifier | None = None


class DecisionOptions(TypedDict, total=False):
    scope: Scope | None
    source: str
    # Refuse if events were added since the capsule was read at this revision.
    expected_revision: int | None


class CapsuleDecision(Model):
    """An act of the owner or another trusted writer."""

    reason: OptionalText = ""
    source: OptionalLine = "user-confirmed"
    expected_revision: Limit | None = None


class ReasonedDecision(CapsuleDecision):
    reason: Text


class ActivateOptions(DecisionOptions, total=False):
    target_skills: Sequence[str] | None
    policy_decision: bool


class Activation(CapsuleDecision):
    target_skills: Lines = Field(default_factory=list)
    policy_decision: bool = False


class NarrowOptions(DecisionOptions, total=False):
    when_to_apply: str
    failure_conditions: str


class Narrowing(ReasonedDecision):
    when_to_apply: OptionalText = ""
    failure_conditions: OptionalText = ""

    @model_validator(mode="after")
    def _check_addition(self) -> Self:
        if not (self.when_to_apply or self.failure_conditions):
            raise ValueError("Give a condition (when_to_apply) or a boundary (failure_conditions)")
        return self


class LinkFields(TypedDict, total=False):
    notes: str
    source: str
    resolution: str


class LinkRequest(Model):
    relation: Relation
    notes: OptionalText = ""
    source: OptionalLine = ""
    resolution: OptionalText = ""


class CapsuleFilters(TypedDict, total=False):
    scenarios: Sequence[str] | None
    tags: Sequence[str] | None
    skills: Sequence[str] | None
    status: CapsuleStatus | Sequence[CapsuleStatus] | None


class CapsuleQuery(CapsuleFilters, total=False):
    scope: Scope | None
    with_user: bool
    limit: int
    current: bool
    strict: bool
    max_tokens: int | None
    max_bytes: int | None


class CapsuleSelector(Model):
    """A capsule needs every scenario, tag and skill that is named, and one of the statuses."""

    scenarios: Lines = Field(default_factory=list)
    tags: Lines = Field(default_factory=list)
    skills: Lines = Field(default_factory=list)
    status: Annotated[list[CapsuleStatus], Field(max_length=100), _AsList] = Field(
        default_factory=list
    )
    limit: Limit | None = None


class ObservationFilters(TypedDict, total=False):
    status: ObservationStatus | None
    limit: int | None


class ObservationSelector(Model):
    status: ObservationStatus | None = None
    limit: Limit | None = 20
