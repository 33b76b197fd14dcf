"""Read, name and create .capsule.md files. Nothing here opens the store."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import Field

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model
from capsa.core.files import cause_of, read_start, write_new
from capsa.core.text import printable
from capsa.core.worktree import WorkTree
from capsa.handoff import codec
from capsa.handoff.briefing import briefing
from capsa.handoff.checkpoint import CamelModel
from capsa.handoff.payload import MAX_FILE_BYTES, Origin, Payload, first_units, instant
from capsa.handoff.validation import Issue

SUFFIX = ".capsule.md"
DEFAULT_FOLDER = Path(".capsa/capsules")
_SLUG_UNITS = 48


class Loaded(Model):
    status: str = "OK"
    path: str
    # For the next turn's prompt, never for a system instruction.
    briefing: str
    capsule: Payload
    warnings: list[Issue] = Field(default_factory=list)


class StoredFile(CamelModel):
    id: str
    title: str
    created_at: str
    path: str
    provenance: Origin


def home() -> str:
    """This user's home directory; empty when there is none."""
    with suppress(RuntimeError):
        return str(Path.home())
    return ""


def load(path: Path) -> Loaded:
    payload, warnings = codec.decode(read_start(path, MAX_FILE_BYTES), home())
    return Loaded(path=str(path), briefing=briefing(payload), capsule=payload, warnings=warnings)


def stored(folder: Path) -> list[StoredFile]:
    """The plain files of `folder` that load, newest first."""
    found: list[tuple[float, StoredFile]] = []
    for path in sorted(folder.glob(f"*{SUFFIX}")):
        if path.is_file() and not path.is_symlink():
            with suppress(CapsaError, OSError):
                payload = codec.decode(read_start(path, MAX_FILE_BYTES), "").payload
                file = StoredFile(
                    id=payload.id,
                    title=payload.title,
                    created_at=payload.created_at,
                    path=str(path),
                    provenance=payload.provenance,
                )
                # Whatever date it claims, a file is no newer than its last change.
                found.append(
                    (min(instant(file.created_at).timestamp(), path.stat().st_mtime), file)
                )
    return [file for _, file in sorted(found, key=lambda item: item[0], reverse=True)]


def sizes(folder: Path) -> Iterator[int]:
    for path in folder.rglob(f"*{SUFFIX}"):
        with suppress(OSError):
            yield path.lstat().st_size


def default_name(payload: Payload) -> str:
    slug = first_units(re.sub(r"[\W_]+", "-", payload.title.lower()).strip("-"), _SLUG_UNITS)
    return f"{re.sub('[:.]', '-', payload.created_at)}_{payload.id}_{slug or 'capsule'}{SUFFIX}"


def check_destination(path: Path) -> None:
    if not path.name.endswith(SUFFIX):
        raise CapsaError(Code.INVALID_DESTINATION, f"The file's name must end in {SUFFIX}.")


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
