"""A `Memory` is safe across fork, as under multiprocessing, gunicorn and Celery."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import capsa
from tests.reliability.processes import Remote
from tests.support import SHOP, WordEncoder, refused, texts

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


class Child:
    def __init__(self, memory):
        self.memory, self.close = memory, memory.close

    def add(self, *lines, scope=SHOP):
        return [self.memory.add(line, scope=scope).status for line in lines]

    def work(self, name, count):
        scope = capsa.Scope.project(name)
        for number in range(count):
            self.add(f"{name} note{number}", scope=scope)
            found = self.memory.search(f"note{number}", scope=scope, limit=1)
            assert texts(found) == [f"{name} note{number}"]
            assert self.memory.list_facts(scope=scope).total == number + 1


def stored(db, scope=SHOP):
    with capsa.open(db, model=WordEncoder()) as memory:
        assert memory.doctor().faults == []
        return set(texts(memory.list_facts(scope=scope, limit=None)))


@pytest.mark.both_stores
@pytest.mark.parametrize("opens_its_own", [True, False])
def test_a_child_writes_on_after_its_parent_has_closed(memory, db, opens_its_own):
    memory.add("from the parent", scope=SHOP)
    later = [f"later {number}" for number in range(5)]

    def start():
        return Child(capsa.open(db, model=WordEncoder()) if opens_its_own else memory)

    with Remote(start) as child:
        child.add("first")
        memory.close()
        assert child.add(*later) == ["OK"] * 5
        # Killed, so that closing cannot make up for anything.
        os.kill(child._process.pid, signal.SIGKILL)
    assert stored(db) == {"from the parent", "first", *later}


@pytest.mark.both_stores
def test_children_forked_from_busy_threads_each_get_their_own_answers(memory, db):
    stop, parent = threading.Event(), Child(memory)

    def keep_busy(name):
        rounds = 0
        while not stop.is_set():
            parent.work(f"{name}{(rounds := rounds + 1)}", 3)

    with ThreadPoolExecutor(2) as pool, ExitStack() as stack:
        busy = [pool.submit(keep_busy, name) for name in ("left", "right")]
        stack.callback(stop.set)
        children = [stack.enter_context(Remote(Child, memory)) for _ in range(4)]
        for number, child in enumerate(children):
            child.begin("work", f"child{number}", 10)
        for child in children:
            child.result()
    assert [thread.result() for thread in busy] == [None, None]
    assert len(stored(db, capsa.Scope.project("child3"))) == 10


def test_a_child_forked_inside_a_transaction_is_refused_and_harms_nothing(memory, db):
    memory.add("before", scope=SHOP)
    with (
        memory.context.database.write(),
        Remote(Child, memory) as child,
        refused("BACKEND_UNAVAILABLE"),
    ):
        child.add("from the child")
    memory.add("after", scope=SHOP)
    assert stored(db) == {"before", "after"}


def test_the_real_model_runs_in_a_child_which_then_exits_normally(db):
    script = """
import os, sys, capsa
memory = capsa.open()
memory.add("Deploys run from the release branch")
memory.search("how do we deploy?")
if (child := os.fork()) == 0:
    memory.add("Backups run nightly")
    print(memory.search("when is data saved?", mode="semantic").results[0].text)
    sys.exit()
sys.exit(os.waitpid(child, 0)[1])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=600)
    assert (done.returncode, done.stdout) == (0, b"Backups run nightly\n"), done.stderr
