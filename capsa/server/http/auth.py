"""Let in only tokens that are in force and within their rate, and give refusals a status."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import anyio
from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from capsa import Token
from capsa.core.errors import CapsaError, Code
from capsa.server.backend import Backend
from capsa.server.http.metrics import ServerMetrics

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


_PRIVATE = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Bearer(NamedTuple):
    """What the routes find in `request.auth`."""

    secret: str
    token: Token


class RateLimit:
    """Each token may save up one minute's requests, and earns them back evenly."""

    def __init__(self, a_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.a_minute = a_minute
        self._clock = clock
        self._saved: dict[str, tuple[float, float]] = {}

    def spend(self, token_id: str) -> int:
        """0 when the request may go ahead, else the seconds until one may."""
        now, a_second = self._clock(), self.a_minute / 60
        saved, since = self._saved.get(token_id, (self.a_minute, now))
        saved = min(self.a_minute, saved + (now - since) * a_second)
        if saved < 1:
            return math.ceil((1 - saved) / a_second)
        self._saved[token_id] = saved - 1, now
        return 0


class TokenAuth:
    """It stands before the router, so a stranger cannot even tell which routes there are."""

    def __init__(
        self, app: ASGIApp, backend: Backend, limit: RateLimit, metrics: ServerMetrics
    ) -> None:
        self._app = app
        self._backend = backend
        self._limit = limit
        self._metrics = metrics
        # Each holds a connection to the database, and strangers can cause them.
        self._lookups = anyio.CapacityLimiter(2)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_PRIVATE]
                token = scope["auth"].token if "auth" in scope else None
                self._metrics.count_request(token, message["status"])
            await send(message)

        await (await self._refusal(scope) or self._app)(scope, receive, answer)

    async def _token(self, secret: str) -> Token:
        def look_up() -> Token:
            return self._backend.open().authenticate(secret)

        # In a file it is one read that waits for no writer: quicker than a trip to a thread.
        if self._backend.is_in_file:
            return look_up()
        return await anyio.to_thread.run_sync(look_up, limiter=self._lookups)

    async def _refusal(self, scope: Scope) -> ASGIApp | None:
        scheme, _, secret = Headers(scope=scope).get("authorization", "").partition(" ")
        secret = secret if scheme.lower() == "bearer" else ""
        try:
            token = await self._token(secret)
        except CapsaError as error:
            return respond(error.envelope())
        scope["auth"] = Bearer(secret, token)
        if seconds := self._limit.spend(token.id):
            excess = CapsaError(
                Code.RATE_LIMITED,
                f"This token is over {self._limit.a_minute:,} requests a minute. Wait {seconds} s.",
            )
            return respond(excess.envelope(), headers={"Retry-After": str(seconds)})
        return None
