"""Where the members of an object or array lie in JSON text, which the parser does not say."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


class Member(NamedTuple):
    # In an array, its index.
    key: str | int
    value: Any
    start: int
    value_start: int
    end: int


def members(text: str, opening: int) -> Iterator[Member]:
    """Those of the object or array whose bracket is at `opening`. The text must be valid."""
    at, index = next_token(text, opening + 1), 0
    while text[at] not in "]}":
        key, value_start = index, at
        if text[opening] == "{":
            key, key_end = _DECODER.raw_decode(text, at)
            value_start = next_token(text, key_end)
        value, end = _DECODER.raw_decode(text, value_start)
        yield Member(key, value, at, value_start, end)
        at, index = next_token(text, end), index + 1


def next_token(text: str, at: int) -> int:
    """The place of the next key, value or closing bracket."""
    return next(_GAP.finditer(text, at)).end()
