"""Verified copies of a store, and the list of them.

Both are kept in a folder beside the store, so that neither damage nor a restore loses the list.
"""

import errno
import json
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import apsw

from capsa.core.errors import CapsaError, Code
from capsa.core.files import put_in_place
from capsa.core.locations import Location
from capsa.store.backend import Transaction
from capsa.store.sqlite import connections, erasure
from capsa.store.sqlite.connections import LOG_SUFFIXES, beside, governed
from capsa.store.sqlite.transaction import SqliteTransaction

_LIST = "elsewhere.jsonl"


def folder_of(store: Path) -> Path:
    return beside(store, ".backups")


def new_path(store: Path, label: str = "backup") -> Path:
    """An unused name in the store's backup folder. It takes its place in the list now."""
    folder = folder_of(store)
    folder.mkdir(mode=0o700, exist_ok=True)
    path = folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{label}-{secrets.token_hex(2)}.db"
    remember(store, path)
    return path


def take(store: Path, target: Path) -> None:
    """Copy one snapshot of `store`. `target` appears only once it is checked and on disk."""
    with scratch_file(store, target.parent) as scratch:
        copy(store, scratch)
        if connections.damage(scratch):
            raise CapsaError(
                Code.BACKEND_CORRUPT,
                "The copy failed its check, so no backup was made. Run `capsa doctor`.",
            )
        _finish_erasure(scratch)
        remember(store, target)
        put_in_place(scratch, target)


def _finish_erasure(copied: Path) -> None:
    """A copy that was taken during `forget` must not keep the bytes of what it erased."""
    with closing(connections.connect(copied)) as connection:
        tx = SqliteTransaction(connection)
        if pending := erasure.pending(tx):
            tx.keywords.rebuild()
            erasure.unmark(tx, pending)
            connection.execute("VACUUM")


def copy(source: Path, target: Path) -> None:
    """Copy page for page, damaged or not, into a file that needs no log beside it."""
    with (
        connections.inspecting(source) as reader,
        closing(connections.open_file(target)) as writer,
    ):
        # `forget` looks into unfinished copies, and the switch below does not wait for a reader.
        writer.pragma("locking_mode", "EXCLUSIVE")
        # In one step, since a write to the source would start a stepped copy over.
        with writer.backup("main", reader, "main") as backup:
            backup.step()
        # The switch reads the schema, which damage may prevent.
        with suppress(apsw.CorruptError):
            writer.pragma("journal_mode", "DELETE")


@contextmanager
def scratch_file(store: Path, folder: Path) -> Iterator[Path]:
    """An empty private file, which is listed in case a kill leaves it behind."""
    descriptor, name = tempfile.mkstemp(prefix=".capsa-", suffix=".partial", dir=folder)
    os.close(descriptor)
    try:
        remember(store, Path(name))
        yield Path(name)
    finally:
        delete(Path(name))


def remember(store: Path, backup: Path) -> None:
    """Add it to the list, whose order is that of the backups whatever the clock did."""
    folder, backup = folder_of(store), backup.resolve()
    # By name alone, so that a copy of the folder does not claim the original's backups.
    name = backup.name if backup.parent == folder else str(backup)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        with (folder / _LIST).open("a", encoding="ascii") as listing:
            # Starting a new line keeps it apart from one that a crash cut short.
            listing.write(f"\n{json.dumps(name)}")
    except OSError as error:
        # A store on a full or read-only disk must still be rescued.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES):
            raise


def known(store: Location) -> list[Path]:
    """The store's backups that are still there, oldest first. A server keeps its own."""
    if not isinstance(store, Path):
        return []
    folder = folder_of(store)
    places = dict.fromkeys([*folder.glob("*.db"), *folder.glob(".*.partial")], -1)
    with suppress(FileNotFoundError):
        for place, line in enumerate((folder / _LIST).read_bytes().splitlines()):
            with suppress(ValueError):
                places[folder / json.loads(line)] = place
    present = []
    for path in places.keys() - {store.resolve()}:
        # An unfinished copy can go at any moment.
        with suppress(OSError, ValueError):
            if path.is_file():
                present.append((places[path], path.stat().st_mtime_ns, path))
    return [path for *_, path in sorted(present)]


@contextmanager
def reading(backup: Path) -> Iterator[Transaction]:
    """Look into a backup as it is, without migrating it."""
    with governed(OSError, apsw.SQLError):
        connections.format_of(backup)
        with connections.inspecting(backup) as connection:
            yield SqliteTransaction(connection)


def is_store(tx: Transaction) -> bool:
    """Whether a file has been written to as a store, and so may hold records of its own."""
    return tx.rows("PRAGMA journal_mode") == [("wal",)]


def delete(backup: Path) -> None:
    for suffix in ("", *LOG_SUFFIXES):
        Path(f"{backup}{suffix}").unlink(missing_ok=True)
