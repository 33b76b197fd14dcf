"""Which project a repository is."""

from typing import TYPE_CHECKING, Annotated

import typer

from capsa.cli.invocation import Commands, Invocation
from capsa.cli.output import say, table

if TYPE_CHECKING:
    from capsa.recall.projects import ProjectReport

commands = Commands()

_ORIGINS = {
    "config": "from capsa.project in its git config",
    "origin": "from its origin address, until the first write saves it",
    "new": "to be saved in its git config on the first write",
}


@commands.add(scoped=False)
def project(
    run: Invocation,
    action: Annotated[
        str, typer.Argument(metavar="[show|list|link ID|off [ID]|on [ID]]", show_default=False)
    ] = "show",
    project_id: Annotated[str | None, typer.Argument(hidden=True)] = None,
) -> None:
    """Show the store's projects, link this repository to one, or switch one's writes off or on."""
    if action in ("off", "on"):
        run.memory.switch_project(project_id, on=action == "on")
    elif action == "link" and project_id is not None:
        run.memory.link_project(project_id)
    elif action not in ("show", "list") or project_id is not None:
        raise typer.BadParameter("use `capsa project` alone, or with list, link ID, off or on.")
    run.emit(run.memory.projects(), _describe)


def _describe(report: "ProjectReport") -> None:
    if report.project_id:
        say(f"This repository is project {report.project_id} ({_ORIGINS[str(report.id_source)]}).")
    else:
        say("This folder is in no git repository, so commands use the user scope.")
    table(("Records", "Project"), ((f"{n:,}", name) for name, n in report.projects.items()))
    for name in report.switched_off:
        say(f"Project {name} is switched off: every write to it is refused.")
        if report.projects.get(name):
            say(f"Its records can still be read. To erase them: capsa forget --project {name}")
