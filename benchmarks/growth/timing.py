"""Time one operation on a copy of a store."""

import gc
import os
import shutil
import statistics
import time
from collections.abc import Callable, Container
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import capsa
from benchmarks.growth.stores import SCOPE, STORE, Site

_MOST_REPEATS = 5
# No repeat starts once a figure has taken this long. One slow sync must not pass for growth.
_ENOUGH_SECONDS = {"constant": 0.5, "linear": 0.12}
# Capsa hashes a watched file again on every call until it is this old.
_SETTLING_SECONDS = 2


class Bench(Site):
    """What an operation works with."""

    # The store under test, and another opening of it, which does whatever is not timed.
    memory: capsa.Memory
    other: capsa.Memory
    # What the operation's `given` returned.
    given: Any
    _serial = count()

    def name(self, suffix: str = "") -> str:
        return f"new-{next(self._serial)}{suffix}"

    def file(self, suffix: str, lines: list[str] | None = None) -> Path:
        path = self.root / self.name(suffix)
        if lines:
            path.write_text("\n".join(lines), "utf-8")
        return path

    def query(self) -> str:
        """About eight words, and never the same twice."""
        return self.text().partition(" ")[2].encode()[:50].decode(errors="ignore")

    def call(self, tool: str, **request: Any) -> dict[str, Any]:
        answer = self.memory.call(tool, {**SCOPE.model_dump(exclude_none=True), **request})
        if answer["status"] == "BLOCKED":
            raise RuntimeError(f"{tool} was refused: {answer}")
        return answer

    @cached_property
    def fact(self) -> str:
        return self.other.search(self.query(), kinds=["fact"]).results[0].id

    @cached_property
    def capsule(self) -> str:
        return self.other.capsules.list_capsules(status=["active"])[0].id


class Operation(NamedTuple):
    name: str
    # How the work that was asked for grows with the store, or with the shape.
    job: Literal["constant", "linear"]
    run: Callable[[Bench], object]
    # Prepares each call, off the clock.
    given: Callable[[Bench], object] = lambda bench: None
    # Also time it straight after another opening of the store has added a fact.
    after_write: bool = False
    # It uses up what it works on, or takes long, so only its first call is timed.
    once: bool = False
    # The stores on which it takes too long for any run but a full one.
    slow_on: Container[str] = ()


class Times(NamedTuple):
    """Median seconds."""

    first: float
    warm: float | None = None
    after_write: float | None = None


def copy_project(source: Site, target: Site) -> None:
    shutil.rmtree(target.folder, ignore_errors=True)
    shutil.copytree(source.root, target.root)
    time.sleep(_SETTLING_SECONDS)


def copy_store(source: Site, target: Site) -> None:
    shutil.rmtree(target.folder / f"{STORE}.backups", ignore_errors=True)
    shutil.copy(source.folder / STORE, target.folder)
    # Or the first operation that syncs would wait for all of it.
    os.sync()


def measure(bench: Bench, operation: Operation, *, first_only: bool) -> Times:
    def median(call: Callable[[], object], *, after_write: bool = False) -> float:
        seconds: list[float] = []
        repeats = 1 if operation.once else _MOST_REPEATS
        while len(seconds) < repeats and sum(seconds) < _ENOUGH_SECONDS[operation.job]:
            bench.given = operation.given(bench)
            if after_write:
                bench.other.add(bench.text())
            start = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - start)
        return statistics.median(seconds)

    def first_call() -> None:
        with bench.open() as bench.memory:
            operation.run(bench)

    def warm_call() -> None:
        operation.run(bench)

    gc.collect()
    with bench.open() as bench.other:
        first = median(first_call)
        if operation.once or first_only:
            return Times(first)
        with bench.open() as bench.memory:
            # A process's second search is the one that loads the vectors.
            for _ in range(2):
                bench.given = operation.given(bench)
                warm_call()
            warm = median(warm_call)
            after = median(warm_call, after_write=True) if operation.after_write else None
    return Times(first, warm, after)
