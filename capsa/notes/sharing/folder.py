"""The folder of shared records, and what its files say together.

A record is never reworded in place: its file is marked as retired, and its successor gets another.
Two people who act at once thus write different files or the same bytes, which git merges.
"""

from collections import defaultdict
from typing import NamedTuple

from capsa.core.errors import CapsaError, Code
from capsa.core.files import cause_of, read_text, replacing
from capsa.core.text import sha256, slug
from capsa.core.worktree import WorkTree
from capsa.notes.sharing.records import SharedRecord, from_markdown, to_markdown
from capsa.records.facts.model import SHARED_FOLDER

MAX_FILE_BYTES = 4 << 20
_SLUG_LENGTH = 48


class SharedFile(NamedTuple):
    # From the repository's root.
    name: str
    record: SharedRecord
    digest: str


class Folder:
    def __init__(self, tree: WorkTree) -> None:
        self._tree, self._path = tree, tree.root / SHARED_FOLDER
        # A branch could point the folder at any place on this machine.
        self._is_linked = tree.locate(SHARED_FOLDER) != self._path
        self._by_key: dict[str, dict[str, SharedFile]] = defaultdict(dict)
        self._read: dict[str, SharedFile] = {}
        self.unreadable: dict[str, CapsaError] = {}
        if self._is_linked:
            self.unreadable[SHARED_FOLDER] = _linked()
            return
        for path in sorted(self._path.glob("*.md")):
            name = f"{SHARED_FOLDER}/{path.name}".encode(errors="replace").decode()
            try:
                if path.is_symlink() or not path.is_file():
                    raise _linked()
                if path.name.lower() != "readme.md":
                    content = read_text(path, MAX_FILE_BYTES)
                    self._read[name] = self._add(name, from_markdown(content), content)
            except CapsaError as error:
                self.unreadable[name] = error

    @property
    def files(self) -> list[SharedFile]:
        return [file for files in self._by_key.values() for file in files.values()]

    def of(self, key: str) -> list[SharedFile]:
        """Two people may have shared the same record, each with their own date or tags."""
        return list(self._by_key.get(key, {}).values())

    def withdrawn(self) -> dict[str, SharedFile]:
        """By the key of each record that no longer holds, a file that says so."""
        found: dict[str, SharedFile] = {}
        for file in self.files:
            for key in earlier_keys(file.record):
                # What a retired record once replaced may have been shared again since.
                if file.record.status == "current" or not self.of(key):
                    found[key] = file
        return found | {f.record.key: f for f in self.files if f.record.status == "retired"}

    def add(self, record: SharedRecord) -> None:
        title = slug(record.title, _SLUG_LENGTH).strip("-") or record.capsa
        content = to_markdown(record)
        self._add(f"{SHARED_FOLDER}/{title}-{sha256(content)[:10]}.md", record, content)

    def amend(self, file: SharedFile, **fields: object) -> None:
        if any(getattr(file.record, name) != value for name, value in fields.items()):
            record = file.record.model_copy(update=fields)
            self._add(file.name, record, to_markdown(record))

    def remove(self, file: SharedFile) -> None:
        del self._by_key[file.record.key][file.name]

    def save(self) -> list[str]:
        """Write what has changed, and give the names of those files."""
        now = {file.name: file for file in self.files}
        changed = [name for name in now | self._read if now.get(name) != self._read.get(name)]
        if changed and self._is_linked:
            raise _linked()
        if changed and self._tree.ignores(self._tree.root / changed[-1]):
            raise CapsaError(
                Code.INVALID_FILE,
                f"git ignores {SHARED_FOLDER}/, so nobody would get it. Change that rule; "
                "`.capsa/capsules/` ignores only handoffs.",
            )
        try:
            for name in changed:
                if name not in now:
                    (self._tree.root / name).unlink()
                    continue
                self._path.mkdir(parents=True, exist_ok=True)
                with replacing(self._tree.root / name) as scratch:
                    scratch.write_bytes(to_markdown(now[name].record).encode())
                    scratch.chmod(0o644)
        except OSError as error:
            problem = f"Cannot write in {SHARED_FOLDER}/: {cause_of(error)}."
            raise CapsaError(Code.INVALID_FILE, problem) from error
        return changed

    def _add(self, name: str, record: SharedRecord, content: str) -> SharedFile:
        file = self._by_key[record.key][name] = SharedFile(name, record, sha256(content))
        return file


def earlier_keys(record: SharedRecord) -> set[str]:
    return {*record.replaces, record.id or record.key} - {record.key}


def _linked() -> CapsaError:
    problem = f"{SHARED_FOLDER}/ must be a folder of plain files. No symbolic link is followed."
    return CapsaError(Code.INVALID_FILE, problem)
