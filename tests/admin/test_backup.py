"""Backups, and restoring them."""

import os
import stat
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import capsa
from capsa import Authority, Scope
from capsa.admin.backup import restore
from capsa.records.kind import KINDS
from capsa.store import migrations
from capsa.store.sqlite import backups
from tests.admin.support import DAMAGE, contents, each_damage, sql
from tests.admin.test_kinds import populate, row_counts
from tests.stores import step
from tests.support import SHOP, refused, texts


def facts_in(path):
    return {text for (text,) in sql(path, "SELECT text FROM documents")}


def found(memory, query="we use", scope=SHOP):
    # Searching again and again makes a process keep the vectors in memory.
    return [set(texts(memory.search(query, scope=scope))) for _ in range(4)][-1]


@pytest.fixture
def saved(memory, tmp_path):
    first = memory.add("we use npm", scope=SHOP, tags=["js"], source="wiki", idempotency_key="k")
    memory.replace(first.record.id, "we use pnpm")
    return memory.backup(tmp_path / "safe" / "copy.db").path


def test_a_backup_is_one_private_file_with_everything(saved, db):
    assert list(saved.parent.iterdir()) == [saved]
    assert os.name != "posix" or stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert sql(saved, "PRAGMA journal_mode") == [("delete",)]
    assert contents(saved) == contents(db)


def test_backups_during_writes_hold_every_write_acknowledged_before(memory, db, encoder):
    written, stop = [], threading.Event()

    def write():
        with capsa.open(db, model=encoder) as writer:
            while not stop.is_set():
                written.append(writer.add(f"fact {len(written)}", scope=SHOP).record.text)

    copies = []
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        try:
            while len(copies) < 3 or not (len(written) > 20 or writing.done()):
                copies.append((set(written), memory.backup().path))
        finally:
            stop.set()
        writing.result()
    for before, path in copies[-3:]:
        assert before <= facts_in(path)
        with capsa.open(path, model=encoder) as copy:
            assert copy.doctor().faults == []


def test_a_backup_can_be_read_unchanged_and_becomes_a_store_when_written(saved, encoder):
    before = saved.read_bytes()
    with capsa.open(saved, model=encoder) as copy:
        assert (found(copy), copy.doctor().faults) == ({"we use pnpm"}, [])
    assert saved.read_bytes() == before
    with capsa.open(saved, model=encoder) as copy:
        copy.add("we use git", scope=SHOP)
    assert sql(saved, "PRAGMA journal_mode") == [("wal",)]


def test_a_backup_never_replaces_anything_but_a_backup(memory, saved, db, tmp_path):
    notes, other = tmp_path / "notes.txt", tmp_path / "other.db"
    notes.write_text("mine")
    capsa.open(other).close()
    with refused("ALREADY_EXISTS"):
        memory.backup(saved)
    for path in (notes, other):
        with refused("ALREADY_EXISTS"):
            memory.backup(path, overwrite=True)
    for path in (db, f"{db}-wal", notes / "copy.db"):
        with refused("INVALID_FILE"):
            memory.backup(path, overwrite=True)
    assert notes.read_text() == "mine"
    memory.add("we use git", scope=SHOP)
    assert "we use git" in facts_in(memory.backup(saved, overwrite=True).path)
    assert memory.backup(saved.parent).path.parent == saved.parent
    assert len(memory.backups().backups) == 2


def test_a_copy_that_fails_its_check_replaces_nothing(memory, saved, db):
    memory.close()
    DAMAGE["a table's page"](db)
    before = saved.read_bytes()
    with capsa.open(db) as damaged, refused("BACKEND_CORRUPT"):
        damaged.backup(saved, overwrite=True)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


def test_restore_keeps_the_store_that_it_replaces(memory, saved, db):
    old, untouched = contents(db), saved.read_bytes()
    memory.add("we use git", scope=SHOP)
    new = contents(db)
    report = memory.restore(saved)
    assert (contents(db), report.records["fact"]) == (old, 2)
    assert saved.read_bytes() == untouched
    assert sql(db, "PRAGMA journal_mode") == [("wal",)]
    memory.restore(report.previous)
    assert contents(db) == new
    assert memory.doctor().faults == []


def test_a_running_server_follows_a_restore(memory, saved, db, encoder):
    blog, wiki = Scope.project("blog"), Scope.project("wiki")
    with capsa.open(db, model=encoder) as server:
        for round_ in range(2):
            server.add("we use git", scope=SHOP)
            server.add("we use hugo", scope=blog)
            assert (len(found(server)), found(server, scope=blog)) == (2, {"we use hugo"})
            ((highest,),) = sql(db, "SELECT max(id) FROM documents")
            memory.restore(saved)
            # Enough writes for the sequences to pass those that the server remembers.
            later = {f"we use tool {round_} {number}" for number in range(3)}
            for text in later:
                memory.add(text, scope=SHOP)
                memory.add(text, scope=wiki)
            assert found(server) == {"we use pnpm", *later}
            assert (found(server, scope=wiki), found(server, scope=blog)) == (later, set())
            assert sql(db, "SELECT min(id) FROM documents WHERE id > 2") == [(highest + 1,)]
            memory.restore(saved)


def test_no_write_falls_between_the_kept_store_and_the_restore(memory, saved, db, monkeypatch):
    copy, outcomes = backups.copy, []

    def copy_then_write(source, target):
        copy(source, target)
        if source == db:
            with refused("BACKEND_BUSY") as caught:
                memory.add("would be lost", scope=SHOP)
            outcomes.append(caught.value.retryable)

    monkeypatch.setattr("capsa.store.backend.BUSY_SECONDS", 0.01)
    monkeypatch.setattr(backups, "copy", copy_then_write)
    memory.restore(saved)
    assert outcomes == [True]


