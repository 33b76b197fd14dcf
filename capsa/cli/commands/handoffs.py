"""Commands that save checkpoints and hand them over as .capsule.md files."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import capsa
from capsa.cli.invocation import Commands, Invocation, print_json
from capsa.cli.options import argument, flag, option, repeated
from capsa.cli.views import handoffs as views
from capsa.core.errors import bad_file

commands = Commands()
handoff = commands.group("handoff", "Save checkpoints, and hand work over in .capsule.md files.")


Texts = list[str] | None
Id = Annotated[str, argument("ID", "A checkpoint's id, or a unique start.")]
Directory = Annotated[
    Path | None,
    typer.Option("--dir", metavar="DIR", help="Default: .capsa/capsules in the project."),
]


def _export_options(
    query: Annotated[
        str | None, typer.Option(help="Add the current facts and active capsules that match this.")
    ] = None,
    max_tokens: Annotated[int | None, option("N", "The budget for --query. Default: 2000.")] = None,
    max_bytes: Annotated[int | None, option("N", "The same, in bytes.")] = None,
    tier: Annotated[
        str | None, typer.Option(help="quick; or standard or deep, which need a plan.")
    ] = None,
    plan: Annotated[
        Path | None, option("FILE", "An integration plan: a JSON list of steps.")
    ] = None,
    steps: Annotated[Texts, repeated("--step", "A manual step of the plan.")] = None,
    attached: Annotated[
        list[Path] | None, repeated("--attach", "A text file to carry.", "FILE")
    ] = None,
    title: Annotated[str | None, typer.Option(help="Default: the start of the objective.")] = None,
    sender: Annotated[str | None, typer.Option(help="Who hands the work over.")] = None,
    intended_receiver: Annotated[
        str | None, typer.Option("--receiver", help="Who it is for.")
    ] = None,
    category: Annotated[
        str | None,
        typer.Option(
            help="conversation_thread, full_system, knowledge_pillar or living_reference."
        ),
    ] = None,
    archetype: Annotated[
        str | None,
        typer.Option(help="handoff, perishable, seed, steroid, delta, trainer or dormant."),
    ] = None,
) -> None:
    """The options that `create` and `export` share."""


def _export_keywords(run: Invocation) -> dict[str, Any]:
    from capsa.handoff.files import attachment, read_json

    given = run.options()
    if "query" not in given and (given.get("max_tokens") or given.get("max_bytes")):
        raise typer.BadParameter("--max-tokens and --max-bytes limit what --query adds.")
    planned = read_json(plan) if (plan := given.pop("plan", None)) else []
    if not isinstance(planned, list):
        raise bad_file(f"{plan} must hold a JSON list of steps.")
    given["integration_plan"] = [*planned, *given.pop("steps", ())]
    given["verbatim_payloads"] = [attachment(path) for path in given.pop("attached", ())]
    return given


@handoff.add(creates=True)
def checkpoint(
    run: Invocation,
    file: Annotated[
        Path | None, argument("[FILE]", "A checkpoint as JSON; - reads standard input.")
    ] = None,
    goal: Annotated[str | None, typer.Option(help="What the work is for.")] = None,
    decisions: Annotated[Texts, repeated("--decision", "What was decided, and why.")] = None,
    completed: Annotated[Texts, repeated("--completed", "What is done.")] = None,
    in_progress: Annotated[Texts, repeated("--in-progress", "What is under way.")] = None,
    pending: Annotated[Texts, repeated("--pending", "What is not started.")] = None,
    blockers: Annotated[Texts, repeated("--blocker", "What is in the way.")] = None,
    next_steps: Annotated[Texts, repeated("--next", "What to do next.")] = None,
    constraints: Annotated[Texts, repeated("--constraint", "What must hold.")] = None,
    read_files: Annotated[Texts, repeated("--read", "A file that was read.", "PATH")] = None,
    modified_files: Annotated[Texts, repeated("--modified", "A file that changed.", "PATH")] = None,
    from_git: Annotated[
        bool, typer.Option("--git", "--from-git", help="Add the files that git sees changed.")
    ] = False,
    verification_commands: Annotated[
        Texts, repeated("--verify", "It checks the work.", "COMMAND")
    ] = None,
    verification_status: Annotated[
        str | None, typer.Option("--verified", metavar="RESULT", help="passed, failed or unknown.")
    ] = None,
    trigger: Annotated[
        str | None, typer.Option(help="Why now, such as milestone. Default: user_request.")
    ] = None,
    tokens_before: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The size of the context it sums up.")
    ] = None,
) -> None:
    """Save where the work stands, from options, JSON or both."""
    from capsa.handoff.files import parse_json, read_json
    from capsa.handoff.payload import MAX_FILE_BYTES

    if file is None and goal is None:
        raise typer.BadParameter("Give --goal, or a JSON file.")
    if str(file) == "-":
        data = parse_json(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "The input")
    else:
        data = read_json(file) if file else {}
    metrics = {"effectiveTokensBefore": tokens_before} if tokens_before else None
    fields = run.options("file", "tokens_before", metrics=metrics)
    response = run.memory.handoffs.checkpoint(data, **fields)
    _emit_checkpoint(run, response, views.describe_saved)


@handoff.add("list")
def list_checkpoints(
    run: Invocation,
    files: Annotated[bool, flag("--files", "List handoff files instead.")] = False,
    directory: Directory = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="How many to show.")] = 50,
) -> None:
    """List checkpoints, newest first."""
    if not (files or directory):
        listing = run.memory.handoffs.list_checkpoints(scope=run.scope, limit=limit)
        run.emit(listing, views.describe_list)
        return
    found = run.memory.handoffs.list_files(directory)
    shown = found[:limit]
    if run.as_json:
        results = [file.to_json() for file in shown]
        print_json({"status": "OK", "results": results, "total": len(found)})
        return
    views.describe_files(shown, len(found))


@handoff.add()
def show(
    run: Invocation,
    checkpoint_id: Annotated[
        str | None, argument("ID", "A checkpoint's id, or a unique start.")
    ] = None,
) -> None:
    """Show a checkpoint, by default the latest."""
    response = run.memory.handoffs.show(checkpoint_id, scope=run.scope)
    _emit_checkpoint(run, response, views.describe_checkpoint)


@handoff.add(shared=_export_options)
def create(
    run: Invocation,
    objective: Annotated[str, argument("OBJECTIVE", "What the receiver should achieve.")],
    directory: Directory = None,
) -> None:
    """Write the latest checkpoint as a sanitised .capsule.md file."""
    run.emit(run.memory.handoffs.create(**_export_keywords(run)), views.describe_written)


@handoff.add(shared=_export_options)
def export(
    run: Invocation,
    checkpoint_id: Id,
    path: Annotated[Path, argument("PATH", "A new file, named *.capsule.md.")],
    objective: Annotated[str | None, typer.Option(help="Default: the checkpoint's goal.")] = None,
) -> None:
    """Write a checkpoint to a sanitised .capsule.md file of your naming."""
    run.emit(run.memory.handoffs.export(**_export_keywords(run)), views.describe_written)


@handoff.add(creates=True)
def load(
    run: Invocation,
    path: Annotated[
        Path | None, argument("PATH", "A .capsule.md file. Default: the project's newest.")
    ] = None,
    propose: Annotated[bool, flag("--propose", "File its decisions as candidate facts.")] = False,
) -> None:
    """Check a .capsule.md file and print its untrusted briefing. Nothing in it is run."""
    from capsa.handoff import files

    # Not through `run.memory`, which would create a store where there is none.
    loaded = files.load(path) if path else run.memory.handoffs.load()
    proposed = run.memory.handoffs.propose(loaded, scope=run.scope) if propose else None
    run.progress.close()
    if run.as_json:
        print_json(loaded.to_json() | ({"proposed": proposed.to_json()} if proposed else {}))
        return
    print(loaded.briefing)
    views.warn_of(loaded.warnings)
    if proposed:
        views.describe_proposed(proposed)


def _emit_checkpoint(
    run: Invocation,
    response: "capsa.CheckpointResponse",
    describe: "Callable[[capsa.CheckpointResponse], None]",
) -> None:
    if run.as_json:
        # At the top level, so that the output is itself input for `checkpoint`.
        beside = response.model_dump(mode="json", include={"status", "scope", "notes"})
        print_json(response.checkpoint.to_json() | beside)
    else:
        run.emit(response, describe)
