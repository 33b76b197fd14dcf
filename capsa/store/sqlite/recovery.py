"""Put a backup in a store's place, while other processes have the store open."""

import secrets
from contextlib import closing, suppress
from pathlib import Path

import apsw

from capsa.core.errors import CapsaError, Code, bad_file
from capsa.core.files import put_in_place
from capsa.store.sqlite import backups, connections, files
from capsa.store.sqlite.connections import LOG_SUFFIXES, beside, governed
from capsa.store.sqlite.database import SqliteDatabase
from capsa.store.sqlite.pool import Pool
from capsa.store.sqlite.transaction import SqliteTransaction
from capsa.store.tables import scopes, tokens

_KEPT = "before-restore"


def restore(store: Path, backup: Path) -> Path | None:
    """Returns where the replaced store is now kept; None if there was none."""
    with governed(OSError):
        is_replaced = store.is_file() and files.is_replaced(store)
        is_same = store.exists() and store.samefile(backup)
        if store.is_dir() or (is_same and not is_replaced):
            raise bad_file("The store must be a file, and another one than the backup.")
        store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = backups.new_path(store).parent
        with backups.scratch_file(store, folder) as staged:
            if is_same:
                _set_log_aside(store)
            _stage(backup, staged)
            with backups.reading(backup) as tx:
                if not backups.is_store(tx):
                    backups.remember(store, backup)
            if is_replaced:
                _set_log_aside(store)
            if not _is_readable(store):
                return _swap(store, staged, "damaged")
            with backups.reading(store) as tx:
                is_shared = backups.is_store(tx) and not is_replaced
            return _overwrite(store, staged) if is_shared else _swap(store, staged, _KEPT)


def _set_log_aside(store: Path) -> None:
    """It belongs to the file that had the store's name, and may hold that one's last writes."""
    if connections.file_size(store, "-wal"):
        beside(store, "-wal").rename(backups.new_path(store, "earlier-log"))
    files.start_new_log(store)


def _stage(backup: Path, staged: Path) -> None:
    """Make a checked copy in this release's format. The backup itself is only read."""
    try:
        with governed():
            is_sound = connections.format_of(backup) > 0
            backups.copy(backup, staged)
            is_sound = is_sound and not connections.damage(staged)
    except CapsaError as error:
        if error.code not in (Code.BACKEND_CORRUPT, Code.SCHEMA_MISMATCH):
            raise
        is_sound = False
    if not is_sound:
        raise bad_file(
            "That file is damaged, or is not a Capsa backup; nothing was changed. Name another "
            "backup, or use `capsa import` for an export."
        )
    with closing(SqliteDatabase(staged, is_copy=True)) as database, database.write() as tx:
        # Sequences go back, so every process must reload. No process can know this epoch.
        tx.rows("UPDATE scopes SET epoch = ?", (secrets.randbits(62),))
        # Any of them may have been revoked since.
        tokens.clear(tx)


def _is_readable(store: Path) -> bool:
    """A store of a newer release counts: a restore is the way back from an upgrade."""
    try:
        with governed():
            return store.exists() and connections.format_of(store) > 0
    except CapsaError as error:
        if error.code != Code.BACKEND_CORRUPT:
            raise
        return False


def _overwrite(store: Path, staged: Path) -> Path:
    """Replace the pages in one write transaction, which other processes see like any other."""
    kept = backups.new_path(store, _KEPT)
    with (
        closing(connections.connect(staged)) as source,
        closing(Pool.join(store)) as pool,
        pool.writing() as target,
        target.backup("main", source, "main") as transfer,
    ):
        # This takes the write lock, so that no write falls between the kept copy and the restore.
        transfer.step(0)
        with backups.scratch_file(store, kept.parent) as scratch:
            backups.copy(store, scratch)
            put_in_place(scratch, kept)
        _carry_counters(kept, source)
        _carry_access(kept, source)
        transfer.step()
    return kept


def _carry_counters(replaced: Path, restored: apsw.Connection) -> None:
    """Never hand out an id again: a running process may still hold it for another row."""
    counters = []
    with suppress(apsw.CorruptError), connections.inspecting(replaced) as connection:
        counters = connection.execute("SELECT name, seq FROM sqlite_sequence").fetchall()
    restored.executemany(
        "UPDATE sqlite_sequence SET seq = max(seq, ?2) WHERE name = ?1;"
        "INSERT INTO sqlite_sequence SELECT ?1, ?2 "
        "WHERE NOT EXISTS (SELECT 1 FROM sqlite_sequence WHERE name = ?1)",
        (counter * 2 for counter in counters),
    )


def _carry_access(replaced: Path, restored: apsw.Connection) -> None:
    """Neither who may call nor which projects are off is rolled back with the records.

    Tokens that cannot be read are ended.
    """
    target, rows = SqliteTransaction(restored), []
    with suppress(CapsaError), backups.reading(replaced) as tx:
        rows = tokens.oldest_first(tx)
    with restored:
        tokens.insert(target, rows)
    with suppress(CapsaError), backups.reading(replaced) as tx, restored:
        scopes.save_projects_off(target, scopes.projects_off(tx))


def _swap(store: Path, staged: Path, label: str) -> Path | None:
    """Move aside, byte for byte and with its log, a file that cannot be written in place."""
    kept = backups.new_path(store, label)
    has_content = any(connections.file_size(store, suffix) for suffix in ("", "-wal"))
    for suffix in ("", *LOG_SUFFIXES):
        with suppress(FileNotFoundError):
            beside(store, suffix).rename(f"{kept}{suffix}")
    put_in_place(staged, store.resolve())
    if not has_content:
        backups.delete(kept)
    return kept if has_content else None
