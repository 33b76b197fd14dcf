"""Commands that keep memory and a repository's notes in line."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import capsa
from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation
from capsa.cli.output import plural, say, warn
from capsa.cli.views.facts import describe_all_related
from capsa.core.text import collapse

commands = Commands()
_SHOWN, _WIDTH = 20, 140
_COUNTED = {
    "added": "new",
    "edited": "edited",
    "approved": "approved",
    "moved": "moved",
    "retired": "retired",
    "archived": "from dead decisions, for the history",
    "stale": "no longer in the notes",
}


@commands.add(creates=True)
def sync(
    run: Invocation,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH...]", help="Only these files or folders; they are remembered."
        ),
    ] = None,
    approve: Annotated[
        bool, typer.Option("--approve", help="Make the changes current, without review.")
    ] = False,
    dry_run: options.DryRun = False,
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit 1 if memory and the notes differ.")
    ] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="List every change, and all that was left out.")
    ] = False,
) -> None:
    """Bring memory in line with the repository's notes.

    Finds AGENTS.md, CLAUDE.md, GEMINI.md, the clients' rules, CONTRIBUTING.md and decision records.
    """
    report = run.memory.sync(
        *paths or (), scope=run.scope, approve=approve and not check, dry_run=dry_run or check
    )
    if check and not report.is_in_line:
        report.status = "DIFFERENT"
    run.emit(report, lambda report: _describe(report, verbose))
    raise typer.Exit(report.status != "OK")


@commands.add(scoped=False)
def share(
    run: Invocation,
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Default: what has changed among the shared ones."),
    ] = None,
) -> None:
    """Write facts and active capsules into the repository, for teammates to sync."""
    run.emit(run.memory.share(*ids or ()), _describe_shared)


def _describe_shared(report: "capsa.ShareReport") -> None:
    for verb, names in (("Shared", report.shared), ("Retired", report.retired)):
        for name in names:
            say(f"{verb:8} {name}")
    if report.shared or report.retired:
        say("Commit that; teammates then get it with `capsa sync`.")
    else:
        say("Nothing to write: the repository already says so.")


def _describe(report: "capsa.SyncReport", verbose: bool) -> None:
    if not (report.files or report.changes):
        say("Found no notes. Write an AGENTS.md, or name a file or folder: capsa sync PATH")
    else:
        items = plural(sum(report.files.values()), "item")
        say(f"Read {items} in {plural(len(report.files), 'note')}, for {report.scope}.")
    # Additions are most of a first sync, and the least in need of a look.
    changes = sorted(report.changes, key=lambda change: change.action in ("added", "archived"))
    for change in changes if verbose else changes[:_SHOWN]:
        _show(change)
    if not verbose and len(changes) > _SHOWN:
        say(f"  … and {len(changes) - _SHOWN:,} more; --verbose lists them.")
    for omission in report.omissions:
        place = f"{omission.file}:{omission.line}" if omission.line else omission.file
        if omission.error_code:
            warn(f"{place}: {omission.reason} [{omission.error_code}]")
        elif verbose:
            say(f"  left out  {place}: {omission.reason}")
    if not verbose and (left := sum(not omission.error_code for omission in report.omissions)):
        say(f"Left out {plural(left, 'part')}, such as comments; --verbose lists them.")
    counts: Counter[str] = Counter(change.action for change in changes)
    if summary := ", ".join(
        f"{counts[key]:,} {word}" for key, word in _COUNTED.items() if counts[key]
    ):
        say(
            f"{'Would sync' if report.dry_run else 'Synced'}: {summary}; "
            f"{report.unchanged:,} unchanged."
        )
    elif report.is_in_line and report.files:
        say("Memory is in line with the notes.")
    describe_all_related(report.related)
    waiting = report.waiting + counts["stale"]
    if not (report.approved or report.dry_run):
        waiting += counts["added"] + counts["edited"]
    if waiting:
        say(f"{waiting:,} to decide on: run `capsa review`, or `capsa sync --approve`.")


def _show(change: "capsa.NoteChange") -> None:
    text, old = collapse(change.text), collapse(change.old_text or "")
    # The two wordings are shown from shortly before they part.
    same = next(
        (n for n, pair in enumerate(zip(text, old, strict=False)) if len(set(pair)) > 1), len(old)
    )
    start = max(same - _WIDTH // 2, 0) if max(len(text), len(old)) > _WIDTH else 0
    say(f"  {change.action:8}  {change.source}")
    for mark, words in (("-", old), ("+" if old else " ", text)):
        if words:
            cut = "…" * (len(words) > start + _WIDTH)
            say(f"    {mark} {'…' * bool(start)}{words[start : start + _WIDTH]}{cut}")
