"""Turn what a person says about a fact into a full request, with provenance filled in."""

import os
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Fraction, Identifier, Model, Since, Tags
from capsa.core.scope import Scope
from capsa.core.text import sha256
from capsa.core.time import parse_duration
from capsa.records.facts.additions import Submission, submit
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    MemoryType,
    UpdateMode,
    parse_policy,
    provenance_of,
)
from capsa.records.facts.requests import FactText, StoreRequest, Subject, UpdateRequest
from capsa.records.facts.revisions import DIRECT
from capsa.records.facts.sources import find_source
from capsa.store.tables.facts import FactRow

# The extraction methods of imported facts. Those from notes follow later edits of their file.
ImportMethod = Literal["import", "import-notes"]

_DEFAULT_TYPES: dict[str, MemoryType] = {
    "GLOBAL_USER": "USER_FACT",
    "PROJECT": "PROJECT_LEARNED_FACT",
    "WORKFLOW": "WORKFLOW_RULE",
    "TOOL_ENVIRONMENT": "TOOL_ENVIRONMENT_FACT",
    "CROSS_PROJECT_WORKFLOW": "WORKFLOW_RULE",
}


def _path_as_text(value: object) -> object:
    return os.path.abspath(value) if isinstance(value, Path) else value  # noqa: PTH100


class Draft(Model):
    """A fact in a person's terms. Everything but the text has a default."""

    text: FactText
    memory_type: MemoryType | None = None
    tags: Tags | None = None
    subject: Subject | None = None
    confidence: Fraction | None = None
    # Where it comes from. A file of the project is watched, and the fact goes stale with it.
    source: Annotated[str, BeforeValidator(_path_as_text)] | None = None
    # The passage of that file to watch, instead of all of it.
    quote: str | None = None
    # False keeps a file as the source without watching it.
    watch: bool = True
    imported: ImportMethod | None = None
    source_time: Since | None = None
    ttl: Annotated[timedelta, BeforeValidator(parse_duration)] | None = None
    idempotency_key: Identifier | None = None


def submit_draft(
    context: Context, scope: Scope, draft: Draft, *, candidate: bool = False
) -> Submission:
    now = context.clock()
    is_current = context.authority.is_trusted and not candidate
    request = StoreRequest.parse(
        {
            **_given(draft),
            **_grounds(context, scope, draft),
            "fact": draft.text,
            "memory_type": draft.memory_type or _DEFAULT_TYPES[scope.scope],
            "idempotency_key": draft.idempotency_key,
            "requested_lifecycle_state": CURRENT if is_current else CANDIDATE,
            "source_timestamp": draft.source_time or now,
            "last_verified_at": now if is_current else None,
        }
    )
    return submit(context, scope, request, payload=draft)


def replacement(context: Context, scope: Scope, old: FactRow, draft: Draft) -> dict[str, Any]:
    """The new fact keeps the old one's subject and time to live, and watches the same file."""
    inherited: dict[str, Any] = {"subject": draft.subject or old.subject}
    if not draft.source and not draft.ttl:
        if ttl := parse_policy(old.freshness).ttl_seconds:
            inherited["ttl"] = timedelta(seconds=ttl)
        tree = context.tree_of(scope)
        if tree and old.watched_path and (found := find_source(tree, old.watched_path)):
            quote = draft.quote or (draft.text if found[1].holds(draft.text) else None)
            inherited |= {"source": old.watched_path, "quote": quote}
    draft = draft.model_copy(update=inherited)
    return {
        **_given(draft),
        **_grounds(context, scope, draft),
        "fact": draft.text,
        "source_timestamp": draft.source_time or context.clock(),
    }


def verification(context: Context, scope: Scope, row: FactRow, draft: Draft) -> dict[str, Any]:
    """Confirm `row` as of now. A current fact is pinned to its file as that is today."""
    fields = _given(draft)
    if draft.source_time or row.source_timestamp is None:
        fields["source_timestamp"] = draft.source_time or context.clock()
    if draft.source:
        return fields | _grounds(context, scope, draft)
    if draft.ttl:
        return fields | {"freshness_policy": _grounds(context, scope, draft)["freshness_policy"]}
    if row.watched_path is None or (row.state == CANDIDATE and not draft.quote):
        return fields
    tree = context.tree_of(scope)
    found = find_source(tree, row.watched_path) if tree else None
    if found is None:
        raise CapsaError(
            Code.INVALID_FRESHNESS,
            "The fact's file is gone, or is not in this working tree. Give it another source, "
            "or retire it.",
        )
    anchor = parse_policy(row.freshness).anchor
    kept_anchor = anchor if anchor and found[1].holds(anchor) else None
    return fields | {
        "source_provenance": provenance_of(row) | {"source_hash": None},
        "freshness_policy": {
            "kind": "on_change",
            "recheck_ref": row.watched_path,
            "anchor": draft.quote or kept_anchor,
        },
    }


def update_request(
    row: FactRow, mode: UpdateMode, expected_revision: int | None, **fields: Any
) -> UpdateRequest:
    """By default it expects the revision that was just read."""
    expected = row.revision if expected_revision is None else expected_revision
    return UpdateRequest.parse(
        {
            "memory_id": row.memory_id,
            "expected_revision": expected,
            "expected_record_id": row.record_id,
            "mode": mode,
            "idempotency_key": None,
            **fields,
        }
    )


def _given(draft: Draft) -> dict[str, Any]:
    names = ("memory_type", "tags", "subject", "confidence")
    return {name: value for name in names if (value := getattr(draft, name)) is not None}


def _grounds(context: Context, scope: Scope, draft: Draft) -> dict[str, Any]:
    # An import has just read its file; looking for it again would cost more than the fact does.
    is_known_file = draft.imported and not draft.watch
    tree = context.tree_of(scope) if draft.source and not is_known_file else None
    found = find_source(tree, draft.source) if tree and draft.source else None
    provenance = {"source_class": DIRECT, "source_ref": context.authority.transport}
    if found and draft.source:
        reference = found[0] if Path(draft.source).is_absolute() else draft.source
        provenance = {"source_class": "file", "source_ref": reference}
    elif draft.source:
        provenance = {"source_class": "reference", "source_ref": draft.source}
    if draft.imported:
        provenance["extraction_method"] = draft.imported
    if is_known_file:
        provenance |= {"source_class": "file", "source_hash": sha256(draft.text)}
    policy: dict[str, Any] = {"kind": "manual"}
    if draft.ttl is not None:
        policy = {"kind": "ttl", "ttl_seconds": int(draft.ttl.total_seconds())}
    elif found and draft.watch:
        policy = {"kind": "on_change", "anchor": draft.quote}
    if draft.quote and "anchor" not in policy:
        raise CapsaError(
            Code.INVALID_FRESHNESS,
            "quote: needs a source that is a file in the working tree of the fact's project, "
            "and no time to live.",
        )
    return {"source_provenance": provenance, "freshness_policy": policy}
