"""Many clients on one `capsa serve --http`, against the library searching on one thread.

    python benchmarks/http_load.py [--seconds 60] [--clients 32] [--facts 2000] [--mcp]

A tenth of the clients store new facts without a pause; the others search the same project. All
share one token, under the default rate limit. The library is timed before and after, on the same
store and queries, and the faster of the two is the baseline. It exits with 1 after any error, or
when searches alone reach less than 70% of that.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from select import select
from statistics import quantiles
from typing import Any

import capsa

PARTS = ["billing", "search", "checkout", "mail", "login", "export", "cache", "gateway"]
HABITS = ["deploys on day", "keeps logs for days:", "retries this often:", "listens on port"]
SHOP = capsa.Scope.project("shop")
TARGET = 0.7
LIMIT = 5


def fact(number: int) -> str:
    return f"The {PARTS[number % len(PARTS)]} service {HABITS[number % 7 % len(HABITS)]} {number}"


def query(number: int) -> str:
    """Never the same twice, so that no cache can answer."""
    return f"when does the {PARTS[number % len(PARTS)]} service deploy, {number}?"


def request_for(tool: str, number: int) -> dict[str, Any]:
    if tool == "memory_search":
        return {"query": query(number), "intent_class": "WORKFLOW_RULE", "max_memories": LIMIT}
    return {
        "fact": fact(number),
        "memory_type": "PROJECT_LEARNED_FACT",
        "source_provenance": {"source_class": "user", "source_ref": "benchmark"},
        "freshness_policy": {"kind": "manual"},
        "idempotency_key": f"load-{number}",
        "requested_lifecycle_state": "VALIDATED_CURRENT",
        "source_timestamp": "2026-01-05T09:00:00Z",
        "last_verified_at": "2026-01-05T09:00:00Z",
    }


@dataclass
class Load:
    """Bare keep-alive connections, since the clients share the cores with the server."""

    port: int
    token: str
    over_mcp: bool
    numbers: Iterator[int]
    seconds: dict[str, list[float]] = field(default_factory=dict)
    errors: Counter[str] = field(default_factory=Counter)

    async def run(self, tools: list[str], seconds: float) -> float:
        """One client for each of `tools`. Returns the time until the last answer."""
        self.seconds, started = {tool: [] for tool in tools}, time.perf_counter()
        await asyncio.gather(*(self._client(tool, started + seconds) for tool in tools))
        return time.perf_counter() - started

    async def _client(self, tool: str, deadline: float) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        while (started := time.perf_counter()) < deadline:
            writer.write(self._message(tool))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            if head[9:12] == b"200" and b'{"status":"OK"' in body and b'"results":[{' in body:
                self.seconds[tool].append(time.perf_counter() - started)
            else:
                self.errors[f"{head[9:12].decode()} {body[:80].decode(errors='replace')}"] += 1
        writer.close()

    def _message(self, tool: str) -> bytes:
        path, body = f"/v1/{tool}", {"scope": "PROJECT", **request_for(tool, next(self.numbers))}
        if self.over_mcp:
            params = {"name": tool, "arguments": {"request": body}}
            path, body = (
                "/mcp",
                {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
            )
        text = json.dumps(body)
        return (
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {self.token}\r\n"
            "Accept: application/json\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(text)}\r\n\r\n{text}"
        ).encode()


@contextmanager
def served(store: Path | str) -> Iterator[int]:
    command = [sys.executable, "-m", "capsa", "--db", str(store), "serve", "--http", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
        finally:
            process.terminate()
            sys.stderr.write(process.stderr.read())


@contextmanager
def posting(port: int, token: str) -> Iterator[Callable[[str, dict], dict]]:
    """A bare client, so that no client library's time is counted."""
    headers = {"Authorization": f"Bearer {token}"}
    headers["Accept"] = headers["Content-Type"] = "application/json"

    def post(path: str, body: dict) -> dict:
        # The server drops a connection that has idled, as this one may between turns.
        if connection.sock and select([connection.sock], [], [], 0)[0]:
            connection.close()
        connection.request("POST", path, json.dumps(body).encode(), headers)
        return json.load(connection.getresponse())

    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        yield post


def library_rate(memory: capsa.Memory, numbers: Iterator[int], seconds: float) -> float:
    for _ in range(3):
        memory.search(query(next(numbers)), scope=SHOP, limit=LIMIT)
    searches, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        memory.search(query(next(numbers)), scope=SHOP, limit=LIMIT)
        searches += 1
    return searches / elapsed


def warm_up(load: Load) -> None:
    """Until the server's model has loaded, its searches are rightly marked as degraded."""
    for _ in range(100):
        load.errors.clear()
        asyncio.run(load.run(["memory_search"] * 2, 0.3))
        if not load.errors:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--facts", type=int, default=2000)
    parser.add_argument("--mcp", action="store_true", help="call /mcp, not /v1")
    options = parser.parse_args()
    writers = round(options.clients / 10)
    tools = ["memory_search"] * (options.clients - writers) + ["memory_store"] * writers
    numbers = count(options.facts)
    with tempfile.TemporaryDirectory() as folder, capsa.open(Path(folder, "memory.db")) as memory:
        memory.add_many([fact(number) for number in range(options.facts)], scope=SHOP)
        token = memory.create_token(projects="shop", write_profile="owner-current").token
        before = library_rate(memory, numbers, options.seconds / 12)
        with served(Path(folder, "memory.db")) as port:
            load = Load(port, token, options.mcp, numbers)
            warm_up(load)
            elapsed = asyncio.run(load.run(tools, options.seconds))
        after = library_rate(memory, numbers, options.seconds / 12)
        stored = memory.status(scope=SHOP).backend_status["coverage"]["records"] - options.facts
    if lost := len(load.seconds.get("memory_store", ())) - stored:
        load.errors["acknowledged writes that the store lacks"] = lost

    print(f"library, one thread: {before:.0f} searches/s before, {after:.0f} after")
    for tool, seconds in load.seconds.items():
        print(f"{tool}, {tools.count(tool)} clients: {len(seconds) / elapsed:.0f}/s", end="")
        cuts = quantiles(seconds, n=100) if len(seconds) > 1 else None
        print(f", p50 {cuts[49] * 1000:.0f} ms, p99 {cuts[98] * 1000:.0f} ms" if cuts else "")
    baseline = max(before, after) * elapsed
    searches = len(load.seconds["memory_search"]) / baseline
    calls = sum(map(len, load.seconds.values())) / baseline
    print(f"searches: {searches:.0%} of the library (target {TARGET:.0%}); all calls: {calls:.0%}")
    print(f"errors: {load.errors.total()}", *load.errors.most_common(5), sep="\n")
    sys.exit(bool(load.errors) or searches < TARGET)


if __name__ == "__main__":
    main()
