"""Compare what notes say with the facts that were read from them, and decide what is to change."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from capsa.core.text import collapse
from capsa.notes.reader.edits import Wording, pair, placed
from capsa.notes.reader.items import Note, NoteItem, folder_title
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    FROM_NOTES,
    Decision,
    NotePlace,
    is_withdrawn,
    parse_policy,
    place_of,
)
from capsa.records.facts.note_items import file_of, place_in, wording_key, wording_of
from capsa.records.facts.sources import without_marker
from capsa.store.tables.facts import FactRow


class Followed(NamedTuple):
    """A note, as one sync found it."""

    # What its facts call it.
    name: str
    note: Note
    digest: str
    # Only a file of the working tree is watched.
    is_watched: bool = True
    inherited: tuple[str, ...] = ()
    given: str | None = None


class Said(NamedTuple):
    """One item of a note."""

    file: Followed
    item: NoteItem
    position: int

    @property
    def place(self) -> NotePlace:
        file = self.file
        return place_in(self.item, self.position, file.digest, file.inherited, file.given)

    @property
    def wording(self) -> Wording:
        return wording_of(self.file.name, self.item.text, len(self.item.statement))


class Step(NamedTuple):
    # keep: the fact stands, perhaps in another place. add: with `row`, as its new wording.
    # archive: a dead decision goes straight to the history. gone: nothing says it any more.
    action: Literal["keep", "add", "archive", "gone"]
    said: Said | None = None
    row: FactRow | None = None
    # For add: the owner's wording of this item, from before it left the notes or its folder moved.
    reworded: FactRow | None = None


class _Stored:
    """The latest revision of each fact that was read from a note, or that took the place of one."""

    def __init__(self, rows: Sequence[FactRow], is_missing: Callable[[FactRow], bool]) -> None:
        self.places = {row.memory_id: place_of(row.note) for row in rows}
        self.live = [row for row in rows if _is_live(row)]
        self.by_key: dict[object, list[FactRow]] = defaultdict(list)
        self._reworded = {row.replaced_by for row in rows if row.state == "REJECTED"}
        self._ids = {row.memory_id for row in rows}
        # The fingerprints of the items of vanished notes, which a renamed folder would change.
        self._vanished: dict[str, str] = {}
        for row in rows:
            self.by_key[self._key(row)].append(row)
            place = self.places[row.memory_id]
            if place and is_missing(row) and not self._is_owners(row):
                self._vanished[row.text.removeprefix(folder_title(file_of(row)))] = (
                    place.fingerprint
                )

    def of(self, said: Said) -> list[FactRow]:
        keys = said.item.fingerprint, _quote_key(said.file.name, said.item.statement)
        return [row for key in keys for row in self.by_key.get(key, ())]

    def before_move(self, said: Said) -> list[FactRow]:
        """Those of the same item, where its note was before its folder was renamed."""
        text = said.item.text.removeprefix(folder_title(said.file.name))
        return self.by_key.get(self._vanished.get(text), [])

    def reworded(self, rows: Sequence[FactRow]) -> FactRow | None:
        """Of one item's facts, the last to stand, if it has the owner's wording."""
        stood = (row for row in rows if row.state != "REJECTED")
        last = max(stood, key=lambda row: row.document_id, default=None)
        return last if last and self._is_owners(last) else None

    def _is_owners(self, row: FactRow) -> bool:
        place = self.places[row.memory_id]
        return place is not None and place.wording != wording_key(row.text)

    def stands_for(self, row: FactRow, said: Said) -> bool:
        """A fingerprint leaves out step numbers, which the text has. The owner's wording stays."""
        if (place := self.places[row.memory_id]) is None:
            return row.text == said.item.text or row.memory_id in self._reworded
        return place.wording == wording_key(said.item.text) or self._is_owners(row)

    def is_set_aside(self, row: FactRow) -> bool:
        """Whether the owner rejected or retired it, or replaced it by a fact of their own."""
        if row.replaced_by:
            return row.replaced_by not in self._ids
        if _is_live(row) or is_withdrawn(row) or _is_undone(row):
            return False
        return not Decision.model_validate_json(row.decision or "").by_sync

    def _key(self, row: FactRow) -> object:
        if place := self.places[row.memory_id]:
            return place.fingerprint
        # Format 1 knew an item only by its quoted words, and outside a working tree by its text.
        quote = parse_policy(row.freshness).anchor or row.text.rpartition(": ")[2]
        return _quote_key(file_of(row), quote)


