"""JSON and JSON Lines, as values that know their lines."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from capsa.core.errors import CapsaError, bad_file
from capsa.core.text import members, next_token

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
        return bad_file("is not valid JSON, or is nested too deeply.")


def parse_lines(text: str) -> Iterator[Value]:
    lines = enumerate(text.split("\n"), 1)
    return (Value(number, parse_line(line)) for number, line in lines if line.strip())


def parse_document(text: str) -> tuple[Any, dict[str, list[Value]]]:
    """The document, and the elements of its lists: by key, or under "" if it is itself a list."""
    try:
        document = json.loads(text)
        return document, dict(_lists(text))
    except json.JSONDecodeError as error:
        raise bad_file(f"line {error.lineno} is not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError):
        raise bad_file("is nested too deeply, or holds a number that is too long.") from None


def first_object(values: list[Value]) -> dict[str, Any]:
    return next((value.data for value in values if isinstance(value.data, dict)), {})


def cells_of(value: Value) -> dict[str, Any] | CapsaError:
    if isinstance(value.data, dict | CapsaError):
        return value.data
    if isinstance(value.data, str):
        return {"text": value.data}
    return bad_file("needs an object with a `text` key.")


def _lists(text: str) -> Iterator[tuple[str, list[Value]]]:
    top = next_token(text, 0)
    openings = [("", top)] if text[top] == "[" else []
    if text[top] == "{":
        lists = (member for member in members(text, top) if isinstance(member.value, list))
        openings = [(str(member.key), member.value_start) for member in lists]
    line, counted = 1, 0
    for key, opening in openings:
        values = []
        for element in members(text, opening):
            line, counted = line + text.count("\n", counted, element.start), element.start
            values.append(Value(line, element.value))
        yield key, values
