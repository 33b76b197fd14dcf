"""Answer a client's hook with the brief or a recall, within the caller's binding."""

import json
import logging
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

import capsa
from capsa.core.errors import CapsaError
from capsa.core.fields import Identifier, Model
from capsa.core.scope import Scope
from capsa.server.binding import Caller

logger = logging.getLogger(__name__)

_MAX_REQUEST_BYTES = 2**20
_Name = Annotated[str, Field(max_length=100)]


class HookRequest(Model):
    brief: Literal["start", "compaction"] | None = None
    # Globs of the notes that the client loads by itself.
    loaded: Annotated[tuple[_Name, ...], Field(max_length=20)] = ()
    text: str = ""
    # From the repository's root.
    paths: tuple[str, ...] = ()
    # The ids of the records that the conversation has.
    given: tuple[str, ...] = ()
    # Chooses among the projects of a token that has several.
    project_id: Identifier | None = None


def answer(store: "capsa.Memory", caller: Caller, message: object) -> dict[str, Any]:
    request = HookRequest.parse(message)
    authority, tree = caller
    memory = store.acting_as(authority, worktree=lambda: tree)
    project = authority.project_id or (tree.project_id if tree else request.project_id)
    wanted = [*([Scope.project(project)] if project else []), Scope.user()]
    scopes = [scope for scope in wanted if authority.permits(scope)]
    parts: list[capsa.BriefResponse | capsa.RecallResponse] = []
    if scopes and request.brief:
        brief = memory.brief(
            scope=scopes[0],
            with_user=len(scopes) > 1,
            loaded=request.loaded,
            after_compaction=request.brief == "compaction",
        )
        parts += [] if brief.is_empty else [brief]
    if scopes and (request.text or request.paths):
        # Without a project, no file is one of its own.
        paths = request.paths if scopes[0].project_id else ()
        recalled = memory.recall(
            request.text,
            path=[tree.root / path if tree else path for path in paths],
            scope=scopes[0],
            with_user=len(scopes) > 1,
            given=[*request.given, *(entry.id for part in parts for entry in part.results)],
            loaded=request.loaded,
        )
        parts += [recalled] if recalled.text else []
    return {
        "text": "\n".join(part.text for part in parts),
        "ids": [entry.id for part in parts for entry in part.results],
    }


@contextmanager
def listening(
    locate: Callable[[], Path], respond: Callable[[object], dict[str, Any]]
) -> Iterator[None]:
    """Greet each connection to a local socket, take one line of JSON, and send one back."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = 10

        def handle(self) -> None:
            # A hook hangs up on every server but the first to greet it.
            with suppress(ConnectionError):
                self.wfile.write(b"\n")
                if line := self.rfile.readline(_MAX_REQUEST_BYTES):
                    try:
                        reply = respond(json.loads(line))
                    except CapsaError as error:
                        reply = error.envelope()
                    self.wfile.write(f"{json.dumps(reply)}\n".encode())

    class Server(socketserver.ThreadingUnixStreamServer):
        daemon_threads = True
        request_queue_size = 64

        def handle_error(self, request: Any, client_address: Any) -> None:
            # An exception's own words could quote the prompt.
            logger.warning("A hook got no answer (%s).", type(sys.exception()).__name__)

    with ExitStack() as resources:
        try:
            path = locate()
            path.unlink(missing_ok=True)
            server = Server(str(path), Handler)
        except OSError as error:
            logger.warning("Hooks cannot reach this server: %s.", error)
        else:
            resources.callback(path.unlink, missing_ok=True)
            threading.Thread(target=server.serve_forever, args=(None,), daemon=True).start()
        yield
