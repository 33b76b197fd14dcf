"""The inbox as callers receive it."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from capsa.core.fields import Model, omitted_when_none
from capsa.core.scope import Scope

# In the order of the inbox: what puts current memory in doubt comes first.
InboxKind = Literal["contradiction", "stale", "capsule", "candidate"]
ReviewAction = Literal["approve", "edit", "replace", "reject"]
BulkAction = Literal["approve", "reject", "undo"]


class SimilarFact(Model):
    """A current fact that resembles an item."""

    id: str
    text: str
    source: str
    date: datetime
    # The cosine of the two vectors. None when it was found by its subject or its words.
    similarity: float | None
    is_close: bool
    contradicts: bool
    is_stale: bool


class InboxItem(Model):
    kind: InboxKind
    id: str
    revision: int
    scope: Scope
    text: str
    source: str
    proposed_by: str
    date: datetime
    # What the owner should know before deciding.
    remarks: list[str] = Field(default_factory=list)
    # For a capsule: its conditions, and the events to decide on.
    details: dict[str, str] = Field(default_factory=dict)
    # For a stale fact: what its file says now, and the fact with that put in.
    new_passage: str | None = omitted_when_none()
    suggestion: str | None = omitted_when_none()
    similar: list[SimilarFact] = Field(default_factory=list)
    # What may be done, each with what it means for this item.
    actions: dict[ReviewAction, str]


class SourceGroup(Model):
    """Facts that one proposer brought from one source."""

    scope: Scope
    source: str
    proposed_by: str
    count: int


class Backlog(Model):
    scope: Scope
    count: int


class Inbox(Model):
    status: str = "OK"
    scopes: list[Scope]
    total: int
    counts: dict[InboxKind, int]
    # The candidates by source, largest group first.
    sources: list[SourceGroup]
    items: list[InboxItem]
    # Candidates and capsules that wait in other scopes.
    elsewhere: list[Backlog]


class SkippedFact(Model):
    """A fact that a bulk decision passed over."""

    id: str
    reason: str


class BulkReport(Model):
    status: str = "OK"
    action: BulkAction
    dry_run: bool
    scopes: list[Scope]
    sources: list[SourceGroup]
    decided: int
    left: list[SkippedFact]
    notes: list[str] = Field(default_factory=list)
