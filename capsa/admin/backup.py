"""Back a store up, and restore it."""

from datetime import UTC, datetime
from pathlib import Path

from capsa.context import Context
from capsa.core.errors import CapsaError, Code, bad_file
from capsa.core.fields import Model
from capsa.core.files import expanded
from capsa.core.locations import Address, Location
from capsa.records.kind import tables_in
from capsa.store.sqlite import backups, recovery
from capsa.store.sqlite.connections import LOG_SUFFIXES, beside, governed
from capsa.store.tables import checks


class Backup(Model):
    """A copy of a store."""

    path: Path
    bytes: int
    written_at: datetime


class BackupReport(Backup):
    """The backup that was just written and verified."""

    status: str = "OK"
    records: dict[str, int]


class BackupList(Model):
    """The backups of a store that still exist."""

    status: str = "OK"
    # Oldest first.
    backups: list[Backup]


class RestoreReport(Model):
    """The result of putting a backup in the store's place."""

    status: str = "OK"
    store: Path
    restored_from: Path
    records: dict[str, int]
    # Where the replaced store is kept. None when there was none.
    previous: Path | None


def backup(context: Context, path: Path | None, *, overwrite: bool) -> BackupReport:
    context.require_upkeep("back up", None)
    store = file_to_copy(context.database.location)
    # Reading refuses a file whose log is another's.
    with context.database.read():
        pass
    try:
        with governed():
            target = _target(store, path, overwrite)
            backups.take(store, target)
    except OSError as error:
        raise bad_file(
            f"The backup cannot be written there ({error.strerror}). Name another path."
        ) from error
    with backups.reading(target) as tx:
        return BackupReport(
            **dict(_describe(target)), records=checks.count_records(tx, tables_in(tx))
        )


def file_to_copy(store: Location) -> Path:
    if isinstance(store, Address):
        raise CapsaError(
            Code.INVALID_OPERATION,
            "Nothing was done: backups of a store on PostgreSQL are the server's. Use `pg_dump "
            f"--schema={store.schema}` and `pg_restore`; or `capsa export` and `capsa import`, "
            "which work on any store.",
        )
    return expanded(store).absolute()


def list_backups(store: Location) -> BackupList:
    with governed(OSError):
        return BackupList(backups=[_describe(path) for path in backups.known(file_to_copy(store))])


def restore(location: Location, path: Path) -> RestoreReport:
    """Takes a path, not an open store, since the store may be too damaged to open."""
    store, path = file_to_copy(location), expanded(path).absolute()
    with governed(OSError):
        if not path.is_file():
            raise bad_file("No such file. `capsa backup --list` shows the store's backups.")
    previous = recovery.restore(store, path)
    with backups.reading(store) as tx:
        records = checks.count_records(tx, tables_in(tx))
    return RestoreReport(store=store, restored_from=path, records=records, previous=previous)


def _target(store: Path, path: Path | None, overwrite: bool) -> Path:
    if path is None:
        return backups.new_path(store)
    target = expanded(path).resolve()
    if target.is_dir():
        return target / f"{store.stem}-{backups.new_path(store).name}"
    if target in (beside(store, suffix) for suffix in ("", *LOG_SUFFIXES)):
        raise bad_file("That is the store's own file. Name another path.")
    if target.exists() and not (overwrite and _is_backup(target)):
        raise CapsaError(
            Code.ALREADY_EXISTS,
            "A file is already there. Name another path; --overwrite replaces only a backup that "
            "has not been written to since.",
        )
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return target


def _is_backup(path: Path) -> bool:
    try:
        with backups.reading(path) as tx:
            return not backups.is_store(tx)
    except CapsaError:
        return False


def _describe(path: Path) -> Backup:
    status = path.stat()
    written_at = datetime.fromtimestamp(status.st_mtime, UTC)
    return Backup(path=path, bytes=status.st_size, written_at=written_at)
