"""Failed writes, reads and syncs, a full disk, power cuts and damaged files."""

import errno
import itertools
import os
import random
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from traceback import extract_tb

import apsw
import pytest

import capsa
from capsa.store.sqlite import connections
from tests.reliability.faulty_disk import after_power_cut, failing, recording
from tests.reliability.odd_values import some
from tests.reliability.operations import (
    OPERATIONS,
    Trial,
    contents,
    opened,
)
from tests.support import SHOP, refused, texts

pytestmark = [
    pytest.mark.usefixtures("stand_ins"),
    pytest.mark.skipif(os.name != "posix", reason="replaces POSIX system calls"),
]


@pytest.fixture(scope="module", params=OPERATIONS)
def trial(request, template, tmp_path_factory):
    return Trial(request.param, template, tmp_path_factory.mktemp("trial").resolve() / "store")


def attempt(trial):
    """Whether the operation was acknowledged, and its refusal."""
    acknowledged = []
    try:
        trial.run(lambda: acknowledged.append(True))
    except capsa.CapsaError as error:
        # SQLite takes a page that it cannot read for a damaged one, in a backup too.
        assert error.code.startswith("BACKEND_") or "is damaged" in error.message, error
        return bool(acknowledged), error
    return bool(acknowledged), None


@pytest.mark.parametrize(
    ("call", "error_number", "lasts", "long"),
    [
        ("pwrite", errno.EIO, False, None),
        ("pwrite", errno.ENOSPC, True, 15),
        ("pread", errno.EIO, False, 25),
    ],
    ids=["one write fails", "the disk fills", "one read fails"],
)
def test_a_failed_call_is_governed_and_all_or_nothing(trial, call, error_number, lasts, long):
    trial.reset()
    with failing(call, error_number, lambda number: False) as calls:
        attempt(trial)
    points = some(range(len(calls)), short=3, long=long)
    for point in points:
        trial.reset()
        with failing(call, error_number, point.__le__ if lasts else point.__eq__):
            acknowledged, error = attempt(trial)
        if error and lasts:
            assert error.retryable and "full" in error.message
        trial.check(acknowledged=acknowledged)
    print(f"{len(points)} faults")


def test_a_failed_sync_is_governed_and_all_or_nothing(trial):
    trial.reset()
    with recording() as steps:
        attempt(trial)
    points = some(range(sum(step.kind == "sync" for step in steps)), short=2)
    for point in points:
        trial.reset()
        acknowledged = []
        with recording(failing_sync=point), suppress(capsa.CapsaError):
            try:
                trial.run(partial(acknowledged.append, True))
            except apsw.IOError as error:
                # SQLite ignores a failure to tidy up on closing, but apsw passes this one on.
                assert "close" in [frame.name for frame in extract_tb(error.__traceback__)]
        trial.check(acknowledged=bool(acknowledged))
    print(f"{len(points)} faults")


def test_a_power_cut_keeps_what_was_acknowledged(trial):
    cut_the_power(trial)


def test_a_power_cut_shows_a_commit_that_was_not_synced(template, tmp_path, monkeypatch):
    monkeypatch.setitem(connections._PRAGMAS, "synchronous", "NORMAL")
    trial = Trial("add", template, tmp_path.resolve() / "store")
    with pytest.raises(AssertionError):
        cut_the_power(trial)


def cut_the_power(trial):
    trial.reset()
    own = [f"{trial.path}{suffix}" for suffix in ("", "-wal", "-journal", "-shm")]
    files = {own[0]: trial.path.read_bytes() if trial.path.exists() else b""}
    acknowledged_at = []
    with recording() as steps:
        trial.run(lambda: acknowledged_at.append(len(steps)))
    finished = shutil.copytree(trial.folder, trial.folder.with_name("finished"))
    # The most is at stake just before a sync.
    before_syncs = [at for at, step in enumerate(steps) if step.kind == "sync"] * 2
    anywhere = some(range(len(steps)), short=1, long=10)
    points = [*acknowledged_at, *some(before_syncs, short=2), *anywhere]
    for seed, point in enumerate(points):
        shutil.rmtree(trial.folder)
        shutil.copytree(finished, trial.folder)
        left = after_power_cut(files, steps[:point], random.Random(seed + 1))
        for name in own:
            Path(name).unlink(missing_ok=True)
            if name in left:
                Path(name).touch(0o600)
                Path(name).write_bytes(left[name])
        trial.check(acknowledged=point >= acknowledged_at[0])
    print(f"{len(points)} faults")


