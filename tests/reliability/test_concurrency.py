"""Many callers at once lose nothing, see no lock error, and never see part of a write."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event

import apsw
import pytest

import capsa
from capsa.records.facts import drafts, updates
from capsa.records.facts.lookup import locate
from capsa.store.sqlite import connections
from capsa.store.sqlite import database as sqlite
from tests.capsules.support import make
from tests.reliability import interleaving, sized, stress_only
from tests.reliability.interleaving import UPDATES, WRITES, before_its_write
from tests.reliability.processes import Remote
from tests.reliability.workload import Caller, Worker, audit, prepare
from tests.support import SHOP, WordEncoder, refused, texts

CALLERS = 8
both_stores = pytest.mark.both_stores


def log_bytes(db):
    with suppress(FileNotFoundError):
        return Path(f"{db}-wal").stat().st_size if isinstance(db, Path) else 0
    return 0


@both_stores
def test_processes_work_beside_compaction_and_backup(db, tmp_path):
    count, copy = sized(640, 20_000), tmp_path / "copy.db"
    with ExitStack() as stack:
        upkeep, *workers = (stack.enter_context(Remote(Worker, db)) for _ in range(CALLERS + 1))
        memory = stack.enter_context(capsa.open(db, model=WordEncoder()))
        contested = prepare(memory)
        for worker in (upkeep, *workers):
            worker.open()
        for number, worker in enumerate(workers):
            worker.begin("work", contested, number, count // CALLERS)
        largest_log = rounds = 0

        def watch_log(until):
            nonlocal largest_log
            while not until():
                largest_log = max(largest_log, log_bytes(db))
                time.sleep(0.02)

        def are_done():
            return all(worker.is_done() for worker in workers)

        while not (rounds and are_done()):
            for job in [("compact",), *[("back_up", copy)] * isinstance(db, Path)]:
                upkeep.begin(*job)
                watch_log(upkeep.is_done)
                upkeep.result()
            rounds += 1
            # Compaction empties the log, so the log needs time to grow between runs.
            resume = time.monotonic() + sized(0.3, 10)
            watch_log(lambda resume=resume: are_done() or time.monotonic() > resume)

        receipts = [worker.result() for worker in workers]
        audit(memory, contested, receipts)
        scope = capsa.Scope.project("p0")
        for worker in workers:
            assert (
                worker.search("note 2x40", scope) == memory.search("note 2x40", scope=scope).results
            )
    assert largest_log < 4 * sqlite.MAX_LOG_BYTES
    if isinstance(db, Path):
        with capsa.open(copy, model=WordEncoder()) as backup:
            assert backup.doctor().status == "OK"
    print(
        f"\n{count} operations, {rounds} rounds of upkeep, largest log {largest_log / 2**20:.1f} "
        f"MiB; races: {sum(len(r.won) for r in receipts)} won, {sum(r.lost for r in receipts)} lost"
    )


@both_stores
def test_threads_share_one_memory(memory):
    contested = prepare(memory)
    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [Caller(memory, contested, number) for number in range(CALLERS)]
        running = [pool.submit(caller.run, sized(40, 250)) for caller in callers]
        memory.compact(older_than="0s")
    audit(memory, contested, [future.result() for future in running])


@pytest.mark.parametrize("write", WRITES)
@both_stores
def test_a_write_is_unseen_until_it_is_whole(memory, db, write):
    interleaving.check_unseen_until_whole(memory, db, write)


@pytest.mark.parametrize(("slower", "quicker"), list(itertools.product(UPDATES, repeat=2)))
@both_stores
def test_of_two_updates_from_one_revision_one_wins(memory, db, slower, quicker):
    interleaving.check_one_winner(memory, db, slower, quicker)


@pytest.mark.parametrize(
    ("text", "status"), [("deploy from main", "DUPLICATE"), ("deploy from a tag", "CONTRADICTION")]
)
@both_stores
def test_a_new_fact_is_compared_with_one_that_overtook_it(memory, db, text, status):
    memory.add("the scope exists", scope=SHOP)
    about = {"scope": SHOP, "subject": "deploys"}
    with (
        capsa.open(db, model=WordEncoder()) as rival,
        before_its_write(memory, lambda: rival.add("deploy from main", **about)),
    ):
        assert memory.add(text, **about).status == status
    assert texts(memory.search("deploy", scope=SHOP, mode="keyword")) == ["deploy from main"]


@both_stores
def test_an_update_does_not_bring_back_what_was_forgotten_meanwhile(memory, db):
    fact = memory.add("deploy from main", scope=SHOP).record.id
    with (
        capsa.open(db, model=WordEncoder()) as rival,
        before_its_write(memory, lambda: rival.forget(fact)),
        refused("NOT_FOUND"),
    ):
        memory.reverify(fact)
    assert memory.scopes() == []


@both_stores
def test_no_read_waits_for_a_writer(memory, db):
    fact = memory.add("deploy from main", scope=SHOP).record.id
    make(memory.capsules)

    def read_everything():
        with capsa.open(db, model=WordEncoder()) as newcomer:
            for reader in (memory, newcomer):
                assert all(interleaving.view(reader))
                assert reader.show(fact).results and reader.capsules.show("one").events
                assert reader.status(scope=SHOP).status == reader.brief(scope=SHOP).status == "OK"

    with ThreadPoolExecutor(1) as pool, memory.context.database.write():
        pool.submit(read_everything).result(timeout=60)


def test_the_log_stays_bounded_while_readers_overlap(memory, db, monkeypatch):
    """Left to itself, SQLite starts the log over only at a moment when nobody reads it."""
    limit = 2**20
    monkeypatch.setattr(sqlite, "MAX_LOG_BYTES", limit)
    stop, is_reading = Event(), Event()

    def read_in_relay():
        held = ExitStack()
        while not stop.wait(0.002):
            with held:
                held = ExitStack()
                held.enter_context(reader.context.database.read())
            is_reading.set()
        held.close()

    sizes = []
    with (
        capsa.open(db, model=WordEncoder()) as reader,
        capsa.open(db, model=WordEncoder()) as writer,
        ThreadPoolExecutor(1) as pool,
    ):
        reading = pool.submit(read_in_relay)
        try:
            assert is_reading.wait(60)
            for number in range(120):
                writer.add(f"note {number}", scope=SHOP)
                sizes.append(log_bytes(db))
        finally:
            stop.set()
    reading.result()
    assert limit / 2 < max(sizes) < 3 * limit


def test_a_backup_finishes_while_forget_looks_into_it(memory, db, monkeypatch):
    """`forget` opens every copy of the store, unfinished ones too."""
    open_file, onlookers = connections.open_file, ExitStack()

    def look_in(cursor, statement, parameters):
        if "journal_mode" in statement:
            onlooker = onlookers.enter_context(closing(apsw.Connection(cursor.connection.filename)))
            with suppress(apsw.BusyError):
                onlooker.execute("SELECT count(*) FROM facts").fetchall()
            monkeypatch.setattr(connections, "open_file", open_file)
        return True

    def open_watched(path):
        connection = open_file(path)
        connection.exec_trace = look_in
        return connection

    memory.add("deploy from main", scope=SHOP)
    monkeypatch.setattr(connections, "open_file", open_watched)
    with onlookers:
        assert memory.backup().status == "OK"
    assert connections.open_file is open_file


def compact_around(db, clock, action):
    """Two scopes have records due; `action` comes after the first scope's batch."""
    waiting = [action]

    def progress(task, done, total):
        if task == "Compacting" and waiting:
            waiting.pop()()

    with capsa.open(db, model=WordEncoder(), clock=clock, progress=progress) as upkeep:
        upkeep.compact(older_than="0s")
    assert not waiting


