"""The commands that a client runs: the server, and the hook."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

from capsa.clients.registry import Client, Hooks
from capsa.core.fields import Model
from capsa.core.locations import cache_directory, locate_store, spelt_for_later

_SERVE = ("serve", "--write-profile", "delegated-candidate", "--bind-git", "--detail", "brief")
# Also a start hook that runs `capsa brief --hook`.
_HOOK = re.compile(r"\bcapsa(?:\.exe)?['\"]? +'?hook'? |\bcapsa\b.*\bbrief\b.*--hook\b")


class Launch(Model):
    command: str
    args: list[str]
    env: dict[str, str]

    def entry(self, client: Client) -> dict[str, Any]:
        if client.joins_command:
            variables = {"environment": self.env} if self.env else {}
            return {**client.server_fields, "command": [self.command, *self.args], **variables}
        variables = {"env": self.env} if self.env else {}
        return {**client.server_fields, "command": self.command, "args": self.args, **variables}


def program() -> list[str]:
    """This installation of Capsa, by a path that needs no PATH."""
    script = shutil.which(Path(sysconfig.get_path("scripts"), "capsa"))
    # -P keeps a folder named capsa in the user's project from being imported instead.
    return [str(script)] if script else [sys.executable, "-P", "-m", "capsa"]


def base_command(store: str | None) -> list[str]:
    """A client starts Capsa without this shell's variables, so what they choose is spelt out."""
    if store or os.environ.get("CAPSA_DB") or os.environ.get("XDG_DATA_HOME"):
        return [*program(), "--db", spelt_for_later(locate_store(store))]
    return program()


def server_launch(base: list[str], name: str, client: Client) -> Launch:
    root = ["--root", client.root] if client.root else []
    is_cache_moved = os.environ.get("CAPSA_CACHE") or os.environ.get("XDG_CACHE_HOME")
    return Launch(
        command=base[0],
        args=[*base[1:], *_SERVE, "--host-id", name, *root],
        env={"CAPSA_CACHE": str(cache_directory().absolute())} if is_cache_moved else {},
    )


def hook_handler(name: str, settings: Path, hook: Hooks) -> dict[str, Any]:
    """Ends with status 0 even when Capsa has been uninstalled."""
    # The server's entry gives it the store and the binding, or the address and the token.
    words = [*program(), "hook", name, str(settings)]
    if sys.platform != "win32":
        return {**hook.fields, "command": f"{shlex.join(words)} || true"}
    if hook.takes_arguments:
        # The shell may be Git Bash or PowerShell, and no quoting suits both.
        return {**hook.fields, "command": words[0], "args": words[1:]}
    return {**hook.fields, "command": f"& {' '.join(map(_powershell_word, words))}; exit 0"}


def is_capsa_server(entry: dict[str, Any]) -> bool:
    """One that Capsa's command starts, or one that is reached with a Capsa token."""
    if "command" not in entry:
        return "capsa_" in str(entry).lower()
    return {"capsa", "serve"} <= set(re.findall(r"[\w-]+", " ".join(command_of(entry))))


def is_capsa_hook(handler: object) -> bool:
    return isinstance(handler, dict) and bool(_HOOK.search(" ".join(command_of(handler))))


def command_of(entry: dict[str, Any]) -> list[str]:
    """The command and the arguments of a server or a hook."""
    command, arguments = entry.get("command"), entry.get("args")
    words = command if isinstance(command, list) and command else [command]
    return [*map(str, words), *map(str, arguments if isinstance(arguments, list) else ())]


def _powershell_word(word: str) -> str:
    # PowerShell also ends a string at a typographic quote.
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
