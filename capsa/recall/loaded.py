"""The notes that a client puts before its model by itself, so that memory need not."""

import posixpath
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from capsa.core.errors import CapsaError
from capsa.core.worktree import WorkTree
from capsa.records.facts.sources import SourceFile, read_source

_ANY_FOLDER = "**/"
# That format has no includes: a client that loads it by this name shows `@file` as it stands.
_WITHOUT_INCLUDES = ("AGENTS.md", "AGENTS.override.md")
_MENTION = re.compile(r"(?<!\S)@([\w./-]*\w)")


class Loaded(NamedTuple):
    notes: set[str]
    # The files in the root, which a client loads whatever the task.
    always: list[SourceFile]

    def repeats(self, quotes: Sequence[str]) -> bool:
        """Whether one file has them all. What two notes say is one fact, under either name."""
        return any(all(map(source.holds, quotes)) for source in self.always)


def loaded_notes(tree: WorkTree | None, globs: Sequence[str], notes: Collection[str]) -> Loaded:
    """Those of the followed `notes` that a client gets when it loads the files at `globs`.

    With a working tree, that takes in the targets of links, copies, and included files.
    """
    loaded = {note for note in notes if any(_matches(note, glob) for glob in globs)}
    if tree is None:
        return Loaded(loaded, [])
    # A link, or a file that holds only includes, has no facts of its own, so it is not in `notes`.
    folders = {"", *map(posixpath.dirname, notes)}
    named = {
        posixpath.join(folder, glob.removeprefix(_ANY_FOLDER))
        for glob in globs
        for folder in (folders if glob.startswith(_ANY_FOLDER) else [""])
    }
    waiting = [(name, posixpath.basename(name) not in _WITHOUT_INCLUDES) for name in loaded | named]
    seen, versions, always = set(waiting), set(), []
    while waiting:
        name, follows_includes = waiting.pop()
        if source := read_source(tree, name):
            versions.add(source.sha256)
            always += [source] * ("/" not in name)
            found = {(path, True) for path in _includes(tree, source)} if follows_includes else ()
            waiting += (entry for entry in found if entry not in seen)
            seen.update(found)
    sources = ((note, read_source(tree, note)) for note in notes)
    loaded |= {note for note, source in sources if source and source.sha256 in versions}
    return Loaded(loaded, always)


def _matches(name: str, glob: str) -> bool:
    """`*` stays within a folder's name, and `**` stands for any number of folders."""

    def match(parts: list[str], patterns: list[str]) -> bool:
        if patterns[:1] == ["**"]:
            return any(match(parts[n:], patterns[1:]) for n in range(len(parts) + 1))
        if not (parts and patterns):
            return parts == patterns
        return fnmatchcase(parts[0], patterns[0]) and match(parts[1:], patterns[1:])

    return match(name.split("/"), glob.split("/"))


def _includes(tree: WorkTree, source: SourceFile) -> list[str]:
    name, text = source.path.relative_to(tree.root).as_posix(), source.text()
    # Parsing takes longer than the whole brief, so it waits for a sign of an include.
    if any(read_source(tree, str(source.path.parent / at)) for at in _MENTION.findall(text)):
        from capsa.notes.reader.items import read_note

        with suppress(CapsaError):
            return read_note(name, text).includes
    return []
