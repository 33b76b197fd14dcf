"""Run tools for the holders of tokens, whether they ask over MCP or in plain JSON."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.requests import Request

from capsa.admin.tokens import Token
from capsa.contract.tools import TOOLS
from capsa.core.errors import CapsaError
from capsa.server.backend import Backend
from capsa.server.binding import Caller
from capsa.server.http.gate import Bearer
from capsa.server.http.metrics import Metrics

# Only encoding runs in parallel. Threads beyond the cores would just take turns, and each
# holds a connection with its own page cache.
_READERS = min(max(os.cpu_count() or 1, 2), 8)
# One commits while the other encodes.
_WRITERS = 2


class Desk:
    def __init__(self, backend: Backend, metrics: Metrics) -> None:
        self._backend = backend
        self._metrics = metrics
        # Apart, so that writes which wait for the disk or another process hold up no search.
        self._readers = ThreadPoolExecutor(_READERS, "capsa-read")
        self._writers = ThreadPoolExecutor(_WRITERS, "capsa-write")

    async def describe(self, request: Request) -> list[dict[str, Any]]:
        return self._backend.tools(_summary(request.auth.token))

    async def call(self, request: Request, tool: str, arguments: object) -> dict[str, Any]:
        bearer: Bearer = request.auth
        loop, pool, started = asyncio.get_running_loop(), self._readers, time.perf_counter()
        if tool in TOOLS and not TOOLS[tool].is_read_only:
            # It waits its turn like any call, or a few busy writers would take half the cores.
            await loop.run_in_executor(pool, lambda: None)
            pool = self._writers
        answer = await loop.run_in_executor(pool, self._call, bearer, tool, arguments)
        label = tool if tool in TOOLS else "unknown"
        self._metrics.count_call(bearer.token, label, answer, time.perf_counter() - started)
        return answer

    def close(self) -> None:
        for pool in (self._readers, self._writers):
            pool.shutdown(wait=False, cancel_futures=True)

    def _call(self, bearer: Bearer, tool: str, arguments: object) -> dict[str, Any]:
        try:
            # Again, since it may have been revoked while its body arrived or it stood in line.
            token = self._backend.open().authenticate(bearer.secret)
        except CapsaError as error:
            return error.envelope()
        # With no working tree, no tool has a file to read or write.
        return self._backend.call(Caller(token.authority, tree=None), tool, arguments)


def _summary(token: Token) -> str:
    """What a model should know about its token."""
    authority = token.authority
    advice = [f"only these are open: {token.opens}"]
    advice += [f"omit {key}" for key in ("project_id", "agent_id") if getattr(authority, key)]
    return f"In all tools here, {'; '.join(advice)}; no files. Profile: {authority.profile}."
