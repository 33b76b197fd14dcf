"""Time each feature through each interface that has it, in a small and a large store.

python -m benchmarks.features SENTENCES QUESTIONS [--db ADDRESS] [--model NAME] [--sizes N,...]

SENTENCES has one text a line, and QUESTIONS is JSON Lines with a `text` key. On PostgreSQL, only
schemas named capsa_features_* are touched.
"""

import argparse
import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, chdir, contextmanager
from functools import partial
from itertools import compress, islice
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import capsa
from benchmarks.http_load import posting, served
from benchmarks.mcp_overhead import connected
from benchmarks.speed.systems import read_lines
from benchmarks.speed.workspace import ROOT, size_list, word_list
from capsa.core.locations import cache_directory
from capsa.core.progress import batched, no_progress
from capsa.core.text import digest
from capsa.eval.scratch import CachedEncoder
from capsa.retrieval.encoder.embedder import load_encoder
from capsa.retrieval.encoder.models import DEFAULT_MODEL

INTERFACES = ("Library", "Async", "MCP", "HTTP", "CLI")
PROJECT, END_USER, PROFILE = "bench", "ana", "delegated-candidate"
# One fact in this many is an item of a note.
NOTES_SHARE, ITEMS_A_NOTE, END_USER_FACTS = 20, 50, 50
LONG_QUERY_LINES = 40
# A cell is the median of this many calls, or of as many as fit in this time.
MOST_CALLS, MOST_SECONDS = 60, 2.0
# A process's first calls load the model and the scope.
WARM_UP = 5


class Call(NamedTuple):
    """One request, as each interface spells it."""

    method: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    command: list[str]
    # None if no tool does this.
    request: dict[str, Any] | None = None
    tool: str = "memory_search"

    @property
    def interfaces(self) -> list[str]:
        is_tool = self.request is not None
        has = True, hasattr(capsa.AsyncMemory, self.method), is_tool, is_tool, True
        return list(compress(INTERFACES, has))


class Site:
    """A repository with notes, its store, and the calls to make there."""

    def __init__(self, root: Path, db: str, texts: list[str], questions: list[str]) -> None:
        self.root, self.db = root, db
        self._texts, self._questions = iter(texts), iter(questions)
        self._chance = random.Random(0)

    def build(self, size: int, encoder: capsa.Encoder) -> None:
        for command in (["init", "--quiet"], ["config", "capsa.project", PROJECT]):
            subprocess.run(["git", *command], cwd=self.root, check=True)
        (notes := self.root / "notes").mkdir()
        in_notes = size // NOTES_SHARE
        for number, lines in enumerate(batched(islice(self._texts, in_notes), ITEMS_A_NOTE)):
            (notes / f"{number}.md").write_text("".join(f"- {line}\n" for line in lines))
        facts = enumerate(islice(self._texts, size - in_notes))
        with capsa.open(self.db, model=encoder, root=self.root) as memory:
            added = memory.add_many({"text": text, "metadata": {"n": n % 100}} for n, text in facts)
            memory.sync(notes, approve=True)
            memory.add_many(islice(self._texts, END_USER_FACTS), scope=capsa.Scope.user(END_USER))
            self._unshared = (fact.memory_id for fact in added if fact.status == "OK")
            self.token = memory.create_token(
                projects=[PROJECT], any_end_user=True, write_profile=PROFILE
            ).token

    def search(self, query: str | None = None) -> Call:
        query = query or next(self._questions)
        request = {"query": query, "intent_class": "CURRENT_PROJECT_STATE", "top_k": 10}
        request |= {"scope": "PROJECT", "project_id": PROJECT, "max_bytes": 200_000}
        return Call("search", (query,), {}, ["search", query], request)

    def typo(self) -> Call:
        query = next(self._questions)
        word = max(query.split(), key=len)
        return self.search(query.replace(word, word[:2] + word[3:]))

    def long_query(self) -> Call:
        lines = [next(self._texts) for _ in range(LONG_QUERY_LINES)]
        return self.search("\n".join([*lines, next(self._questions)]))

    def filtered(self) -> Call:
        least = self._chance.randrange(90)
        where, call = {"n": {"gte": least, "lt": least + 10}}, self.search()
        return call._replace(
            options={"where": where},
            command=[*call.command, "--where", json.dumps(where)],
            request=call.request | {"where": where},
        )

    def end_user(self) -> Call:
        call = self.search()
        del call.request["project_id"]
        call.request["intent_class"] = "USER_PREFERENCE_OR_DURABLE_FACT"
        return call._replace(
            options={"scope": capsa.Scope.user(END_USER)},
            command=[*call.command, "--end-user", END_USER],
            request=call.request | {"scope": "GLOBAL_USER", "user_id": END_USER},
        )

    def reranked(self) -> Call:
        query = next(self._questions)
        return Call("search", (query,), {"rerank": True}, ["search", query, "--rerank"])

    def recall(self) -> Call:
        prompt = next(self._questions)
        return Call("recall", (prompt,), {}, ["recall", prompt])

    def add(self) -> Call:
        text = next(self._texts)
        request = {"scope": "PROJECT", "project_id": PROJECT, "fact": text}
        request |= {
            "memory_type": "PROJECT_LEARNED_FACT",
            "source_provenance": {"source_class": "user", "source_ref": "chat"},
            "freshness_policy": {"kind": "manual"},
            "idempotency_key": digest(text),
        }
        return Call("add", (text,), {}, ["add", "--", text], request, "memory_store")

    def sync(self) -> Call:
        return Call("sync", (), {"approve": True}, ["sync", "--approve"])

    def sync_new_item(self) -> Call:
        with (self.root / "notes" / "0.md").open("a") as note:
            note.write(f"- {next(self._texts)}\n")
        return self.sync()

    def share(self) -> Call:
        memory_id = next(self._unshared)
        return Call("share", (memory_id,), {}, ["share", memory_id])

    def scan(self) -> Call:
        return Call("scan", (), {}, ["review", "--scan", "--list"])


