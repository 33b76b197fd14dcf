"""Where each client keeps its servers, guides and hooks, and how it starts them.

Every hook imports this, so it keeps to what is quick to import.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from capsa.core.errors import CapsaError, Code

SERVER_NAME = "capsa"
WORKSPACE_VARIABLE = "${workspaceFolder}"
_HOOK_SECONDS = 10


class Hooks(NamedTuple):
    file: Path
    # Each with the pattern that narrows it, such as the names of tools. The first is the start.
    events: Mapping[str, str | None]
    # Globs of the notes that the client gives its model by itself.
    loaded: tuple[str, ...]
    # For a client that does not run its start hook again afterwards.
    before_compaction: str | None = None
    fields: Mapping[str, Any] = {"type": "command", "timeout": _HOOK_SECONDS}
    # Whether an event lists groups, each with its own `hooks`, instead of the hooks themselves.
    is_grouped: bool = True
    # The key of the answer, for a client that has no `hookSpecificOutput`.
    answer_key: str | None = None
    # Whether a hook may be a program with `args`, which no shell reads.
    takes_arguments: bool = False
    # The variable that names the project's folder, where the hook may start in another.
    folder_variable: str | None = None
    # Keys that the file must have.
    preamble: Mapping[str, Any] = {}
    note: str | None = None

    @property
    def start(self) -> str:
        return next(iter(self.events))

    def answer(self, event: str, text: str) -> dict[str, Any]:
        """What a hook prints to put `text` before the model."""
        if self.answer_key:
            return {self.answer_key: text}
        return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


class HttpKeys(NamedTuple):
    """How an entry names a server that speaks streamable HTTP."""

    url: str = "url"
    headers: str = "headers"
    fields: Mapping[str, Any] = {}


class Client(NamedTuple):
    title: str
    config: Path
    section: str = "mcpServers"
    server_fields: Mapping[str, Any] = {}
    # Keys of the entry that are added if they are absent, and are the user's to change.
    server_defaults: Mapping[str, Any] = {}
    # Whether `command` is a list that has the arguments too.
    joins_command: bool = False
    # A setting outside the entry that the server needs, as a line of TOML.
    needed_line: str | None = None
    http: HttpKeys | None = None
    # How the server learns its project, for a client that starts it in some other folder.
    root: str | None = None
    # The guide goes in the first. An earlier run may have put it in another.
    guides: tuple[Path, ...] = ()
    guide_header: str = ""
    # The list in its settings that must name the guide, where it has no folder of rules.
    guide_list: str | None = None
    hooks: Hooks | None = None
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
        # Otherwise its model is told only the tools' names.
        server_defaults={"alwaysLoad": True},
        http=HttpKeys(fields={"type": "http"}),
        guides=(folder / "rules" / "capsa.md",),
        hooks=Hooks(
            folder / "settings.json",
            {
                "SessionStart": None,
                "UserPromptSubmit": None,
                # Its model reads a file before it writes the change, so that is when rules help.
                "PreToolUse": "Read|Edit|Write|NotebookEdit",
                "PostToolUseFailure": None,
            },
            ("**/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/**"),
            takes_arguments=True,
            folder_variable="CLAUDE_PROJECT_DIR",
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
    usual = _applications_folder() / "Claude"
    if sys.platform == "win32":
        # Windows gives the packaged app a private copy of the roaming folder.
        packages = _folder("LOCALAPPDATA", Path.home() / "AppData/Local") / "Packages"
        return next(packages.glob("Claude_*/LocalCache/Roaming/Claude"), usual)
    return usual


def _applications_folder() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    if sys.platform == "win32":
        return _folder("APPDATA", Path.home() / "AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", Path.home() / ".config")


def _codex(repository: Path | None) -> Client:
    folder = _folder("CODEX_HOME", Path.home() / ".codex")
    usual, override = folder / "AGENTS.md", folder / "AGENTS.override.md"
    # Codex reads only the first of the two that is not empty.
    is_overridden = override.is_file() and override.stat().st_size > 0
    return Client(
        "Codex",
        folder / "config.toml",
        section="mcp_servers",
        # By default, a server that takes over a second to start misses its first request.
        needed_line="mcp_optional_startup_grace_ms = 5000  # added by capsa setup",
        http=HttpKeys(headers="http_headers"),
        guides=(override, usual) if is_overridden else (usual, override),
        hooks=Hooks(
            folder / "hooks.json",
            {"SessionStart": None, "UserPromptSubmit": None, "PostToolUse": "apply_patch|Bash"},
            ("AGENTS.md", "AGENTS.override.md"),
            note="Codex skips a new hook until you trust it: type /hooks.",
        ),
    )


def _cursor(repository: Path | None) -> Client:
    folder = Path.home() / ".cursor"
    note = "Cursor reads rule files from projects only: run this in each repository for the guide."
    rule = None
    if repository:
        from capsa.core.worktree import WorkTree

        # A cloned repository could link the rule's path to any file of the user's.
        rule = WorkTree(repository, "").locate(".cursor/rules/capsa.mdc")
    return Client(
        "Cursor",
        folder / "mcp.json",
        server_fields={"type": "stdio"},
        http=HttpKeys(),
        root=WORKSPACE_VARIABLE,
        guides=(rule,) if rule else (),
        guide_header="---\ndescription: How to use Capsa memory\nalwaysApply: true\n---\n",
        hooks=Hooks(
            folder / "hooks.json",
            {"sessionStart": None, "postToolUse": "Read|Write|Shell", "preCompact": None},
            ("**/AGENTS.md", ".cursorrules", ".cursor/rules/**/*.mdc"),
            before_compaction="preCompact",
            fields={"timeout": _HOOK_SECONDS},
            is_grouped=False,
            answer_key="additional_context",
            folder_variable="CURSOR_PROJECT_DIR",
            preamble={"version": 1},
        ),
        needs_sections=True,
        notes=(note,),
    )


def _gemini(repository: Path | None) -> Client:
    folder = _folder("GEMINI_CLI_HOME", Path.home()) / ".gemini"
    return Client(
        "Gemini CLI",
        folder / "settings.json",
        # Its `url` means the older transport, server-sent events.
        http=HttpKeys(url="httpUrl"),
        guides=(folder / "GEMINI.md",),
        hooks=Hooks(
            folder / "settings.json",
            {
                "SessionStart": None,
                "BeforeAgent": None,
                "AfterTool": "^(read_file|write_file|replace|run_shell_command)$",
                # The automatic one fires on every turn, whether or not it goes on to compress.
                "PreCompress": "manual",
            },
            ("**/GEMINI.md",),
            before_compaction="PreCompress",
            fields={"name": "capsa", "type": "command", "timeout": _HOOK_SECONDS * 1000},
        ),
    )


def _opencode(repository: Path | None) -> Client:
    folder = _folder("XDG_CONFIG_HOME", Path.home() / ".config") / "opencode"
    with_comments = folder / "opencode.jsonc"
    return Client(
        "OpenCode",
        with_comments if with_comments.exists() else folder / "opencode.json",
        section="mcp",
        server_fields={"type": "local"},
        joins_command=True,
        http=HttpKeys(fields={"type": "remote", "oauth": False}),
        # A new AGENTS.md here would stop it from reading the user's ~/.claude/CLAUDE.md.
        guides=(folder / "capsa.md",),
        guide_list="instructions",
    )


def _vscode(repository: Path | None) -> Client:
    folder = Path.home() / ".copilot"
    events = ("SessionStart", "UserPromptSubmit", "PostToolUse", "PreCompact")
    return Client(
        "VS Code",
        _applications_folder() / "Code/User/mcp.json",
        section="servers",
        server_fields={"type": "stdio"},
        http=HttpKeys(fields={"type": "http"}),
        guides=(folder / "instructions/capsa.instructions.md",),
        guide_header="---\napplyTo: '**'\n---\n",
        hooks=Hooks(
            folder / "hooks/capsa.json",
            dict.fromkeys(events),
            (
                *("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/**"),
                *(".github/copilot-instructions.md", ".github/instructions/**"),
            ),
            before_compaction="PreCompact",
            is_grouped=False,
        ),
    )


CLIENTS: dict[str, Callable[[Path | None], Client]] = {
    "claude-code": _claude_code,
    "claude-desktop": _claude_desktop,
    "codex": _codex,
    "cursor": _cursor,
    "gemini": _gemini,
    "opencode": _opencode,
    "vscode": _vscode,
}


def find_client(name: str, repository: Path | None = None) -> Client:
    if name not in CLIENTS:
        raise CapsaError(Code.INVALID_ENUM, f"must be one of {', '.join(CLIENTS)}.", field="client")
    return CLIENTS[name](repository)


def options_in(arguments: Iterable[str]) -> dict[str, str]:
    """The word after each word of a command line, with `--name=value` taken as two."""
    return dict(pairwise(p for word in arguments for p in word.split("=", word.startswith("--"))))
