"""Set a client up, or take Capsa out of it again."""

from pathlib import Path
from typing import Any

from pydantic import Field

import capsa
from capsa.clients.handshake import Handshake, Remote, shake_hands
from capsa.clients.launch import Launch, base_command, hook_handler, server_launch
from capsa.clients.plan import SetupPlan, SetupStep
from capsa.clients.registry import Client, find_client
from capsa.core.errors import CapsaError, setup_failed
from capsa.core.fields import Model
from capsa.core.files import find_root
from capsa.core.progress import Progress, no_progress


class SetupReport(Model):
    status: str = "OK"
    client: str
    dry_run: bool
    steps: list[SetupStep]
    launch: Launch | None = None
    # In its place, for a shared server.
    url: str | None = None
    # The model, once it is ready.
    model: str | None = None
    handshake: Handshake | None = None
    notes: list[str] = Field(default_factory=list)


def set_up(
    name: str,
    *,
    store: str | None = None,
    hook: bool | None = None,
    fetch_model: bool = True,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> SetupReport:
    """Register the server and install the guide. A refusal leaves every file as it was.

    `hook` adds or removes the hooks; None keeps those that are there up to date.
    """
    client = find_client(name, find_root(Path.cwd()))
    launch = server_launch(base_command(store), name, client)
    plan = _plan(name, client, launch.entry(client), hook)
    report = SetupReport(
        client=name, dry_run=dry_run, steps=plan.steps, launch=launch, notes=_notes(client, hook)
    )
    if dry_run:
        return report
    if fetch_model:
        _fetch_model(store, progress, report)
    progress("Starting the server", 0, None)
    report.handshake = shake_hands(launch, Path.cwd())
    progress("Starting the server", 1, 1)
    # A running client may have saved its files during the download.
    plan = _plan(name, client, launch.entry(client), hook)
    plan.save()
    report.steps = plan.steps
    return report


def connect(
    name: str, url: str, token: str | None, *, hook: bool | None = None, dry_run: bool = False
) -> SetupReport:
    """Point a client at a shared server."""
    client, remote = find_client(name, find_root(Path.cwd())), Remote.parse(url, token)
    entry = remote.entry(client)
    handshake = None if dry_run else remote.shake_hands()
    if hook is None and "command" in (SetupPlan(client).server_found() or {}):
        # Hooks that were added for a local store must not start sending prompts away unasked.
        hook = False
    plan = _plan(name, client, entry, hook)
    notes = [f"The token is kept in {client.config}. Do not share that file."]
    if plan.hooks_found():
        notes.append("The hooks send prompts, errors and file names there. None is stored.")
    if not dry_run:
        plan.save()
    return SetupReport(
        client=name,
        dry_run=dry_run,
        steps=plan.steps,
        url=remote.url,
        handshake=handshake,
        notes=[*_notes(client, hook), *notes],
    )


def remove(name: str, *, dry_run: bool = False) -> SetupReport:
    """Take out the server, the guide and the hooks. The store and the model stay."""
    client = find_client(name, find_root(Path.cwd()))
    plan = SetupPlan(client)
    plan.remove_server()
    plan.remove_guides()
    plan.remove_hooks()
    plan.check()
    if not dry_run:
        plan.save()
    return SetupReport(client=name, dry_run=dry_run, steps=plan.steps)


def _plan(name: str, client: Client, entry: dict[str, Any], hook: bool | None) -> SetupPlan:
    if hook and client.hooks is None:
        raise setup_failed(f"{client.title} runs no commands as hooks; leave out --hook.")
    plan = SetupPlan(client)
    plan.put_server(entry)
    plan.put_guide()
    if hook is False:
        plan.remove_hooks()
    elif (hooks := client.hooks) and (events := hooks.events if hook else plan.hooks_found()):
        plan.put_hooks(hooks, events, hook_handler(name, client.config, hooks))
    plan.check()
    return plan


def _notes(client: Client, hook: bool | None) -> list[str]:
    note = client.hooks.note if hook and client.hooks else None
    return [*client.notes, *([note] if note else [])]


def _fetch_model(store: str | None, progress: Progress, report: SetupReport) -> None:
    with capsa.open(store, progress=progress) as memory:
        try:
            report.model = memory.load_model()
        except CapsaError as error:
            report.notes.append(f"{error.message} Until then, searches use keywords only.")
