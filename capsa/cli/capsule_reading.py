"""`capsa capsule`: the commands that read, check and propagate."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from capsa.cli import capsule_views as views
from capsa.cli import options
from capsa.cli.capsule_options import Id, emit, store_path, wants_json
from capsa.cli.invocation import Commands, Invocation
from capsa.cli.output import say, warn
from capsa.records.capsules.vocabulary import CapsuleStatus, ObservationStatus

commands = Commands()

Limit = Annotated[int, typer.Option(metavar="N")]
Status = Annotated[CapsuleStatus | None, typer.Option()]
Pending = Annotated[ObservationStatus | None, typer.Option()]
Scenarios = Annotated[
    list[str] | None, typer.Option("--scenario", metavar="TEXT", help="May be repeated.")
]
Skills = Annotated[
    list[str] | None, typer.Option("--target-skill", metavar="NAME", help="May be repeated.")
]


@commands.add()
def show(run: Invocation, capsule_id: Id) -> None:
    """Show a capsule: its rule, metrics, evidence, and what its next status needs."""
    card = run.memory.capsules.show(capsule_id, scope=run.scope)
    emit(run, card.to_json(), lambda: views.describe_card(card))


@commands.add(context_settings={"ignore_unknown_options": True})
def search(
    run: Invocation,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="Any text, in any language.")],
    limit: Limit = 10,
    status: Status = None,
    scenarios: Scenarios = None,
    tags: options.Tag = None,
    skills: Skills = None,
    current: Annotated[bool, typer.Option("--current", help="Only capsules in force.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Return nothing if weak.")] = False,
    with_user: options.WithUser = False,
) -> None:
    """Find capsules by their words and their meaning. Archived ones are left out."""
    found = run.memory.capsules.search(
        query,
        scope=run.scope,
        with_user=with_user,
        limit=limit,
        current=current,
        strict=strict,
        scenarios=scenarios,
        tags=tags,
        skills=skills,
        status=status and [status],
    )
    hits = [hit.to_json() | {"match": found.match} for hit in found.results]
    emit(run, hits, lambda: views.describe_hits(found))
    for note in found.notes:
        warn(note)


@commands.add("list")
def list_capsules(
    run: Invocation,
    status: Status = None,
    limit: Limit = 20,
    scenarios: Scenarios = None,
    tags: options.Tag = None,
    skills: Skills = None,
    with_user: options.WithUser = False,
) -> None:
    """List capsules, latest update first."""
    found = run.memory.capsules.list_capsules(
        scope=run.scope,
        with_user=with_user,
        limit=limit,
        scenarios=scenarios,
        tags=tags,
        skills=skills,
        status=status and [status],
    )
    emit(run, [item.to_json() for item in found], lambda: views.describe_list(found, _where(run)))


@commands.add()
def spores(run: Invocation, status: Pending = None, limit: Limit = 20) -> None:
    """List spores, newest first."""
    found = run.memory.capsules.spores(scope=run.scope, status=status, limit=limit)
    emit(run, [item.to_json() for item in found], lambda: views.describe_spores(found, _where(run)))


@commands.add()
def cases(run: Invocation, status: Pending = None, limit: Limit = 20) -> None:
    """List case cards, newest first."""
    found = run.memory.capsules.cases(scope=run.scope, status=status, limit=limit)
    emit(run, [item.to_json() for item in found], lambda: views.describe_cases(found, _where(run)))


@commands.add()
def stats(run: Invocation) -> None:
    """Count capsules, events, links and pending observations."""
    counts = run.memory.capsules.stats(scope=run.scope)
    emit(run, {"db": store_path(run), **counts.to_json()}, lambda: views.describe_stats(counts))


@commands.add()
def audit(run: Invocation) -> None:
    """List stale, conflicting, duplicated and unproven capsules. Changes nothing."""
    report = run.memory.capsules.audit(scope=run.scope)
    emit(run, report.to_json(), lambda: views.describe_audit(report))


@commands.add()
def validate(run: Invocation) -> None:
    """Recompute every capsule from its events, and check the rules."""
    report = run.memory.capsules.validate(scope=run.scope)
    emit(run, report.to_json(), lambda: views.lines(report.errors or ["No errors."]))
    if not report.ok:
        raise typer.Exit(1)


@commands.add()
def propagate(
    run: Invocation,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The skill file.")],
    skill: Annotated[
        str | None,
        typer.Option(
            "--target-skill",
            metavar="NAME",
            help="Default: the folder of a SKILL.md, else the file's name.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Write without asking.")] = False,
    dry_run: options.DryRun = False,
    with_user: options.WithUser = False,
) -> None:
    """Write the active capsules of a skill into its file, after showing the diff."""
    update = partial(
        run.memory.capsules.propagate, file, skill=skill, scope=run.scope, with_user=with_user
    )
    plan = update(write=yes and not dry_run)
    emit(run, plan.to_json(), lambda: views.describe_propagation(plan))
    if not plan.diff or plan.written or dry_run:
        return
    if wants_json(run) or not sys.stdin.isatty():
        warn("Nothing was written; add --yes to apply this diff.")
    elif typer.confirm("Write it?"):
        update(write=True, expected_diff=plan.diff)
        say(f"Wrote {plan.file}.")


def _where(run: Invocation) -> str:
    return str(run.scope or run.memory.default_scope())
