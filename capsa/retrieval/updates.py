"""Guess whether a later statement updates an earlier one, or repeats it. No model is run.

Each guess is a logistic model. `python -m benchmarks.updates DATA_FOLDER fit` fits the weights,
and benchmarks/updates/README.md has the method and the figures.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

from capsa.retrieval.text.statement import Statement, size, statement_of

Relation = Literal["updates", "repeats"]
Features = dict[str, float]
# By document; None where there is no vector to tell.
Cosines = Mapping[int, float | None]

# The chance of an update that is enough to ask about it, to order the answers to a question by
# it, and to mark a fact when there is no question to go by.
_WORTH_ASKING, _LIKELY, _SURE = 0.12, 0.35, 0.65
# Less is enough where the later one states a change, and so surely outdates something.
_IF_STATED = 0.25
# The same for a repeat: to ask about it, and to show only one of the two.
_MAY_REPEAT, _REPEATS = 0.4, 0.65
# Judging takes time, and pairs that are further apart hardly ever pass. A text of a few words has
# a vaguer vector than a sentence has.
CLOSE_COSINE = 0.68
_MIN_COSINE, _MIN_COSINE_IF_SHORT, _SHORT_BYTES = 0.45, 0.3, 40
# Of long texts, only near copies can pass.
_MIN_COSINE_IF_LONG, _LONG_BYTES = 0.9, 600
_MIN_COSINE_IF_PLAIN = 0.5
_MAX_BEHIND, _VERY_NEAR = 0.15, 0.75
# With more words than this apart, only a number or a word such as "now" can link two statements.
_MOST_UNSHARED = 7
# A run of more differing words than this is another clause, not a swapped term.
_LONGEST_SWAP = 3

# fmt: off
WEIGHTS: dict[str, Features] = {
    "bare": {
        "behind": -10.4, "bias": -4.4, "cosine": 11.1,
    },
    "negation": {
        "asked by name": -0.5, "asked of a swap": -0.9, "asked of both": 1.1,
        "asked of earlier": -0.1, "asked of one": -1.2, "behind": -10.5, "bias": -4.9,
        "change": 1.9, "code": -3.3, "cosine": 11.0, "long": -7.8, "short": 1.6, "swap": -1.5,
        "unshared": -0.9,
    },
    "value": {
        "asked by name": -0.7, "asked of a swap": -1.0, "asked of both": 0.7,
        "asked of earlier": -0.4, "asked of one": -1.0, "behind": -12.6, "bias": -9.9,
        "change": 0.1, "code": -3.1, "cosine": 14.8, "long": -10.1, "short": 1.9, "swap": -2.3,
        "unit": 1.4, "unshared": -0.7,
    },
    "words": {
        "asked by name": -0.5, "asked of a swap": -1.8, "asked of both": 1.4,
        "asked of earlier": -0.4, "asked of one": -1.8, "behind": -11.4, "bias": -6.1,
        "change": 2.8, "code": -2.4, "cosine": 9.7, "last": 0.9, "long": -8.2, "name": 0.7,
        "same meaning": -8.9, "short": 1.5, "unshared": -0.7, "value": -2.1,
    },
    "repeat": {
        "bias": -3.2, "cosine": 6.0, "frame": -2.2, "overlap": 1.6, "swap": -1.1, "unshared": -1.4,
    },
}
# fmt: on


class Guess(NamedTuple):
    relation: Relation
    chance: float


def judge(earlier: str, later: str, cosine: float | None = None) -> Guess | None:
    """How `later` may stand to `earlier`, if that is worth asking about.

    `cosine` is that of their stored vectors. Without it the words decide, a little less well.
    """
    return Pair(earlier, later, cosine).guess()


def near_enough(
    later: str, cosines: Cosines, count: int = 2, *, asking: bool = False
) -> list[tuple[int, float | None, float]]:
    """Of the statements with these cosines to `later`, those that are worth judging.

    They are the `count` nearest, and any that are very near or have no cosine. Each comes with its
    cosine, and with how far behind the nearest it is.
    """
    length = len(later.encode())
    is_short = length <= _SHORT_BYTES
    floor = _MIN_COSINE_IF_SHORT if is_short else _MIN_COSINE
    if asking and (new := statement_of(later)).tells_change:
        floor = _MIN_COSINE_IF_SHORT
    elif asking and not (is_short or new.values or new.is_negated):
        # With no cue and no value, only a swapped word or a rewording is left, and those are near.
        floor, count = _MIN_COSINE_IF_PLAIN, 2
    nearest = sorted(filter(None, cosines.values()), reverse=True)[:count] or [0.0]
    floor = min(max(floor, nearest[0] - _MAX_BEHIND, nearest[-1]), _VERY_NEAR)
    if length > _LONG_BYTES:
        floor = _MIN_COSINE_IF_LONG
    return [
        (i, cosine, 0.0 if cosine is None else nearest[0] - cosine)
        for i, cosine in cosines.items()
        if cosine is None or cosine >= floor
    ]


class Pair:
    """What two statements share, and where they differ."""

    def __init__(self, earlier: str, later: str, cosine: float | None, behind: float = 0.0) -> None:
        self.old, self.new = old, new = statement_of(earlier), statement_of(later)
        self.shared = old.words & new.words
        self.common = size(self.shared)
        self.lost, self.gained = old.length - self.common, new.length - self.common
        self.overlap = 2 * self.common / max(old.length + new.length, 1)
        # Without vectors, the cosine that usually goes with this share of words.
        self.cosine = 0.3 + 0.6 * self.overlap if cosine is None else cosine
        self.behind = behind
        # A caller that knows better clears this, which leaves only a repeat.
        self.may_update = True
        # Likewise for a repeat.
        self.may_repeat = True

    def guess(self) -> Guess | None:
        repeats, updates = self._repeat_chance(), self._update_chance(None)
        if repeats >= _REPEATS or repeats >= max(_MAY_REPEAT, updates):
            return Guess("repeats", repeats)
        return Guess("updates", updates) if updates >= _WORTH_ASKING else None

    def outdates(self, question: str | None) -> float:
        """The chance that the two answer `question` differently, or 0 if that is too low to say."""
        chance = self._update_chance(question)
        if self.may_update and self._likeness >= _REPEATS and self._is_pointed():
            # Whether the word changes the sense or not, the later one is the one to go by.
            chance = self._likeness
        elif self.may_update and self.old.content == self.new.content != ():
            # Only a cue was added, as in "I used to like it".
            chance = max(chance, _SURE * (self.new.tells_change > self.old.tells_change))
        enough = _IF_STATED if self._is_bare() else _LIKELY if question else _SURE
        # A wordy question borrows from one of the two, which says little against a stated change.
        if question and self.new.tells_change and self._is_revalued() and not self._swaps:
            chance, enough = max(chance, self._update_chance(None)), _IF_STATED
        return chance if chance >= enough and self._repeat_chance() < _REPEATS else 0.0

    def is_asked_for(self, question: str) -> bool:
        """Whether `question` looks up the earlier one, by a number or name that only it holds."""
        only_old = (self.old.values | self.old.names).difference(self.new.content)
        return not (self.new.tells_change or only_old.isdisjoint(statement_of(question).content))

    def is_repeat(self, question: str) -> bool:
        """Whether the first can stand for both. Not if the second adds to it, or is asked for."""
        if self.gained - self.lost >= 2 or self._repeat_chance() < _REPEATS:
            return False
        return statement_of(question).words.isdisjoint(self.new.words - self.old.words)

    def is_beside(self, question: str) -> bool:
        """Whether the pair may be judged without `question`, which tells no two subjects apart.

        A swapped word is not enough for that: it may just name a second item.
        """
        old, new = self.old, self.new
        differs = new.tells_change or old.values != new.values or old.is_negated != new.is_negated
        return differs and not (
            statement_of(question).words & (old.words ^ new.words) and self._swaps
        )

    def repeat_features(self) -> Features | None:
        """None where a number, a name, a negation or an order tells the two apart."""
        old, new = self.old, self.new
        if (
            not self.may_repeat
            or self.lost + self.gained > _MOST_UNSHARED
            or old.is_negated != new.is_negated
            # "Once a week" is "weekly".
            or not (old.values ^ new.values) <= {"1"}
            or old.literals != new.literals
            or self._renamed()
            or old.tells_change != new.tells_change
            or _is_exchange(old, new)
        ):
            return None
        return {
            "bias": 1.0,
            "cosine": self.cosine,
            "overlap": self.overlap,
            "unshared": math.log1p(self.lost + self.gained),
            "swap": bool(self._swaps),
            "frame": _keeps_frame(old, new),
        }

    def update_features(self, question: str | None = None) -> tuple[str, Features] | None:
        """The kind of update that this could be, and the evidence. None if it could be none."""
        old, new = self.old, self.new
        change, fewest = new.tells_change, min(self.lost, self.gained)
        if not (change or new.values) and self.lost + self.gained > _MOST_UNSHARED:
            return None
        is_another = new.tells_addition and not (change or new.is_recent)
        if is_another or _differ(old.labels, new.labels):
            return None
        features = {"bias": 1.0, "cosine": min(self.cosine, 0.7)}
        features["behind"] = self.behind * (self.overlap < 1)
        unshared = math.log1p(self.lost + self.gained)
        old_values, new_values = old.values - new.values, new.values - old.values
        if self._is_revalued():
            kind, change = "value", change or new.is_recent
            units = _units(old, old_values or old.values)
            features["unit"] = not units.isdisjoint(_units(new, new_values))
            features["unshared"] = unshared * (not change)
        elif old.is_negated != new.is_negated and self.common >= max(fewest, 0.5):
            kind = "negation"
            features["unshared"] = math.log1p(fewest) + unshared / 2
        elif self._is_bare():
            return "bare", features
        elif not self.common and self.lost + self.gained > 2:
            return None
        elif (
            fewest
            or _is_exchange(old, new)
            or (not unshared and _differ(old.literals, new.literals))
        ):
            most = _MOST_UNSHARED if change else _MOST_UNSHARED - 2
            is_loose = question and self.lost + self.gained > most and self._renamed() < 2
            # Two bans hold side by side.
            if is_loose or (old.is_negated and new.is_negated):
                return None
            kind = "words"
            features["unshared"] = unshared
            features["name"] = self._renamed() / max(fewest, 1)
            features["same meaning"] = max(self.cosine - 0.8, 0) * bool(fewest)
            features["value"] = old.values != new.values
        else:
            return None
        if kind == "words":
            # What is said of a subject tends to come after it.
            features["last"] = not fewest or [after for _, after in self._swaps] == [""]
        else:
            # Another subject with another value is a second fact.
            features["swap"] = max(self.lost, self.gained) <= 2 and bool(self._swaps)
        features["change"] = change
        features["code"] = math.log1p(max(len("".join(old.literals ^ new.literals)) - 30, 0) / 10)
        features["short"] = 1 / (1 + self.lost + self.gained)
        features["long"] = max(math.log((self.lost + self.gained + 1) / 18), 0)
        if question and (asked := frozenset(statement_of(question).content)):
            features |= self._question_features(asked, change)
        return kind, features

    def _question_features(self, asked: frozenset[str], change: bool) -> Features:
        """A question names its subject, so words of it that only one holds suggest two subjects."""
        old, new = self.old, self.new
        in_old, in_new = asked.intersection(old.content), asked.intersection(new.content)
        apart = in_old ^ in_new
        is_named = not apart.isdisjoint((*old.values, *new.values, *old.names, *new.names))
        return {
            "asked of both": size(in_old & in_new) / size(asked) - 0.5,
            "asked of one": math.log1p(size(apart)) * (not change),
            "asked of earlier": math.log1p(size(in_old - in_new)) * change,
            "asked of a swap": bool(apart and not _differ(in_old, in_new) and self._swaps),
            "asked by name": is_named and not change,
        }

    def _repeat_chance(self) -> float:
        return min(self._likeness, _MAY_REPEAT) if self._is_pointed() else self._likeness

    @cached_property
    def _likeness(self) -> float:
        features = self._is_prose() and self.repeat_features()
        return _chance("repeat", features) if features else 0.0

    def _is_pointed(self) -> bool:
        """Whether one is the other with a single word changed, or with a few put in.

        Nobody rewords like that, and in any language the word may be "not", "only" or "may".
        """
        if not self._likeness or not any(runs := _differing_runs(self.old, self.new)):
            return False
        return max(map(size, runs)) <= 1 or (self.lost != self.gained and not all(runs))

    def _update_chance(self, question: str | None) -> float:
        found = self.may_update and self._is_prose() and self.update_features(question)
        return _chance(*found) if found else 0.0

    def _is_prose(self) -> bool:
        """Two pieces of source code can share every word and do different things."""
        return not (self.old.is_code and self.new.is_code)

    def _is_revalued(self) -> bool:
        """Whether a value has given way to another. "From 5 to 8" may still hold the old one."""
        old, new = self.old.values, self.new.values
        return bool(new - old and (old - new or (old and self.new.tells_change)))

    def _is_bare(self) -> bool:
        """Whether the later one leaves its subject to be understood, as "We moved to pnpm" does."""
        is_short = 0 < self.gained <= 2 and 0 < self.lost <= 6 and not self.common
        return is_short and self.new.opens_with_change and not self.old.tells_change

    def _renamed(self) -> int:
        """How many of the two name something that the other does not."""
        return (not self.old.names <= self.new.words) + (not self.new.names <= self.old.words)

    @cached_property
    def _swaps(self) -> set[tuple[str, str]]:
        """The places where each has a few words of its own, by what stands before and after."""
        gaps = _gaps(self.old, self.shared) - {("", "")}
        return gaps and gaps & _gaps(self.new, self.shared)


def _chance(kind: str, features: Features) -> float:
    weights = WEIGHTS[kind]
    logit = sum([weights[name] * value for name, value in features.items()])
    return (1 + math.tanh(logit / 2)) / 2


def _differ(one: frozenset[str], other: frozenset[str]) -> bool:
    return not (one <= other or other <= one)


def _gaps(statement: Statement, shared: frozenset[str]) -> set[tuple[str, str]]:
    gaps: set[tuple[str, str]] = set()
    before, run = "", list[str]()
    for key in (*statement.content, ""):
        if key in statement.words and key not in shared:
            run.append(key)
            continue
        # One value stands in the place of any other.
        after = "0" if key in statement.values else key
        if run:
            if size(run) <= _LONGEST_SWAP:
                gaps.add((before, after))
            run = []
        before = after
    return gaps


def _units(statement: Statement, values: frozenset[str]) -> set[str]:
    """What these values measure: the words beside them, and their signs."""
    keys = ("", *statement.content, "")
    return {
        unit
        for at, key in enumerate(statement.content)
        if key in values
        for unit in (keys[at], keys[at + 2], key.strip("0123456789.,:"))
        if unit
    }


def _differing_runs(old: Statement, new: Statement) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What is left of each without the start and the end that they share."""
    one, other = old.sequence, new.sequence
    shortest = min(len(one), len(other))
    start = next((i for i in range(shortest) if one[i] != other[i]), shortest)
    end = next((i for i in range(shortest - start) if one[~i] != other[~i]), shortest - start)
    return one[start : len(one) - end], other[start : len(other) - end]


def _keeps_frame(old: Statement, new: Statement) -> bool:
    """Whether one run of words is replaced by another, and all the rest stands as it was."""
    one, other = _differing_runs(old, new)
    lost, gained = old.words.intersection(one), new.words.intersection(other)
    return bool(lost and gained) and len(one) < len(old.sequence) and lost.isdisjoint(gained)


def _is_exchange(old: Statement, new: Statement) -> bool:
    """Whether two words have changed places, as in "tabs over spaces"."""
    if len(old.sequence) != len(new.sequence):
        return False
    differing = [(a, b) for a, b in zip(old.sequence, new.sequence, strict=True) if a != b]
    return len(differing) == 2 and differing[0] == differing[1][::-1]
