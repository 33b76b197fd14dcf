"""Whether the servers and hooks that clients have registered can still start. Nothing is run."""

import re
import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from capsa.clients.launch import command_of
from capsa.clients.plan import SetupPlan
from capsa.clients.registry import (
    CLIENTS,
    SERVER_NAME,
    WORKSPACE_VARIABLE,
    Client,
    find_client,
    options_in,
)
from capsa.core.errors import CapsaError
from capsa.core.files import TextFile, expanded, find_root
from capsa.server.binding import root_folder


class Registration(NamedTuple):
    client: str
    file: Path
    # What is wrong and the way out, in full sentences.
    problem: str | None

    @property
    def ok(self) -> bool:
        return self.problem is None


def check_registrations() -> list[Registration]:
    """One result for each client that has Capsa in its user-level settings."""
    checked = (_check(name, find_client(name)) for name in CLIENTS)
    return [registration for registration in checked if registration]


def _check(name: str, client: Client) -> Registration | None:
    plan, file, text, entry = SetupPlan(client), client.config, "", None
    try:
        text = TextFile(file).text
        entry = plan.server_found()
        fault = _fault(client, entry) if entry and "command" in entry else None
        if client.hooks and not fault:
            file = client.hooks.file
            text = TextFile(file).text
            fault = _hook_fault(plan.hooks_found().values(), has_server=entry is not None)
        if fault:
            return Registration(name, file, f"{fault}. Run `capsa setup {name}` again.")
    except CapsaError as error:
        if SERVER_NAME in text:
            return Registration(name, file, error.message)
    return Registration(name, client.config, None) if entry else None


def _hook_fault(handlers: Iterable[dict[str, Any]], *, has_server: bool) -> str | None:
    for handler in handlers:
        words = command_of(handler)
        if "args" not in handler:
            with suppress(ValueError):
                words = shlex.split(words[0].removeprefix("& "))
        if not has_server and "--hook" not in words:
            return "Its hooks have no server to ask"
        # Set-up names the program in full. Any other start is the shell's to make sense of.
        if Path(words[0]).is_absolute() and shutil.which(words[0]) is None:
            return f"Its hook's command, {words[0]}, is gone or cannot be run"
    return None


def _fault(client: Client, entry: dict[str, Any]) -> str | None:
    command, *words = command_of(entry)
    # A client fills in its own variables, such as ${workspaceFolder}.
    if "${" not in command and shutil.which(command) is None:
        return f"Its command, {command}, is gone or cannot be run"
    values = options_in(words)
    if "--root" in values and (
        fault := _root_fault(client, values["--root"], "--bind-git" in words)
    ):
        return fault
    store = values.get("--db", "")
    if "${" not in store and "://" not in store and not expanded(store).exists():
        return f"Its store, {store}, is gone"
    return None


def _root_fault(client: Client, root: str, binds_git: bool) -> str | None:
    folder = root_folder(root)
    if folder is None:
        # Clients fill in the environment's variables, which need not be set in this shell.
        is_filled = client.root == WORKSPACE_VARIABLE or not re.search(r"\$\{[a-z]", root)
        fault = f"Its repository is {root}, which this client does not fill in"
        return None if is_filled else fault
    path = Path(folder)
    if folder and not path.is_absolute():
        # It depends on where the client starts the server.
        return None
    if not (folder and path.is_dir()):
        return f"Its repository, {root}, is gone"
    if binds_git and find_root(path) is None:
        return f"Its folder, {root}, is in no git repository, so project scopes are closed"
    return None
