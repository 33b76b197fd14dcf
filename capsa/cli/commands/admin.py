"""Commands that erase records and keep the store safe."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import capsa
from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation
from capsa.cli.options import argument, flag, option
from capsa.cli.output import places, plural, say, size, table, warn
from capsa.core.errors import CapsaError, Code
from capsa.core.text import collapse, shortened

commands = Commands()

# Longer lists are cut before a question, which must stay in sight; --dry-run shows every record.
_SHOWN = 30
_TEXT_WIDTH = 200


@commands.add()
def forget(
    run: Invocation,
    ids: Annotated[
        list[str] | None, argument("ID", "Facts, capsules, spores, cases or checkpoints.")
    ] = None,
    source: Annotated[str | None, option("REF", "What came from this file or source.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    everything: Annotated[
        bool, flag("--all", "The whole default scope. A named scope needs no --all.")
    ] = False,
    with_replacements: Annotated[
        bool, flag("--with-replacements", "Also the facts that replaced these.")
    ] = False,
    delete_backups: Annotated[
        bool, flag("--delete-backups", "Also delete backups that hold the text.")
    ] = False,
    finish: Annotated[bool, flag("--finish", "Only complete an erasure that was held up.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    dry_run: options.DryRun = False,
) -> None:
    """Erase records for good: by id, source or date, or a whole scope."""
    is_narrowed = bool(ids) or any(part is not None for part in (source, since, until))
    if (everything and is_narrowed) or (finish and (everything or is_narrowed or dry_run)):
        raise typer.BadParameter("--all and --finish cannot be combined with a selection.")
    if finish:
        report = run.memory.finish_forgetting()
        run.emit(report, _describe_finish)
        raise typer.Exit(report.status != "OK")
    scope = run.scope or (run.memory.default_scope() if everything else None)
    selection = run.options("everything", "delete_backups", "finish", "yes", "dry_run", scope=scope)
    erase = partial(run.memory.forget, **selection)
    report = erase(dry_run=dry_run or not yes)
    if not dry_run and not yes and report.records:
        _confirm(run, report)
        seen, report = report.notes, erase(expected=report)
        report.notes = [note for note in report.notes if note not in seen]
    if report.backups and not dry_run and (delete_backups or (not yes and _offer(run, report))):
        report = run.memory.delete_backups(report)
    run.emit(report, _describe_erasure)
    raise typer.Exit(report.status != "OK")


@commands.add(scoped=False)
def backup(
    run: Invocation,
    path: Annotated[
        Path | None, argument("PATH", "A file or folder. Default: beside the store.")
    ] = None,
    overwrite: Annotated[
        bool, flag("--overwrite", "Replace an earlier backup at that path.")
    ] = False,
    listing: Annotated[bool, flag("--list", "Only list the backups.")] = False,
) -> None:
    """Write a verified copy of the store. Agents can go on writing meanwhile."""
    from capsa.admin.backup import file_to_copy, list_backups

    def describe(report: "capsa.BackupReport") -> None:
        say(f"Backed up {_counted(report.records)} to {report.path}")
        say(f"The copy takes {size(report.bytes)} and passed its check.")

    def describe_list(found: "capsa.BackupList") -> None:
        rows = [(f"{b.written_at:%Y-%m-%d %H:%M}", size(b.bytes), b.path) for b in found.backups]
        table(("written (UTC)", "size", "path"), rows)
        if not rows:
            say("No backups yet. `capsa backup` makes one.")

    if listing:
        # A lost store's backups are listed, since they are the way back.
        if not (found := list_backups(run.location)).backups and run.db:
            run.require_store()
        run.emit(found, describe_list)
    else:
        file_to_copy(run.location)
        # Even the default store: its backup would be of nothing.
        run.require_store()
        run.emit(run.memory.backup(path, overwrite=overwrite), describe)


@commands.add(scoped=False)
def restore(run: Invocation, path: Annotated[Path, argument("PATH", "A backup.")]) -> None:
    """Put a backup in the store's place. The replaced store is kept."""
    from capsa.admin.backup import restore as restore_backup

    def describe(report: "capsa.RestoreReport") -> None:
        say(f"Restored {_counted(report.records)} into {report.store}")
        if report.previous:
            say(f"The replaced store is kept as {report.previous}")

    run.emit(restore_backup(run.location, path), describe)


