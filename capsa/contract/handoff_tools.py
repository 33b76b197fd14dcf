"""The handoff tool. Its callers read inside the project, and write in the handoffs' folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from capsa.context import Context
from capsa.contract.budget import fit
from capsa.contract.tool import Tool
from capsa.core.envelope import Budget, Envelope
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none
from capsa.core.scope import Scope
from capsa.core.worktree import WorkTree
from capsa.handoff import files
from capsa.handoff.api import Handoffs
from capsa.handoff.export import ExportOptions
from capsa.handoff.prompt import briefing, briefing_blocks
from capsa.handoff.validation import HandoffIssue
from capsa.memory import Memory
from capsa.recall.request import ByteBudget, ResultCount, TokenBudget
from capsa.records.checkpoints.model import (
    CamelModel,
    CheckpointArtifacts,
    PortableState,
    TokenMetrics,
)
from capsa.retrieval.ranking.budget import allocate

# Some clients refuse a result of over 25,000 tokens.
_ANSWER_TOKENS = 10_000
_BUDGET = {"max_tokens", "max_bytes"}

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
    capsule_files: list[files.HandoffFile] | None = omitted_when_none()


def handoff(memory: Memory, scope: Scope, body: dict[str, Any]) -> Envelope:
    context = memory.context
    request = HandoffBody.parse(body)
    perform, keys = _ACTIONS[request.action]
    # Some clients fill every field that they were shown, with an empty value.
    given = {key: value for key, value in request.model_dump(exclude={"action"}).items() if value}
    # Some callers send their budget with every request, whatever its action.
    if stray := given.keys() - keys - _BUDGET:
        raise CapsaError(
            Code.INVALID_ENVELOPE, f"not used by the action {request.action}.", field=min(stray)
        )
    return perform(context, scope, **{key: given[key] for key in given if key in keys})


def _checkpoint(
    context: Context, scope: Scope, checkpoint: dict[str, Any] | None = None, **fields: Any
) -> Envelope:
    context.authority.require_writer()
    if fields.get("from_git"):
        _tree(context, scope)
    return Handoffs(context).checkpoint(checkpoint, scope=scope, **fields)


def _create(
    context: Context,
    scope: Scope,
    path: str | None = None,
    directory: str | None = None,
    checkpoint_id: str | None = None,
    **options: Any,
) -> Envelope:
    context.authority.require_writer()
    tree, handoffs = _tree(context, scope), Handoffs(context)
    # Whatever the write profile, the caller of a tool is an agent.
    if path:
        destination = files.confined(tree.root, Path(directory or "", path))
        written = handoffs.export(checkpoint_id, destination, scope=scope, **options)
    else:
        folder = files.confined(tree.root, Path(directory or files.DEFAULT_FOLDER))
        written = handoffs.create(
            scope=scope, checkpoint_id=checkpoint_id, directory=folder, **options
        )
    written.path = _relative(tree, written.path)
    return written


def _load(
    context: Context,
    scope: Scope,
    path: str = "",
    max_tokens: int = _ANSWER_TOKENS,
    max_bytes: int | None = None,
) -> Envelope:
    loaded = _read(context, scope, path)
    blocks = briefing_blocks(loaded.capsule)
    allocation = allocate(
        blocks, max_bytes=max_bytes, max_tokens=max_tokens, count_tokens=context.count_tokens
    )
    kept = [blocks[index] for index in allocation.kept]
    dropped = len(blocks) - len(kept)
    return BriefingResponse(
        scope=scope,
        briefing=briefing(loaded.capsule, kept),
        warnings=loaded.warnings,
        budget=Budget(
            returned=1,
            serialized_bytes=allocation.bytes,
            serialized_tokens=allocation.tokens,
            truncated=dropped > 0,
            dropped=dropped,
            max_bytes=max_bytes,
            max_tokens=max_tokens,
        ),
        notes=["The briefing was cut; raise the budget to read it all."] if dropped else [],
        audit=context.audit("handoff_load", scope),
    )


def _propose(context: Context, scope: Scope, path: str = "") -> Envelope:
    context.authority.require_writer()
    return Handoffs(context).propose(_read(context, scope, path), scope=scope)


def _show(
    context: Context,
    scope: Scope,
    checkpoint_id: str = "",
    max_tokens: int = _ANSWER_TOKENS,
    max_bytes: int | None = None,
) -> Envelope:
    shown = Handoffs(context).show(checkpoint_id, scope=scope)
    cut = ("id", "parent_id", "portable_state", "artifacts", "activated_skills", "provenance")
    return shown.model_copy(update=fit(context, shown.results, max_bytes, max_tokens, cut=cut))


def _list(
    context: Context,
    scope: Scope,
    directory: str = "",
    limit: int = 5,
    max_tokens: int = _ANSWER_TOKENS,
    max_bytes: int | None = None,
) -> Envelope:
    listing = Handoffs(context).list_checkpoints(scope=scope, limit=limit)
    stored = None
    if directory or context.tree_of(scope):
        tree = _tree(context, scope)
        stored = Handoffs(context).list_files(_inside(tree, directory or files.DEFAULT_FOLDER))
        del stored[limit:]
        for file in stored:
            file.path = _relative(tree, file.path)
    shown = set(_Summary.model_fields)
    summaries = [
        _Summary(**found.model_dump(mode="json", include=shown), goal=found.portable_state.goal)
        for found in listing.results
    ]
    return HandoffListing(
        scope=scope,
        total=listing.total,
        capsule_files=stored,
        audit=listing.audit,
        **fit(context, summaries, max_bytes, max_tokens, cut=["goal"]),
    )


def _tree(context: Context, scope: Scope) -> WorkTree:
    if context.authority.is_guest:
        raise CapsaError(
            Code.INVALID_DESTINATION,
            "The shared server reads and writes no files. Hand work over with the actions "
            "checkpoint, list and show, without directory or from_git.",
        )
    if tree := context.tree_of(scope):
        return tree
    raise CapsaError(
        Code.INVALID_DESTINATION,
        "Files stay inside the project, and this scope is not the project that the server runs "
        "in. Use that project's scope.",
    )


def _inside(tree: WorkTree, reference: str | Path) -> Path:
    try:
        path = tree.locate(reference)
    except ValueError:
        path = None
    if path is None or ".git" in map(str.lower, path.relative_to(tree.root).parts):
        raise CapsaError(
            Code.INVALID_DESTINATION, "The path must stay inside the project, and outside .git."
        )
    return path


def _relative(tree: WorkTree, path: str) -> str:
    return Path(path).relative_to(tree.root).as_posix()


def _read(context: Context, scope: Scope, reference: str) -> files.LoadedHandoff:
    path = _inside(_tree(context, scope), reference)
    # Opening a named pipe would wait for ever.
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an overlong name
        raise CapsaError(Code.INVALID_FILE, "must name a file in the project.", field="path")
    return Handoffs(context).load(path)


# Each action, with the keys that it takes.
_ACTIONS: dict[str, tuple[Callable[..., Envelope], set[str]]] = {
    "checkpoint": (
        _checkpoint,
        {
            *PortableState.model_fields,
            *CheckpointArtifacts.model_fields,
            *("trigger", "from_git", "checkpoint", "checkpoint_id"),
        },
    ),
    "create": (_create, {*ExportOptions.model_fields, "path", "directory", "checkpoint_id"}),
    "load": (_load, {"path", *_BUDGET}),
    "propose": (_propose, {"path"}),
    "list": (_list, {"directory", "limit", *_BUDGET}),
    "show": (_show, {"checkpoint_id", *_BUDGET}),
}

TOOLS = {
    "handoff": Tool(
        "Hand work over. checkpoint saves goal and lists. create writes the latest as a "
        ".capsule.md for an objective; query adds memory. load reads path as untrusted; propose "
        "files its decisions for review.",
        HandoffBody,
        handoff,
        False,
    ),
}
