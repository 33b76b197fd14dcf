"""`capsa hook`: pass a client's event to the server that it uses, and print what comes back.

Every prompt waits for this, so it imports nothing slow unless it has to open the store itself.
"""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from select import select
from typing import Any, NoReturn

from capsa.clients import jsonc
from capsa.clients.events import Event
from capsa.clients.registry import CLIENTS, SERVER_NAME, Client, Hooks, find_client, options_in
from capsa.core.errors import CapsaError, Code
from capsa.core.files import find_root

HAS_SOCKETS = hasattr(socket, "AF_UNIX")
# Both are under the time that the client allows, after which it would show an error.
_START_SECONDS, _RECALL_SECONDS = 8, 3
# Leaves the time to open the store instead.
_GREETING_SECONDS = 2
_MOST_IDS = 2000
_KEPT_SECONDS = 7 * 24 * 3600
_BOUND = ("project_id", "workflow_id", "agent_id")

Message = dict[str, Any]


def main(arguments: Sequence[str]) -> NoReturn:
    if len(arguments) != 2 or arguments[0] not in CLIENTS:
        sys.exit(
            "Usage: capsa hook CLIENT SETTINGS_FILE. `capsa setup --hook` has a client run it."
        )
    call = _Call(arguments[0], Path(arguments[1]))
    # On a thread, so that nothing that it waits for can hold the client up.
    worker = threading.Thread(target=call.run, daemon=True)
    worker.start()
    worker.join(_RECALL_SECONDS)
    worker.join(_START_SECONDS - _RECALL_SECONDS if call.is_start else 0)
    with suppress(OSError):
        print(json.dumps(call.output), flush=True)
    os._exit(0)


class _Call:
    def __init__(self, client: str, settings: Path) -> None:
        self._client, self._settings = client, settings
        self.is_start = False
        self.output: Message = {}

    def run(self) -> None:
        try:
            client, event = find_client(self._client), Event(sys.stdin.buffer.read())
            if client.hooks and event.name in client.hooks.events:
                self.is_start = event.name == client.hooks.start
                if text := self._context(client, client.hooks, event):
                    self.output = client.hooks.answer(event.name, text)
        except Exception as error:
            # Another exception's own words could quote the prompt.
            cause = error if isinstance(error, CapsaError | OSError) else type(error).__name__
            print(f"capsa: no memory this time. {cause}", file=sys.stderr, flush=True)

    def _context(self, client: Client, hooks: Hooks, event: Event) -> str:
        entry = _read(self._settings)[client.section][SERVER_NAME]
        folder = event.folder(hooks.folder_variable)
        server = (
            LocalServer(entry.get("args", []), folder, entry.get("env"))
            if "command" in entry
            else _SharedServer(client, entry, folder)
        )
        with _conversation(server.identity, event.conversation) as state:
            source = event.get("source")
            if event.name == hooks.before_compaction:
                # No hook runs after it, so the next one brings the brief.
                state |= {"given": [], "brief": "compaction"}
                return ""
            # VS Code also runs Claude Code's hooks, so it may ask twice.
            if self.is_start and not (source == "new" and "given" in state):
                state["brief"] = "compaction" if source == "compact" else "start"
                state["given"] = state.get("given", []) if source == "resume" else []
            request = {
                "brief": state.get("brief"),
                "loaded": hooks.loaded,
                "text": event.text,
                "paths": event.paths(server.root),
                "given": state.get("given", []),
            }
            if not (request["brief"] or request["text"] or request["paths"]):
                return ""
            # A brief that fails is not asked for again, or every later hook would wait for it.
            state.pop("brief", None)
            answer = server.ask(request, state)
            state["given"] = [*request["given"], *answer["ids"]][-_MOST_IDS:]
            return str(answer["text"])


