"""Other programs' files: read faithfully, and written whole or not at all."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from capsa.core.errors import CapsaError, Code
from capsa.core.files import is_open_database, replacing

MAX_FILE_BYTES = 64 * 2**20
_BOM = "\ufeff"


class TextFile:
    """`text` has plain line ends and no byte order mark; saving puts the file's own back."""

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
            if not self.target.is_file() or self._status.st_size > MAX_FILE_BYTES:
                raise self.refusal(f"is not a file of at most {MAX_FILE_BYTES >> 20} MiB")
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
