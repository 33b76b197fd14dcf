"""Edit JSON with comments in place: every character outside the edit stays as it was."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from capsa.core.text import Member, members, next_token

Keys = Sequence[str | int]

# Openers that never close match to the end, so that no text is scanned twice.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*.*?\*/)|/\*.*", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[\]}}])", re.DOTALL)
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r'\n([ \t]+)"')
_BLANK_TO_LINE_END = re.compile(r"[ \t\r]*\n")


def parse(text: str) -> Any:
    # Most files have no comments, and a hook reads one of megabytes for every prompt.
    with suppress(ValueError):
        return json.loads(text)
    return json.loads(_blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))) if text.strip() else {}


def put(text: str, keys: Keys, value: Any) -> str:
    """Replace the value at `keys`, or add it at the end of its parent, which must exist."""
    layout = _Layout(text if text.strip() else "{}\n", keys[:-1])
    item = layout.find(keys[-1])
    return layout.replace(item, value) if item else layout.append(keys[-1], value)


def delete(text: str, keys: Keys) -> str:
    layout = _Layout(text, keys[:-1])
    item = layout.find(keys[-1])
    return layout.remove(item) if item else text


def is_bare(text: str, keys: Keys) -> bool:
    """Whether the object or array at `keys` holds nothing, not even a comment."""
    layout = _Layout(text, keys)
    return not text[layout.open + 1 : layout.close].strip()


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Spaces in place of the pattern's group, so that positions and line numbers still hold."""
    return pattern.sub(lambda m: re.sub(r"[^\n]", " ", m[0]) if m[1] else m[0], text)


class _Layout:
    """Where the items of one object or array lie in the text."""

    def __init__(self, text: str, keys: Keys) -> None:
        self.text = text
        self.code = _blanked(_COMMENT, text)
        self._strict = _blanked(_TRAILING_COMMA, self.code)
        self._step = match[1] if (match := _FIRST_INDENT.search(self.code)) else "  "
        self._enter(next_token(self._strict, 0))
        for key in keys:
            item = self.find(key)
            assert item is not None
            self._enter(item.value_start)

    def find(self, key: str | int) -> Member | None:
        # Of a repeated key, parsers keep the last.
        return next((item for item in reversed(self.items) if item.key == key), None)

    def replace(self, item: Member, value: Any) -> str:
        written = self._write(value, self._indent_at(item.start))
        return self.text[: item.value_start] + written + self.text[item.end :]

    def append(self, key: str | int, value: Any) -> str:
        text, outer = self.text, self._indent_at(self.open)
        name = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        # After any comments, and before the space that leads to the closing bracket.
        at = len(text[: self.close].rstrip())
        if not self.items:
            indent = outer + self._step
            item = f"\n{indent}{name}{self._write(value, indent)}\n{outer}"
            return text[:at] + item + text[self.close :]
        last = self.items[-1]
        if "\n" in text[self.open : self.close]:
            indent = self._indent_at(last.start)
            item = f"\n{indent}{name}{self._write(value, indent)}"
        else:
            item = f" {name}{json.dumps(value, ensure_ascii=False)}"
        if self._comma_after(last) >= 0:
            return f"{text[:at]}{item},{text[at:]}"
        return f"{text[: last.end]},{text[last.end : at]}{item}{text[at:]}"

    def remove(self, item: Member) -> str:
        text = self.text
        rest = text[item.end :]
        if (comma := self._comma_after(item)) >= 0:
            rest = text[item.end : comma] + text[comma + 1 :]
        head = text[: item.start]
        if comma < 0 and len(self.items) > 1:
            comma = self._comma_after(self.items[-2])
            head = head[:comma] + head[comma + 1 :]
        trimmed = head.rstrip()
        if len(trimmed) == self.open + 1 and rest.lstrip()[:1] in ("}", "]"):
            return trimmed + rest.lstrip()
        # The line break before the item may be what ends a comment.
        can_join = _BLANK_TO_LINE_END.match(rest) or "\n" not in head[len(trimmed) :]
        return (trimmed if can_join else head) + rest

    def _enter(self, start: int) -> None:
        self.open, self.items = start, list(members(self._strict, start))
        self.close = next_token(self._strict, self.items[-1].end if self.items else start + 1)

    def _comma_after(self, item: Member) -> int:
        return self.code.find(",", item.end, next_token(self._strict, item.end))

    def _indent_at(self, at: int) -> str:
        line = self.text.rfind("\n", 0, at) + 1
        return next(_INDENT.finditer(self.text, line))[0]

    def _write(self, value: Any, indent: str) -> str:
        return json.dumps(value, ensure_ascii=False, indent=self._step).replace("\n", f"\n{indent}")
