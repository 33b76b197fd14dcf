"""Where each client keeps its servers, guides and hooks, and how it starts them."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from capsa.core.errors import CapsaError, Code
from capsa.core.worktree import WorkTree

SERVER_NAME = "capsa"
WORKSPACE_VARIABLE = "${workspaceFolder}"
_HOOK_SECONDS = 10


@dataclass(frozen=True)
class StartHook:
    file: Path
    event: str = "SessionStart"
    fields: Mapping[str, Any] = field(
        default_factory=lambda: {"type": "command", "timeout": _HOOK_SECONDS}
    )
    # Whether an event lists groups, each with its own `hooks`, instead of the hooks themselves.
    is_grouped: bool = True
    # Whether a hook may be a program with `args`, which no shell reads.
    takes_arguments: bool = False
    # The variable that names the project's folder, where the hook may start in another.
    folder_variable: str | None = None
    # Keys that the file must have.
    preamble: Mapping[str, Any] = field(default_factory=dict)
    note: str | None = None

    def answer(self, text: str) -> dict[str, Any]:
        """What a hook prints to put `text` before the model."""
        if not self.is_grouped:
            return {"additional_context": text}
        return {"hookSpecificOutput": {"hookEventName": self.event, "additionalContext": text}}


@dataclass(frozen=True)
class HttpKeys:
    """How an entry names a server that speaks streamable HTTP."""

    url: str = "url"
    headers: str = "headers"
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Client:
    title: str
    config: Path
    section: str = "mcpServers"
    server_fields: Mapping[str, Any] = field(default_factory=dict)
    http: HttpKeys | None = None
    # How the server learns its project, for a client that starts it in some other folder.
    root: str | None = None
    # The guide goes in the first. An earlier run may have put it in another.
    guides: tuple[Path, ...] = ()
    guide_header: str = ""
    hook: StartHook | None = None
    # The client refuses a file that lacks its section, even an empty one.
    needs_sections: bool = False
    notes: tuple[str, ...] = ()


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def _claude_code(repository: Path | None) -> Client:
    folder = _folder("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
    return Client(
        "Claude Code",
        _folder("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json",
        server_fields={"type": "stdio"},
        http=HttpKeys(fields={"type": "http"}),
        guides=(folder / "rules" / "capsa.md",),
        hook=StartHook(
            folder / "settings.json", takes_arguments=True, folder_variable="CLAUDE_PROJECT_DIR"
        ),
    )


def _claude_desktop(repository: Path | None) -> Client:
    note = "Claude Desktop has no project folder, so it uses the repository that setup last ran in."
    return Client(
        "Claude Desktop",
        _desktop_folder() / "claude_desktop_config.json",
        root=str(repository) if repository else None,
        notes=(note,),
    )


def _desktop_folder() -> Path:
    home = Path.home()
    if sys.platform == "darwin":
        return home / "Library/Application Support/Claude"
    if sys.platform == "win32":
        # Windows gives the packaged app a private copy of the roaming folder.
        packages = _folder("LOCALAPPDATA", home / "AppData/Local") / "Packages"
        usual = _folder("APPDATA", home / "AppData/Roaming") / "Claude"
        return next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), usual)
    return _folder("XDG_CONFIG_HOME", home / ".config") / "Claude"


def _codex(repository: Path | None) -> Client:
    folder = _folder("CODEX_HOME", Path.home() / ".codex")
    usual, override = folder / "AGENTS.md", folder / "AGENTS.override.md"
    # Codex reads only the first of the two that is not empty.
    is_overridden = override.is_file() and override.stat().st_size > 0
    return Client(
        "Codex",
        folder / "config.toml",
        section="mcp_servers",
        http=HttpKeys(headers="http_headers"),
        guides=(override, usual) if is_overridden else (usual, override),
        hook=StartHook(
            folder / "hooks.json", note="Codex skips a new hook until you trust it: type /hooks."
        ),
    )


def _cursor(repository: Path | None) -> Client:
    folder = Path.home() / ".cursor"
    note = "Cursor reads rule files from projects only: run this in each repository for the guide."
    # A cloned repository could link the rule's path to any file of the user's.
    rule = repository and WorkTree(repository, "").locate(".cursor/rules/capsa.mdc")
    return Client(
        "Cursor",
        folder / "mcp.json",
        server_fields={"type": "stdio"},
        http=HttpKeys(),
        root=WORKSPACE_VARIABLE,
        guides=(rule,) if rule else (),
        guide_header="---\ndescription: How to use Capsa memory\nalwaysApply: true\n---\n",
        hook=StartHook(
            folder / "hooks.json",
            "sessionStart",
            {"timeout": _HOOK_SECONDS},
            is_grouped=False,
            folder_variable="CURSOR_PROJECT_DIR",
            preamble={"version": 1},
        ),
        needs_sections=True,
        notes=(note,),
    )


def _gemini(repository: Path | None) -> Client:
    folder = _folder("GEMINI_CLI_HOME", Path.home()) / ".gemini"
    hook_fields = {"name": "capsa-brief", "type": "command", "timeout": _HOOK_SECONDS * 1000}
    return Client(
        "Gemini CLI",
        folder / "settings.json",
        # Its `url` means the older transport, server-sent events.
        http=HttpKeys(url="httpUrl"),
        guides=(folder / "GEMINI.md",),
        hook=StartHook(folder / "settings.json", fields=hook_fields),
    )


CLIENTS: dict[str, Callable[[Path | None], Client]] = {
    "claude-code": _claude_code,
    "claude-desktop": _claude_desktop,
    "codex": _codex,
    "cursor": _cursor,
    "gemini": _gemini,
}


def find_client(name: str, repository: Path | None = None) -> Client:
    if name not in CLIENTS:
        raise CapsaError(Code.INVALID_ENUM, f"must be one of {', '.join(CLIENTS)}.", field="client")
    return CLIENTS[name](repository)