@commands.add(scoped=False)
def doctor(
    run: Invocation,
    repair: Annotated[
        bool, flag("--repair", "Rebuild what derives from records, then check again.")
    ] = False,
) -> None:
    """Check the file, its indexes, the model and registered clients. Exits 1 on a fault."""
    from capsa.admin.doctor import Fault, report_damage
    from capsa.clients.checks import check_registrations

    try:
        report = run.memory.doctor(repair=repair)
    except CapsaError as error:
        if error.code != Code.BACKEND_CORRUPT:
            raise
        report = report_damage(run.location, ["It is damaged, or is not a Capsa store."])
    report.checked.append("clients")
    report.faults += [
        Fault(check="clients", message=f"{entry.file}: {entry.problem}", repairable=False)
        for entry in check_registrations()
        if not entry.ok
    ]
    run.emit(report, _describe_health)
    raise typer.Exit(bool(report.faults))


def _confirm(run: Invocation, preview: "capsa.ForgetReport") -> None:
    if not run.as_json:
        _list_records(preview, _SHOWN)
        for note in preview.notes:
            warn(note)
        if _ask(f"Erase {_summary(preview)} for good?"):
            return
    raise CapsaError(
        Code.INVALID_OPERATION,
        "Nothing was erased. To go ahead without a question, add --yes; to look, --dry-run.",
    )


def _offer(run: Invocation, report: "capsa.ForgetReport") -> bool:
    run.progress.close()
    _list_backups("These backups still hold the text:", report.backups)
    return _ask("Delete them? Everything else in them goes too.")


def _ask(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:
        say()
        return False


def _counted(counts: Mapping[str, int]) -> str:
    return ", ".join(plural(n, kind) for kind, n in counts.items() if n) or "0 records"


def _summary(report: "capsa.ForgetReport") -> str:
    where = places(list({record.scope for record in report.records}))
    return f"{_counted(Counter(record.kind for record in report.records))} in {where}"


def _list_records(report: "capsa.ForgetReport", limit: int | None) -> None:
    shown = report.records[:limit]
    rows = [
        (
            record.id[:8] if record.kind == "fact" else record.id,
            record.kind if record.reason == "selected" else f"{record.kind} ({record.reason})",
            record.scope,
            f"{record.date:%Y-%m-%d}",
            record.revisions,
            shortened(collapse(record.text), _TEXT_WIDTH),
        )
        for record in shown
    ]
    table(("id", "kind", "scope", "date", "revisions", "text"), rows)
    if hidden := len(report.records) - len(shown):
        say(f"... and {hidden:,} more; --dry-run lists them all.")


def _list_backups(heading: str, paths: list[Path]) -> None:
    if paths:
        say(heading)
    for path in paths:
        say(f"  {path}")


def _describe_erasure(report: "capsa.ForgetReport") -> None:
    if not report.records:
        say(f"Nothing to forget: no record in {report.scope or 'the store'} matches.")
    elif report.dry_run:
        _list_records(report, None)
        say(f"Would erase {_summary(report)}.")
        _list_backups("These backups hold the text too:", report.backups)
    else:
        verb = "Erased" if report.status == "OK" else "Began to erase"
        say(f"{verb} {_summary(report)}.")
        _list_backups("Deleted these backups:", report.backups_deleted)
        _list_backups("The text stays in these backups until you delete them:", report.backups)


def _describe_finish(report: "capsa.ForgetReport") -> None:
    if report.status == "OK" and not report.notes:
        say("No byte of a forgotten record is left in the store.")


def _describe_health(report: "capsa.DoctorReport") -> None:
    say(f"{report.store}: {_counted(report.records)}" if report.records else report.store)
    counts = Counter(fault.check for fault in report.faults)
    rows = []
    for check in report.checked:
        verdict = plural(counts[check], "fault") if counts[check] else "ok"
        repaired = report.repaired.get(check)
        rows.append((check, f"{verdict}, {repaired:,} repaired" if repaired else verdict))
    table(("", ""), rows)
    for check in counts:
        for fault in [fault for fault in report.faults if fault.check == check][:_SHOWN]:
            say(f"{check}: {fault.message}")
        if counts[check] > _SHOWN:
            say(f"{check}: ... and {counts[check] - _SHOWN:,} more; --json lists them all.")
    if not report.repaired and any(fault.repairable for fault in report.faults):
        say("To rebuild what derives from records, run: capsa doctor --repair")
