"""Find the notes that `capsa sync` follows."""

import os
import re
from collections import deque
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from capsa.core.errors import CapsaError, Code
from capsa.core.files import read_text
from capsa.core.text import sha256
from capsa.core.worktree import WorkTree, run_git
from capsa.notes.reader.front_matter import DECISION_FILE, MARKDOWN, RULE_FILE, folder_globs
from capsa.notes.reader.items import Note, read_note

MAX_NOTE_BYTES = 16 << 20

_NAMED = re.compile(
    r"(?:.*/)?(?:AGENTS|CLAUDE|GEMINI)\.md|(?:\.github/|docs/)?(?i:contributing\.md)"
)
_OTHERS_CODE = re.compile(r"(?<![^/])(?:node_modules|vendor|third_party)/")
_TEXT = (*MARKDOWN, ".txt", "")


@dataclass(frozen=True)
class NoteFile:
    # From the repository's root, with symbolic links resolved.
    path: str
    note: Note
    # What `read_note` must be given to read the file in the same way again.
    inherited: tuple[str, ...]
    # Of the text that was read.
    digest: str


@dataclass
class Found:
    files: list[NoteFile] = field(default_factory=list)
    # Paths that are not followed, each with the reason.
    skipped: list[tuple[str, str]] = field(default_factory=list)
    # Paths that are followed but could not be read, so that nothing is known of their items.
    unreadable: list[tuple[str, str]] = field(default_factory=list)


def find_notes(root: Path, given: Sequence[str] = (), *, is_default: bool) -> Found:
    """The `given` files and folders, the usual notes if `is_default`, and the notes they name.

    A given path is absolute or from `root`.
    """
    search = _Search(root.resolve())
    for name in given:
        search.add_given(name)
    if is_default:
        for name in filter(_is_usual, search.listed):
            search.add_usual(name)
    return search.follow()


def renamed(root: Path, missing: Set[str]) -> Iterator[str]:
    """The files that git knows to have had these names, or to have been in these folders."""
    now: set[str] = set()
    options = ("-M", "--diff-filter=R", "--name-status", "-z", "--format=")
    for command in (("log", "--reverse", "-100"), ("diff", "--cached")) if missing else ():
        # A repository without a commit has no log.
        with suppress(CapsaError):
            fields = run_git(root, *command, *options).split("\0")
            for old, new in zip(fields[1::3], fields[2::3], strict=False):
                if old in now or missing & {old, *map(str, PurePosixPath(old).parents)}:
                    now.discard(old)
                    now.add(new)
    return (name for name in now if (root / name).is_file())


def _is_usual(name: str) -> bool:
    suffix = name[name.rfind(".") :].lower()
    if suffix in MARKDOWN:
        is_known = (
            _NAMED.fullmatch(name) or RULE_FILE.fullmatch(name) or DECISION_FILE.fullmatch(name)
        )
    else:
        is_known = RULE_FILE.fullmatch(name) if "rules" in name and is_note(name) else None
    return bool(is_known) and not _OTHERS_CODE.search(name)


