"""What a client says to its hook, in one form for all clients."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path", "files", "replacements")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): ([^\r\n]+)", re.MULTILINE)
_SHELLS = ("Bash", "Shell", "run_shell_command", "run_in_terminal")
_EXIT_CODE = re.compile(
    r"^(?:Exit code:?|(?:Process|Command) exited with code:?) (-?\d{1,10})\r?$", re.I | re.MULTILINE
)
_ERROR = re.compile(
    r"(?:error|exception|fatal|panic)(?:\[\w+\]| \w+\d)?:|\bERR[!_]|\b(?-i:ERROR|FAIL(?:ED)?)\b"
    r"|command not found|permission denied|no such file|connection refused",
    re.IGNORECASE,
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Recall reads less than this, so the rest need not travel.
_END_CHARACTERS = 2000
_MOST_PATHS = 100


class Event:
    """A field that is missing, or of another type than the client documents, counts as empty."""

    def __init__(self, message: bytes) -> None:
        self._fields = _object(json.loads(message.decode("utf-8-sig", "replace")))
        self.name = self.get("hook_event_name")

    def get(self, key: str) -> str:
        return _text(self._fields.get(key))

    @property
    def conversation(self) -> str:
        """A subagent has a context of its own, so it has seen nothing of what its parent has."""
        session = self.get("conversation_id") or self.get("session_id")
        return session and f"{session} {self.get('agent_id')}"

    def folder(self, variable: str | None) -> Path:
        roots = self._fields.get("workspace_roots")
        first = _text(roots[0]) if isinstance(roots, list) and roots else ""
        return Path(os.environ.get(variable or "") or first or self.get("cwd"))

    def paths(self, root: Path) -> list[str]:
        """The files that a tool uses, from `root`. Those outside it are left out."""
        arguments = self._fields.get("tool_input")
        patch = "\n".join(_text(_object(arguments).get(key)) for key in ("command", "input"))
        names = list(dict.fromkeys([*_named(arguments), *_PATCHED.findall(patch)]))[:_MOST_PATHS]
        here = Path(self.get("cwd") or root)
        files = (Path(os.path.normpath(here / name.strip())) for name in names)
        # A link keeps its own name, as it does in git.
        found = (file.parent.resolve() / file.name for file in files)
        return [file.relative_to(root).as_posix() for file in found if root in file.parents]

    @property
    def text(self) -> str:
        """The prompt, or what a tool that failed said."""
        text = (self.get("prompt") or self._failure()).strip()
        if len(text) > 2 * _END_CHARACTERS:
            text = f"{text[:_END_CHARACTERS]} {text[-_END_CHARACTERS:]}"
        return text.encode(errors="replace").decode()

    def _failure(self) -> str:
        if self._fields.get("is_interrupt"):
            return ""
        response = self._fields.get("tool_response") or self.get("tool_output")
        if "tool_output" in self._fields:
            with suppress(ValueError):
                response = json.loads(self.get("tool_output"))
        parts = _object(response)
        output = self.get("error") or _text(_object(parts.get("error")).get("message"))
        has_failed = bool(output)
        if not has_failed:
            if self.get("tool_name") not in _SHELLS:
                return ""
            keys = ("llmContent", "output", "stdout", "stderr")
            output = "\n".join(map(_text, [response, *map(parts.get, keys)]))
            code = parts.get("exitCode", next(map(int, _EXIT_CODE.findall(output)), None))
            if code == 0 or (code is None and "llmContent" in parts):
                # Gemini states a code only when it is not 0.
                return ""
            has_failed = code is not None
        output = _EXIT_CODE.sub("", _COLOUR.sub("", output))
        # Where a client gives no exit code, such lines are the only sign of a failure.
        errors = dict.fromkeys(line for line in output.splitlines() if _ERROR.search(line))
        return "\n".join(errors) or (output if has_failed else "")


def _named(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _named(item)
    elif isinstance(value, dict):
        for key in _PATH_KEYS:
            yield from _named(value.get(key))


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
