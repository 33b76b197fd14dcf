"""Endless distinct texts of four kinds, and a stand-in for the model."""

import hashlib
import json
import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

import capsa
from capsa.core.secrets.detector import find_secrets
from capsa.retrieval.encoder.models import Floats, unit_rows

DIMENSIONS = 384


class Kind(NamedTuple):
    language: str
    # Pieces are joined until a text has this many bytes. Past 640, it gets several vectors.
    least_bytes: int


MAIN = "short-en"
KINDS = {
    MAIN: Kind("English", 1),
    "long-en": Kind("English", 700),
    "short-zh": Kind("Chinese", 60),
    "long-zh": Kind("Chinese", 700),
}


class HashEncoder(capsa.Encoder):
    """A text's hash as its vector: the default model's size at almost no cost."""

    revision = "1"

    def __init__(self, name: str = "hash") -> None:
        self.name = name

    def encode(self, texts: Sequence[str]) -> Floats:
        digests = b"".join(hashlib.shake_128(text.encode()).digest(DIMENSIONS) for text in texts)
        rows = np.frombuffer(digests, np.int8).reshape(-1, DIMENSIONS)
        return unit_rows(rows.astype(np.float32))

    def centre(self) -> Floats:
        return np.zeros(DIMENSIONS, np.float32)


def texts(file: Path, least_bytes: int, first: int) -> Iterator[str]:
    """Each opens with its own number, so that none repeats or contradicts another by chance."""
    pieces, chance = _pieces(file), random.Random(first)
    for number in count(first):
        text = ""
        while len(text.encode()) < least_bytes:
            text += chance.choice(pieces)
        text = f"{number} {text.strip()}"
        if not any(find_secrets(text)):
            yield text


@cache
def _pieces(file: Path) -> list[str]:
    """Sentences; in Chinese, clauses, since the corpus is small."""
    lines = [line for line in file.read_text("utf-8").splitlines() if line.strip()]
    if file.suffix == ".jsonl":
        lines = [json.loads(line)["text"] for line in lines]
    return [piece for line in lines for piece in re.split("(?<=[，；])", f"{line[:300]} ")]
