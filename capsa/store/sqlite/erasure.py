"""Whether a file still holds bytes of deleted rows, and what it takes to remove them."""

import secrets
from typing import NamedTuple

from capsa.store.backend import Transaction
from capsa.store.tables import scopes
from capsa.store.tables.erasure import UNFINISHED

# Ends that setting's value when the postings are gone already, and not merely marked as deleted.
_IN_PLACE = " in place"


class Pending(NamedTuple):
    mark: str
    needs_rebuild: bool


def mark(tx: Transaction, is_index_clear: bool) -> None:
    scopes.save_setting(tx, UNFINISHED, secrets.token_hex(8) + _IN_PLACE * is_index_clear)


def pending(tx: Transaction) -> Pending | None:
    if (its_mark := scopes.setting(tx, UNFINISHED)) is None:
        return None
    return Pending(its_mark, not its_mark.endswith(_IN_PLACE) or _keeps_start_of_lost_term(tx))


def unmark(tx: Transaction, finished: Pending) -> None:
    # An erasure that began meanwhile has left another mark, which is its own to clear.
    tx.rows("DELETE FROM settings WHERE name = ? AND value = ?", (UNFINISHED, finished.mark))


def _keeps_start_of_lost_term(tx: Transaction) -> bool:
    """Even FTS5's secure-delete can keep the start of a term that was the first on its page.

    Those starts are in `terms_idx`, each after one byte that names the index.
    """
    sql = (
        "SELECT 1 FROM (SELECT substr(term, 2) AS start FROM terms_idx WHERE length(term) > 1) "
        "WHERE start IS NOT (SELECT substr(CAST(term AS BLOB), 1, length(start)) FROM postings "
        "WHERE term >= CAST(start AS TEXT) LIMIT 1) LIMIT 1"
    )
    return bool(tx.rows(sql))
