"""Keep a store's file and its write-ahead log together, whatever is done to them by hand.

SQLite applies any log that has the right name, so a file that is copied or moved over a store in
use would be corrupted. Capsa therefore stamps the file. The first write after each checkpoint puts
a new random number into the header, by way of the log, and `STORE-stamp` lists the stamps that the
log belongs with: the one in the file, and the one on its way there.

SQLite's own locks go as soon as the process closes any descriptor of the file, as copying its
folder does. `OpenFiles` backs them with locks that belong to a descriptor.
"""

import os
import random
import stat
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from io import FileIO
from itertools import count
from pathlib import Path
from typing import NamedTuple

import apsw

from capsa.core.errors import CapsaError, Code
from capsa.store.backend import busy, unavailable
from capsa.store.sqlite.connections import as_sqlite_errors, beside, file_size, wait_for_lock

if sys.platform != "win32":
    import fcntl

# The stamp is the top of the schema cookie. SQLite adds one to that for each change of the schema.
_COUNTED_BITS = 12
# The header's byte 18 for a file in WAL mode. A backup has 1.
_WAL = 2
# Start and length of SQLite's shared locks on the file and on -shm (sqlite.org/walformat.html).
_SHARED, _IN_USE = (2**30 + 2, 510), (128, 1)
# A byte that SQLite never locks.
_HELD_BY_CAPSA = (2**30 + 512, 1)


class Status(NamedTuple):
    """Cheap enough to take before every transaction. Zeros stand for a missing file."""

    inode: int = 0
    shm_inode: int = 0
    mode: int = 0
    version: tuple[int, ...] = ()

    @classmethod
    def of(cls, path: str) -> "Status":
        # pathlib would take longer than the calls.
        try:
            file = os.stat(path)  # noqa: PTH116
        except FileNotFoundError:
            return cls()
        version = file.st_size, file.st_mtime_ns, file.st_ctime_ns
        return cls(file.st_ino, _inode(f"{path}-shm"), file.st_mode, version)


class OpenFiles:
    """One store's files, for as long as this process has connections to them."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamps = path, Path(f"{path}-stamp")
        self._descriptors, self._locks = ExitStack(), ExitStack()
        self._file = self._open(path)
        self._log: FileIO | None = None
        # The file's stamp when it was last found to belong with the log.
        self._seen = _stamp_of(self._file)
        self.status = Status.of(str(path))
        self.uses_log = False

    def check(self) -> None:
        """Refuse a file and a log that do not belong together, before SQLite sees them."""
        if not self.is_paired():
            self._drop_empty_log()
        shm = beside(self._path, "-shm")
        if all(not shm.exists() and _is_locked(self._file, _HELD_BY_CAPSA) for _ in range(3)):
            raise CapsaError(
                Code.BACKEND_BUSY,
                "A running process has this store open under another name, and holds its latest "
                "writes. Stop that process, which hands them over; then try again.",
            )
        # SQLite gives them the file's mode, which may have been read-only then.
        for log_file in (beside(self._path, "-wal"), shm, self._stamps):
            with suppress(OSError):
                if self.status.mode & ~(mode := log_file.stat().st_mode) & stat.S_IWUSR:
                    log_file.chmod(stat.S_IMODE(mode) | stat.S_IWUSR)

    def hold(self, connection: apsw.Connection) -> None:
        """Call it once `connection` has the log open."""
        self.uses_log = True
        self.status = self.status._replace(shm_inode=_inode(f"{self._path}-shm"))
        # Windows lets nobody replace an open file, and its locks belong to a descriptor already.
        if sys.platform != "win32":
            self._log = self._open(beside(self._path, "-wal"))
            shm = self._open(beside(self._path, "-shm"))
            for file, span in ((self._file, _SHARED), (self._file, _HELD_BY_CAPSA), (shm, _IN_USE)):
                self._locks.enter_context(_shared(file, span))
        # A writer that has the lock does this itself, and a read-only disk has no need of it.
        with suppress(CapsaError, apsw.Error), _exclusively(self._log, wait=False):
            if not self._recorded():
                self._seen = _stamp_of(self._file)
                self._record(self._seen, _stamp_in_log(connection))

    def is_in_place(self) -> bool:
        """Whether the store's name still leads to this file, with this log."""
        status = Status.of(str(self._path))
        if status == self.status:
            return True
        is_same = self.uses_log and status[:2] == self.status[:2] and self.is_paired()
        if is_same:
            self.status = self.status._replace(version=status.version, mode=status.mode)
        return is_same

    def is_paired(self) -> bool:
        has_log = file_size(self._path, "-wal") > 0
        # Read on both sides of the stamp, which a writer may be changing.
        before, stamp = self._recorded(), _stamp_of(self._file)
        allowed = before + self._recorded()
        if is_paired := stamp in allowed if allowed else (stamp[0] == _WAL or not has_log):
            self._seen = stamp
        return is_paired

    @contextmanager
    def writing(self, connection: apsw.Connection) -> Iterator[None]:
        """Keep other writers out. A write is acknowledged only if it reached the store's file."""
        with _exclusively(self._log):
            self._require_in_place()
            if self.uses_log:
                self._record(self._seen, _stamp_in_log(connection))
            before = self._seen
            yield
            self._require_in_place()
            if self._seen != before:
                # After a checkpoint, a copy of the file as it was no longer fits the log.
                with suppress(apsw.Error):
                    self._record(self._seen, _stamp_in_log(connection))

    def stamp(self, connection: apsw.Connection) -> None:
        """Call it first in each write transaction."""
        if self.uses_log and _stamp_in_log(connection) == self._seen:
            number = random.SystemRandom().getrandbits(31 - _COUNTED_BITS)
            self._record(self._seen, _stamp(_WAL, number << _COUNTED_BITS))
            connection.pragma("schema_version", number << _COUNTED_BITS)

    def is_parted(self, connection: apsw.Connection) -> bool:
        """Whether the file or its log was taken away by itself, and the file is as it was."""
        if self._log is None:
            return False
        has_file = _inode(str(self._path)) == self.status.inode
        has_log = _inode(f"{self._path}-wal") == os.fstat(self._log.fileno()).st_ino
        if has_log and not has_file:
            with suppress(FileNotFoundError), self._path.open("rb", 0) as successor:
                # An exact copy has taken its place, and needs the log as it is.
                if _stamp_of(successor) in self._recorded():
                    return False
        own = self._seen, _stamp_in_log(connection)
        return has_file != has_log and _stamp_of(self._file) in own

    def unlock(self) -> None:
        self._locks.close()

    def close(self) -> None:
        self.unlock()
        self._descriptors.close()
        if self.uses_log and not beside(self._path, "-wal").exists():
            with suppress(OSError):
                self._stamps.unlink()

    def _drop_empty_log(self) -> None:
        try:
            log = beside(self._path, "-wal").open("rb", 0)
        except FileNotFoundError:
            self._stamps.unlink(missing_ok=True)
            return
        # Another process may have been in the middle of putting this right.
        with log, _exclusively(log):
            if not self.is_paired():
                if file_size(self._path, "-wal") or _is_locked(self._file, _HELD_BY_CAPSA):
                    raise foreign_log(self._path)
                start_new_log(self._path)

    def _open(self, path: Path) -> FileIO:
        return self._descriptors.enter_context(path.open("rb", 0))

    def _require_in_place(self) -> None:
        if self.uses_log and not self.is_in_place():
            raise unavailable(
                "The store's file was moved or replaced during this write, which it may lack. "
                "Send the same request again."
            )

    def _recorded(self) -> tuple[bytes, ...]:
        with suppress(OSError, struct.error):
            return struct.unpack("5s5s", self._stamps.read_bytes())
        return ()

    def _record(self, *stamps: bytes) -> None:
        if stamps == (recorded := self._recorded()):
            return

        def opener(path: str, _: int) -> int:
            # Never truncated, so that a reader always finds two stamps.
            return os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)

        with as_sqlite_errors(), open(self._stamps, "wb", 0, opener=opener) as file:
            descriptor = file.fileno()
            if not recorded and sys.platform != "win32":
                # Whoever may write the store must be able to write this.
                owner = os.fstat(self._file.fileno())
                with suppress(OSError):
                    os.fchmod(descriptor, stat.S_IMODE(owner.st_mode) | stat.S_IWUSR)
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
            file.write(b"".join(stamps))
            # A new stamp is on disk here before it can be in the file.
            if recorded and not set(stamps) <= set(recorded):
                os.fsync(descriptor)


