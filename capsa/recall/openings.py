"""Say once the opening that several statements of a note share."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from os.path import commonprefix
from typing import TypeVar

from capsa.core.envelope import Brief

Entry = TypeVar("Entry", bound=Brief)

# Each part of a context ends in one of these, or ends the context.
_PART = re.compile(r".+?(?: > |[:.!?] |[：。！？]|\n|\Z)", re.DOTALL)
# A line of its own costs about as much as this many characters.
WORTH_A_LINE = 40
# Short forms are joined only for an opening this long, since each is simpler to use by itself.
_WORTH_JOINING = 100


def parts(entry: Brief) -> list[str]:
    return _PART.findall(entry.fact[: entry.context_length])


def in_note_order(entries: Sequence[Entry]) -> list[Entry]:
    """The items of each note together and in its order, where the first of them stood."""
    keys = [(entry.place[0] if entry.place else number) for number, entry in enumerate(entries)]
    firsts: dict[object, int] = {}
    places = [
        (firsts.setdefault(key, number), entry.place[1] if entry.place else 0, number)
        for number, (key, entry) in enumerate(zip(keys, entries, strict=True))
    ]
    return [entries[number] for *_, number in sorted(places)]


def outline(entries: Sequence[Entry]) -> Iterator[tuple[int, str, Entry | None]]:
    """Lines, each with its depth: an opening that those below it share, or the rest of an entry.

    An entry's text is the openings above it and its own line, one after the other.
    """
    waiting = [(list(zip(map(parts, entries), entries, strict=True)), 0, 0, 0)]
    while waiting:
        group, agreed, said, depth = waiting.pop()
        if len(group) == 1 or (group and agreed and agreed > len(group[0][0])):
            yield from ((depth, entry.fact[said:], entry) for _, entry in group)
            continue
        shared = commonprefix([own for own, _ in group]) if agreed else []  # noqa: RUF071
        opening = "".join(shared)[said:]
        if len(opening) * (len(group) - 1) >= WORTH_A_LINE:
            yield depth, opening, None
            said, depth = said + len(opening), depth + 1
        agreed = len(shared) + 1
        runs = [list(run) for _, run in groupby(group, lambda item: item[0][:agreed])]  # noqa: B023
        waiting += [(run, agreed, said, depth) for run in reversed(runs)]


def joined(entries: Sequence[Brief], *, keeps_order: bool = False) -> list[Brief]:
    """Entries that share a long opening as one, which lists the rest of each under that opening.

    With `keeps_order`, only neighbours are joined.
    """
    groups: list[list[Brief]] = []
    by_key: dict[object, list[Brief]] = {}
    for entry in entries:
        key = _joining_key(entry) or len(groups)
        if key not in by_key or (keeps_order and by_key[key] is not groups[-1]):
            groups.append([])
            by_key[key] = groups[-1]
        by_key[key].append(entry)
    return [_as_one(in_note_order(group)) if group[1:] else group[0] for group in groups]


def _joining_key(entry: Brief) -> object:
    """Equal for entries that differ only in their ids, lines and the ends of their texts."""
    if entry.place is None or entry.context_length < _WORTH_JOINING:
        return None
    opening = ""
    for part in parts(entry):
        if len(opening := opening + part) >= _WORTH_JOINING:
            break
    own = {"memory_id", "revision", "fact", "source", "date"}
    return opening, entry.place[0], entry.date.date(), entry.model_dump_json(exclude=own)


def _as_one(group: list[Brief]) -> Brief:
    lines = [
        f"{'  ' * (depth - 1)}{'- ' * bool(depth)}{text.rstrip()}"
        for depth, text, _ in outline(group)
    ]
    ids = [entry.memory_id for entry in group]
    return group[0].model_copy(update={"fact": "\n".join(lines), "memory_ids": ids})
