"""The period that a query names, such as "in March 2024", and which records are dated in it."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsa.core.time import to_micros

# The start of each month's name in English, Russian and Arabic (both calendars of names).
_MONTH_NAMES = (
    "jan(?:uary)?|январ[ьяе]|يناير|كانون الثاني",
    "feb(?:ruary)?|феврал[ьяе]|فبراير|شباط",
    "mar(?:ch)?|март[ае]?|مارس|آذار",
    "apr(?:il)?|апрел[ьяе]|[أا]بريل|نيسان",
    "may|ма[йяе]|مايو|أيار",
    "june?|июн[ьяе]|يونيو|حزيران",
    "july?|июл[ьяе]|يوليو|تموز",
    "aug(?:ust)?|август[ае]?|[أا]غسطس|آب",
    "sep(?:t|tember)?|сентябр[ьяе]|سبتمبر|أيلول",
    "oct(?:ober)?|октябр[ьяе]|[أا]كتوبر|تشرين الأول",
    "nov(?:ember)?|ноябр[ьяе]|نوفمبر|تشرين الثاني",
    "dec(?:ember)?|декабр[ьяе]|ديسمبر|كانون الأول",
)
_YEAR = r"(?<![\d.\-/:#])(?P<year>(?:19|20)\d\d)(?!\d)"
# People record a thing up to about a week after it happens, and zones move a date by a day.
_BEFORE, _AFTER = timedelta(days=1), timedelta(days=7)


class Period(NamedTuple):
    start: int = 0
    end: int = 0
    # Set instead of the range for a month named without a year.
    month: int | None = None

    def holds(self, instants: NDArray[np.int64]) -> NDArray[np.bool_]:
        if self.month is None:
            return (instants >= self.start) & (instants < self.end)
        months = instants.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
        in_month: NDArray[np.bool_] = months % 12 + 1 == self.month
        return in_month

    def precedes(self, later: int, earlier: int) -> bool:
        """Whether it is a time at which only the earlier of two instants had come."""
        if self.month is None:
            return later >= self.end
        in_month: list[bool] = self.holds(np.array([earlier, later])).tolist()
        return in_month == [True, False]


def named_period(query: str) -> Period | None:
    query = query.lower()
    if not re.search(_YEAR, query):
        match = re.search(r"\b(?:in|of|during|early|late|в|في) ([^\W\d]{3,})\b", query)
        month = _month_number(match[1]) if match else None
        return Period(month=month) if month else None
    for pattern in _patterns():
        if match := pattern.search(query):
            parts = match.groupdict()
            month = _month_number(parts.get("month") or "")
            try:
                return _period(int(parts["year"]), month, parts.get("day") or parts.get("day2"))
            except ValueError:
                continue
    return None


def _period(year: int, month: int | None, day: str | None) -> Period:
    start = datetime(year, month or 1, int(day or 1), tzinfo=UTC)
    if day:
        end = start + timedelta(days=1)
    elif month:
        end = (start + timedelta(days=31)).replace(day=1)
    else:
        end = start.replace(year=year + 1)
    return Period(to_micros(start - _BEFORE), to_micros(end + _AFTER))


def _month_number(text: str) -> int | None:
    if text.isdecimal():
        return int(text)
    match = _month_pattern().fullmatch(text)
    return match.lastindex if match else None


@cache
def _month_pattern() -> re.Pattern[str]:
    return re.compile("|".join(f"({names})" for names in _MONTH_NAMES))


@cache
def _patterns() -> list[re.Pattern[str]]:
    ordinal = "(?:st|nd|rd|th)?"
    return [
        re.compile(rf"{_YEAR} ?[-年] ?(?P<month>\d\d?)(?!\d)(?: ?[-月] ?(?P<day>\d\d?))?"),
        re.compile(
            rf"\b(?:(?P<day>\d\d?){ordinal} (?:of )?)?(?P<month>{'|'.join(_MONTH_NAMES)})\b[.,]? ?"
            rf"(?:(?P<day2>\d\d?){ordinal},? ?)?{_YEAR}"
        ),
        re.compile(_YEAR),
    ]
