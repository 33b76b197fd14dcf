"""The handoff tool. Its callers read inside the project, and write in the handoffs' folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from capsa.contract.tool import Tool, fit
from capsa.core.envelope import Envelope
from capsa.core.errors import bad_request
from capsa.core.fields import Model, omitted_when_none
from capsa.core.scope import Scope
from capsa.handoff.export import ExportOptions
from capsa.handoff.files import HandoffFile
from capsa.handoff.payload import HandoffIssue
from capsa.memory import Memory
from capsa.recall.request import ByteBudget, ResultCount, TokenBudget
from capsa.records.checkpoints.model import (
    CamelModel,
    CheckpointArtifacts,
    PortableState,
    TokenMetrics,
)

# Some clients refuse a result of over 25,000 tokens.
_DEFAULT_BUDGET: dict[str, Any] = {"max_tokens": 10_000, "max_bytes": None}
_BUDGET = set(_DEFAULT_BUDGET)
_STATE = {*PortableState.model_fields, *CheckpointArtifacts.model_fields, "trigger", "from_git"}

Value = TypeVar("Value")
# Accepted, but left out of the schema that every conversation pays for.
Unlisted = Annotated[Value | None, SkipJsonSchema(), Field(default=None)]


class HandoffBody(Model):
    action: Literal["checkpoint", "create", "load", "propose", "list", "show"]

    goal: str | None = None
    completed: list[str] | None = None
    pending: list[str] | None = None
    decisions: list[str] | SkipJsonSchema[list[str | dict[str, Any]]] | None = None
    blockers: list[str] | None = None
    next_steps: list[str] | None = None
    constraints: list[str] | None = None
    modified_files: list[str] | None = None
    in_progress: Unlisted[list[str]]
    read_files: Unlisted[list[str]]
    verification_commands: Unlisted[list[str]]
    verification_status: Unlisted[str]
    trigger: Unlisted[str]
    from_git: Unlisted[bool]
    # A whole checkpoint, as in a session log.
    checkpoint: Unlisted[dict[str, Any]]

    objective: str | None = None
    query: str | None = None
    path: str | None = None
    checkpoint_id: str | None = None
    directory: Unlisted[str]
    title: Unlisted[str]
    sender: Unlisted[str]
    intended_receiver: Unlisted[str]
    tier: Unlisted[str]
    category: Unlisted[str]
    archetype: Unlisted[str]
    integration_plan: Unlisted[list[Any]]
    verbatim_payloads: Unlisted[list[Any]]
    max_tokens: Unlisted[TokenBudget]
    max_bytes: Unlisted[ByteBudget]
    limit: Unlisted[ResultCount]


class BriefingResponse(Envelope):
    briefing: str
    warnings: list[HandoffIssue]


class _Summary(CamelModel):
    timestamp: str
    checkpoint_id: str
    trigger: str
    strategy: str
    quality: str
    metrics: TokenMetrics
    goal: str


class HandoffListing(Envelope):
    results: list[_Summary]
    total: int | None
    # Absent when the scope has no working tree here.
    capsule_files: list[HandoffFile] | None = omitted_when_none()


def handoff(memory: Memory, scope: Scope, body: dict[str, Any]) -> Envelope:
    request = HandoffBody.parse(body)
    perform, keys = _ACTIONS[request.action]
    # Some clients fill every field that they were shown, with an empty value.
    given = {key: value for key, value in request.model_dump(exclude={"action"}).items() if value}
    # Some callers send their budget with every request, whatever its action.
    if stray := given.keys() - keys - _BUDGET:
        raise bad_request(f"not used by the action {request.action}.", field=min(stray))
    return perform(memory, scope, **{key: given[key] for key in given if key in keys})


def _checkpoint(
    memory: Memory, scope: Scope, checkpoint: dict[str, Any] | None = None, **fields: Any
) -> Envelope:
    return memory.handoffs.confined(scope).checkpoint(checkpoint, scope=scope, **fields)


def _create(
    memory: Memory, scope: Scope, path: str = "", directory: str | None = None, **options: Any
) -> Envelope:
    memory.authority.require_writer()
    handoffs = memory.handoffs.confined(scope)
    if state := {key: options.pop(key) for key in _STATE & options.keys()}:
        if not (goal := state.get("goal") or options.get("objective")):
            raise bad_request("say what the work is for.", field="goal")
        options["state"] = state | {"goal": goal}
    if not path:
        return handoffs.create(scope=scope, directory=directory, **options)
    checkpoint_id = options.pop("checkpoint_id", None)
    return handoffs.export(checkpoint_id, Path(directory or "", path), scope=scope, **options)


def _load(memory: Memory, scope: Scope, path: str | None = None, **budget: int) -> Envelope:
    loaded = memory.handoffs.confined(scope).load(path, **_DEFAULT_BUDGET | budget)
    is_cut = loaded.budget.truncated
    return BriefingResponse(
        scope=scope,
        briefing=loaded.briefing,
        warnings=loaded.warnings,
        budget=loaded.budget,
        notes=["The briefing was cut; raise the budget to read it all."] if is_cut else [],
        audit=memory.context.audit("handoff_load", scope),
    )


def _propose(memory: Memory, scope: Scope, path: str = "") -> Envelope:
    memory.authority.require_writer()
    return memory.handoffs.propose(memory.handoffs.confined(scope).load(path), scope=scope)


def _show(
    memory: Memory, scope: Scope, checkpoint_id: str | None = None, **budget: int
) -> Envelope:
    shown = memory.handoffs.show(checkpoint_id, scope=scope)
    cut = ("id", "parent_id", "portable_state", "artifacts", "activated_skills", "provenance")
    fitted = fit(memory.context, shown.results, cut=cut, **_DEFAULT_BUDGET | budget)
    return shown.model_copy(update=fitted)


def _list(
    memory: Memory, scope: Scope, directory: str | None = None, limit: int = 5, **budget: int
) -> Envelope:
    listing = memory.handoffs.list_checkpoints(scope=scope, limit=limit)
    stored = None
    if directory or memory.context.tree_of(scope):
        stored = memory.handoffs.confined(scope).list_files(directory)[:limit]
    shown = set(_Summary.model_fields)
    summaries = [
        _Summary(**found.model_dump(mode="json", include=shown), goal=found.portable_state.goal)
        for found in listing.results
    ]
    fitted = fit(memory.context, summaries, cut=["goal"], **_DEFAULT_BUDGET | budget)
    return HandoffListing(
        scope=scope, total=listing.total, capsule_files=stored, audit=listing.audit, **fitted
    )


# Each action, with the keys that it takes.
_ACTIONS: dict[str, tuple[Callable[..., Envelope], set[str]]] = {
    "checkpoint": (_checkpoint, {*_STATE, "checkpoint", "checkpoint_id"}),
    "create": (
        _create,
        {*ExportOptions.model_fields, *_STATE, "path", "directory", "checkpoint_id"},
    ),
    "load": (_load, {"path", *_BUDGET}),
    "propose": (_propose, {"path"}),
    "list": (_list, {"directory", "limit", *_BUDGET}),
    "show": (_show, {"checkpoint_id", *_BUDGET}),
}

TOOLS = {
    "handoff": Tool(
        "checkpoint saves goal and lists. create also writes a .capsule.md; query adds memory. "
        "show gives a checkpoint, load an untrusted file; default: the latest. propose files "
        "path's decisions for review.",
        HandoffBody,
        handoff,
        False,
    ),
}