@pytest.fixture
def first_due(memory):
    memory.retire(memory.add("first in line", scope=capsa.Scope.user()).record.id)


def test_compaction_leaves_a_record_that_a_restore_brought_back(memory, db, clock, first_due):
    fact = memory.add("deploy from main", scope=SHOP).record.id
    backup = memory.backup().path
    memory.retire(fact)
    compact_around(db, clock, lambda: memory.restore(backup))
    assert memory.find(fact).lifecycle_state == "VALIDATED_CURRENT"
    assert texts(memory.search("deploy", scope=SHOP, mode="semantic")) == ["deploy from main"]


@both_stores
def test_compaction_leaves_a_capsule_that_is_no_longer_archived(memory, db, clock, first_due):
    make(memory.capsules)
    memory.capsules.archive("one", "done with")
    compact_around(db, clock, lambda: memory.capsules.deprecate("one", "keep it in sight"))
    found = memory.search("deploy", scope=SHOP, mode="semantic", history=True)
    assert (len(found.results), found.degradation) == (1, None)


@both_stores
def test_compaction_does_not_bring_back_a_forgotten_scope(memory, db, clock, first_due):
    memory.retire(memory.add("deploy from main", scope=SHOP).record.id)
    compact_around(db, clock, lambda: memory.forget(scope=SHOP))
    assert memory.scopes() == [capsa.Scope.user()]


@stress_only
def test_facts_are_stored_during_the_compaction_of_50000_rows(db):
    with Remote(Worker, db) as upkeep, capsa.open(db, model=WordEncoder()) as memory:
        # Retiring a fact adds a revision, so each gives two rows.
        added = memory.add_many([f"old{number}" for number in range(25_000)], scope=SHOP)
        rows = [locate(memory.context, memory_id)[1] for _, memory_id in added]
        batch = [(row, drafts.Change.of(row, "REVOKE")) for row in rows]
        updates.update_many(memory.context, SHOP, batch)
        upkeep.open()
        upkeep.begin("compact")
        stored, midway = [], 0
        while not upkeep.is_done(0.02):
            stored.append(memory.add(f"new {len(stored)}", scope=SHOP).record.id)
            first, last = (
                memory.find(row.memory_id).lifecycle_state for row in (rows[0], rows[-1])
            )
            midway += first != last
        assert upkeep.result() == 50_000
        assert midway, "no write got in between two batches"
        listed = memory.list_facts(scope=SHOP, limit=None).results
        assert [fact.id for fact in reversed(listed)] == stored
        assert memory.doctor().status == "OK"
    print(f"\n{len(stored)} facts stored during the compaction, none refused")
