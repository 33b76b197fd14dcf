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
from capsa.core.progress import Progress, no_progress
from capsa.core.worktree import find_root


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

    `hook` adds or removes the start hook; None keeps one that is there up to date.
    """
    client = find_client(name, find_root(Path.cwd()))
    if hook and client.hook is None:
        raise setup_failed(f"{client.title} has no start hook; leave out --hook.")
    base = base_command(store)
    launch = server_launch(base, name, client)
    plan = _plan(name, client, launch.entry(client), base, hook)
    report = SetupReport(
        client=name, dry_run=dry_run, steps=plan.steps, launch=launch, notes=list(client.notes)
    )
    if hook and client.hook and client.hook.note:
        report.notes.append(client.hook.note)
    if dry_run:
        return report
    if fetch_model:
        _fetch_model(store, progress, report)
    progress("Starting the server", 0, None)
    report.handshake = shake_hands(launch, Path.cwd())
    progress("Starting the server", 1, 1)
    # A running client may have saved its files during the download.
    plan = _plan(name, client, launch.entry(client), base, hook)
    plan.save()
    report.steps = plan.steps
    return report


def connect(name: str, url: str, token: str | None, *, dry_run: bool = False) -> SetupReport:
    """Point a client at a shared server. A start hook goes, since it reads a local store."""
    client, remote = find_client(name, find_root(Path.cwd())), Remote.parse(url, token)
    entry = remote.entry(client)
    handshake = None if dry_run else remote.shake_hands()
    plan = _plan(name, client, entry, [], hook=False)
    if not dry_run:
        plan.save()
    return SetupReport(
        client=name,
        dry_run=dry_run,
        steps=plan.steps,
        url=remote.url,
        handshake=handshake,
        notes=[*client.notes, f"The token is kept in {client.config}. Do not share that file."],
    )


def remove(name: str, *, dry_run: bool = False) -> SetupReport:
    """Take out the server, the guide and the hook. The store and the model stay."""
    client = find_client(name, find_root(Path.cwd()))
    plan = SetupPlan(client)
    plan.remove_server()
    plan.remove_guides()
    if client.hook:
        plan.remove_hook(client.hook)
    plan.check()
    if not dry_run:
        plan.save()
    return SetupReport(client=name, dry_run=dry_run, steps=plan.steps)


def _plan(
    name: str, client: Client, entry: dict[str, Any], base: list[str], hook: bool | None
) -> SetupPlan:
    plan = SetupPlan(client)
    plan.put_server(entry)
    plan.put_guide()
    if client.hook and hook is False:
        plan.remove_hook(client.hook)
    elif client.hook and (hook or plan.has_hook(client.hook)):
        plan.put_hook(client.hook, hook_handler(base, name, client.hook))
    plan.check()
    return plan


def _fetch_model(store: str | None, progress: Progress, report: SetupReport) -> None:
    with capsa.open(store, progress=progress) as memory:
        try:
            report.model = memory.load_model()
        except CapsaError as error:
            report.notes.append(f"{error.message} Until then, searches use keywords only.")
