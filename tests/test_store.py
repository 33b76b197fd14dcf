"""The store's file: how it is made, shared, migrated and refused."""

import os
import shutil
import stat
import subprocess
import sys
from contextlib import closing

import apsw
import pytest

from capsa.store import backend, migrations
from capsa.store.sqlite import backups
from capsa.store.sqlite.database import SqliteDatabase
from capsa.store.tables import facts
from tests.stores import step
from tests.support import refused

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes and renames")


def opened(path):
    return closing(SqliteDatabase(path))


def run_sql(path, sql):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(sql).fetchall()


def save(database, name):
    with database.write() as tx:
        tx.rows("INSERT INTO settings VALUES (?, '')", (name,))


def saved(database):
    with database.read() as tx:
        return [name for (name,) in tx.rows("SELECT name FROM settings ORDER BY name")]


def files_of(path):
    """Shared memory is left out: it is an index of the log, which any reader rebuilds."""
    files = path.parent.glob(f"{path.name}*")
    return {file.name: file.read_bytes() for file in files if not file.name.endswith("-shm")}


@pytest.fixture
def add_migration(monkeypatch):
    def add(*steps):
        monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, *map(step, steps)))

    return add


def test_a_new_store_is_durable_and_marked_as_capsas(db):
    with opened(db) as database, database.read() as tx:
        names = ("journal_mode", "synchronous", "auto_vacuum", "application_id", "user_version")
        settings = [tx.value(f"PRAGMA {name}") for name in names]
    assert settings == ["wal", 2, 2, migrations.APPLICATION_ID, len(migrations.MIGRATIONS)]


@posix
@pytest.mark.parametrize("touched_first", [False, True])
def test_the_file_and_its_logs_are_private(db, touched_first):
    if touched_first:
        db.touch(0o666)
    with opened(db) as database:
        save(database, "a")
        modes = [stat.S_IMODE(file.stat().st_mode) for file in db.parent.glob("memory.db*")]
    assert modes == [0o600] * 4


def test_an_empty_database_from_another_tool_can_still_give_space_back(db):
    run_sql(db, "CREATE TABLE t (x); DROP TABLE t")
    with opened(db) as database, database.read() as tx:
        assert tx.value("PRAGMA auto_vacuum") == 2


