"""Time the first opening of a store that an earlier release wrote, which migrates it.

python -m benchmarks.migration SENTENCES COMMIT [--facts N] [--db ADDRESS]

COMMIT is that release in this repository. A hash of each text stands in for the model.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import capsa
from benchmarks.growth.texts import DIMENSIONS, HashEncoder, texts
from benchmarks.speed.workspace import ROOT

SCOPE = capsa.Scope.project("bench")
# Run by the earlier release, which may not have this folder's modules.
WRITER = f"""
import hashlib, itertools, sys, numpy as np, capsa

class Hashes(capsa.Encoder):
    name, revision = "hash", "1"

    def encode(self, texts):
        digests = b"".join(hashlib.shake_128(t.encode()).digest({DIMENSIONS}) for t in texts)
        rows = np.frombuffer(digests, np.int8).reshape(len(texts), -1).astype(np.float32)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

with capsa.open(sys.argv[1], model=Hashes()) as memory:
    while batch := [line.strip() for line in itertools.islice(sys.stdin, 50_000)]:
        memory.add_many(batch, scope=capsa.Scope.project("bench"))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("commit")
    parser.add_argument("--facts", type=int, default=1_000_000)
    parser.add_argument("--db", help="an empty store, such as a schema on PostgreSQL")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as lines:
        db = options.db or f"{folder}/memory.db"
        release = subprocess.check_output(["git", "archive", options.commit, "capsa"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=release, cwd=folder, check=True)
        for last in islice(texts(options.sentences, 1, 0), options.facts):
            print(last, file=lines)
        lines.seek(0)
        subprocess.run([sys.executable, "-c", WRITER, db], stdin=lines, cwd=folder, check=True)
        started = time.perf_counter()
        with capsa.open(db, model=HashEncoder()) as memory:
            seconds = time.perf_counter() - started
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            (held,) = memory.status(scope=SCOPE).scopes
            found = memory.search(last, scope=SCOPE).results[0].text
    if held.with_vectors != options.facts or found.split() != last.split():
        raise SystemExit("The migrated store is not whole.")
    print(f"{options.facts:,} facts: {seconds:.1f} s, and at most {megabytes:,.0f} MB of memory")


if __name__ == "__main__":
    main()
