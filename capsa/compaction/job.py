"""The compaction job. It works in short transactions, so readers and writers carry on."""

from collections import defaultdict
from datetime import timedelta

from capsa.context import Context
from capsa.core.fields import Model
from capsa.core.progress import Progress, batched, no_progress
from capsa.core.scope import Scope
from capsa.retrieval.encoder.space import stored_space
from capsa.retrieval.index.writer import drop_vectors
from capsa.store.backend import Database, let_writers_pass
from capsa.store.tables import documents, scopes

_BATCH = 500


class CompactionReport(Model):
    status: str = "OK"
    dry_run: bool
    scopes: int
    # Records moved to HISTORICAL.
    compacted: int = 0
    vectors_dropped: int = 0
    # Vectors of other records that were moved together, so that whole chunks came free.
    vectors_repacked: int = 0
    # Records out of use that were left, because they are not old enough.
    too_recent: int = 0
    bytes_before: int
    bytes_after: int


def compact(
    context: Context, scope: Scope | None, older_than: timedelta, *, dry_run: bool
) -> CompactionReport:
    """Compact what was superseded, rejected or retired at least `older_than` ago."""
    database = context.database
    cutoff = max(context.now() - older_than // timedelta(microseconds=1), 0)
    with database.read() as tx:
        covered = {i: s for i, s in scopes.all_scopes(tx).items() if scope in (None, s)}
        due = defaultdict(list)
        for standing in documents.to_compact(tx, cutoff):
            if standing.scope_id in covered:
                due[standing.scope_id].append(standing)
        out_of_use = sum(s.scope_id in covered for s in documents.to_compact(tx, documents.NEVER))
    size = _size(database)
    report = CompactionReport(dry_run=dry_run, scopes=len(due), bytes_before=size, bytes_after=size)
    total, done = sum(map(len, due.values())), 0
    report.too_recent = out_of_use - total
    for scope_id, standings in due.items():
        for batch in batched(standings, _BATCH):
            changed = (
                batch if dry_run else _compact_batch(database, covered[scope_id], batch, cutoff)
            )
            report.compacted += sum(not standing.is_historical for standing in changed)
            report.vectors_dropped += sum(standing.vector_count for standing in changed)
            done += len(batch)
            context.progress("Compacting", done, total)
    if not dry_run:
        report.vectors_repacked = sum(repack(database, i, context.progress) for i in covered)
        database.release_free_pages()
        report.bytes_after = _size(database)
    return report


def repack(database: Database, scope_id: int, progress: Progress = no_progress) -> int:
    """Move vectors out of chunks with holes. Their values and ids stay, so no reader notices."""
    with database.read() as tx:
        stranded = tx.vectors.in_sparse_chunks(scope_id) if stored_space(tx) else []
    done = 0
    for batch in batched(stranded, _BATCH):
        with database.write() as tx:
            moved = tx.vectors.read(batch)
            tx.vectors.delete(moved)
            tx.vectors.insert(scope_id, moved.items())
        done += len(batch)
        progress("Repacking", done, len(stranded))
        let_writers_pass()
    return len(stranded)


def _compact_batch(
    database: Database, scope: Scope, batch: list[documents.Standing], cutoff: int
) -> list[documents.Standing]:
    with database.write(scope) as tx:
        # Since the list was made, its records may have been forgotten or brought back.
        if scopes.find(tx, scope) is None:
            return []
        row = scopes.advance(tx, scope, upkeep=True)
        due = documents.still_to_compact(tx, (standing.id for standing in batch), cutoff)
        drop_vectors(tx, row, due)
        documents.update(tx, row, (standing.id for standing in due), is_historical=1)
    let_writers_pass()
    return due


def _size(database: Database) -> int:
    return database.capacity()["database_allocated_bytes"]
