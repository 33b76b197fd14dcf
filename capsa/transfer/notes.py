"""Import Markdown notes, which are synced once."""

from collections.abc import Mapping
from pathlib import Path

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.core.text import sha256
from capsa.notes.discovery import is_note
from capsa.notes.plan import Followed
from capsa.notes.reader.items import read_note
from capsa.notes.sync import Sync, SyncReport
from capsa.transfer.report import (
    PREVIEW_ITEMS,
    ImportedFile,
    ImportReport,
    PreviewFact,
    RefusedItem,
)
from capsa.transfer.statements import ImportRun, origin_of


def import_notes(
    context: Context,
    scope: Scope,
    contents: Mapping[Path, str],
    run: ImportRun,
    report: ImportReport,
) -> None:
    sync = Sync(context, scope, approve=run.approve, dry_run=run.dry_run, options=run.options)
    tree = context.tree_of(scope)
    inside = dict.fromkeys(
        p for p in contents if tree and tree.locate(p.resolve()) and is_note(p.name)
    )
    files = sync.find(tree, list(inside)) if tree and inside else []
    for path, text in contents.items():
        if path not in inside:
            note = read_note(path.name if is_note(path.name) else f"{path.stem}.md", text)
            name = origin_of(context, scope, path)
            files.append(Followed(name, note, sha256(text), is_watched=False))
    synced = sync.run(files)
    report.files += [
        ImportedFile(file=file, format="Markdown", items=count)
        for file, count in synced.files.items()
    ]
    _count(report, synced)
    report.notes += synced.notes
    report.related += synced.related
    for omission in synced.omissions:
        if code := omission.error_code:
            where = {"file": omission.file, "line": omission.line or 1}
            report.refused.append(RefusedItem(**where, error_code=code, message=omission.reason))
        else:
            place = f"{omission.file}:{omission.line}" if omission.line else omission.file
            report.left_out.append(f"{place}: {omission.reason}")


def _count(report: ImportReport, synced: SyncReport) -> None:
    report.duplicates += synced.unchanged
    for change in synced.changes:
        if change.action in ("added", "edited", "archived"):
            report.stored += 1
            report.added[str(synced.scope)] = report.added.get(str(synced.scope), 0) + 1
            if report.dry_run and len(report.preview) < PREVIEW_ITEMS:
                report.preview.append(PreviewFact(source=change.source, text=change.text))
        elif change.action in ("approved", "moved"):
            report.duplicates += 1
            report.confirmed += change.action == "approved"
        else:
            (report.retired if change.action == "retired" else report.outdated).append(change.id)
        if change.old_id:
            (report.replaced if report.approved else report.outdated).append(change.old_id)
