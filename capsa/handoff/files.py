"""Read, name and create .capsule.md files, and read what goes into them."""

import json
import mimetypes
import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import Field

from capsa.core.envelope import Budget
from capsa.core.errors import CapsaError, Code, bad_file
from capsa.core.fields import Model
from capsa.core.files import cause_of, read_start, write_new
from capsa.core.text import printable, short_repr
from capsa.core.worktree import WorkTree
from capsa.handoff import codec
from capsa.handoff.payload import (
    MAX_FILE_BYTES,
    HandoffIssue,
    HandoffPayload,
    PayloadOrigin,
    first_units,
    instant,
)
from capsa.handoff.prompt import briefing
from capsa.records.checkpoints.model import CamelModel

SUFFIX = ".capsule.md"
DEFAULT_FOLDER = Path(".capsa/capsules")
_SLUG_UNITS = 48


class LoadedHandoff(Model):
    """A handoff file that passed validation. Its content is untrusted."""

    status: str = "OK"
    path: str
    # For the next turn's prompt, never for a system instruction.
    briefing: str
    capsule: HandoffPayload
    warnings: list[HandoffIssue] = Field(default_factory=list)
    # Whether `briefing` was cut to a size that the caller set.
    budget: Budget = Field(default_factory=Budget, exclude=True)

    def __repr__(self) -> str:
        return short_repr(self, self.capsule.id, text=self.path)


class HandoffFile(CamelModel):
    """A handoff file in a listing."""

    id: str
    title: str
    created_at: str
    path: str
    provenance: PayloadOrigin


def home() -> str:
    """This user's home directory; empty when there is none."""
    with suppress(RuntimeError):
        return str(Path.home())
    return ""


def load(path: Path) -> LoadedHandoff:
    payload, warnings = codec.decode(read_start(path, MAX_FILE_BYTES), home())
    return LoadedHandoff(
        path=str(path), briefing=briefing(payload), capsule=payload, warnings=warnings
    )


def stored(folder: Path) -> list[HandoffFile]:
    """The plain files of `folder` that load, newest first."""
    found: list[tuple[float, HandoffFile]] = []
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        if path.is_file() and not path.is_symlink():
            with suppress(CapsaError, OSError):
                payload = codec.decode(read_start(path, MAX_FILE_BYTES), "")[0]
                shown = {name: value for name, value in payload if name in HandoffFile.model_fields}
                # Whatever date it claims, a file is no newer than its last change.
                time = min(instant(payload.created_at).timestamp(), path.stat().st_mtime)
                found.append((time, HandoffFile(**shown, path=str(path))))
    return [file for _, file in sorted(found, key=lambda item: item[0], reverse=True)]


def newest(listed: list[HandoffFile]) -> Path:
    if not listed:
        raise CapsaError(
            Code.INVALID_FILE,
            f"{DEFAULT_FOLDER.as_posix()}/ holds no handoff. Give a file's path, or use `show` for "
            "the latest checkpoint.",
        )
    return Path(listed[0].path)


def sizes(folder: Path) -> Iterator[int]:
    for path in folder.rglob(f"*{SUFFIX}"):
        with suppress(OSError):
            yield path.lstat().st_size


def default_name(payload: HandoffPayload) -> str:
    slug = first_units(re.sub(r"[\W_]+", "-", payload.title.lower()).strip("-"), _SLUG_UNITS)
    return f"{re.sub('[:.]', '-', payload.created_at)}_{payload.id}_{slug or 'capsule'}{SUFFIX}"


def confined(root: Path, reference: Path) -> Path:
    """Where an agent may write `reference`: a place in the handoffs' folder, links resolved."""
    folder = root / DEFAULT_FOLDER
    with suppress(ValueError):
        path = WorkTree(root, "").locate(reference) or root
        # Clients take their rules from hidden folders, such as .claude, at any depth.
        if not any(part.startswith(".") for part in path.relative_to(folder).parts):
            return path
    raise CapsaError(
        Code.INVALID_DESTINATION,
        f"An agent writes handoffs only in {DEFAULT_FOLDER.as_posix()}/ of the project, under no "
        "hidden name and through no link that leaves it. Name a path there, or none.",
    )


def inside(tree: WorkTree, reference: Path) -> Path:
    """Where an agent may read `reference`: a place in the project, links resolved."""
    with suppress(ValueError):
        path = tree.locate(reference)
        if path and ".git" not in map(str.lower, path.relative_to(tree.root).parts):
            return path
    raise CapsaError(
        Code.INVALID_DESTINATION, "The path must stay inside the project, and outside .git."
    )


def create(path: Path, content: bytes) -> None:
    """Create `path` whole or not at all, and never over another file."""
    try:
        # The answer names the path, in UTF-8.
        str(path).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _publish(path, content):
            raise CapsaError(
                Code.DESTINATION_EXISTS, f"{path} is already there, and was kept. Name another."
            )
    except (OSError, ValueError) as error:
        raise CapsaError(
            Code.INVALID_DESTINATION, printable(f"Cannot write {path}: {cause_of(error)}.")
        ) from error


def _publish(path: Path, content: bytes) -> bool:
    """A link gives finished bytes their name in one step, so not even a kill leaves half a file."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    write_new(draft, content)
    try:
        try:
            os.link(draft, path)
        except OSError:
            # FAT and some network mounts have no links. If the name is taken, this fails too.
            write_new(path, content)
    except FileExistsError:
        return False
    finally:
        draft.unlink()
    return True


def attachment(path: Path) -> dict[str, str]:
    """A text file as a verbatim payload, with its line ends as they are."""
    media_type = mimetypes.guess_type(path.name)[0] or "text/plain"
    content = _text(read_start(path, MAX_FILE_BYTES), str(path))
    return {"name": path.name, "mediaType": media_type, "content": content}


def read_json(path: Path) -> Any:
    return parse_json(read_start(path, MAX_FILE_BYTES), str(path))


def parse_json(content: bytes, name: str) -> Any:
    try:
        return codec.repaired(json.loads(_text(content, name).removeprefix("\ufeff")))
    except json.JSONDecodeError as error:
        problem = f"is not one JSON value: line {error.lineno}: {error.msg}"
    except (ValueError, RecursionError):
        problem = "is nested too deeply, or holds too long a number"
    raise bad_file(f"{name} {problem}.")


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
        raise bad_file(
            "git cannot list changed files here. Run this in a repository, or name the files."
        ) from None
    paths = (entry[3:] for entry in listing.decode(errors="replace").split("\0") if entry)
    return sorted({path for path in paths if not path.endswith(SUFFIX)})


def _text(content: bytes, name: str) -> str:
    if len(content) > MAX_FILE_BYTES:
        raise bad_file(f"{name} is over {MAX_FILE_BYTES:,} bytes; shorten it.")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise bad_file(f"{name} is not UTF-8 text; save it as UTF-8.") from None
