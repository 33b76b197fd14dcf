"""Find the part of a text that is most like a passage it once held."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import SequenceMatcher
from operator import itemgetter
from typing import NamedTuple

from capsa.core.text import collapse

# A word, or one character of punctuation or of a script without spaces.
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\S")
_BOUNDARY = re.compile(r"\n|(?<=[.!?]) |(?<=[。！？])")
# How many characters a match may grow by, each way, to reach the end of its line or sentence.
_REACH = 120
# Below this share of the passage, a match is a coincidence of common words.
_MIN_LIKENESS = 0.4
_FINALISTS = 12


class Passage(NamedTuple):
    text: str
    line: int
    # The passage with what is around it, since a cut can make a secret unrecognisable.
    surroundings: str


class PassageFinder:
    def __init__(self, text: str) -> None:
        self._text = text
        self._places: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for position, token in enumerate(_TOKEN.finditer(text)):
            self._places[token[0].casefold()].append((position, *token.span()))

    def closest(self, passage: str) -> Passage | None:
        """Of the stretches that share the most of its words, the one most in the same order."""
        tokens = _tokens(passage)
        enough = _MIN_LIKENESS * sum(map(len, tokens))
        windows = (window for window in self._windows(Counter(tokens)) if window[0] >= enough)
        best = heapq.nlargest(_FINALISTS, windows, key=itemgetter(0))
        return max(
            dict.fromkeys(self._widened(start, end) for _, start, end in best),
            key=lambda found: SequenceMatcher(None, tokens, _tokens(found.text)).ratio(),
            default=None,
        )

    def _windows(self, wanted: Counter[str]) -> Iterator[tuple[int, int, int]]:
        """For each stretch of about the right length: characters shared, its start and its end."""
        # A few words may have been put in.
        width = wanted.total() * 3 // 2 + 1
        hits = sorted((*place, token) for token in wanted for place in self._places.get(token, ()))
        held: Counter[str] = Counter()
        shared = first = 0
        for position, _, end, token in hits:
            held[token] += 1
            shared += len(token) if held[token] <= wanted[token] else 0
            while True:
                oldest, start, _, leaving = hits[first]
                is_spare = held[leaving] > wanted[leaving]
                if position - oldest < width and not is_spare:
                    break
                shared -= 0 if is_spare else len(leaving)
                held[leaving] -= 1
                first += 1
            yield shared, start, end

    def _widened(self, start: int, end: int) -> Passage:
        text = self._text
        floor, ceiling = max(start - _REACH, 0), end + _REACH
        start = max((m.end() for m in _BOUNDARY.finditer(text, floor, start)), default=floor)
        after = _BOUNDARY.search(text, end, ceiling)
        return Passage(
            collapse(text[start : after.start() if after else ceiling]),
            text.count("\n", 0, start) + 1,
            text[max(start - _REACH, 0) : ceiling + _REACH],
        )


def _tokens(text: str) -> list[str]:
    return [token.casefold() for token in _TOKEN.findall(text)]
