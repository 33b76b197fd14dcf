"""Commands that keep the store in shape. They cover all of it unless a scope is named."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation, print_json
from capsa.cli.output import plural, say, size
from capsa.core.errors import CapsaError, Code

if TYPE_CHECKING:
    from capsa.compaction.job import CompactionReport
    from capsa.compaction.reindex import ReindexReport
    from capsa.compaction.schedule import ScheduleReport

commands = Commands()


OlderThan = Annotated[
    str, typer.Option(metavar="DURATION", help="How long out of use; 0d means all.")
]


@commands.add()
def compact(
    run: Invocation,
    older_than: OlderThan = "30d",
    dry_run: options.DryRun = False,
    if_due: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Only if the last run is this old; for schedulers."),
    ] = None,
) -> None:
    """Move records that are out of use to HISTORICAL, and drop their vectors."""

    def describe(report: "CompactionReport") -> None:
        say(
            f"{'Would compact' if dry_run else 'Compacted'} {plural(report.compacted, 'record')} "
            f"in {run.scope or 'the whole store'}, dropping "
            f"{plural(report.vectors_dropped, 'vector')}."
        )
        if report.bytes_after < report.bytes_before:
            say(f"The store went from {size(report.bytes_before)} to {size(report.bytes_after)}.")
        if report.too_recent:
            say(
                f"Left {plural(report.too_recent, 'record')} out of use for less than "
                f"{older_than}; --older-than 0d takes all."
            )

    if if_due is None:
        report = run.memory.compact(scope=run.scope, older_than=older_than, dry_run=dry_run)
        run.emit(report, describe)
    elif due := _compact_if_due(run, if_due, older_than, dry_run):
        run.emit(due, describe)
    elif run.as_json:
        print_json({"status": "NOT_DUE"})
    else:
        say("No run is due.")


def _compact_if_due(
    run: Invocation, every: str, older_than: str, dry_run: bool
) -> "CompactionReport | None":
    from capsa.core.locations import locate_store
    from capsa.store import store_exists

    if dry_run or run.scope:
        raise typer.BadParameter("--if-due goes with neither --dry-run nor a scope.")
    # Opening would create it, and a job that outlives its store must create nothing.
    if not store_exists(locate_store(run.db)):
        raise CapsaError(
            Code.NOT_FOUND, "The store is gone. `capsa --db PATH schedule remove` ends its job."
        )
    return run.memory.compact_if_due(every, older_than=older_than)


class Action(StrEnum):
    SHOW = "show"
    INSTALL = "install"
    REMOVE = "remove"


@commands.add(scoped=False)
def schedule(
    run: Invocation,
    action: Annotated[Action, typer.Argument()] = Action.SHOW,
    every: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The time between runs. Default: 24h.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long out of use. Default: 30d.")
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option("--with", metavar="NAME", help="systemd, cron, launchd or schtasks."),
    ] = None,
    dry_run: options.DryRun = False,
) -> None:
    """Show, install or remove the system's job that compacts this store."""
    from capsa.compaction.schedule import Schedule
    from capsa.core.locations import locate_store

    if action != Action.INSTALL and (every or older_than or scheduler or dry_run):
        raise typer.BadParameter("These options go with `capsa schedule install`.")
    # A job can outlive its store, and must still be found and removed.
    planned = run.memory.schedule if action == Action.INSTALL else Schedule(locate_store(run.db))
    if action == Action.INSTALL:
        report = planned.install(
            every=every or "24h",
            older_than=older_than or "30d",
            scheduler=scheduler,
            dry_run=dry_run,
        )
    else:
        report = planned.show() if action == Action.SHOW else planned.remove()

    def describe(report: "ScheduleReport") -> None:
        if not report.jobs:
            say(f"No job compacts {report.store}. `capsa schedule install` adds one.")
        verbs = {Action.SHOW: "Found", Action.INSTALL: "Installed", Action.REMOVE: "Removed"}
        for job in report.jobs:
            verb = "Would install" if dry_run else verbs[action]
            say(f"{verb} a {job.scheduler} job: {job.place}")
            if dry_run:
                for line in ["", *job.definition.expandtabs(2).splitlines()]:
                    say(line)
            elif action != Action.REMOVE:
                say(f"It compacts {report.store} every {job.every} (older than {job.older_than}).")
                say(
                    "`capsa status` shows its runs."
                    if job.is_active
                    else "It is switched off. `capsa schedule install` starts it again."
                )

    run.emit(report, describe)


@commands.add(creates=True)
def reindex(
    run: Invocation,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Switch to this hub model or folder.")
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Restore the vectors of compacted records too.")
    ] = False,
) -> None:
    """Fill in missing vectors, or switch the model. Run it again to resume."""

    def describe(report: "ReindexReport") -> None:
        where = run.scope or "the whole store"
        say(f"Encoded {plural(report.encoded, 'record')} in {where} with {report.model}.")

    run.emit(run.memory.reindex(scope=run.scope, model=model, history=history), describe)
