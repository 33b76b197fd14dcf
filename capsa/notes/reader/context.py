"""Join a statement to its context within the size of a fact."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsa.notes.reader.blocks import COLONS, SENTENCE_ENDS, ending
from capsa.notes.reader.cues import BAN_OR_CONDITION, POINTS_AHEAD
from capsa.retrieval.text.passages import pack_sentences

MAX_TEXT_BYTES = 2000
# Only a longer part of a context is ever shortened, so it must be an item of its own too.
LONG_PART_BYTES = 400

_ROOMY_CONTEXT_BYTES = 1000
_MAX_CONTEXT_BYTES = 1600
_REMINDER_BYTES = 160
_SENTENCE_BREAK = re.compile(r"(?<=[.!?؟।]) (?![a-z])|(?<=[。！？])")
_CODE_COMMENT = ("#", "//", "/*", "--", ";", "<!--")


class Part(NamedTuple):
    """One thing that governs a statement."""

    text: str
    is_heading: bool = False
    # A step's number is shown, but is no part of the fingerprint.
    number: str = ""

    @property
    def shown(self) -> str:
        return self.number + self.text


def size(text: str) -> int:
    return len(text.encode())


def prefix(context: Sequence[Part], *, is_code: bool = False) -> str:
    joined = ""
    for index, part in enumerate(context, 1):
        is_last = index == len(context)
        joined += part.shown
        if part.is_heading and not is_last and context[index].is_heading:
            joined += " > "
            continue
        if ending(part.text) not in SENTENCE_ENDS + COLONS and not part.text.endswith("```"):
            joined += ":"
        joined += "\n" if (is_last and is_code) or "\n" in part.text else " "
    return joined


def shortened(part: Part) -> Part:
    """Its first and last sentence, and each one that may hold a ban or a condition."""
    if size(part.text) <= LONG_PART_BYTES or "\n" in part.text:
        return part
    sentences = list(filter(None, _SENTENCE_BREAK.split(part.text)))
    kept: list[str] = []
    for index, sentence in enumerate(sentences):
        is_edge = index in (0, len(sentences) - 1)
        if is_edge or BAN_OR_CONDITION.search(sentence) or POINTS_AHEAD.search(sentence):
            kept.append(sentence)
        elif kept[-1] != "…":
            kept.append("…")
    return part._replace(text=" ".join(kept))


def fitted(context: Sequence[Part], short: Sequence[Part], statement: str) -> Sequence[Part] | None:
    """The whole context where there is room, else the short one; None if that is too long too."""
    if sum(len(part.text) for part in context) < MAX_TEXT_BYTES:
        whole = size(prefix(context))
        if whole <= _ROOMY_CONTEXT_BYTES or whole + size(statement) <= MAX_TEXT_BYTES:
            return context
    if sum(len(part.text) for part in short) > _MAX_CONTEXT_BYTES:
        return None
    return short if size(prefix(short)) <= _MAX_CONTEXT_BYTES else None


def split_prose(text: str, room: int) -> Iterator[tuple[str, str]]:
    """Pieces of `text`, each after a reminder of the earlier sentences that may govern it."""
    limit = min(_REMINDER_BYTES, room // 6)
    opening = recent = ""
    is_cut = False
    for piece in pack_sentences(text, room - 2 * limit - 16):
        yield (
            " … ".join(dict.fromkeys(filter(None, (opening, recent)))) + " …" * bool(opening),
            piece,
        )
        sentences = list(filter(None, _SENTENCE_BREAK.split(piece)))
        opening = opening or _start(sentences[0], limit)
        for sentence in sentences[is_cut:]:
            leads = POINTS_AHEAD.search(sentence) or BAN_OR_CONDITION.search(sentence)
            if leads or ending(sentence) not in SENTENCE_ENDS:
                recent = _start(sentence, limit)
        is_cut = ending(piece) not in SENTENCE_ENDS


def split_code(code: str, room: int) -> Iterator[tuple[str, str]]:
    """Runs of whole lines, each after the lines that enclose it and the comments above those."""
    limit = min(2 * _REMINDER_BYTES, room // 3)
    room -= limit + 8
    # By indent, the latest comment and the latest other line.
    enclosing: dict[tuple[int, bool], str] = {}
    reminder, run, used = "", list[str](), 0
    step = room // 4
    for whole in code.split("\n"):
        indent = len(whole) - len(whole.lstrip())
        is_long = size(whole) >= room
        for line in (
            [whole[n : n + step] for n in range(0, len(whole), step)] if is_long else [whole]
        ):
            if run and used + size(line) >= room:
                yield reminder, "\n".join(run)
                outer = [
                    text
                    for (depth, is_comment), text in enclosing.items()
                    if depth < indent or (is_comment and depth == indent)
                ]
                share = limit // max(len(outer), 1)
                reminder = _start(" ".join(_start(text, share - 1) for text in outer), limit)
                reminder += " …" * bool(reminder)
                run, used = [], 0
            run.append(line)
            used += size(line) + 1
        if bare := whole.strip():
            enclosing = {key: text for key, text in enclosing.items() if key[0] <= indent}
            enclosing[indent, bare.startswith(_CODE_COMMENT)] = bare
    yield reminder, "\n".join(run)


def _start(text: str, max_bytes: int) -> str:
    return text[:max_bytes].encode()[:max_bytes].decode(errors="ignore")
