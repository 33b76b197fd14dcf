"""Merge the keyword index, which gains a segment with each write and reads a term from each."""

from contextlib import suppress

from capsa.core.errors import CapsaError
from capsa.store.backend import Database, let_writers_pass
from capsa.store.tables import documents

# Merging rewrites the whole index, so it follows only work that is a fair share of the store.
_FEWEST_WRITTEN, _LEAST_SHARE = 1000, 0.1


def tidy_after(database: Database, written: int) -> None:
    """The records have committed, so a failure here is not theirs to report."""
    if written < _FEWEST_WRITTEN:
        return
    with suppress(CapsaError):
        with database.read() as tx:
            is_worthwhile = written >= _LEAST_SHARE * documents.last_id(tx)
        if is_worthwhile and _merge(database):
            database.release_free_pages()


def _merge(database: Database) -> bool:
    """In steps that let other writers pass. False if there was nothing to merge."""
    steps = 0
    while True:
        with database.write() as tx:
            if not tx.keywords.merge_some(is_first=steps == 0):
                return steps > 0
        steps += 1
        let_writers_pass()
