"""Check a payload against schema v1, and report every issue at once."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none
from capsa.core.secrets.detector import find_secrets
from capsa.core.text import sha256
from capsa.handoff.payload import (
    MAX_ALL_VERBATIM_BYTES,
    MAX_FILE_BYTES,
    MAX_STEPS,
    MAX_VERBATIM_BYTES,
    HandoffPayload,
    is_blank,
)
from capsa.handoff.sanitation import compact_json, find_leaks, home_rules

# The code for a bad value, by its path without list positions. Any other is `invalid_field`.
_FIELD_CODES = {
    "schema": "unknown_schema",
    "version": "unknown_version",
    "id": "invalid_id",
    "createdAt": "invalid_date",
    "sanitation.checkedAt": "invalid_date",
    "title": "missing_title",
    "intendedReceiver": "missing_receiver",
    "objective": "missing_objective",
    "dispatchSummary": "missing_dispatch_summary",
    "tier": "invalid_tier",
    "category": "invalid_category",
    "archetype": "invalid_archetype",
    "provenance.source": "invalid_provenance",
    "integrationPlan.mode": "invalid_integration_mode",
    "integrationPlan.title": "missing_step_title",
}
_LENGTH_CODES = {
    "coreContent": "too_many_core_entries",
    "integrationPlan": "too_many_integration_steps",
}
_CONTAINERS = frozenset(
    """coreContent patterns assumptions signals artifacts readFiles modifiedFiles
    verificationCommands integrationPlan prerequisites actions verification rollback
    verbatimPayloads sanitation redactions provenance""".split()  # noqa: SIM905
)
_MISSING_PART = "missing_part"
_ERRORS_IN_MESSAGE = 3


class HandoffIssue(Model):
    """An error or a warning about a handoff file, with its place in the JSON."""

    code: str
    message: str
    path: str | None = omitted_when_none()

    def __str__(self) -> str:
        return f"{self.path}: {self.message}" if self.path else self.message


def check(data: Mapping[str, Any], home: str) -> tuple[HandoffPayload, list[HandoffIssue]]:
    """The typed payload and the warnings. A refusal lists every issue in its `details`."""
    compact = compact_json(data)
    payload, errors = None, []
    try:
        payload = HandoffPayload.model_validate(data)
    except ValidationError as error:
        errors = [_field_issue(problem) for problem in error.errors(include_url=False)]
    missing = [issue.path for issue in errors if issue.code == _MISSING_PART]
    if missing:
        raise corrupted(f"its JSON lacks a list or object at {missing[0]}")
    errors += [*_content_errors(data, compact), *_plan_errors(data), *_verbatim_errors(data)]
    warnings = list(_warnings(data, compact, home))
    if payload is None or errors:
        raise _invalid(errors, warnings)
    return payload, warnings


def corrupted(reason: str) -> CapsaError:
    return CapsaError(
        Code.CORRUPTED_CAPSULE,
        f"This is not a whole .capsule.md file: {reason}. Ask its sender to export it again.",
    )


def _invalid(errors: list[HandoffIssue], warnings: list[HandoffIssue]) -> CapsaError:
    named = [f"{issue} ({issue.code})" for issue in errors[:_ERRORS_IN_MESSAGE]]
    if more := len(errors) - len(named):
        named.append(f"and {more} more")
    message = f"The capsule is not valid. {'; '.join(named)}."
    listed = {"errors": errors, "warnings": warnings}
    details = {key: [issue.to_json() for issue in issues] for key, issues in listed.items()}
    return CapsaError(Code.INVALID_CAPSULE, message, {"valid": False, **details})


def _issue(code: str, message: str, path: str | None = None) -> HandoffIssue:
    return HandoffIssue(code=code, message=message, path=path)


def _field_issue(problem: Mapping[str, Any]) -> HandoffIssue:
    location = problem["loc"]
    field = ".".join(part for part in location if isinstance(part, str))
    if problem["type"] == "too_long":
        code = _LENGTH_CODES[field]
    elif location[-1] in _CONTAINERS:
        code = _MISSING_PART
    else:
        code = _FIELD_CODES.get(field, "invalid_field")
    message = str(problem.get("ctx", {}).get("error") or problem["msg"])
    return _issue(code, message[0].lower() + message[1:], ".".join(map(str, location)))


def _content_errors(data: Mapping[str, Any], compact: str) -> Iterator[HandoffIssue]:
    if all(not isinstance(entry, str) or is_blank(entry) for entry in data["coreContent"]):
        yield _issue("empty_core_content", "needs an entry that is not blank", "coreContent")
    if len(compact.encode()) > MAX_FILE_BYTES:
        yield _issue("capsule_too_large", f"the payload is over {MAX_FILE_BYTES:,} bytes")
    if data["sanitation"].get("secretLeakDetected") is True or find_leaks(compact):
        yield _issue("unsanitized_secret", "the capsule seems to hold a secret", "sanitation")


def _objects(items: list[Any]) -> list[tuple[int, dict[str, Any]]]:
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def _plan_errors(data: Mapping[str, Any]) -> Iterator[HandoffIssue]:
    path = "integrationPlan"
    if not data[path] and data.get("tier") in ("standard", "deep"):
        yield _issue("missing_integration_plan", f"a {data['tier']} capsule needs steps", path)
    steps = _objects(data[path])
    orders = [step["order"] for _, step in steps if isinstance(step.get("order"), int)]
    if len(set(orders)) < len(orders):
        yield _issue("duplicate_step_order", "two steps have the same order", path)
    if sorted(orders) != list(range(1, len(data[path]) + 1)):
        yield _issue("non_contiguous_step_order", "orders must run from 1 without a gap", path)
    for index, step in steps[:MAX_STEPS]:
        if not step.get("actions"):
            yield _issue("missing_step_actions", "needs an action", f"{path}.{index}.actions")
        for key in ("verification", "rollback"):
            if step.get("mode") == "auto" and not step.get(key):
                message = "an auto step needs at least one"
                yield _issue(f"auto_step_without_{key}", message, f"{path}.{index}.{key}")


def _verbatim_errors(data: Mapping[str, Any]) -> Iterator[HandoffIssue]:
    total = 0
    for index, verbatim in _objects(data["verbatimPayloads"]):
        if not isinstance(verbatim.get("content"), str):
            continue
        content, path = verbatim["content"].encode(), f"verbatimPayloads.{index}"
        total += len(content)
        if len(content) > MAX_VERBATIM_BYTES:
            message = f"is over {MAX_VERBATIM_BYTES:,} bytes"
            yield _issue("payload_too_large", message, f"{path}.content")
        if verbatim.get("checksum") != sha256(content):
            message = "is not the SHA-256 of the content"
            yield _issue("payload_checksum_mismatch", message, f"{path}.checksum")
    if total > MAX_ALL_VERBATIM_BYTES:
        message = f"the contents add up to over {MAX_ALL_VERBATIM_BYTES:,} bytes"
        yield _issue("verbatim_payloads_too_large", message, "verbatimPayloads")


def _warnings(data: Mapping[str, Any], compact: str, home: str) -> Iterator[HandoffIssue]:
    if data.get("tier") == "quick" and data["integrationPlan"]:
        message = "a capsule with steps is usually standard or deep"
        yield _issue("quick_with_integration_steps", message, "integrationPlan")
    if not data["sanitation"]["redactions"]:
        yield _issue("no_sanitation_redactions", "nothing was masked", "sanitation.redactions")
    for key in ("patterns", "signals"):
        if not data[key]:
            yield _issue(f"empty_{key}", "is empty", key)
    origin = data["provenance"]
    if origin.get("source") == "external" and not origin.get("checkpointId"):
        message = "an external capsule names no checkpoint"
        yield _issue("external_without_checkpoint", message, "provenance.checkpointId")
    if next(find_secrets(compact, home_rules(compact_json(home)[1:-1])), None):
        yield _issue("absolute_project_path", "the capsule names your home directory")
