"""What ties a fact to the item of a note that it was read from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from capsa.core.text import sha256
from capsa.notes.reader.edits import Wording, pair, placed
from capsa.records.facts.model import FROM_NOTES, FreshnessPolicy, NotePlace, Provenance, place_of
from capsa.records.facts.provenance import Source
from capsa.records.facts.sources import SourceFile, without_line
from capsa.store.tables.facts import FactRow

if TYPE_CHECKING:
    from capsa.notes.reader.items import NoteItem

# Leaves room in a source's 256 bytes for the line.
_MAX_NAME_BYTES = 240


def file_of(row: FactRow) -> str:
    return row.watched_path or row.origin or without_line(row.source_ref)


def wording_key(text: str) -> str:
    return sha256(text)[:16]


def wording_of(file: str, text: str, statement_length: int) -> Wording:
    return Wording(file, text[:-statement_length], text[-statement_length:])


def place_in(
    item: "NoteItem", position: int, digest: str, inherited: tuple[str, ...], given: str | None
) -> NotePlace:
    return NotePlace(
        fingerprint=item.fingerprint,
        wording=wording_key(item.text),
        section=item.section,
        line=item.line,
        position=position,
        synced=digest,
        inherited=inherited,
        given=given,
    )


def source_at(file: str, place: NotePlace, digest: str, *, is_watched: bool = True) -> Source:
    """`digest` is that of the version of the file that has the item."""
    name = file.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")
    provenance = Provenance(
        source_class="file",
        source_ref=f"{name}:{place.line}",
        source_hash=digest,
        extraction_method=FROM_NOTES,
        review_ref="none",
    )
    if not is_watched:
        return Source(provenance, FreshnessPolicy(kind="manual"), None, place)
    policy = FreshnessPolicy(kind="on_change", recheck_ref=name, source_fingerprint=digest)
    return Source(provenance, policy, file, place)


def follow(row: FactRow, file: SourceFile, *wordings: str | None) -> Source | None:
    """Tie a note's fact, or its successor, to the item that has one of `wordings`, else to its own.

    None if it is not from a note, or the note has no such item.
    """
    if (place := place_of(row.note)) is None or row.watched_path is None:
        return None
    items = list(enumerate(file.items(row.watched_path, place.inherited).values()))
    own = [entry for entry in items if entry[1].fingerprint == place.fingerprint]
    named = [entry for entry in items if entry[1].text in wordings]
    for position, item in own or named:
        moved = place_in(item, position, place.synced, place.inherited, place.given)
        return source_at(row.watched_path, moved, file.sha256)
    return None


def new_wordings(file: SourceFile, rows: Sequence[FactRow]) -> dict[str, "NoteItem"]:
    """Given a note's current facts: by the id of each edited one, the item as it is now."""
    known = [(row, place) for row in rows if (place := place_of(row.note))]
    if not known:
        return {}
    known.sort(key=lambda entry: entry[1].position)
    name = file_of(known[0][0])
    items = file.items(name, known[0][1].inherited)
    stored = {place.fingerprint for _, place in known}
    old = placed(
        (
            wording_of(name, row.text, len(row.statement)),
            place.fingerprint,
            place.fingerprint in items,
        )
        for row, place in known
    )
    new = placed(
        (wording_of(name, item.text, len(item.statement)), key, key in stored)
        for key, item in items.items()
    )
    gone = [row for row, place in known if place.fingerprint not in items]
    added = [item for key, item in items.items() if key not in stored]
    return {gone[other].memory_id: added[n] for n, other in pair(list(old), list(new)).items()}
