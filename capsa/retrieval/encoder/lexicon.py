"""What the default model's vocabulary says of a word, without loading the model.

A word that is one token was common in the model's training text, and tokens are numbered from
the commonest. Every store uses this vocabulary, whichever model made its vectors.
"""

import json
import math
from functools import cache, lru_cache
from pathlib import Path
from string import ascii_lowercase

import numpy as np

from capsa.retrieval.encoder.cache import folder_of, is_intact
from capsa.retrieval.encoder.models import GRANITE
from capsa.retrieval.encoder.tokens import BytePairTokenizer, MappedTokenTable


class Lexicon:
    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / "settings.json").read_bytes())
        self._tokenizer = BytePairTokenizer(folder / "vocabulary.bin", settings["pattern"])
        directions = np.asarray(np.memmap(folder / "directions.int8", np.int8, mode="r"))
        self._table = MappedTokenTable(self._tokenizer, directions.reshape(-1, settings["width"]))
        self._tokens = lru_cache(maxsize=20_000)(self._commoner_tokens)
        self.is_word = lru_cache(maxsize=20_000)(self._is_word)
        self.neighbours = lru_cache(maxsize=2000)(self._neighbours)

    def rarity(self, word: str) -> float:
        """Minus the logarithm of its frequency, by Zipf's law: 7 for "file", 20 for "httpx"."""
        return _rarity(self._tokens(word))

    def likeness(self, word: str, other: str) -> float:
        """The highest cosine of the first token of `word` with any token of `other`."""
        return float(self._table.similarities(self._tokens(word)[:1], self._tokens(other)).max())

    def _neighbours(self, word: str) -> tuple[str, ...]:
        """The words that one letter more, less, changed or moved makes of `word`."""
        word, letters = word.lower(), {"", *ascii_lowercase, *word.lower()}
        cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
        spellings = {start + end[1::-1] + end[2:] for start, end in cuts}
        spellings |= {a + new + b[cut:] for a, b in cuts for new in letters for cut in (0, 1)}
        return tuple(other for other in spellings if self._tokenizer.has(f" {other}"))

    def _is_word(self, word: str) -> bool:
        return self._tokenizer.has(f" {word.lower()}") or self._tokenizer.has(f" {word.title()}")

    def _commoner_tokens(self, word: str) -> list[int]:
        """In lower case or as a name, whichever is commoner."""
        return min(map(self._table.token_ids, (word.lower(), word.title())), key=_rarity)


def _rarity(tokens: list[int]) -> float:
    return sum(math.log(token + 1) for token in tokens)


_opened = cache(Lexicon)


def default_lexicon() -> Lexicon | None:
    """None until the model has been downloaded, which a keyword search never does."""
    folder = folder_of(GRANITE)
    return _opened(folder) if is_intact(folder) else None
