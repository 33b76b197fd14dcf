"""The rows that reach Capsa as its users do: by the command, and by the server."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import psutil

import capsa
from benchmarks.http_load import posting, served
from benchmarks.mcp_overhead import connected
from benchmarks.speed.figures import Figure, Line
from benchmarks.speed.rounds import TURN, interleaved, milliseconds
from benchmarks.speed.session import Session
from benchmarks.speed.systems import LIMIT
from benchmarks.speed.systems.ours import FILE_NAME, PROJECT
from benchmarks.speed.workspace import ROOT, Unavailable

_IDLE_SECONDS = 3
_REQUEST = {
    "scope": "PROJECT",
    "project_id": PROJECT,
    "intent_class": "CURRENT_PROJECT_STATE",
    "max_memories": LIMIT,
    # The default budget would cut the ten full records that the library returns.
    "max_bytes": 200_000,
}


class Server(NamedTuple):
    """A bare client, so that no client library's time is counted."""

    # Sends a search request, and gives the tool's answer.
    ask: Callable[[dict], dict]
    pid: int | None = None

    def search(self, queries: list[str]) -> list[float]:
        return [self._round_trip(query) for query in queries]

    def _round_trip(self, query: str) -> float:
        started = time.perf_counter()
        answer = self.ask(_REQUEST | {"query": query})
        seconds = time.perf_counter() - started
        if answer["status"] != "OK" or len(answer["results"]) != LIMIT:
            raise Unavailable(f"the server's answer was {answer['status']}, or too short")
        return seconds


def serve(session: Session, size: int) -> Server:
    connection = session.row.enter_context(connected([*_command(session, size), "serve"]))

    def ask(request: dict) -> dict:
        return connection.ask("tools/call", **_tool_call(request))["structuredContent"]

    return Server(ask, connection.process.pid)


def serve_http(session: Session, size: int, *, over_mcp: bool) -> Server:
    store = session.space.prepared("capsa", size) / FILE_NAME
    with capsa.open(store) as memory:
        token = memory.create_token(projects=[PROJECT], expires_in="1h").token
    post = session.row.enter_context(posting(session.row.enter_context(served(store)), token))

    def ask_mcp(request: dict) -> dict:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": _tool_call(request)}
        return post("/mcp", call)["result"]["structuredContent"]

    return Server(ask_mcp if over_mcp else partial(post, "/v1/memory_search"))


def commands(session: Session) -> Iterator[Line]:
    size = session.space.product_size
    search = [*_command(session, size), "search", "--project", PROJECT]
    makers = {
        "search": lambda query: [*search, query],
        "brief": lambda _: [*_command(session, size), "brief", "--project", PROJECT],
        "--help": lambda _: [*_command(session, size), "--help"],
    }
    sides = {name: partial(_run_each, maker) for name, maker in makers.items()}
    queries = session.space.queries().take(1 + session.space.starts)
    p50 = milliseconds(interleaved(sides, queries, warm_up=1, turn=1))
    hybrid = p50.pop("search")
    for name, value in p50.items():
        label = f"`capsa {name}` from a cold process, {size:,} facts"
        yield Figure(label, "ms", value, "a cold HYBRID search", hybrid, at_most=0.5)


def interfaces(session: Session) -> Iterator[Line]:
    space, size = session.space, session.space.largest
    dealer = space.queries()
    sides = {
        "the library": session.open("capsa", space.prepared("capsa", size)).search,
        "MCP over stdio": serve(session, size).search,
        "MCP over HTTP": serve_http(session, size, over_mcp=True).search,
        "JSON over HTTP": serve_http(session, size, over_mcp=False).search,
    }
    p50 = milliseconds(interleaved(sides, dealer.take(space.asked), warm_up=space.warm_up))
    search = [*_command(session, size), "search", "--project", PROJECT]
    sides = {"the CLI, a process each time": partial(_run_each, lambda query: [*search, query])}
    p50 |= milliseconds(interleaved(sides, dealer.take(1 + space.starts), warm_up=1, turn=1))
    library = p50.pop("the library")
    for way, value in p50.items():
        label = f"HYBRID p50 through {way}, {size:,} facts"
        yield Figure(label, "ms", value, "the library", library)


def idle(session: Session) -> Iterator[Line]:
    server = serve(session, session.space.product_size)
    server.search(session.space.queries().take(TURN))
    process = psutil.Process(server.pid)
    # Past the end of the last search, and of the work that a server does at its start.
    time.sleep(1.5)
    used = process.cpu_percent(_IDLE_SECONDS)
    yield Figure(f"CPU of an idle server, over {_IDLE_SECONDS} s", "%", used, at_most=0)


def _tool_call(request: dict) -> dict:
    return {"name": "memory_search", "arguments": {"request": request}}


def _command(session: Session, size: int) -> list[str]:
    store = session.space.prepared("capsa", size) / FILE_NAME
    return [sys.executable, "-m", "capsa", "--db", str(store)]


def _run_each(command_for: Callable[[str], list[str]], queries: list[str]) -> list[float]:
    timings = []
    for query in queries:
        started = time.perf_counter()
        finished = subprocess.run(command_for(query), cwd=ROOT, capture_output=True, text=True)
        timings.append(time.perf_counter() - started)
        if finished.returncode:
            raise Unavailable(f"the command failed: {finished.stderr.strip()}")
    return timings
