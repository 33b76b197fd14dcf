"""Find the records that came from one file, or that cite one source."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path, PurePosixPath

from capsa.context import Context
from capsa.core.errors import CapsaError
from capsa.core.files import expanded
from capsa.core.scope import Scope
from capsa.core.text import collapse, fold
from capsa.core.time import to_micros
from capsa.core.worktree import WorkTree, find_worktree
from capsa.records.facts.sources import file_name, without_line
from capsa.store.backend import Transaction
from capsa.store.tables import facts
from capsa.store.tables.erasure import Key, Version
from capsa.store.tables.facts import FactRow
from capsa.transfer.archive import EXPORT
from capsa.transfer.capsule_records import CapsulePart
from capsa.transfer.checkpoint_records import CheckpointRecord
from capsa.transfer.fact_records import FactRecord
from capsa.transfer.items import Hints, Item
from capsa.transfer.recognition import read_file

_NAMED = 10


def from_source(
    context: Context, tx: Transaction, scope: Scope | None, source: str, versions: list[Version]
) -> tuple[set[Key], list[str]]:
    """The records of which any revision is from `source`, and notes on namesakes that stay."""
    path = Path(os.path.abspath(expanded(source)))  # noqa: PTH100
    tree = _tree(context, scope, path)
    paths = {path, Path(os.path.realpath(path))}
    located = {name for p in paths for name in (str(p), file_name(None, p), file_name(tree, p))}
    typed = {collapse(source), Path(source).as_posix()}
    located, typed = ({*names, *(f"./{name}" for name in names)} for names in (located, typed))
    ids = (version.document_id for version in versions if version.document_id)
    rows = {row.document_id: row for row in facts.by_documents(tx, ids)}

    found, from_root, namesakes = set(), set(), {}
    unplaced: dict[Key, FactRow] = {}
    for version in versions:
        row = rows.get(version.document_id or 0)
        cited = {name for ref in version.sources for name in (ref, without_line(ref))}
        if row and _has_bare_name(row):
            if row.origin and path.name in cited:
                namesakes[version.key] = row.origin
            cited = set()
        origin = {row.origin} if row else set()
        is_file = row is not None and row.source_class == "file"
        if (cited | origin) & located or (cited & typed and not is_file):
            found.add(version.key)
        elif (cited | origin) & typed:
            from_root.add(version.key)
        elif row and row.extraction_method == "import" and not row.origin:
            unplaced.setdefault(version.key, row)

    items = _reading(context, path)
    found |= _same_facts(items, path.name, unplaced) | _same_records(items, versions)
    alike = {
        key: row
        for key, row in unplaced.items()
        if _has_bare_name(row) and path.name in (row.source_ref, without_line(row.source_ref))
    }
    # Two facts from one line of a file are a sign of two files.
    is_one_file = max(Counter(row.source_ref for row in alike.values()).values(), default=0) == 1
    exists = os.path.lexists(path)
    if is_one_file and path.name in located | typed and (not exists or found & alike.keys()):
        found |= alike.keys()
    # A path from the project's root, typed in another folder, unless it means a file there.
    if tree is None or not (found or exists):
        found |= from_root

    notes = []
    if others := sorted({origin for key, origin in namesakes.items() if key not in found}):
        notes.append(f"Facts from other files of that name stay: {', '.join(others[:_NAMED])}.")
    if left := sorted(key.id for key in alike.keys() - found):
        notes.append(
            "Facts that an earlier release imported may be from another file of that name, and "
            f"stay ({len(left):,}). Forget them by id: {', '.join(left[:_NAMED])}."
        )
    return found, notes


def _tree(context: Context, scope: Scope | None, path: Path) -> WorkTree | None:
    """The scope's working tree: the one that holds `path`, or else the one in use."""
    with suppress(CapsaError, OSError):
        if scope and (tree := find_worktree(path.parent)) and tree.owns(scope):
            return tree
    return context.tree_of(scope) if scope else None


def _has_bare_name(row: FactRow) -> bool:
    """An import cites a file outside the working tree by its name alone, which others may share."""
    is_import = row.extraction_method == "import" and row.source_class == "file"
    return is_import and not row.watched_path and len(PurePosixPath(row.source_ref).parts) == 1


def _reading(context: Context, path: Path) -> list[Item]:
    """What importing the file would give now. A store's own export is not where it came from."""
    with suppress(CapsaError, OSError):
        if path.is_file() and (found := read_file(path, Hints(), context.clock())).format != EXPORT:
            return found.items
    return []


def _same_facts(items: list[Item], name: str, unplaced: dict[Key, FactRow]) -> set[Key]:
    """Store format 1 did not record a fact's file, but the file may still hold the fact."""
    held = {
        (fold(fields["text"]), without_line(collapse(str(fields.get("source", name)))))
        for item in items
        if isinstance(fields := item.content, dict)
    }
    return {k for k, r in unplaced.items() if (fold(r.text), without_line(r.source_ref)) in held}


def _same_records(items: list[Item], versions: list[Version]) -> set[Key]:
    """Records imported whole kept their ids. A capsule's is a name, so its date counts too."""
    held: set[tuple[str, str, int | None]] = set()
    for item in items:
        match item.content:
            case FactRecord(memory_id=its_id):
                held.add(("fact", its_id, None))
            case CheckpointRecord(checkpoint=fields):
                held.add(("checkpoint", str(fields["checkpointId"]), None))
            case CapsulePart(record="capsule" | "spore" as kind, part=part):
                held.add((kind, part.id, to_micros(part.created_at)))
    return {
        v.key
        for v in versions
        for date in (None, v.dated_at)
        if (v.key.kind, v.key.id, date) in held
    }
