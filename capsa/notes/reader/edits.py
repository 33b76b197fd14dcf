"""Tell which new item of a note is an edit of which old one."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

# A word, or one character of a script without spaces.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\w")
# An item is compared only with those that share its rarest words or its place. That keeps the work
# linear, and a word that many items have says nothing of which one it was.
_RAREST_WORDS, _MOST_HOLDERS, _NEIGHBOURS = 6, 24, 2
# What is added to the share of common words for having the same context, and the same place.
_SAME_CONTEXT, _SAME_GAP, _SAME_TURN = 0.15, 0.15, 0.1
_ENOUGH, _ENOUGH_IN_ANOTHER_FILE = 0.55, 0.8


class Wording(NamedTuple):
    file: str
    context: str
    statement: str
    # The nearest item before it that both versions have, and how many lie between.
    gap: Hashable = None
    turn: int = 0


def placed(items: Iterable[tuple[Wording, Hashable, bool]]) -> Iterator[Wording]:
    """Of items in order, each with its key and whether it is unchanged: the others, with places."""
    gap: Hashable = None
    file, turn = None, 0
    for wording, key, is_unchanged in items:
        if wording.file != file:
            file, gap, turn = wording.file, None, 0
        if is_unchanged:
            gap, turn = key, 0
        else:
            yield wording._replace(gap=gap, turn=turn)
            turn += 1


def pair(old: Sequence[Wording], new: Sequence[Wording]) -> dict[int, int]:
    """For each of `new` that rewords or moves one of `old`, the index of that one."""
    old_words, new_words = ([_words(item) for item in side] for side in (old, new))
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for index, (item, words) in enumerate(zip(old, old_words, strict=True)):
        for key in (*words, (item.statement,), (item.file, item.gap, item.turn)):
            holders[key].append(index)
    scored = []
    for index, (item, words) in enumerate(zip(new, new_words, strict=True)):
        rarest = sorted(words & holders.keys(), key=lambda word: (len(holders[word]), word))
        turns = range(item.turn - _NEIGHBOURS, item.turn + _NEIGHBOURS + 1)
        keys = [
            *rarest[:_RAREST_WORDS],
            (item.statement,),
            *((item.file, item.gap, t) for t in turns),
        ]
        held = (holders.get(key, ()) for key in keys)
        for other in {other for some in held if len(some) <= _MOST_HOLDERS for other in some}:
            if score := _likeness(old[other], item, old_words[other], words):
                scored.append((-score, index, other))
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, index, other in sorted(scored):
        if index not in pairs and other not in taken:
            pairs[index] = other
            taken.add(other)
    return pairs


def _words(item: Wording) -> set[tuple[str, int]]:
    counts = Counter(_WORD.findall(item.statement.casefold()))
    return {(word, repeat) for word, count in counts.items() for repeat in range(count)}


def _likeness(
    old: Wording, new: Wording, old_words: set[tuple[str, int]], new_words: set[tuple[str, int]]
) -> float:
    shared, sizes = len(old_words & new_words), (len(old_words), len(new_words))
    if not shared:
        return 0.0
    # Half of it is the share of the shorter one, since an edit may add or drop whole sentences.
    score = shared / sum(sizes) + shared / min(sizes) / 2
    if old.file != new.file:
        return score if score >= _ENOUGH_IN_ANOTHER_FILE else 0.0
    score += _SAME_CONTEXT * (old.context == new.context)
    if old.gap == new.gap:
        score += _SAME_GAP + _SAME_TURN * (old.turn == new.turn)
    return score if score >= _ENOUGH else 0.0
