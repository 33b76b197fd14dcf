"""What a long event log costs `record`: `python -m benchmarks.capsule_record [EVENTS]`."""

import statistics
import sys
import tempfile
import timeit
from itertools import count
from pathlib import Path

import capsa
from benchmarks.growth.stores import SCOPE
from benchmarks.growth.texts import HashEncoder
from capsa.records.capsules import decisions, writer
from capsa.records.capsules.requests import Application

ROUNDS = 20
# Each round records this often on the old capsule, and on one that has just been created.
REPEATS = 5
TEXTS = ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions")


def create(memory: capsa.Memory, name: str) -> str:
    texts = dict.fromkeys(TEXTS, "Run migrations before the deploy")
    kind = {"capsule_class": "pattern", "knowledge_kind": "rule"}
    return memory.capsules.create(scope=SCOPE, name=name, **kind, **texts).id


def fill(memory: capsa.Memory, capsule_id: str, events: int) -> None:
    """Record through the usual code, but in one transaction, to spare a sync for each event."""
    with writer.writing(memory.context, SCOPE) as book:
        for number in range(events):
            success = Application(outcome="success", result="ok", context_key=f"old {number}")
            decisions.record(book, book.get(capsule_id), success)


def main() -> None:
    events = int(sys.argv[1]) if sys.argv[1:] else 10_000
    contexts = map(str, count())
    with (
        tempfile.TemporaryDirectory() as folder,
        capsa.open(Path(folder, "memory.db"), model=HashEncoder(), root=folder) as memory,
    ):

        def cost(capsule_id: str) -> float:
            record = memory.capsules.record
            timer = timeit.Timer(
                lambda: record(capsule_id, "success", "ok", context_key=next(contexts))
            )
            return 1000 * statistics.median(timer.repeat(REPEATS, number=1))

        old = create(memory, "old")
        fill(memory, old, events)
        pairs = [(cost(create(memory, f"new {n}")), cost(old)) for n in range(ROUNDS)]
    new_ms, old_ms = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"record: {new_ms:.2f} ms on a new capsule, {old_ms:.2f} ms after {events:,} events "
        f"({old_ms / new_ms:.2f}x; the target is at most 2x)"
    )


if __name__ == "__main__":
    main()