def is_replaced(path: Path) -> bool:
    """Whether the log beside `path` is that of another file, which had this name."""
    with closing(OpenFiles(path.resolve())) as files:
        return not files.is_paired()


def start_new_log(path: Path) -> None:
    """Processes that have the old log open notice, and leave it."""
    for suffix in ("-shm", "-stamp", "-wal"):
        beside(path, suffix).unlink(missing_ok=True)


def foreign_log(path: Path) -> CapsaError:
    return CapsaError(
        Code.BACKEND_CORRUPT,
        f"{path.name} was moved, deleted or replaced while in use, and {path.name}-wal belongs "
        "to the earlier file. Nothing was changed. Put that file back; or run `capsa restore PATH` "
        "with the file to keep, which may be the one now in the store's place.",
    )


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino  # noqa: PTH116
    except FileNotFoundError:
        return 0


def _stamp(journal: int, cookie: int) -> bytes:
    return struct.pack(">BI", journal, cookie >> _COUNTED_BITS)


def _stamp_of(file: FileIO) -> bytes:
    if sys.platform == "win32":
        with open(file.name, "rb") as own:  # noqa: PTH123
            header = own.read(44)
    else:
        header = os.pread(file.fileno(), 44, 0)
    return _stamp(*struct.unpack(">18xB21xI", header.ljust(44, b"\0")))


def _stamp_in_log(connection: apsw.Connection) -> bytes:
    return _stamp(_WAL, connection.pragma("schema_version") % 2**32)


@contextmanager
def _exclusively(log: FileIO | None, *, wait: bool = True) -> Iterator[None]:
    """SQLite takes no locks on the log itself, so this one is in the way of none."""
    if sys.platform == "win32" or log is None:
        yield
        return
    for attempt in count():
        with suppress(BlockingIOError):
            fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        if not (wait and wait_for_lock(attempt)):
            raise busy()
    try:
        yield
    finally:
        fcntl.flock(log, fcntl.LOCK_UN)


@contextmanager
def _shared(file: FileIO, span: tuple[int, int]) -> Iterator[None]:
    """Elsewhere than on Linux, a log that another process has removed is noticed by its inode."""
    if sys.platform != "linux":
        yield
        return
    fcntl.fcntl(file, fcntl.F_OFD_SETLKW, _lock(fcntl.F_RDLCK, span))
    yield
    fcntl.fcntl(file, fcntl.F_OFD_SETLK, _lock(fcntl.F_UNLCK, span))


def _is_locked(file: FileIO, span: tuple[int, int]) -> bool:
    if sys.platform != "linux":
        return False
    question = _lock(fcntl.F_WRLCK, span)
    return fcntl.fcntl(file, fcntl.F_OFD_GETLK, question)[:2] != _lock(fcntl.F_UNLCK, span)[:2]


def _lock(kind: int, span: tuple[int, int]) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, *span, 0)
