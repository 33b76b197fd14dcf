"""What a checkpoint or a handoff takes from the user's files."""

import json
import mimetypes
import subprocess
from pathlib import Path
from typing import Any

from capsa.core.errors import CapsaError, Code
from capsa.core.files import read_start
from capsa.handoff.codec import repaired
from capsa.handoff.files import SUFFIX
from capsa.handoff.payload import MAX_FILE_BYTES


def attachment(path: Path) -> dict[str, str]:
    """A text file as a verbatim payload, with its line ends as they are."""
    media_type = mimetypes.guess_type(path.name)[0] or "text/plain"
    content = _text(read_start(path, MAX_FILE_BYTES), str(path))
    return {"name": path.name, "mediaType": media_type, "content": content}


def read_json(path: Path) -> Any:
    return parse_json(read_start(path, MAX_FILE_BYTES), str(path))


def parse_json(content: bytes, name: str) -> Any:
    try:
        return repaired(json.loads(_text(content, name).removeprefix("\ufeff")))
    except json.JSONDecodeError as error:
        problem = f"is not one JSON value: line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError):
        problem = "is nested too deeply, or holds too long a number"
    raise CapsaError(Code.INVALID_FILE, f"{name} {problem}.")


def changed_files(folder: Path) -> list[str]:
    """What git sees as changed since the last commit, new files too, from the repository's root."""
    status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"]
    try:
        listing = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *status],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            check=True,
        ).stdout
    except (OSError, subprocess.CalledProcessError):
        raise CapsaError(
            Code.INVALID_FILE,
            "git cannot list changed files here. Run this in a repository, or name the files.",
        ) from None
    paths = (entry[3:] for entry in listing.decode(errors="replace").split("\0") if entry)
    return sorted({path for path in paths if not path.endswith(SUFFIX)})


def _text(content: bytes, name: str) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise CapsaError(Code.INVALID_FILE, f"{name} is over {MAX_FILE_BYTES:,} bytes; shorten it.")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise CapsaError(
            Code.INVALID_FILE, f"{name} is not UTF-8 text; save it as UTF-8."
        ) from None