def test_a_process_goes_on_once_the_disk_has_room_again(db):
    with opened(db) as memory:
        memory.add("kept before", scope=SHOP)
        for _ in range(2):
            memory.search("kept", scope=SHOP)
        with failing("pwrite", errno.ENOSPC, lambda number: True):
            # So many that SQLite has to write pages out before the commit.
            many = [f"lost {number} {f'w{number}x ' * 250}" for number in range(500)]
            for batch in (["lost"], many):
                with refused("BACKEND_UNAVAILABLE") as caught:
                    memory.add_many(batch, scope=SHOP)
                assert "full" in caught.value.message
            assert texts(memory.search("kept lost", scope=SHOP)) == ["kept before"]
        memory.add("kept after", scope=SHOP)
        assert sorted(texts(memory.search("kept lost", scope=SHOP))) == [
            "kept after",
            "kept before",
        ]
        assert memory.doctor().faults == []


READS = [
    *[lambda memory: memory.search("standing fact", scope=SHOP, history=True)] * 2,
    lambda memory: memory.search("migrations", scope=SHOP, tags=["new"]),
    lambda memory: memory.list_facts(scope=SHOP),
    lambda memory: memory.capsules.show("one"),
    lambda memory: memory.brief(scope=SHOP),
    lambda memory: memory.status(),
    lambda memory: memory.export(),
]


def test_damage_anywhere_gives_only_refusals_and_is_not_made_worse(template, tmp_path):
    sound = (template / "memory.db").read_bytes()
    with opened(shutil.copy(template / "memory.db", tmp_path / "sound.db")) as memory:
        expected = contents(memory)
    pages = some(range(len(sound) // 4096), short=12)
    for page, fill in itertools.product(pages, (b"\0", b"\xa5")):
        path = tmp_path / f"damaged-{page}-{fill.hex()}.db"
        damaged = sound[: page * 4096] + fill * 4096 + sound[(page + 1) * 4096 :]
        path.touch(0o600)
        path.write_bytes(damaged)
        try:
            with opened(path) as memory:
                for read in READS:
                    with suppress(capsa.CapsaError):
                        read(memory)
                if not memory.doctor().faults:
                    assert contents(memory) == expected
        except capsa.CapsaError as error:
            assert error.code == "BACKEND_CORRUPT"
        assert path.read_bytes() == damaged
    print(f"{2 * len(pages)} damaged files")


def test_naming_the_stores_own_files_does_not_cost_it_its_locks(repository):
    """Without them, another process would delete the log, and later writes would go nowhere."""
    path = repository / "memory.db"
    other = (
        "import apsw, sys; c = apsw.Connection(sys.argv[1]); c.pragma('user_version'); c.close()"
    )
    with opened(path) as memory:
        memory.add("before")
        for name in ("memory.db", "memory.db-shm"):
            for read in (memory.import_files, memory.handoffs.load, memory.capsules.propagate):
                with pytest.raises(capsa.CapsaError):
                    read(repository / name)
            memory.add(f"It is all in {name}", source=name)
        subprocess.run([sys.executable, "-c", other, path], check=True)
        assert (repository / "memory.db-wal").exists()


def test_repair_does_not_adopt_a_text_that_changed_on_disk(template, tmp_path):
    path = tmp_path / "memory.db"
    path.touch(0o600)
    sound = (template / "memory.db").read_bytes()
    path.write_bytes(sound.replace(b"standing fact 3", b"standing fact 8"))
    with opened(path) as memory:
        (fault,) = memory.doctor(repair=True).faults
    assert "text has changed on disk" in fault.message and not fault.repairable
