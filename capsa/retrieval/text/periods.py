"""The time that a query asks about, and how well a record's date fits it."""

import re
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from capsa.core.dates.grammar import find_phrases
from capsa.core.time import DAY_MICROS, Bound, from_micros

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from capsa.retrieval.arrays import Scores

# A time in a longer text, such as a pasted log, is not what is asked.
_LONGEST_QUESTION = 500
# Someone who says "yesterday" knows the day, and means it more than any other word. A date may be
# that of an event, which people record up to a week later; and a year may be any number.
_LIFT, _LIFTS_OF_DATES = 5.5, {"date": 1.5, "month": 1.0, "year": 1.0}
_DAYS_BEFORE, _DAYS_AFTER, _LIFT_NEAR_A_DATE = 1, 7, 1.0
# For a time that is only mentioned, as in "how do we deploy today?". It breaks ties.
_LIFT_IN_PASSING = 0.05
# A past tense, or a word for events.
_WHAT_HAPPENED = (
    r"(?i)^(?!.*\b(?:is|are|be)\b).*(?<![^r]e)ed\b|了|过|决[定策]|变更|进展"
    r"|\b(?:did|was|were|had|made|chose|broke|went|done|new|decisions?|changes|updates|notes"
    r"|\w{2,}л[аио](?:сь)?|был|нового|решения|изменения"
    r"|\w{2,}نا|كان\w*|تم|حدث|جديد|\w*قرار\w*|\w*تغييرات)\b"
)
_QUESTION = (
    r"(?i)\b(?:what|which|who|where|when|why|how|что|как\w*|кто|где|когда|почему"
    r"|ما|ماذا|كيف|أين|متى|لماذا)\b|什么|怎么|如何|哪"
)
_CLAUSE_END = r"[.,;!?]\s|[。，；！？،؟]"


class NamedPeriod(NamedTuple):
    start: Bound
    end: Bound
    kind: str
    spread: int
    # What a record of that time gains, in units of the signal's weight.
    height: float
    # The query without the words of time. Empty if they must stay.
    rest: str

    @property
    def reach(self) -> int:
        """No date further from it than this is lifted, in any zone, unless it is a month."""
        return self.spread + (_DAYS_AFTER + 1) * DAY_MICROS

    def lift(self, dates: "NDArray[np.int64]") -> "Scores":
        """What a record with each date gains."""
        if self.kind == "month":
            months = dates.astype("datetime64[us]").astype("datetime64[M]").astype("int64")
            in_month: Scores = (months % 12 + 1 == self._month) * self.height
            return in_month
        early, late = -self.start.distance(dates), self.end.distance(dates) + 1
        gaps = early.clip(0) + late.clip(0)
        lifts: Scores = self.height * (1 - (gaps / max(self.spread, 1)) ** 2).clip(0)
        if self.kind in ("date", "year"):
            is_near = (early <= _DAYS_BEFORE * DAY_MICROS) & (late <= _DAYS_AFTER * DAY_MICROS)
            lifts = lifts.clip(is_near * _LIFT_NEAR_A_DATE)
        return lifts

    def precedes(self, later: int, earlier: int) -> bool:
        """Whether it is a time at which only the earlier of two dates had come."""
        if self.kind == "month":
            return from_micros(earlier).month == self._month != from_micros(later).month
        return self.end.distance(later) >= self.spread // 2

    @property
    def _month(self) -> int:
        return from_micros(sum(self.start)).month


def named_period(query: str, now: datetime) -> NamedPeriod | None:
    phrase = next(find_phrases(query, now), None) if len(query) <= _LONGEST_QUESTION else None
    if phrase is None:
        return None
    period, before, after = phrase.period, query[: phrase.start], query[phrase.end :]
    rest = f"{before} {after}"
    height = _LIFTS_OF_DATES.get(period.kind, _LIFT)
    # Records write dates out too, so those stay among the keywords.
    if period.kind in _LIFTS_OF_DATES or not re.search(r"\w", rest):
        rest = ""
    elif _is_aside(before, after):
        height = _LIFT_IN_PASSING
    elif period.kind != "past" and not re.search(_WHAT_HAPPENED, rest):
        # "Can we deploy on Friday?" is about every Friday.
        if period.kind == "weekday":
            return None
        height = _LIFT_IN_PASSING
    spread = period.spread // timedelta.resolution
    return NamedPeriod(
        Bound.at(period.start), Bound.at(period.end), period.kind, spread, height, rest
    )


def _is_aside(before: str, after: str) -> bool:
    """Whether the question is in another clause: "It failed yesterday; how do we roll back?"."""
    own = f"{re.split(_CLAUSE_END, before)[-1]} {re.split(_CLAUSE_END, after)[0]}"
    is_asked = re.search(_QUESTION, own) or not own.strip()
    return not is_asked and re.search(_QUESTION, f"{before} {after}") is not None
