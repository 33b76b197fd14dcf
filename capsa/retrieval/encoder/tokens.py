"""The default model's word pieces and their likeness, from tables that stay on disk.

Loading the model's tokenizer.json takes longer, and more memory, than the model itself. In this
vocabulary a token's id is also its merge rank, so a memory-mapped hash table is all that is needed.
"""

import mmap
from functools import lru_cache
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import regex
from numpy.typing import ArrayLike, NDArray

from capsa.retrieval.arrays import dot_products
from capsa.retrieval.encoder.models import Floats, unit_rows
from capsa.retrieval.text.analyzer import is_unspaced

_SLOTS = 1 << 19
_MISSING = 2**31 - 1
# Merging is quadratic in a piece's length; only junk has pieces this long.
_MAX_PIECE_BYTES = 512
# The length of every stored direction. At 384 dimensions, few components reach a quarter of it.
_LENGTH = 500


class BytePairTokenizer:
    def __init__(self, path: Path, pattern: str) -> None:
        with path.open("rb") as file:
            self._file = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # Each slot holds a token's id, and where its bytes start and end in the file.
        self._slots = memoryview(self._file)[: _SLOTS * 12].cast("i")
        self._pieces = regex.compile(pattern).findall
        # Bytes that start only unassigned characters were pruned; the model's tokenizer skips them.
        self._unknown = bytes(b for b in range(256) if self._rank(bytes([b])) == _MISSING)
        self._piece_ids = lru_cache(maxsize=20_000)(self._ids)

    def encode(self, text: str) -> list[int]:
        """Special tokens are never produced: in a user's text their names are only text."""
        return [token for piece in self._pieces(text) for token in self._piece_ids(piece)]

    def words(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        words: list[tuple[str, tuple[int, ...]]] = []
        for piece in self._pieces(text):
            # Without spaces a piece is a whole clause, and its tokens are the best guess at words.
            words += (
                self._spellings(piece) if is_unspaced(piece) else [(piece, self._piece_ids(piece))]
            )
        return words

    def _spellings(self, piece: str) -> list[tuple[str, tuple[int, ...]]]:
        """A piece's tokens with their text; those that share one character come together."""
        spelt: list[tuple[bytes, tuple[int, ...]]] = []
        for part in self._parts(piece):
            continues_character = spelt and part[0] & 0xC0 == 0x80
            text, ids = spelt.pop() if continues_character else (b"", ())
            spelt.append((text + part, (*ids, self._rank(part))))
        return [(text.decode(errors="ignore"), ids) for text, ids in spelt]

    def _rank(self, token: bytes) -> int:
        slots = self._slots
        at = crc32(token) % _SLOTS * 3
        while (rank := slots[at]) != _MISSING and self._file[
            slots[at + 1] : slots[at + 2]
        ] != token:
            at = (at + 3) % (_SLOTS * 3)
        return rank

    def _ids(self, piece: str) -> tuple[int, ...]:
        return tuple(map(self._rank, self._parts(piece)))

    def _parts(self, piece: str) -> list[bytes]:
        data = piece.encode().translate(None, self._unknown)
        starts = range(0, len(data), _MAX_PIECE_BYTES)
        return [part for at in starts for part in self._merge(data[at : at + _MAX_PIECE_BYTES])]

    def _merge(self, data: bytes) -> list[bytes]:
        rank = self._rank
        if rank(data) != _MISSING:
            return [data]
        parts = [data[at : at + 1] for at in range(len(data))]
        pairs = [rank(data[at : at + 2]) for at in range(len(data) - 1)]
        while pairs and (best := min(pairs)) != _MISSING:
            at = pairs.index(best)
            parts[at] += parts.pop(at + 1)
            del pairs[at]
            if at > 0:
                pairs[at - 1] = rank(parts[at - 1] + parts[at])
            if at < len(pairs):
                pairs[at] = rank(parts[at] + parts[at + 1])
        return parts


class MappedTokenTable:
    def __init__(self, tokenizer: BytePairTokenizer, directions: NDArray[np.int8]) -> None:
        self._tokenizer = tokenizer
        self._directions = directions

    # With the leading space, a first word gets the same tokens as it would further on.
    def token_ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(f" {text}")

    def words(self, text: str) -> list[tuple[str, tuple[int, ...]]]:
        return self._tokenizer.words(f" {text}")

    def similarities(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float64]:
        left, right = (self._directions.take(np.asarray(ids), axis=0) for ids in (rows, columns))
        return dot_products(left, right) / _LENGTH**2


def token_directions(vectors: Floats) -> NDArray[np.int8]:
    directions = unit_rows(vectors - vectors.mean(axis=0))
    return np.clip(np.rint(directions * _LENGTH), -127, 127).astype(np.int8)


def vocabulary_table(tokenizer: dict[str, Any]) -> bytes:
    """The hash table, made from the content of a byte-level tokenizer.json."""
    # The file spells each unprintable byte as a character from 256 upwards.
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    unprintable = [byte for byte in range(256) if byte not in printable]
    to_bytes = {256 + index: byte for index, byte in enumerate(unprintable)}
    slots = [(_MISSING, 0, 0)] * _SLOTS
    tokens = bytearray()
    for spelling, rank in tokenizer["model"]["vocab"].items():
        token = spelling.translate(to_bytes).encode("latin-1")
        at = crc32(token) % _SLOTS
        while slots[at][0] != _MISSING:
            at = (at + 1) % _SLOTS
        start = _SLOTS * 12 + len(tokens)
        slots[at] = (rank, start, start + len(token))
        tokens += token
    return np.array(slots, np.int32).tobytes() + bytes(tokens)
