"""Instants. Stored as microseconds since the epoch, shown in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta

from capsa.core.errors import Code, FieldError, naming

Clock = Callable[[], datetime]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MAX_TIMESTAMP_LENGTH = 64
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def system_clock() -> datetime:
    return datetime.now(UTC)


def to_micros(instant: datetime) -> int:
    return (instant - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def parse_timestamp(value: object) -> datetime:
    """Accept an aware datetime or ISO 8601 text with a zone; return it in UTC."""
    try:
        if isinstance(value, str) and len(value) <= _MAX_TIMESTAMP_LENGTH:
            value = datetime.fromisoformat(value.strip().upper())
        if isinstance(value, datetime) and value.tzinfo is not None:
            return value.astimezone(UTC)
    except (ValueError, OverflowError):
        pass
    raise FieldError(
        Code.INVALID_TIMESTAMP, "must be ISO 8601 with a zone, such as 2026-03-01T09:30:00Z"
    )


def parse_instant(value: object, *, day_end: bool = False) -> datetime:
    """Like `parse_timestamp`, but a bare date means the start or the end of that day in UTC."""
    try:
        day = date.fromisoformat(value.strip()) if isinstance(value, str) else value
    except ValueError:
        day = None
    if type(day) is date:
        return datetime.combine(day, time.max if day_end else time.min, UTC)
    try:
        return parse_timestamp(value)
    except FieldError as error:
        message = "must be an ISO 8601 day or zoned time, as in 2026-03-01 or 2026-03-01T09:30:00Z"
        raise FieldError(error.code, message) from None


def parse_duration(value: str | timedelta) -> timedelta:
    if isinstance(value, timedelta):
        if value >= timedelta(0):
            return value
    elif match := re.fullmatch(r"([0-9]{1,7}) ?([smhdw])", str(value).strip().lower()):
        return timedelta(seconds=int(match[1]) * _SECONDS[match[2]])
    raise FieldError(
        Code.INVALID_ENVELOPE, "must be a whole number and s, m, h, d or w, such as 30d"
    )


def duration_of(field: str, value: str | timedelta) -> timedelta:
    with naming(field):
        return parse_duration(value)
