"""Connect an agent's client to the store."""

import shlex
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation
from capsa.cli.options import flag, option
from capsa.cli.output import plural, say, table

if TYPE_CHECKING:
    from capsa.clients.install import SetupReport

commands = Commands()


_PLANNED = {"added": "would add", "updated": "would update", "removed": "would remove"}


@commands.add(scoped=False)
def setup(
    run: Invocation,
    client: Annotated[options.ClientName, typer.Argument(help="The client to connect.")],
    hook: Annotated[
        bool | None,
        typer.Option(help="Give the agent the brief and recall unasked. Default: as it is."),
    ] = None,
    model: Annotated[bool, typer.Option(help="Fetch the model now, not on first use.")] = True,
    url: Annotated[
        str | None, option("ADDRESS", "Use the shared server there, not a local one.")
    ] = None,
    token: Annotated[
        str | None,
        typer.Option(envvar="CAPSA_TOKEN", help="The token for --url. Default: ask for it."),
    ] = None,
    remove: Annotated[
        bool, flag("--remove", "Take Capsa out of the client. The store stays.")
    ] = False,
    dry_run: options.DryRun = False,
) -> None:
    """Register the server with a client, install the agent's guide, and check that it works."""
    from capsa.clients import install
    from capsa.clients.registry import find_client

    if remove and hook is not None:
        raise typer.BadParameter(
            "--remove takes out everything; use --no-hook alone for the hooks."
        )
    if url is not None and remove:
        raise typer.BadParameter("--url does not go with --remove.")
    if remove:
        report = install.remove(client, dry_run=dry_run)
    elif url is None:
        report = install.set_up(
            client,
            store=run.db,
            hook=hook,
            fetch_model=model,
            dry_run=dry_run,
            progress=run.progress,
        )
    else:
        if token is None and sys.stdin.isatty():
            token = typer.prompt("Token", hide_input=True, err=True)
        report = install.connect(client, url, token, hook=hook, dry_run=dry_run)
    run.emit(report, partial(_describe, title=find_client(client).title))


def _describe(report: "SetupReport", title: str) -> None:
    names = _PLANNED if report.dry_run else {}
    table(
        ("", "", ""),
        ((s.part.capitalize(), names.get(s.action, s.action), s.file) for s in report.steps),
    )
    if not report.steps:
        say(f"Capsa is not set up in {title}; nothing changed.")
    if report.launch:
        say(f"Command: {shlex.join([report.launch.command, *report.launch.args])}")
    if report.url:
        say(f"Address: {report.url}")
    if report.model:
        say(f"The model {report.model} is ready.")
    if handshake := report.handshake:
        where = f"project {handshake.project_id}" if handshake.project_id else "no project"
        tools = plural(len(handshake.tools), "tool")
        if report.url:
            say(f"The server answered with {tools}. In every folder it opens: {handshake.opens}.")
        else:
            say(f"The server answered with {tools}, bound here to {where}.")
    if not report.dry_run and any(step.action != "unchanged" for step in report.steps):
        say(f"Restart {title} for this to take effect.")
