"""Read a file that a user named, with errors that say what to do; write one whole."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from capsa.core.errors import CapsaError, Code, bad_file

MAX_EDITED_BYTES = 64 * 2**20
_BOM = "\ufeff"
_BLOCK_BYTES = 2**20


def expanded(path: str | os.PathLike[str]) -> Path:
    """`~` as the home folder. A name such as `~draft.md`, on which pathlib raises, stays a name."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def find_root(start: Path) -> Path | None:
    """The root of the git working tree that encloses `start`."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)


def is_open_database(path: Path) -> bool:
    """Whether `path` is a SQLite file in use, or its lock file. Such a file must not be opened.

    Closing any descriptor of a file drops the process's locks on it. Other processes would then
    take the store for unused, and delete its log from under this one.
    """
    real = os.path.realpath(path).removesuffix("-shm")
    return os.path.exists(real) and os.path.exists(f"{real}-shm")  # noqa: PTH110


def read_start(path: Path, size: int) -> bytes:
    """One byte more than `size` at most, which is enough to tell that a file is too large."""
    content = io.BytesIO()
    try:
        if is_open_database(path):
            raise bad_file(f"{path} is a database in use. Name another file.")
        with path.open("rb") as file:
            # In blocks, since one read would set aside all of `size` however small the file.
            while block := file.read(min(_BLOCK_BYTES, size + 1 - content.tell())):
                content.write(block)
    except (OSError, ValueError) as error:
        raise bad_file(f"Cannot read {path}: {cause_of(error)}.") from error
    return content.getvalue()


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, without a byte order mark and with plain line ends."""
    # A pipe or a device has no size until it has been read.
    is_too_large = os.path.isfile(path) and path.stat().st_size > max_bytes  # noqa: PTH113
    if is_too_large or len(content := read_start(path, max_bytes)) > max_bytes:
        raise bad_file(f"{path} is over {max_bytes >> 20} MiB; split it.")
    try:
        return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise bad_file(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def write_new(path: Path, content: bytes) -> None:
    """Create `path` and sync it. A failure leaves no file."""
    file = path.open("xb")
    try:
        with file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        path.unlink()
        raise


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A private file to fill, which takes the name `target` once it is complete and on disk."""
    import tempfile

    descriptor, name = tempfile.mkstemp(prefix=".capsa-", suffix=".partial", dir=target.parent)
    scratch = Path(name)
    try:
        with os.fdopen(descriptor, "wb"):
            yield scratch
            os.fsync(descriptor)
        put_in_place(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


def put_in_place(scratch: Path, target: Path) -> None:
    scratch.replace(target)
    # The new name is durable only once its folder is. Windows cannot open one, nor does it need to.
    with suppress(OSError):
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or "that is not a valid path"


class TextFile:
    """Another program's file, read faithfully and written whole or not at all.

    `text` has plain line ends and no byte order mark; saving puts the file's own back.
    """

    def __init__(self, path: Path, code: Code = Code.SETUP_FAILED) -> None:
        self.path = path
        self._code = code
        # Writing here leaves a symbolic link in place.
        self.target = Path(os.path.realpath(path))
        self._stored = self._read()
        # Such a file is saved for its owner's eyes only, whatever its mode was.
        self.holds_token = False
        body = (self._stored or "").removeprefix(_BOM)
        self._is_crlf = 0 < body.count("\r\n") == body.count("\n")
        self.original = self.text = body.replace("\r\n", "\n") if self._is_crlf else body

    @property
    def is_changed(self) -> bool:
        return self.text != self.original

    def refusal(self, problem: str) -> CapsaError:
        return CapsaError(
            self._code,
            f"{self.path} {problem}. Nothing was changed; put that right and run this again.",
        )

    def between(self, markers: list[re.Match[str]], begin: str, end: str) -> tuple[int, int] | None:
        """The span of a marked section, if any. Each marker's first group is `begin` or `end`."""
        if markers and [marker[1] for marker in markers] != ["begin", "end"]:
            raise self.refusal(f"does not have exactly one `{begin}` line before one `{end}`")
        return (markers[0].start(), markers[1].end()) if markers else None

    def save(self) -> None:
        mark = _BOM if (self._stored or "").startswith(_BOM) else ""
        body = self.text.replace("\n", "\r\n") if self._is_crlf else self.text
        # A file from which everything was taken out is deleted. A link keeps its target.
        is_deleted = self.is_changed and not self.text and not self.path.is_symlink()
        self._write(None if is_deleted else mark + body)

    def restore(self) -> None:
        self.holds_token = False
        self._write(self._stored)

    def _read(self) -> str | None:
        try:
            self._status: os.stat_result | None = self.target.stat()
            if not self.target.is_file() or self._status.st_size > MAX_EDITED_BYTES:
                raise self.refusal(f"is not a file of at most {MAX_EDITED_BYTES >> 20} MiB")
            if is_open_database(self.target):
                raise self.refusal("is a database in use")
            return self.target.read_bytes().decode()
        except FileNotFoundError:
            self._status = None
            return None
        except OSError as error:
            raise self.refusal(f"cannot be read ({error.strerror})") from error
        except UnicodeDecodeError as error:
            raise self.refusal("is not UTF-8 text") from error

    def _write(self, content: str | None) -> None:
        if content is None:
            self.target.unlink(missing_ok=True)
            return
        data = content.encode()
        self.target.parent.mkdir(parents=True, exist_ok=True)
        # A new file is private, since clients later keep credentials in theirs.
        with replacing(self.target) as scratch:
            scratch.write_bytes(data)
            if self._status:
                with suppress(AttributeError, PermissionError):
                    os.chown(scratch, self._status.st_uid, self._status.st_gid)
                scratch.chmod(self._status.st_mode & (0o700 if self.holds_token else 0o7777))

    def check_writable(self) -> None:
        # Replacing a file needs only a writable folder, which would override its owner's wish.
        if self._status and not self._status.st_mode & 0o222:
            raise self.refusal("is read-only")


def save_all(files: Sequence[TextFile]) -> None:
    """When one cannot be written, those before it are put back."""
    for index, file in enumerate(files):
        try:
            file.save()
        except (OSError, UnicodeEncodeError) as error:
            for written in files[:index]:
                with suppress(OSError):
                    written.restore()
            cause = getattr(error, "strerror", "a path is not valid UTF-8")
            raise file.refusal(f"cannot be written ({cause})") from error
