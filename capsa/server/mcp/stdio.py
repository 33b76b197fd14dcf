"""Serve one client over standard input and output, for as long as it stays."""

import json
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NoReturn, cast

import anyio
from anyio import to_thread
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from capsa.core.errors import CapsaError
from capsa.server import hooks
from capsa.server.backend import Backend, ServerSettings
from capsa.server.binding import Binding
from capsa.server.mcp.handlers import build_server

# How long requests that were sent before the input closed may take to be answered.
_LAST_ANSWERS_SECONDS = 3.0
MAX_MESSAGE_CHARACTERS = 8 * 2**20


def serve(
    settings: ServerSettings, binding: Binding, hook_socket: Callable[[], Path] | None = None
) -> NoReturn:
    """Ends the process: with status 1 if the store could not be opened, else 0."""
    wire = _Wire()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    backend = Backend(settings)
    server = build_server(
        lambda _: to_thread.run_sync(backend.tools, binding.summary, binding.authority),
        lambda _, tool, arguments: to_thread.run_sync(
            lambda: backend.call(binding.caller(), tool, arguments), abandon_on_cancel=True
        ),
    )
    backend.start()
    with ExitStack() as resources:
        if hook_socket:
            resources.enter_context(
                hooks.listening(hook_socket, lambda asked: backend.hook(binding.caller(), asked))
            )
        anyio.run(_run, server, wire)
    # A client that leaves at once may only be checking that the launch works.
    with suppress(CapsaError):
        backend.open()
    backend.end_process()


async def _run(server: Server[Any], wire: "_Wire") -> None:
    file = cast(anyio.AsyncFile[str], wire)
    async with stdio_server(file, file) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


class _Wire:
    """The client's two pipes, as the one file that the SDK reads and writes.

    The SDK's own files replace bytes that are not UTF-8, which would store a damaged fact; leave
    a line that is not JSON unanswered; and drop requests that are still running at end of input.
    """

    def __init__(self) -> None:
        # A bad byte becomes a lone surrogate, which the SDK refuses under the request's own id.
        self._input = os.fdopen(os.dup(0), encoding="utf-8-sig", errors="surrogateescape")
        self._output = os.fdopen(os.dup(1), "wb")
        # For the rest of the process's life, whatever a library prints goes to standard error.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._unanswered: set[str] = set()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await to_thread.run_sync(self._next_message):
            yield line
        with anyio.move_on_after(_LAST_ANSWERS_SECONDS):
            while self._unanswered:
                await anyio.sleep(0.01)

    async def write(self, line: str) -> None:
        await to_thread.run_sync(self._send, line)

    async def flush(self) -> None:
        """Each write has already flushed, which saves a second trip to a thread."""

    def _next_message(self) -> str:
        """The next line that holds a JSON-RPC message, after refusing any that do not."""
        while line := self._input.readline(MAX_MESSAGE_CHARACTERS):
            if len(line) == MAX_MESSAGE_CHARACTERS and not line.endswith("\n"):
                while line and not line.endswith("\n"):
                    line = self._input.readline(MAX_MESSAGE_CHARACTERS)
                self._refuse(types.INVALID_REQUEST, f"Over {MAX_MESSAGE_CHARACTERS} characters")
            elif line.strip() and self._admits(line):
                break
        return line

    def _admits(self, line: str) -> bool:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            self._refuse(types.PARSE_ERROR, "Parse error")
            return False
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                self._unanswered.discard(str(request_id))
            case {"method": str(), "id": str() | int() as request_id}:
                self._unanswered.add(str(request_id))
            case {"method": _} | {"result": _} | {"error": _}:
                pass
            case _:
                self._refuse(types.INVALID_REQUEST, "Invalid request")
                return False
        return True

    def _refuse(self, code: int, message: str) -> None:
        reply = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
        self._send(f"{json.dumps(reply)}\n")

    def _send(self, line: str) -> None:
        # A client that has gone closes the input too, which ends the server.
        with suppress(OSError):
            self._output.write(line.encode())
            self._output.flush()
        self._unanswered.discard(str(json.loads(line).get("id")))