class LocalServer:
    """A `capsa serve` with these arguments, started in `folder`.

    The server and its hooks each make one, and meet at sockets that are named for the store and
    the binding. So a hook never reaches a server that may see more than its client's own.
    """

    def __init__(
        self, arguments: Sequence[str], folder: Path, variables: dict[str, str] | None = None
    ) -> None:
        options = options_in(arguments)
        self._db = options.get("--db") or {**os.environ, **(variables or {})}.get("CAPSA_DB")
        self._bound = {key: options.get(f"--{key.replace('_', '-')}") for key in _BOUND}
        self._binds_git = "--bind-git" in arguments
        named = os.path.expandvars(os.path.expanduser(options.get("--root", "")))  # noqa: PTH111
        # The client's own variable stands for the folder that it is in.
        self._folder = folder if "${" in named else folder / named
        self._is_root_named = bool(named)
        repository = find_root(self._folder)
        self.root = repository or self._folder.resolve()
        self.identity = _digest(Path.home(), self._db, repository, self._bound, self._binds_git)

    def new_socket(self) -> Path:
        """Where this process listens. Two windows on one repository each have a server."""
        return _private_folder() / f"{self.identity}-{os.getpid()}.sock"

    def ask(self, request: Message, state: Message) -> Message:
        with suppress(OSError, ValueError), ExitStack() as connections:
            if connection := self._connect(connections):
                connection.setblocking(True)
                replies = connection.makefile("rb")
                replies.readline()
                connection.sendall(f"{json.dumps(request)}\n".encode())
                return _answer(replies.readline())
        # Text needs the model, which takes too long to load for one prompt.
        request = request | {"text": ""} if HAS_SOCKETS else request
        if request["brief"] or request["text"] or request["paths"]:
            return self._open_store(request)
        return {"text": "", "ids": []}

    def _connect(self, connections: ExitStack) -> socket.socket | None:
        """To the first server that greets. That of a suspended client listens, but says nothing."""
        waiting = []
        for path in _private_folder().glob(f"{self.identity}-*.sock"):
            connection = connections.enter_context(socket.socket(socket.AF_UNIX))
            connection.setblocking(False)
            with suppress(OSError):
                try:
                    connection.connect(str(path))
                    waiting.append(connection)
                except ConnectionRefusedError:
                    # Its server was killed.
                    path.unlink()
        ready = select(waiting, [], [], _GREETING_SECONDS)[0] if waiting else []
        return ready[0] if ready else None

    def _open_store(self, request: Message) -> Message:
        """A client runs its start hook before its server is up."""
        import logging

        import capsa
        from capsa.core.locations import locate_store
        from capsa.server.binding import Binding
        from capsa.server.hooks import answer
        from capsa.store import store_exists

        # The server has said what is wrong with a binding already.
        logging.disable()
        os.chdir(self._folder)
        if not store_exists(locate_store(self._db)):
            return {"text": "", "ids": []}
        fields, root = self._bound | {"profile": "read-only"}, "." if self._is_root_named else None
        caller = Binding(fields, root=root, bind_git=self._binds_git).caller()
        with capsa.open(self._db) as memory:
            return answer(memory, caller, request)


class _SharedServer:
    def __init__(self, client: Client, entry: Message, folder: Path) -> None:
        assert client.http
        self._url = f"{entry[client.http.url].removesuffix('/mcp')}/hook"
        self._headers = entry[client.http.headers]
        self.root = find_root(folder) or folder.resolve()
        self.identity = _digest(self._url, self._headers, self.root)

    def ask(self, request: Message, state: Message) -> Message:
        from urllib import request as http

        if "project_id" not in state:
            from capsa.core.worktree import find_worktree

            state["project_id"] = None
            with suppress(CapsaError):
                state["project_id"] = (tree := find_worktree(self.root)) and tree.project_id
        # With only these, no redirect is followed, and no proxy sees a token in plain HTTP.
        opener = http.OpenerDirector()
        if self._url.startswith("https:"):
            opener.add_handler(http.ProxyHandler())
            opener.add_handler(http.HTTPSHandler())
        else:
            opener.add_handler(http.HTTPHandler())
        body = json.dumps(request | {"project_id": state["project_id"]}).encode()
        headers = {"Content-Type": "application/json", **self._headers}
        with opener.open(http.Request(self._url, body, headers)) as response:
            return _answer(response.read())


def _read(settings: Path) -> Any:
    text = settings.read_text("utf-8-sig")
    if settings.suffix != ".toml":
        return jsonc.parse(text)
    import tomllib

    return tomllib.loads(text)


def _answer(reply: bytes) -> Message:
    answer: Message = json.loads(reply)
    if "error_code" in answer:
        raise CapsaError(Code(answer["error_code"]), answer["message"])
    return answer


@contextmanager
def _conversation(server: str, conversation: str) -> Iterator[Message]:
    """What a conversation has been given: the ids of records, and never any text.

    It is kept here because no one server sees a whole conversation. The start comes before the
    local server is up, and any of several servers may take the next event.
    """
    state: Message = {}
    try:
        path = _private_folder() / f"{_digest(server, conversation)}.json"
        file = path.open("a+") if conversation else None
    except OSError:
        file = None
    if file is None:
        yield state
        return
    with file:
        if sys.platform != "win32":
            import fcntl

            # Tools that run side by side would each be given the same rule.
            fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        try:
            state = json.load(file)
        except ValueError:
            _remove_old(path.parent)
        try:
            yield state
        finally:
            with suppress(OSError):
                file.truncate(0)
                json.dump(state, file)


def _remove_old(folder: Path) -> None:
    for path in folder.glob("*.json"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.unlink()


def _private_folder() -> Path:
    if sys.platform == "win32":
        folder = Path(os.environ["TEMP"], "capsa")
        folder.mkdir(exist_ok=True)
        return folder
    # Clients give a server other variables than a hook, and a socket's path must be short.
    folder = Path(f"/tmp/capsa-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not private")
    return folder


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:32]
