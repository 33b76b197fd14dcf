"""JSON and JSON Lines, as values that know their lines."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from capsa.core.errors import CapsaError
from capsa.transfer.items import invalid

_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()
# An escaped backslash and a whole pair are matched too, so that neither is taken for a half.
_SURROGATE_ESCAPE = re.compile(
    r"\\(?:\\|ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE
)


class Value(NamedTuple):
    line: int
    # A CapsaError where the line is not JSON.
    data: Any


def well_formed(text: str) -> str:
    """JavaScript can cut a text through the middle of an emoji, and escapes the half that stays."""
    return _SURROGATE_ESCAPE.sub(lambda match: r"\ufffd" if match[1] else match[0], text)


def parse_line(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return invalid("is not valid JSON, or is nested too deeply.")


def parse_lines(text: str) -> Iterator[Value]:
    lines = enumerate(text.split("\n"), 1)
    return (Value(number, parse_line(line)) for number, line in lines if line.strip())


def parse_document(text: str) -> tuple[Any, dict[str, list[Value]]]:
    """The document, and the elements of its lists: by key, or under "" if it is itself a list."""
    try:
        document = json.loads(text)
        return document, dict(_Scanner(text).lists())
    except json.JSONDecodeError as error:
        raise invalid(f"line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise invalid("is nested too deeply, or holds a number that is too long.") from None


def first_object(values: list[Value]) -> dict[str, Any]:
    return next((value.data for value in values if isinstance(value.data, dict)), {})


def cells_of(value: Value) -> dict[str, Any] | CapsaError:
    if isinstance(value.data, dict | CapsaError):
        return value.data
    if isinstance(value.data, str):
        return {"text": value.data}
    return invalid("needs an object with a `text` key.")


class _Scanner:
    """Walks the top of a valid document, since the parser does not say where values were."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.line = 1

    def lists(self) -> Iterator[tuple[str, list[Value]]]:
        if self._peek() == "[":
            yield "", self._elements()
        elif self._peek() == "{":
            self._move(self.position + 1)
            while self._peek() != "}":
                key = self._take().data
                if self._peek() == "[":
                    yield key, self._elements()
                else:
                    self._take()

    def _elements(self) -> list[Value]:
        self._move(self.position + 1)
        values = []
        while self._peek() != "]":
            values.append(self._take())
        self._move(self.position + 1)
        return values

    def _peek(self) -> str:
        if gap := _GAP.match(self.text, self.position):
            self._move(gap.end())
        return self.text[self.position]

    def _take(self) -> Value:
        data, end = _DECODER.raw_decode(self.text, self.position)
        value = Value(self.line, data)
        self._move(end)
        return value

    def _move(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position
