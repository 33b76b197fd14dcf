"""What survives when a process is killed."""

import os
import subprocess
import sys

import pytest

import capsa
from tests.admin.support import sql

# Forks a writer 20 times, which is far quicker than starting one, and kills each at work.
KILLER = """
import itertools, os, signal, sys, time
import capsa, capsa.memory
from tests.support import SHOP, WordEncoder

with capsa.open(sys.argv[1], model=WordEncoder()) as memory:
    memory.add("first", scope=SHOP)
for run in range(20):
    started, announce = os.pipe()
    if (child := os.fork()) == 0:
        memory = capsa.open(sys.argv[1], model=WordEncoder())
        for batch in itertools.count():
            lines = [f"run {run} batch {batch} line {line}" for line in range(10)]
            memory.add_many(lines, scope=SHOP)
            os.write(1, "".join(f"{line}\\n" for line in lines).encode())
            os.write(announce, b".")
    os.close(announce)
    assert os.read(started, 1)
    time.sleep(run / 1000)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_acknowledged_writes_survive_twenty_kills_and_indexes_agree(db, encoder):
    command = [sys.executable, "-c", KILLER, db]
    acknowledged = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert len(acknowledged.splitlines()) >= 200
    stored = {text for (text,) in sql(db, "SELECT text FROM documents")}
    assert set(acknowledged.splitlines()) <= stored
    assert len(stored) % 10 == 1
    with capsa.open(db, model=encoder) as memory:
        assert memory.doctor().faults == []