def test_processes_that_create_one_store_at_once_all_succeed(tmp_path):
    script = """
import sys
from pathlib import Path
from capsa.store.sqlite.database import SqliteDatabase
print(flush=True)
for line in sys.stdin:
    database = SqliteDatabase(Path(line.strip()))
    for number in range(5):
        with database.write() as tx:
            tx.rows("INSERT INTO settings VALUES (?, '')", (f"{sys.argv[1]} {number}",))
    database.close()
    print(flush=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen([sys.executable, "-c", script, name], **pipes) for name in "abcd"]
    paths = [tmp_path / f"new{number}" / "memory.db" for number in range(10)]
    for path in paths:
        assert [worker.stdout.readline() for worker in workers] == ["\n"] * 4
        for worker in workers:
            worker.stdin.write(f"{path}\n")
    for worker in workers:
        worker.communicate()
    assert [worker.returncode for worker in workers] == [0] * 4
    for path in paths:
        with opened(path) as database:
            assert len(saved(database)) == 20
        assert not backups.known(path)


def test_a_failed_write_leaves_nothing_and_keeps_its_own_error(db):
    with opened(db) as database:
        with pytest.raises(BrokenPipeError), database.write() as tx:
            tx.rows("INSERT INTO settings VALUES ('lost', '')")
            raise BrokenPipeError
        save(database, "kept")
        assert saved(database) == ["kept"]


def test_a_reader_keeps_its_snapshot_and_holds_no_writer_up(db):
    with opened(db) as first, opened(db) as second, first.read() as tx:
        save(second, "later")
        assert tx.value("SELECT count(*) FROM settings") == 0
        assert saved(first) == ["later"]


def test_a_lock_that_is_never_released_is_a_retryable_refusal(db, monkeypatch):
    monkeypatch.setattr(backend, "BUSY_SECONDS", 0.01)
    with (
        opened(db) as first,
        opened(db) as second,
        first.write(),
        refused("BACKEND_BUSY") as caught,
    ):
        save(second, "blocked")
    assert caught.value.retryable


def test_a_full_disk_is_named(db):
    with opened(db) as database:
        with refused("BACKEND_UNAVAILABLE") as caught, database.write() as tx:
            tx.rows("PRAGMA max_page_count = 1")
            tx.rows("INSERT INTO settings VALUES ('large', ?)", ("x" * 10**6,))
        assert "disk is full" in caught.value.message
        assert saved(database) == []


@posix
def test_no_write_is_acknowledged_into_a_deleted_file(db):
    with opened(db) as database:
        save(database, "a")
        db.unlink()
        with refused("BACKEND_UNAVAILABLE"):
            save(database, "b")


def test_migrations_run_in_order_once_after_a_backup(db, add_migration):
    with opened(db) as database:
        save(database, "a")
    before = len(migrations.MIGRATIONS)
    add_migration(*(f"UPDATE settings SET name = name || '{letter}'" for letter in "bc"))
    for _ in range(2):
        with opened(db) as database:
            assert saved(database) == ["abc"]
    (backup,) = backups.known(db)
    assert run_sql(backup, "SELECT name FROM settings; PRAGMA user_version") == [("a",), (before,)]
    assert run_sql(db, "PRAGMA user_version") == [(before + 2,)]


def test_a_failed_migration_changes_nothing(db, add_migration):
    with opened(db) as database:
        save(database, "a")
    before = db.read_bytes()
    add_migration("DELETE FROM settings", "DELETE FROM no_such_table")
    with pytest.raises(apsw.SQLError):
        SqliteDatabase(db)
    assert db.read_bytes() == before


def test_no_migration_runs_without_its_backup(db, add_migration):
    SqliteDatabase(db).close()
    before = db.read_bytes()
    backups.folder_of(db).write_text("a file where the folder should be")
    add_migration("CREATE TABLE later (x)")
    with opened(db) as database:
        assert saved(database) == []
        with refused("BACKEND_UNAVAILABLE"):
            save(database, "a")
    assert db.read_bytes() == before


def test_an_open_store_notices_a_newer_releases_migration(db):
    with opened(db) as database:
        run_sql(db, "PRAGMA user_version = 999")
        with refused("SCHEMA_MISMATCH"):
            save(database, "a")


def newer_release(path):
    SqliteDatabase(path).close()
    run_sql(path, "PRAGMA user_version = 999")


def crashed_program(path):
    """Another program's file, whose last write is still in its log."""
    live = path.with_name("live.db")
    with closing(apsw.Connection(str(live))) as connection:
        connection.execute("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)").fetchall()
        for suffix in ("", "-wal"):
            shutil.copy(f"{live}{suffix}", f"{path}{suffix}")


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (newer_release, "SCHEMA_MISMATCH"),
        (crashed_program, "SCHEMA_MISMATCH"),
        (lambda path: run_sql(path, "CREATE TABLE facts (x)"), "SCHEMA_MISMATCH"),
        (lambda path: run_sql(path, "PRAGMA application_id = 7"), "SCHEMA_MISMATCH"),
        (lambda p: run_sql(p, "PRAGMA journal_mode = WAL; CREATE TABLE t (x)"), "SCHEMA_MISMATCH"),
        (lambda path: path.write_text("notes, not a database\n" * 100), "BACKEND_CORRUPT"),
        (lambda path: path.write_text("x"), "BACKEND_CORRUPT"),
    ],
)
def test_a_file_that_is_not_ours_to_open_is_refused_untouched(db, make, code):
    make(db)
    db.chmod(0o644)
    before = files_of(db), db.stat().st_mode
    with refused(code):
        SqliteDatabase(db)
    assert (files_of(db), db.stat().st_mode) == before


def test_a_folder_is_refused(tmp_path):
    with refused("BACKEND_UNAVAILABLE"):
        SqliteDatabase(tmp_path)


def test_a_statement_that_could_use_a_partial_index_is_compiled_once(tmp_path):
    with opened(tmp_path / "memory.db") as database, database.read() as tx:
        compiled = []
        # SQLite asks this only while it compiles.
        tx._connection.authorizer = lambda *asked: compiled.append(asked) or apsw.SQLITE_OK
        facts.current_on_subjects(tx, 1, [1])
        assert compiled
        compiled.clear()
        facts.current_on_subjects(tx, 2, [2])
        assert not compiled