@each_damage
def test_a_damaged_store_is_replaced_and_kept(memory, saved, db, damage):
    memory.close()
    damage(db)
    broken = db.read_bytes()
    report = restore(db, saved)
    # A copy made through SQLite has its own header.
    assert report.previous.read_bytes()[100:] == broken[100:]
    assert contents(db) == contents(saved)


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot rename an open file")
def test_a_running_server_moves_to_the_file_that_replaces_a_damaged_one(memory, saved, db):
    memory.add("we use git", scope=SHOP)
    assert len(found(memory)) == 2
    memory.context.database.empty_log()
    DAMAGE["the header"](db)
    assert "damaged" in restore(db, saved).previous.name
    memory.add("we use make", scope=SHOP)
    assert found(memory) == {"we use pnpm", "we use make"}
    memory.close()
    assert facts_in(db) == {"we use npm", "we use pnpm", "we use make"}


def test_restore_onto_a_new_machine(saved, tmp_path):
    store = tmp_path / "new" / "memory.db"
    assert restore(store, saved).previous is None
    assert contents(store) == contents(saved)
    assert backups.known(store) == [saved]


@pytest.mark.parametrize(
    "spoil",
    [
        *DAMAGE.values(),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text('{"text": "an export"}'),
        lambda path: sql(path, "PRAGMA application_id = 7"),
        lambda path: path.unlink(),
    ],
)
def test_a_bad_backup_changes_nothing(memory, saved, db, spoil):
    before = contents(db)
    spoil(saved)
    with refused("INVALID_FILE"):
        memory.restore(saved)
    assert contents(db) == before
    assert set(backups.known(db)) <= {saved}


def test_another_programs_database_is_not_restored_over(saved, tmp_path):
    theirs = tmp_path / "theirs.db"
    theirs.touch()
    sql(theirs, "CREATE TABLE t (x)")
    before = theirs.read_bytes()
    with refused("SCHEMA_MISMATCH"):
        restore(theirs, saved)
    assert theirs.read_bytes() == before


def test_restore_crosses_formats_in_both_directions(memory, saved, db, monkeypatch):
    memory.close()
    with monkeypatch.context() as newer:
        newer.setattr(
            migrations, "MIGRATIONS", (*migrations.MIGRATIONS, step("CREATE TABLE later (x)"))
        )
        restore(db, saved)
        assert sql(db, "SELECT count(*) FROM later") == [(0,)]
    kept = restore(db, saved).previous
    assert sql(db, "PRAGMA user_version") == [(len(migrations.MIGRATIONS),)]
    with refused("SCHEMA_MISMATCH"):
        restore(db, kept)


@pytest.mark.parametrize("authority", [{"profile": "repo-verifier"}, {"project_id": "shop"}])
def test_whole_store_work_is_the_unbound_owners(memory, saved, authority):
    caller = memory.acting_as(Authority(**authority))
    for action in (caller.backup, caller.backups, caller.doctor, lambda: caller.restore(saved)):
        with refused("WRITE_AUTHORIZATION_DENIED"):
            action()


def test_forget_names_and_deletes_only_backups_that_hold_the_text(memory, saved, db, tmp_path):
    memory.add("the vault word is zqx", scope=SHOP)
    automatic = memory.restore(saved).previous
    # Stored again, the same text has another id.
    fact = memory.add("the vault word is zqx", scope=SHOP).record
    named, adopted, broken = (memory.backup(tmp_path / name).path for name in "abc")
    with capsa.open(adopted) as store:
        store.add("its own fact", scope=SHOP)
    DAMAGE["the header"](broken)
    report = memory.forget(fact.id)
    assert set(report.backups) == {automatic, named}
    assert [str(adopted) in report.notes[0], str(broken) in report.notes[1]] == [True, True]
    report.backups.append(db)
    assert set(memory.delete_backups(report).backups_deleted) == {automatic, named}
    assert set(backups.known(db)) == {saved, adopted, broken}
    assert db.exists()


@pytest.mark.skipif(os.name != "posix", reason="needs to delete an open file")
def test_a_backup_moved_into_place_by_hand_is_read_afresh(memory, db, encoder, tmp_path):
    memory.add("deploys run on Monday", scope=SHOP)
    backup = memory.backup(tmp_path / "by-hand").path
    memory.add("deploys need a review", scope=SHOP)
    assert len(memory.search("deploys", scope=SHOP, mode="keyword").results) == 2
    backups.delete(db)
    backup.replace(db)
    with capsa.open(db, model=encoder) as other:
        # This takes the id that the warm process knows as the shop's second fact.
        other.add("another project's plan", scope=Scope.project("other"))
        other.add("lunch is at noon", scope=SHOP)
    assert texts(memory.search("deploys", scope=SHOP, mode="keyword")) == ["deploys run on Monday"]


def test_every_kind_and_table_is_backed_up_and_found_there(memory, db):
    populate(memory, SHOP)
    records = memory.forget(scope=SHOP, dry_run=True).records
    backup = memory.backup()
    assert backup.records == Counter(record.kind for record in records)
    assert row_counts(backup.path) == row_counts(db)
    # One that a capsule has consumed is not forgotten alone.
    alone = {record.kind: record.id for record in records if "zqx" not in record.text}
    assert alone.keys() == KINDS.keys()
    for its_id in alone.values():
        assert memory.forget(its_id, dry_run=True).backups == [backup.path]


def test_a_backup_from_before_a_kind_is_still_searched(memory):
    fact = memory.add("we use npm", scope=SHOP).record.id
    backup = memory.backup().path
    sql(backup, "DROP TABLE checkpoints; PRAGMA journal_mode = DELETE")
    assert memory.forget(fact).backups == [backup]
