"""Dates as people and programs write them. One that could mean two days is refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

from capsa.core.errors import CapsaError, Code
from capsa.transfer.items import DateOrder

_MAX_LENGTH = 64
_YEAR_LAST = re.compile(r"(?<![\d./:-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_EPOCH_TIME = re.compile(r"(\d{9,10})(\d{3})?(\.\d+)?")
# A part that the text leaves out is taken from the default, so two defaults reveal it.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))


def order_shown_by(values: Iterable[object]) -> DateOrder | None:
    """The order of day and month in a file, when dates such as 25/03/2026 all point one way."""
    matches = (_YEAR_LAST.search(str(value)[:_MAX_LENGTH]) for value in values)
    orders = {_own_order(match) for match in matches if match} - {None}
    return orders.pop() if len(orders) == 1 else None


def parse_date(value: object, order: DateOrder | None = None) -> datetime:
    """A time without a zone is UTC."""
    text = str(value).strip()
    if len(text) <= _MAX_LENGTH:
        with suppress(ValueError, OverflowError):
            instant = _parse(text, order)
            return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    raise CapsaError(
        Code.INVALID_TIMESTAMP,
        "cannot be read as one day; write it as 2026-03-01 or 2026-03-01T09:30:00Z.",
        field="date",
    )


def _parse(text: str, order: DateOrder | None) -> datetime:
    if epoch := _EPOCH_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text) / (1000 if epoch[2] else 1), UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if match := _YEAR_LAST.search(text):
        order = _own_order(match) or order
        if order is None and (int(match[1]) != int(match[3]) or len(match[4]) == 2):
            raise CapsaError(
                Code.INVALID_TIMESTAMP,
                f"{match[0]} is ambiguous; give --date-order dmy or mdy, or write it as "
                "YYYY-MM-DD.",
                field="date",
            )
    elif not re.search(r"(?<!\d)\d{4}(?!\d)|[A-Za-z]{3}", text):
        raise ValueError(text)
    # To dateutil, GMT+3 is three hours behind; to everyone else it is ahead.
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", re.sub("[年月]", "-", text).replace("日", " "))
    dayfirst = match is not None and order == "dmy"
    first, second = (
        parser.parse(text, default=default, dayfirst=dayfirst, tzinfos=_zone)
        for default in _DEFAULTS
    )
    if first != second or not isinstance(first, datetime):
        raise ValueError(text)
    return first


def _own_order(match: re.Match[str]) -> DateOrder | None:
    if len(match[4]) == 2:
        return None  # 25/03/26 may start with its year.
    return "dmy" if int(match[1]) > 12 else "mdy" if int(match[3]) > 12 else None


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError(name)  # CST and IST each name several zones.
    return offset or 0
