"""Envelopes as HTTP responses."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response

from capsa.core.errors import Code

# Any other refusal is a 400.
_REFUSALS = {
    401: [Code.UNAUTHENTICATED],
    403: [
        Code.CROSS_SCOPE_DENIED,
        Code.PROJECT_OFF,
        Code.BOUND_CONTEXT_IDENTITY_MISMATCH,
        Code.HOST_IDENTITY_CLAIM_DENIED,
        Code.WRITE_AUTHORIZATION_DENIED,
        Code.INVALID_DESTINATION,
        Code.QUOTA_EXCEEDED,
    ],
    404: [Code.INVALID_OPERATION, Code.NOT_FOUND, Code.CHECKPOINT_NOT_FOUND],
    409: [
        Code.IDEMPOTENCY_CONFLICT,
        Code.VERSION_CONFLICT,
        Code.GROUP_VERSION_CONFLICT,
        Code.CANDIDATE_REPLACE_DENIED,
        Code.CONTRADICTION,
        Code.ALREADY_EXISTS,
        Code.ILLEGAL_TRANSITION,
    ],
    429: [Code.RATE_LIMITED],
    503: [
        Code.EMBEDDING_UNAVAILABLE,
        Code.PROFILE_MISMATCH,
        Code.SCHEMA_MISMATCH,
        Code.BACKEND_BUSY,
        Code.BACKEND_UNAVAILABLE,
        Code.BACKEND_CORRUPT,
        Code.MAINTENANCE_IN_PROGRESS,
    ],
}
STATUS_OF: dict[str, int] = dict.fromkeys(Code, 400) | {
    code: status for status, codes in _REFUSALS.items() for code in codes
}


def respond(
    answer: dict[str, Any], status: int | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    status = status or STATUS_OF.get(answer.get("error_code", ""), 200)
    if status == 401:
        headers = {"WWW-Authenticate": 'Bearer realm="capsa"'}
    return Response(to_json(answer), status, headers, "application/json")
