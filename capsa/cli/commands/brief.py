"""What an agent should know at the start of work, and what has gone stale."""

import os
from typing import Annotated, Any

import typer

import capsa
from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation, print_json
from capsa.cli.output import plural, say, say_lines, table, warn
from capsa.core.errors import CapsaError

commands = Commands()


@commands.add()
def brief(
    run: Invocation,
    with_user: options.WithUser = False,
    max_tokens: Annotated[
        int, typer.Option(metavar="N", help="The most that the whole text may take.")
    ] = 1500,
    hook: Annotated[
        options.ClientName | None,
        typer.Option(metavar="CLIENT", help="Answer this client's start hook, and never fail."),
    ] = None,
) -> None:
    """Print what an agent should know at the start of work."""
    if hook:
        print_json(_hook_answer(run, hook))
    else:
        run.emit(run.memory.brief(**run.options()), lambda response: print(response.text))


@commands.add(context_settings={"ignore_unknown_options": True})
def recall(
    run: Invocation,
    text: Annotated[str | None, typer.Argument(help="A prompt, or an error.")] = None,
    path: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A file that is about to change. May be repeated."),
    ] = None,
    with_user: options.WithUser = False,
    max_tokens: Annotated[
        int, typer.Option(metavar="N", help="The most that the whole text may take.")
    ] = 400,
) -> None:
    """Print the few records that bear on a prompt, an error or a file; usually nothing."""
    response = run.memory.recall(**run.options())
    run.emit(response, lambda response: print(response.text, end="\n" * bool(response.text)))


def _hook_answer(run: Invocation, client: str) -> dict[str, Any]:
    from capsa.clients.registry import find_client

    hook = find_client(client).hooks
    if hook is None:
        raise typer.BadParameter(f"{client} has no start hook.")
    try:
        if folder := hook.folder_variable and os.environ.get(hook.folder_variable):
            os.chdir(folder)
        response = run.memory.brief(**run.options("hook", loaded=hook.loaded))
    except Exception as error:
        # Whatever is wrong with the memory, the user's work must still start.
        cause = error.message if isinstance(error, CapsaError) else type(error).__name__
        warn(f"capsa: no brief this time. {cause}")
        return {}
    return {} if response.is_empty else hook.answer(hook.start, response.text)


@commands.add()
def recheck(
    run: Invocation,
    with_user: options.WithUser = False,
    record: Annotated[
        bool, typer.Option("--record", help="Save the result for processes without these files.")
    ] = False,
) -> None:
    """List stale facts, with what changed."""
    run.emit(run.memory.recheck(**run.options()), _describe_recheck)


def _change_lines(change: "capsa.Staleness") -> list[str]:
    lines = [f"Stale: {change.summary}."]
    if change.old_passage:
        lines.append(f"  was: {change.old_passage}")
    if change.new_passage:
        lines.append(f"  now: {change.new_passage}  (line {change.line})")
    elif change.cause == "passage_changed":
        lines.append("  now: nothing like it is there")
    return lines


def _describe_recheck(response: "capsa.RecheckResponse") -> None:
    for fact in response.results:
        elsewhere = "" if fact.scope == response.scope else f"  ({fact.scope})"
        table(("", ""), [(fact.id[:8], f"{fact.text}{elsewhere}")], has_lines=True)
        for line in _change_lines(fact.change):
            say_lines(line, " " * 10)
        say()
    where = str(response.scope)
    if others := len(response.scopes) - 1:
        where += f" and {plural(others, 'other scope')}"
    compared = f" Compared {plural(response.checked, 'fact')} with this working tree."
    say(
        f"{plural(len(response.results), 'stale fact')} in {where}."
        + (compared if response.checked else "")
        + (" The result is recorded." if response.recorded else "")
    )
    if response.results:
        say("If one still holds: capsa reverify ID. If not: capsa replace ID TEXT, or retire ID.")