FEATURES: dict[str, Callable[[Site], Call]] = {
    "plain search": Site.search,
    "search with a typo": Site.typo,
    "search with a long query": Site.long_query,
    "search with a filter": Site.filtered,
    "search of an end user": Site.end_user,
    "search with the reranker": Site.reranked,
    "recall": Site.recall,
    "add, with its check for updates": Site.add,
    "sync, nothing new": Site.sync,
    "sync, one new item": Site.sync_new_item,
    "share one fact": Site.share,
    "scan for updates": Site.scan,
}


@contextmanager
def interfaces(site: Site) -> Iterator[dict[str, Callable[[Call], object]]]:
    program = [sys.executable, "-m", "capsa", "--db", site.db]
    with ExitStack() as stack:
        stack.enter_context(chdir(site.root))
        memory, loop = map(stack.enter_context, (capsa.open(site.db), asyncio.Runner()))
        opened = AsyncExitStack()
        awaited = loop.run(opened.enter_async_context(capsa.open_async(site.db)))
        stack.callback(lambda: loop.run(opened.aclose()))
        serve = [*program, "serve", "--any-end-user", "--write-profile", PROFILE]
        server = stack.enter_context(connected(serve))
        post = stack.enter_context(posting(stack.enter_context(served(site.db)), site.token))

        def checked(answer: dict[str, Any]) -> None:
            if answer["status"] not in ("OK", "DUPLICATE") or not answer["results"]:
                raise RuntimeError(f"The call failed: {answer}")

        def over_mcp(call: Call) -> None:
            tool = {"name": call.tool, "arguments": {"request": call.request}}
            checked(server.ask("tools/call", **tool)["structuredContent"])

        sides = (
            lambda call: getattr(memory, call.method)(*call.arguments, **call.options),
            lambda call: loop.run(getattr(awaited, call.method)(*call.arguments, **call.options)),
            over_mcp,
            lambda call: checked(post(f"/v1/{call.tool}", call.request)),
            lambda call: subprocess.run([*program, *call.command], check=True, capture_output=True),
        )
        yield dict(zip(INTERFACES, sides, strict=True))


def milliseconds(send: Callable[[Call], object], new_call: Callable[[], Call]) -> float:
    def timings(count: int) -> list[float]:
        seconds: list[float] = []
        while len(seconds) < count and sum(seconds) < MOST_SECONDS:
            call, started = new_call(), time.perf_counter()
            send(call)
            seconds.append(time.perf_counter() - started)
        return seconds

    first = timings(WARM_UP)
    # Warming up makes no difference to a call as slow as that.
    return 1000 * (first[0] if first[0] > 5 * MOST_SECONDS else median(timings(MOST_CALLS)))


def measure(site: Site, features: list[str]) -> Iterator[tuple[str, str, float]]:
    with interfaces(site) as sides:
        for feature in features:
            new_call = partial(FEATURES[feature], site)
            for interface in new_call().interfaces:
                yield feature, interface, milliseconds(sides[interface], new_call)


def new_schema(address: str, size: int) -> str:
    from benchmarks.postgres_hybrid import connect, in_schema

    with connect(address) as connection:
        connection.execute(f"DROP SCHEMA IF EXISTS capsa_features_{size:d} CASCADE")
    return in_schema(address, f"capsa_features_{size:d}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--db", help="a PostgreSQL server; by default, SQLite")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--sizes", type=size_list, default=(1000, 100_000))
    parser.add_argument("--only", type=word_list, default=("",), help="the starts of features")
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = str(ROOT)
    # Without cached bytecode, every command would compile its source again, which no user's does.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    texts = read_lines(options.sentences)
    questions = [*{json.loads(line)["text"]: None for line in read_lines(options.questions)}]
    random.Random(0).shuffle(questions)
    model = load_encoder(options.model, None, no_progress)
    encoder = CachedEncoder(model, cache_directory() / "eval")
    features = [name for name in FEATURES if name.startswith(options.only)]
    cells = {name: {interface: [] for interface in INTERFACES} for name in features}
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            (root := Path(folder).resolve() / "repository").mkdir()
            db = new_schema(options.db, size) if options.db else f"{folder}/memory.db"
            site = Site(root, db, texts, questions)
            site.build(size, encoder)
            for feature, interface, taken in measure(site, features):
                print(f"{size:,}: {feature}: {interface}: {taken:.1f}", file=sys.stderr)
                cells[feature][interface].append(f"{taken:,.{int(taken < 20)}f}")
    print(f"| Feature | {' | '.join(INTERFACES)} |\n|{'---|' * (1 + len(INTERFACES))}")
    for feature, row in cells.items():
        print(f"| {feature} | {' | '.join(map(' → '.join, row.values()))} |")


if __name__ == "__main__":
    main()