def plan(
    files: Sequence[Followed], rows: Sequence[FactRow], is_covered: Callable[[FactRow], bool]
) -> tuple[list[Step], int]:
    """The steps in the notes' order, and how many items were repeats or set aside by the owner.

    `is_covered` says whether a fact can go: whether its note has been read, or is no more.
    """
    names = {file.name for file in files}
    stored = _Stored(
        [row for row in rows if row.extraction_method == FROM_NOTES],
        lambda row: is_covered(row) and file_of(row) not in names,
    )
    everything = [Said(f, item, n) for f in files for n, item in enumerate(f.note.items)]
    steps = list(_match(stored, everything))
    kept = {step.row.memory_id: step.row for step in steps if step.row}
    gone = [row for row in stored.live if row.memory_id not in kept and is_covered(row)]
    # Those that an earlier sync has already proposed a new wording for.
    awaiting = {row.replaces for row in kept.values() if row.state == CANDIDATE}
    edits = _edits(stored, steps, [row for row in gone if row.memory_id not in awaiting])
    steps = [step._replace(row=edits[n]) if n in edits else step for n, step in enumerate(steps)]
    edited = {row.memory_id for row in edits.values()}
    left = len(everything) - len(steps)
    return [*steps, *(Step("gone", None, row) for row in gone if row.memory_id not in edited)], left


def _match(stored: _Stored, everything: list[Said]) -> Iterator[Step]:
    seen: set[str] = set()
    taken: set[str] = set()
    for said in everything:
        if {said.item.fingerprint, said.item.text} & seen:
            continue
        seen |= {said.item.fingerprint, said.item.text}
        rows = [row for row in stored.of(said) if row.memory_id not in taken]
        own = next((row for row in rows if _is_live(row) and stored.stands_for(row, said)), None)
        if said.file.note.is_retired:
            if not any(row.note for row in rows):
                yield Step("archive", said)
        elif own:
            taken.add(own.memory_id)
            yield Step("keep", said, own)
        elif not any(map(stored.is_set_aside, earlier := rows or stored.before_move(said))):
            yield Step("add", said, reworded=stored.reworded(earlier))


def _edits(stored: _Stored, steps: list[Step], gone: list[FactRow]) -> dict[int, FactRow]:
    """By the index of an addition, the current fact that it is a new wording of."""
    added = [index for index, step in enumerate(steps) if step.action == "add"]
    leaving = {row.memory_id for row in gone if row.state == CURRENT}
    if not (added and leaving):
        return {}
    kept = {step.row.memory_id for step in steps if step.row}

    wanted = kept | leaving

    def order(row: FactRow) -> tuple[str, int]:
        place = stored.places[row.memory_id]
        return file_of(row), place.position if place else row.document_id

    before = sorted((row for row in stored.live if row.memory_id in wanted), key=order)
    old = placed((_wording(row), row.memory_id, row.memory_id in kept) for row in before)
    new = placed(
        (said.wording, row and row.memory_id, bool(row))
        for action, said, row, _ in steps
        if said and action != "archive"
    )
    rows = [row for row in before if row.memory_id in leaving]
    return {added[index]: rows[other] for index, other in pair(list(old), list(new)).items()}


def _wording(row: FactRow) -> Wording:
    quote = None if row.note else parse_policy(row.freshness).anchor
    if quote:
        return Wording(file_of(row), "", quote)
    return wording_of(file_of(row), row.text, len(row.statement))


def _is_live(row: FactRow) -> bool:
    return row.superseded_at is None and row.state in (CURRENT, CANDIDATE)


def _is_undone(row: FactRow) -> bool:
    return (
        row.state == "REVOKED" and Decision.model_validate_json(row.decision or "").mode == "UNDO"
    )


def _quote_key(file: str, words: str) -> tuple[str, str]:
    return file, collapse(without_marker(words))
