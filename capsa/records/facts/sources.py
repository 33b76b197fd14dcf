"""Read the project files that facts depend on. Nothing outside the working tree is opened."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from capsa.core.errors import CapsaError, Code
from capsa.core.files import expanded, is_open_database
from capsa.core.text import collapse, sha256
from capsa.core.worktree import WorkTree
from capsa.notes.reader.front_matter import MARKDOWN
from capsa.records.facts.model import FreshnessPolicy

if TYPE_CHECKING:
    from capsa.notes.reader.items import NoteItem

MAX_ANCHORED_FILE_CHARACTERS = 16 * 2**20
# A file written twice within one tick of its clock keeps its time. FAT ticks every two seconds.
_SETTLING_NANOSECONDS = 2 * 10**9
_LINE_SUFFIX = re.compile(r"(?::\d+(?:[-:]\d+)?|#.*)$")
_PATH_SHAPE = re.compile(
    r"(?![/\\~])(?!.*\.\.[/\\])"
    r"(?:[^:#?]*(?:/[^:#?]+|\.[A-Za-z]\w{0,11})|[A-Z]\w+file|README|LICENSE|CODEOWNERS)"
)
# A quote may run on into the next item, so its item is found by this much of its start.
_OPENING_LENGTH = 24
_MARKER = re.compile(r"^(?:[-*+>]|\d+[.)]) ")
_STEP_NUMBER = re.compile(r"(?<!\S)\d+[.)] ")
_SENTENCE_END = re.compile(r"[.!?] |[。！？]")
_WORD = re.compile(r"[^\W\d_]+")
_DECIMAL_POINT = re.compile(r"\d\.\d")


@dataclass(eq=False)
class SourceFile:
    """One version of a file."""

    tree: WorkTree
    path: Path
    sha256: str
    _last_found: int = field(default=0, init=False)
    _items: dict[tuple[object, ...], dict[str, "NoteItem"]] = field(
        default_factory=dict, init=False
    )

    def text(self) -> str:
        """Empty when the file has gone, or has left the tree, since it was hashed."""
        try:
            if path := self.tree.locate(self.path):
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    return file.read(MAX_ANCHORED_FILE_CHARACTERS)
        except OSError:
            pass
        return ""

    @cached_property
    def _lines(self) -> str:
        return "".join(f"{line}\n" for line in map(collapse, self.text().splitlines()) if line)

    @cached_property
    def _flat(self) -> str:
        return self._lines.replace("\n", " ")

    def is_version(self, digest: str | None) -> bool:
        """Whether `digest` is that of this file, with either kind of line end."""
        return digest == self.sha256 or digest in self._text_digests

    @cached_property
    def _text_digests(self) -> tuple[str, ...]:
        text = self.text()
        is_whole_text = len(text) < MAX_ANCHORED_FILE_CHARACTERS and "\ufffd" not in text
        return (sha256(text), sha256(text.replace("\n", "\r\n"))) if is_whole_text and text else ()

    def items(self, name: str, inherited: tuple[str, ...] = ()) -> dict[str, "NoteItem"]:
        """What it says as a note called `name`, in order and by fingerprint."""
        from capsa.notes.reader.items import read_note

        if (name, inherited) not in self._items:
            items: dict[str, NoteItem] = {}
            with suppress(CapsaError):
                for item in read_note(name, self.text(), inherited=inherited).items:
                    items.setdefault(item.fingerprint, item)
            self._items[name, inherited] = items
        return self._items[name, inherited]

    def policy(
        self, reference: str, quote: str | None, fingerprint: str | None = None
    ) -> FreshnessPolicy:
        """Watch this version of the file, or only the quoted passage of it."""
        if quote and not self.holds(quote):
            problem = "that passage is not in the file; quote it exactly."
            raise CapsaError(Code.INVALID_FRESHNESS, problem, field="quote")
        return FreshnessPolicy(
            kind="on_change",
            recheck_ref=reference,
            source_fingerprint=fingerprint or self.sha256,
            anchor=quote,
            anchor_ends_line=(self.holds(quote, ends_line=True) or None) if quote else None,
            anchor_context=next(self.contexts(quote), None) if quote else None,
        )

    def holds(self, passage: str, *, ends_line: bool = False) -> bool:
        """Whether `passage` is there as whole words, however it is spaced or wrapped."""
        ends = (start + len(passage) for start in self._starts(passage))
        return any(not ends_line or self._lines[end] == "\n" for end in ends)

    def contexts(self, passage: str) -> Iterator[str]:
        """A hash of what governs `passage`, for each place that has it.

        In a note, that is its item's context and the start of its sentence. Elsewhere it is the
        mark that opens its line, such as a comment's.
        """
        if self.path.name.lower().endswith(MARKDOWN):
            opening = without_marker(passage)[:_OPENING_LENGTH]
            for item in self.items(self.path.name).values():
                before, found, _ = collapse(item.text).partition(opening)
                if found:
                    context = before[: len(item.text) - len(item.statement)]
                    lead = _SENTENCE_END.split(before.removeprefix(context))[-1]
                    yield sha256(_STEP_NUMBER.sub("", context + lead))[:16]
        else:
            for start in self._starts(passage):
                lead = self._lines[self._lines.rfind("\n", 0, start) + 1 : start]
                yield sha256(re.split(r"\w", without_marker(lead), maxsplit=1)[0])[:16]

    def lacks_context(self, text: str, passage: str) -> bool:
        """Whether the words that `text` has before `passage` govern it in this note no longer."""
        context, found, rest = _words(text).rpartition(quoted := _words(passage))
        if rest or not found.strip():
            return False
        wanted, items = set(context.split()), self._item_words
        for match in re.finditer(re.escape(quoted[:_OPENING_LENGTH]), items):
            before = items[items.rfind("\n", 0, match.start()) + 1 : match.start()]
            if wanted.issubset(before.split()):
                return False
        return True

    @cached_property
    def _item_words(self) -> str:
        return "\n".join(_words(item.text) for item in self.items(self.path.name).values())

    def _starts(self, passage: str) -> Iterator[int]:
        flat = self._flat
        # Passages are mostly asked for in the file's order, so the last find is the place to start.
        for origin in dict.fromkeys([self._last_found, 0]):
            start = flat.find(passage, origin)
            while start >= 0:
                if not _splits_word(flat, start) and not _splits_word(flat, start + len(passage)):
                    self._last_found = start
                    yield start
                start = flat.find(passage, start + 1)


# The latest version of each file that was read, with the size and times that it had then.
_versions: dict[tuple[str, str], tuple[tuple[int, ...], SourceFile]] = {}


def without_marker(item: str) -> str:
    """A list item without its bullet or number."""
    return _MARKER.sub("", item)


def without_line(reference: str) -> str:
    """`docs/a.md:12` and `docs/a.md#setup` both come from `docs/a.md`."""
    return _LINE_SUFFIX.sub("", reference) or reference


def file_name(tree: WorkTree | None, path: Path) -> str:
    """An absolute path as it is stored: from the root of `tree`, else from home, else in full."""
    if tree and (located := tree.locate(path)):
        path = (path if path.is_relative_to(tree.root) else located).relative_to(tree.root)
    elif path.is_relative_to(home := expanded("~")):
        path = "~" / path.relative_to(home)
    return path.as_posix().encode(errors="replace").decode()


def unseen_file(tree: WorkTree | None, reference: str) -> str | None:
    """The path of a project file that cannot be read now; None for any other kind of reference."""
    path = without_line(reference)
    if not _PATH_SHAPE.fullmatch(path):
        return None
    if tree is None:
        return path
    # `docs/old.md` has gone if `docs` is here; `example.com` and `wiki/Home` were never files.
    target = tree.locate(path)
    is_gone = target and target.parent != tree.root and not os.path.lexists(target)
    return path if target and is_gone and os.path.isdir(target.parent) else None  # noqa: PTH112


def find_source(tree: WorkTree, reference: str) -> tuple[str, SourceFile] | None:
    """The project file that `reference` names, with its path from the root."""
    for path in dict.fromkeys([reference, without_line(reference)]):
        if source := read_source(tree, path):
            # A link is watched by its own name, so that pointing it elsewhere is a change.
            named = Path(os.path.normpath(tree.root / path))
            is_same = named.is_relative_to(tree.root) and tree.locate(named) == source.path
            return (named if is_same else source.path).relative_to(tree.root).as_posix(), source
    return None


def read_source(tree: WorkTree, path: str) -> SourceFile | None:
    """The file as it is now. None when it is gone, outside the tree, or not a plain file."""
    key = str(tree.root), path
    try:
        known = _versions.get(key)
        # Every search asks this of every watched file, and pathlib would take longer than the call.
        if known and known[0] == _stamp(os.stat(os.path.join(*key))):  # noqa: PTH116, PTH118
            return known[1]
        target = tree.locate(path)
        if target is None or not stat.S_ISREG((status := target.stat()).st_mode):
            return None
        if is_open_database(target):
            return None
        with target.open("rb") as file:
            source = SourceFile(tree, target, hashlib.file_digest(file, "sha256").hexdigest())
    except (OSError, ValueError):
        return None
    # On Windows the ctime is when the file was made, and only the mtime follows writes.
    age = time.time_ns() - (status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns)
    # What is known of a version serves on, though one that is so young must be hashed each time.
    source = (
        known[1]
        if known and (known[1].path, known[1].sha256) == (target, source.sha256)
        else source
    )
    _versions[key] = _stamp(status) if age > _SETTLING_NANOSECONDS else (), source
    return source


def _words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text))} "


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _splits_word(text: str, at: int) -> bool:
    """Whether a cut before `text[at]` falls inside a word or a number such as 3.12."""
    if at == 0:
        return False
    if _DECIMAL_POINT.match(text, at - 1) or (at > 1 and _DECIMAL_POINT.match(text, at - 2)):
        return True
    # Letters without case belong to scripts that do not mark the ends of words reliably.
    return all(c.isdigit() or c == "_" or c.lower() != c.upper() for c in text[at - 1 : at + 1])
