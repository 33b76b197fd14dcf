"""Whether the servers that clients have registered can still start. Nothing is run."""

import re
import shutil
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from capsa.clients.launch import is_capsa_server
from capsa.clients.registry import CLIENTS, SERVER_NAME, WORKSPACE_VARIABLE, Client, find_client
from capsa.clients.settings import SettingsFile
from capsa.core.errors import CapsaError
from capsa.core.files import TextFile, expanded
from capsa.core.worktree import find_root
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
    found = []
    for name in CLIENTS:
        client, text = find_client(name), ""
        try:
            text = (file := TextFile(client.config)).text
            entry = SettingsFile(file).get((client.section, SERVER_NAME), dict)
        except CapsaError as error:
            if SERVER_NAME in text:
                found.append(Registration(name, client.config, error.message))
            continue
        if entry and is_capsa_server(entry):
            fault = _fault(client, entry) if "command" in entry else None
            problem = fault and f"{fault}. Run `capsa setup {name}` again."
            found.append(Registration(name, client.config, problem))
    return found


def _fault(client: Client, entry: dict[str, Any]) -> str | None:
    command, arguments = str(entry.get("command")), entry.get("args")
    # A client fills in its own variables, such as ${workspaceFolder}.
    if "${" not in command and shutil.which(command) is None:
        return f"Its command, {command}, is gone or cannot be run"
    given = map(str, arguments if isinstance(arguments, list) else ())
    words = [part for word in given for part in word.split("=", word.startswith("--"))]
    values = dict(pairwise(words))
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
