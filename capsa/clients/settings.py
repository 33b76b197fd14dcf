"""A client's JSON or TOML settings, changed one value at a time."""

import copy
import tomllib
from collections.abc import Callable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import reduce
from typing import Any

from capsa.clients import jsonc
from capsa.clients.jsonc import Keys
from capsa.core.files import TextFile


class SettingsFile:
    """Each edit is parsed again, and refused unless it changed exactly what was meant."""

    def __init__(self, file: TextFile) -> None:
        self.file = file
        self._is_toml = file.path.suffix == ".toml"
        self._parse: Callable[[str], Any] = tomllib.loads if self._is_toml else jsonc.parse
        language = "TOML" if self._is_toml else "JSON"
        try:
            self._data = self._parse(file.text)
        except ValueError as error:
            raise file.refusal(f"is not valid {language}: {error}") from None
        except RecursionError:
            raise file.refusal("is nested too deeply") from None
        if not isinstance(self._data, dict):
            raise file.refusal("does not hold an object")

    def get(self, keys: Keys, kind: type = object) -> Any:
        """The value, or None. One of another kind is refused, since it could not be added to."""
        if not keys:
            return self._data
        *above, key = keys
        parent = self.get(above, dict if isinstance(key, str) else list)
        if isinstance(key, str):
            value = parent.get(key) if parent else None
        else:
            value = parent[key] if parent and key < len(parent) else None
        if value is not None and not isinstance(value, kind):
            expected = "a list" if kind is list else "a table" if self._is_toml else "an object"
            raise self.file.refusal(f"has a `{'.'.join(map(str, keys))}` that is not {expected}")
        return value

    def put(self, keys: Keys, value: Any) -> None:
        """Set a value, making its parents. An index just past a list's end appends."""
        if self.get(keys) == value:
            return
        *above, key = keys
        if self.get(above) is None:
            self.put(above, {key: value} if isinstance(key, str) else [value])
            return
        parent = _at(self._data, above)
        if isinstance(key, str):
            parent[key] = copy.deepcopy(value)
        else:
            parent[key : key + 1] = [copy.deepcopy(value)]
        self._commit(_put_toml if self._is_toml else jsonc.put, keys, value)

    def delete(self, keys: Keys, *, keep_depth: int = 0) -> None:
        """Remove a value, then each parent below `keep_depth` that is left with nothing in it."""
        *above, key = keys
        del _at(self._data, above)[key]
        self._commit(_delete_toml if self._is_toml else jsonc.delete, keys)
        if self.get(above):
            return
        if not above:
            if self.file.text.strip() in ("", "{}") and not self.file.path.is_symlink():
                self.file.text = ""
        elif len(above) > keep_depth and not self._is_toml and jsonc.is_bare(self.file.text, above):
            self.delete(above, keep_depth=keep_depth)

    def _commit(self, edit: Callable[..., str], *arguments: Any) -> None:
        try:
            text = edit(self.file.text, *arguments)
            parsed = self._parse(text)
        except ValueError:
            parsed = None
        if parsed is not None and self._is_toml:
            # A table that only its children's headers named goes with the last of them.
            parsed = {key: {} for key, value in self._data.items() if value == {}} | parsed
        if parsed != self._data:
            raise self.file.refusal("is laid out in a way that cannot be edited safely")
        self.file.text = text


def _at(data: Any, keys: Keys) -> Any:
    for key in keys:
        data = data[key]
    return data


def _put_toml(text: str, keys: Keys, value: Any) -> str:
    import tomlkit

    if isinstance(value, dict):
        # A new table goes last, since tomlkit would put it between a comment and its subject.
        table = tomlkit.dumps(reduce(lambda inner, key: {key: inner}, reversed(keys), value))
        appended = f"{text}\n{table}" if text else table
        with suppress(ValueError):
            tomllib.loads(appended)
            return appended
        # Its parent is an inline table, which no header can extend.
        inline = tomlkit.inline_table()
        inline.update(value)
        value = inline
    document = tomlkit.parse(text)
    _at(document, keys[:-1])[keys[-1]] = value
    return tomlkit.dumps(document)


def _delete_toml(text: str, keys: Keys) -> str:
    import tomlkit

    document = tomlkit.parse(text)
    del _at(document, keys[:-1])[keys[-1]]
    # tomlkit counts the comments that lead to the next table as part of the one that it deleted.
    before, after = text.splitlines(True), tomlkit.dumps(document).splitlines(True)
    lines: list[str] = []
    changes = SequenceMatcher(None, before, after).get_opcodes()
    for change, start, end, new_start, new_end in changes:
        lines += after[new_start:new_end]
        if change != "equal":
            lines += (line for line in before[start:end] if line.lstrip().startswith("#"))
    kept = "".join(lines)
    # The blank line that led to a last table.
    return kept.removesuffix("\n") if kept.endswith("\n\n") and not text.endswith("\n\n") else kept
