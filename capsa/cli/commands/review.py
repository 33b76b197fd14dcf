"""The inbox, and the commands that decide on facts."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated

import typer

import capsa
from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation
from capsa.cli.output import places, plural, say, table
from capsa.cli.views.facts import describe_write
from capsa.cli.views.inbox import describe_inbox, describe_session, describe_sources
from capsa.core.errors import CapsaError

commands = Commands()

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help="Ids, or unique starts of them.")
]
Source = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Those from this source, file, folder or FILE#HEADING."),
]
By = Annotated[
    str | None, typer.Option(metavar="WHO", help="Those proposed by owner, agent or a host id.")
]
All = Annotated[bool, typer.Option("--all", help="All in the scope, whoever proposed them.")]
AllScopes = Annotated[bool, typer.Option("--all-scopes", help="Cover every scope.")]

_LEFT_SHOWN = 10


def _filters(
    source: Source = None,
    by: By = None,
    everything: All = False,
    all_scopes: AllScopes = False,
    dry_run: options.DryRun = False,
) -> None:
    """The options that choose many facts at once."""


@commands.add(shared=_filters)
def approve(
    run: Invocation,
    ids: Ids = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Supersede the current fact that it contradicts.")
    ] = False,
    replaces: Annotated[
        str | None, typer.Option(metavar="ID", help="Supersede this current fact.")
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="ID", help="It and this current fact both stand.")
    ] = None,
) -> None:
    """Make candidates current: by id, or all that a filter matches."""
    _check_choice(run)
    if (replace and not ids) or ((replaces or keep) and len(ids or ()) != 1):
        raise typer.BadParameter("--replace goes with ids; --replaces and --keep with exactly one.")
    if keep and (replace or replaces):
        raise typer.BadParameter("Either replace the other fact or --keep it.")
    if ids and keep:
        other = run.fact_id(keep)
        _decide(run, ids, f"Kept beside {other[:8]}:", lambda id: run.memory.keep_both(id, other))
    elif ids:
        _decide(
            run, ids, "Approved", lambda id: run.memory.approve(id, replaces=replaces or replace)
        )
    else:
        filters = run.options("replace", "replaces")
        report = run.memory.approve_all(any_proposer=filters.pop("everything"), **filters)
        run.emit(report, _describe_bulk)


@commands.add(shared=_filters)
def reject(run: Invocation, ids: Ids = None, reason: options.Reason = None) -> None:
    """Turn candidates down; the same text proposed again is a duplicate."""
    _check_choice(run)
    if ids:
        _decide(run, ids, "Rejected", lambda id: run.memory.reject(id, reason=reason))
    else:
        run.emit(run.memory.reject_all(**run.options("everything")), _describe_bulk)


@commands.add(shared=_filters)
def undo(
    run: Invocation,
    ids: Ids = None,
    reason: options.Reason = None,
    last: Annotated[
        bool, typer.Option("--last", help="The latest decision, however many facts it covered.")
    ] = False,
) -> None:
    """Reverse a fact's latest decision. A filter sends what was approved or rejected back."""
    _check_choice(run)
    if ids:
        _decide(run, ids, "Undone:", lambda id: run.memory.undo(id, reason=reason))
    else:
        run.emit(run.memory.undo_all(**run.options("everything")), _describe_bulk)


def _check_choice(run: Invocation) -> None:
    given = run.options()
    has_filter = "source" in given or "by" in given or given["everything"] or given.get("last")
    if bool(given.get("ids")) == bool(has_filter):
        raise typer.BadParameter("Give either ids, or a filter such as --source or --all.")
    if given.get("ids") and given["dry_run"]:
        raise typer.BadParameter("--dry-run goes with a filter; `capsa show ID` shows one fact.")


def _describe_bulk(report: "capsa.BulkReport") -> None:
    done, noun = {
        "approve": ("Approved", "candidate"),
        "reject": ("Rejected", "candidate"),
        "undo": ("Undid", "decision"),
    }[report.action]
    verb = f"Would {report.action}" if report.dry_run else done
    say(f"{verb} {plural(report.decided, noun)} in {places(report.scopes)}.")
    if report.dry_run:
        describe_sources(report.sources, with_scope=len(report.scopes) > 1)
    if report.left:
        say(f"Passed over {len(report.left):,}; `capsa review` takes them one by one:")
        table(("", ""), ((f"  {left.id[:8]}", left.reason) for left in report.left[:_LEFT_SHOWN]))
    if report.decided and not report.dry_run and report.action != "undo":
        say("`capsa undo --last` in the same scope takes it back.")


def _decide(
    run: Invocation, ids: list[str], verb: str, decide: Callable[[str], "capsa.FactResponse"]
) -> None:
    responses: list[capsa.FactResponse] = []
    # A mistyped id stops the command before it changes anything.
    for memory_id in dict.fromkeys([run.fact_id(prefix) for prefix in ids]):
        try:
            responses.append(decide(memory_id))
        except CapsaError as error:
            done = f" The {len(responses)} before it went through." if responses else ""
            raise CapsaError(error.code, f"{memory_id}: {error.message}{done}") from None

    def describe(_: "capsa.FactResponse") -> None:
        for response in responses:
            describe_write(response, verb)

    merged = next((response for response in responses if response.status == "OK"), responses[0])
    run.emit(merged.model_copy(update={"results": [r.record for r in responses]}), describe)


@commands.add()
def review(
    run: Invocation,
    kinds: Annotated[
        list[str] | None,
        typer.Option(
            "--kind",
            metavar="KIND",
            help="candidate, contradiction, flag, stale, update, repeat or capsule.",
        ),
    ] = None,
    source: Source = None,
    by: By = None,
    all_scopes: AllScopes = False,
    scan: Annotated[
        bool, typer.Option("--scan", help="First look for updates and repeats among all facts.")
    ] = False,
    as_list: Annotated[bool, typer.Option("--list", help="List, even in a terminal.")] = False,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="Items to list.")] = 20,
    offset: Annotated[int, typer.Option(min=0, metavar="N", help="Items to pass over.")] = 0,
) -> None:
    """Decide on candidates, facts in doubt, updates, repeats and capsules."""
    if scan:
        run.memory.scan(scope=run.scope, all_scopes=all_scopes)
        run.progress.close()
    if not as_list and not run.as_json and _has_terminal():
        session = run.memory.review(**run.options("scan", "as_list", "limit", "offset"))
        if session.item:
            from capsa.cli.views.review_screen import ReviewScreen

            ReviewScreen(session).run()
            describe_session(session)
            return
    inbox = run.memory.inbox(**run.options("scan", "as_list"))
    run.emit(inbox, partial(describe_inbox, offset=offset))


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
