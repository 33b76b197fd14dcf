"""Open a SQLite file, tell whose it is, and turn its failures into refusals."""

import errno
import random
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import apsw

from capsa.core.errors import CapsaError, Code, bad_file
from capsa.store import backend, migrations
from capsa.store.backend import BUSY_PAUSE

LOG_SUFFIXES = ("-wal", "-shm", "-journal", "-stamp")

CANNOT_WRITE = (apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError)
_PRAGMAS = {
    # In WAL mode, NORMAL can lose acknowledged commits in a power cut.
    "synchronous": "FULL",
    # On macOS a plain fsync leaves data in the drive's cache.
    "fullfsync": "ON",
    # Overwrite freed space, so that text which is later forgotten has left no copies behind.
    "secure_delete": "ON",
    # Keep statement journals and sort files, which hold users' text, off the disk.
    "temp_store": "MEMORY",
    # Shrink the log again after a large transaction.
    "journal_size_limit": 16 * 2**20,
}


def connect(path: Path) -> apsw.Connection:
    """A connection for working on a store. Closing it leaves the log, which may be another's."""
    connection = open_file(path)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    return configured(connection)


def configured(connection: apsw.Connection) -> apsw.Connection:
    try:
        connection.enable_load_extension(True)
        connection.load_extension(_vector_extension())
        connection.enable_load_extension(False)
        # Otherwise a statement that could use a partial index is compiled again for each call.
        connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        for name, setting in _PRAGMAS.items():
            connection.pragma(name, setting)
    except BaseException:
        connection.close()
        raise
    return connection


@cache
def _vector_extension() -> str:
    """Found without importing its package, which would import numpy."""
    spec = find_spec("sqlite_vec")
    assert spec is not None and spec.origin is not None
    return str(Path(spec.origin).with_name("vec0"))


def open_file(path: Path) -> apsw.Connection:
    try:
        connection = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    except UnicodeEncodeError as error:
        raise bad_file("SQLite needs a path that is valid UTF-8.") from error
    connection.set_busy_handler(wait_for_lock)
    return connection


def open_unshared(path: Path) -> apsw.Connection:
    """Reads without locks or shared memory, for which a full or read-only disk has no room."""
    how = "vfs=unix-none" if file_size(path, "-wal") else "immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    connection = apsw.Connection(f"{path.resolve().as_uri()}?{how}", flags=flags)
    connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    # This keeps the log's index in the process's own memory.
    connection.pragma("locking_mode", "EXCLUSIVE")
    return connection


@contextmanager
def inspecting(path: Path) -> Iterator[apsw.Connection]:
    """A connection that leaves the file as it is."""
    # A read-only connection would leave new log files behind.
    has_log = file_size(path, "-wal") > 0
    with closing(open_file(path)) as connection:
        # Closing would otherwise fold the log into the file.
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(has_log))
        try:
            connection.pragma("user_version")
        except CANNOT_WRITE:
            connection.close()
        else:
            yield connection
            return
    with closing(open_unshared(path)) as connection:
        yield connection


def format_of(path: Path) -> int:
    """The format of a Capsa store, or 0 for an empty file. Any other file is refused."""
    if file_size(path) == 1:
        # SQLite would take it for an empty file, and write over it.
        raise _not_a_store()
    with inspecting(path) as connection:
        try:
            application, version, objects = connection.execute(
                "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
                "FROM pragma_application_id, pragma_user_version"
            ).get
        except apsw.SQLError as error:
            # How SQLite reports a header whose schema format it does not know.
            raise _not_a_store() from error
    if application != migrations.APPLICATION_ID and (application or version or objects):
        raise CapsaError(
            Code.SCHEMA_MISMATCH,
            "That file is another program's database, not a Capsa store; it was left as it "
            "is. Name another path.",
        )
    return int(version)


def damage(path: Path) -> list[str]:
    """What SQLite finds wrong with the file's pages, tables and ordinary indexes."""
    with inspecting(path) as connection:
        # Without its module, the keyword index, which can be rebuilt, is left out of the check.
        connection.drop_modules(None)
        try:
            found = [line for (line,) in connection.execute("PRAGMA integrity_check(10)")]
        except (apsw.CorruptError, UnicodeDecodeError):
            return ["part of it cannot be read"]
    lines = (line for text in found for line in text.splitlines())
    return [line for line in lines if line != "ok" and not line.startswith("***")]


def beside(path: Path, suffix: str) -> Path:
    """SQLite keeps its logs beside the real file, not beside a link to it."""
    return Path(f"{path.resolve()}{suffix}")


def file_size(path: Path, suffix: str = "") -> int:
    try:
        return beside(path, suffix).stat().st_size
    except FileNotFoundError:
        return 0


def wait_for_lock(attempt: int) -> bool:
    # SQLite's own handler backs off to 100 ms, so the longest waiter would be the last served.
    time.sleep(BUSY_PAUSE * (0.5 + random.random()))
    return attempt * BUSY_PAUSE < backend.BUSY_SECONDS


def damaged() -> CapsaError:
    return CapsaError(Code.BACKEND_CORRUPT, "The store is damaged. Run `capsa doctor`.")


@contextmanager
def as_sqlite_errors() -> Iterator[None]:
    """So that a failure of Capsa's own calls on a store's files is treated as SQLite's would be."""
    try:
        yield
    except OSError as error:
        raise (apsw.FullError if error.errno == errno.ENOSPC else apsw.CantOpenError)() from error


@contextmanager
def governed(*also_unavailable: type[Exception]) -> Iterator[None]:
    """Turn the database's failures into errors that hold no SQL, path or stored text."""
    unavailable: tuple[type[Exception], ...] = (*CANNOT_WRITE, *also_unavailable)
    try:
        yield
    except (apsw.BusyError, apsw.LockedError, apsw.ProtocolError) as error:
        raise backend.busy() from error
    except apsw.NotADBError as error:
        raise _not_a_store() from error
    except apsw.CorruptError as error:
        raise damaged() from error
    except apsw.FullError as error:
        raise backend.unavailable("The disk is full; free some space and try again.") from error
    except unavailable as error:
        raise backend.unavailable(
            "The store cannot be read or written. Check that its path names a file, that the "
            "file and its folder are writable, and that the disk is not full."
        ) from error


def _not_a_store() -> CapsaError:
    return CapsaError(
        Code.BACKEND_CORRUPT,
        "That file is not a Capsa store, or its start is damaged; it was left as it is. "
        "Name another path, or restore a backup.",
    )