def is_note(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _TEXT


class _Search:
    def __init__(self, root: Path) -> None:
        self.tree = WorkTree(root, "")
        options = ("-z", "--cached", "--others", "--exclude-standard")
        # An import names its files, and may do so in a tree that has no git.
        listing = run_git(root, "ls-files", *options) if (root / ".git").exists() else ""
        self.listed = set(filter(None, listing.split("\0")))
        self.found = Found()
        # The notes that nothing has to name, with the globs that each way to them gives.
        self.starts: dict[str, list[tuple[str, ...]]] = {}
        self.contents: dict[str, str] = {}
        self.notes: dict[tuple[str, tuple[str, ...]], Note | None] = {}

    def resolve(self, name: str) -> str | None:
        path = None if "\0" in name else self.tree.locate(name)
        return path.relative_to(self.tree.root).as_posix() if path else None

    def inside(self, folder: str) -> Iterator[str]:
        opening = "" if folder == "." else f"{folder}/"
        for name in self.listed:
            if name.startswith(opening) and (name.lower().endswith(MARKDOWN) or _is_usual(name)):
                yield name

    def add_given(self, name: str) -> None:
        path = self.resolve(name)
        if path is None or path.split("/")[0] == ".git":
            raise CapsaError(
                Code.INVALID_FILE,
                f"{name} is outside the working tree. Move it there, or use `capsa import`.",
            )
        if os.path.isdir(self.tree.root / path):  # noqa: PTH112
            inner = list(self.inside(path))
            for file in inner:
                self.add_usual(file)
            if not inner:
                self.found.skipped.append((name, "holds no notes, or git ignores them"))
        elif not os.path.isfile(self.tree.root / path):  # noqa: PTH113
            self.found.skipped.append((name, "does not exist"))
        elif not is_note(path):
            self.found.skipped.append((name, "is not Markdown or text; use `capsa import`"))
        else:
            self.starts.setdefault(path, []).append(())

    def add_usual(self, name: str) -> None:
        path = self.resolve(name)
        if path is None:
            self.found.skipped.append((name, "leads out of the repository"))
        elif path in self.listed:
            # git still lists a file that was deleted, until that is staged.
            if (self.tree.root / path).is_file():
                self.starts.setdefault(path, []).append(folder_globs(name))
        elif (self.tree.root / path).is_dir():
            for file in self.inside(path):
                if self.resolve(file) == file and (self.tree.root / file).is_file():
                    self.starts.setdefault(file, []).append(folder_globs(name))
        else:
            self.found.skipped.append((name, "leads to a file that is missing or ignored"))

    def read(self, path: str, inherited: tuple[str, ...]) -> Note | None:
        if (path, inherited) not in self.notes:
            note = None
            try:
                if path not in self.contents:
                    self.contents[path] = read_text(self.tree.root / path, MAX_NOTE_BYTES)
                note = read_note(path, self.contents[path], inherited=inherited)
            except CapsaError as error:
                self.found.unreadable.append((path, error.message))
            self.notes[path, inherited] = note
        return self.notes[path, inherited]

    def named(self, source: str, name: str, *, is_include: bool) -> str | None:
        path = self.resolve(name)
        is_known = is_note(name) if is_include else name.lower().endswith(MARKDOWN)
        if path and is_known and path in self.listed and (self.tree.root / path).is_file():
            return path
        if is_include:
            reason = "is no note that git would track" if path else "leads out of the repository"
            self.found.skipped.append((name, f"{reason} (included by {source})"))
        return None

    def follow(self) -> Found:
        globs = {path: _union(*ways) for path, ways in self.starts.items()}
        # The files whose links are followed: not those that were only linked to.
        leading = set(globs)
        waiting = deque(sorted(globs))
        while waiting:
            source = waiting.popleft()
            note = self.read(source, globs[source])
            if note is None or note.is_retired:
                continue
            links = note.links if source in leading else []
            for is_include, names in ((True, note.includes), (False, links)):
                for name in names:
                    path = self.named(source, name, is_include=is_include)
                    if path is None or path in self.starts:
                        continue
                    before = globs.get(path), path in leading
                    globs[path] = _union(globs.get(path, note.applies_to), note.applies_to)
                    if is_include and source in leading:
                        leading.add(path)
                    if (globs[path], path in leading) != before:
                        waiting.append(path)
        originals: dict[tuple[str, ...], str] = {}
        for path in sorted(globs):
            if note := self.read(path, globs[path]):
                original = originals.setdefault(tuple(i.fingerprint for i in note.items), path)
                if note.items and original != path:
                    self.found.skipped.append((path, f"says the same as {original}"))
                else:
                    self.found.files.append(
                        NoteFile(path, note, globs[path], sha256(self.contents[path]))
                    )
        self.found.skipped = sorted(set(self.found.skipped))
        self.found.unreadable = sorted(set(self.found.unreadable))
        return self.found


def _union(*globs: tuple[str, ...]) -> tuple[str, ...]:
    """No globs at all means the whole project, which takes in every other."""
    return tuple(sorted(set().union(*globs))) if all(globs) else ()
