"""What a time in the query changes before scoring: who is proposed, and which words count."""

from capsa.core.time import DAY_MICROS
from capsa.retrieval.arrays import counted
from capsa.retrieval.index.columns import Selection
from capsa.retrieval.index.keyword import KeywordScores
from capsa.retrieval.text.periods import NamedPeriod

# Where dates set no record apart, one that speaks of "last year" is the only lead.
_GOOD_MATCHES = 10


def dated_in(period: NamedPeriod | None, visible: Selection) -> Selection | None:
    """The documents of that time, unless it sets none apart. Others could crowd them out."""
    if period is None:
        return None
    dates = visible.columns["dated_at"]
    # Working out the lift of every date would take as long as the rest of the search.
    if period.kind == "month":
        days, repeats = counted(dates // DAY_MICROS)
        is_lifted = (period.lift(days * DAY_MICROS) > 0).repeat(repeats)
    else:
        is_lifted = dates >= period.start.instant - period.reach
        is_lifted &= dates <= period.end.instant + period.reach
        is_lifted[is_lifted] = period.lift(dates[is_lifted]) > 0
    dated = Selection(visible.columns, visible.mask & is_lifted)
    return dated if 0 < dated.size < visible.size else None


def is_about_time(
    period: NamedPeriod,
    visible: Selection,
    dated: Selection | None,
    whole: KeywordScores,
    rest: KeywordScores,
) -> bool:
    """Words of time say when, so no record need hold them, unless they are the very subject.

    They are if a good match holds them, as a note on "files changed in the last 24 hours" does,
    unless it is of another time, and a record of that time holds as much of the other words.
    """
    of_time = [term not in rest.terms for term in whole.terms]
    best = whole.best(visible, _GOOD_MATCHES if period.kind == "past" and not dated else 1)
    if not whole.held(best)[:, of_time].all(axis=1).any():
        return False
    if dated is None or dated.mask[best[0]]:
        return True
    rivals = rest.coverage(rest.held(rest.best(dated, _GOOD_MATCHES)))
    return bool(rivals.max(initial=0) < rest.coverage(rest.held(best))[0])
