"""Choose which spans of a text get a vector of their own."""

import re
from itertools import accumulate

# Sizes are UTF-8 bytes: they track token counts closely enough in every script and need no model.
SINGLE_PASSAGE_BYTES = 640
WINDOW_BYTES = 400
OPENING_BYTES = 2048
_SHORTEST_ENDING_BYTES = 30

_AFTER_SENTENCE = re.compile(r"(?<=[.!?؟।]\s)|(?<=[。！？；\n])")
_AFTER_WORD = re.compile(r"(?<=\s)")


def split_passages(text: str) -> list[str]:
    """The opening of `text` as one passage, windows over its later part, and its ending.

    One vector is dominated by how a text starts, so later sentences need windows to be found.
    """
    if _size(text) <= SINGLE_PASSAGE_BYTES:
        return [text]
    opening = text.encode()[:OPENING_BYTES].decode(errors="ignore")
    windows = pack_sentences(text, WINDOW_BYTES)
    ends = accumulate(_size(window) + 1 for window in windows)
    later = [
        window for window, end in zip(windows, ends, strict=True) if end > SINGLE_PASSAGE_BYTES
    ]
    return list(dict.fromkeys([opening, *later, _ending(windows[-1])]))


def pack_sentences(text: str, max_bytes: int) -> list[str]:
    """Split `text` into runs of whole sentences of at most `max_bytes`, losing only spacing."""
    runs: list[str] = []
    run, run_size = "", 0
    for piece in _pieces(text, max_bytes):
        size = _size(piece)
        if run_size + size > max_bytes:
            runs.append(run)
            run, run_size = "", 0
        run += piece
        run_size += size
    return [stripped for part in (*runs, run) if (stripped := part.strip())]


def _ending(window: str) -> str:
    """The last sentence, or as many as it takes to say something: texts end on their point."""
    ending = ""
    for sentence in reversed(_AFTER_SENTENCE.split(window)):
        ending = sentence + ending
        if _size(ending) >= _SHORTEST_ENDING_BYTES:
            break
    return ending.strip()


def _pieces(text: str, max_bytes: int) -> list[str]:
    """Sentences; words where a sentence is too long; characters where a word is."""
    pieces: list[str] = []
    for sentence in _AFTER_SENTENCE.split(text):
        if _size(sentence) <= max_bytes:
            pieces.append(sentence)
            continue
        for word in _AFTER_WORD.split(sentence):
            pieces.extend([word] if _size(word) <= max_bytes else word)
    return pieces


def _size(text: str) -> int:
    return len(text.encode())
