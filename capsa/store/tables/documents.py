"""Document rows and their labels: the part of a record that search filters on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from capsa.core.envelope import RecordKind
from capsa.store.backend import Transaction, insertion
from capsa.store.tables.scopes import ScopeRow

NEVER = 2**63 - 1
KIND_CODES: dict[RecordKind, int] = {kind: code for code, kind in enumerate(get_args(RecordKind))}
# The documents `d` of a scope that changed after a sequence. Without an upper bound, PostgreSQL
# would expect a third of the scope, and read the whole of any table that is joined to them.
CHANGED = f"d.scope_id = ? AND d.sequence > ? AND d.sequence < {NEVER}"
NO_VECTORS = "vector_count = 0, vector_checksum = 0, tokens = NULL"
_TO_COMPACT = "retired_at IS NOT NULL AND (is_historical = 0 OR vector_count > 0)"


class DocumentRow(NamedTuple):
    kind: int
    is_current: int
    expires_at: int | None
    retired_at: int | None
    dated_at: int
    source_key: int
    is_code: int
    term_count: int
    vector_count: int
    vector_checksum: int
    text_key: int
    tokens: bytes | None
    text: str


_INSERT = insertion("documents", ("scope_id", "sequence", "is_historical", *DocumentRow._fields))


class Standing(NamedTuple):
    """A document's place in upkeep."""

    id: int
    scope_id: int
    is_historical: int
    vector_count: int


def insert(tx: Transaction, scope: ScopeRow, rows: Sequence[DocumentRow]) -> list[int]:
    """Gives their ids. Asking for each as it is written would cost a round trip to a server."""
    tx.run_many(_INSERT, ((scope.id, scope.sequence, 0, *row) for row in rows))
    # Nobody else writes to the scope meanwhile, so its last documents are these.
    sql = "SELECT id FROM documents WHERE scope_id = ? AND sequence = ? ORDER BY id DESC LIMIT ?"
    return [i for (i,) in reversed(tx.rows(sql, (scope.id, scope.sequence, len(rows))))]


def update(tx: Transaction, scope: ScopeRow, ids: Iterable[int], **columns: object) -> None:
    """Change documents, and mark them so that every process that holds the scope notices."""
    assignments = "".join(f", {column} = ?" for column in columns)
    tx.run_many(
        f"UPDATE documents SET sequence = ?{assignments} WHERE id = ?",
        ((scope.sequence, *columns.values(), document_id) for document_id in ids),
    )


def retire(tx: Transaction, scope: ScopeRow, document_id: int, now: int) -> None:
    """Take a document out of CURRENT for good, which starts its wait for compaction."""
    tx.rows(
        "UPDATE documents SET sequence = ?, is_current = 0, retired_at = coalesce(retired_at, ?) "
        "WHERE id = ?",
        (scope.sequence, now, document_id),
    )


def last_id(tx: Transaction) -> int:
    """About how many documents the store holds, without counting them."""
    return int(tx.value("SELECT max(id) FROM documents") or 0)


def holds_any(tx: Transaction, scope_id: int, *, current: bool = False) -> bool:
    condition = "AND is_current = 1" if current else ""
    return bool(
        tx.rows(f"SELECT 1 FROM documents WHERE scope_id = ? {condition} LIMIT 1", (scope_id,))
    )


def texts(tx: Transaction, ids: Iterable[int]) -> dict[int, str]:
    return dict(tx.rows_in("SELECT id, text FROM documents WHERE id {in_list}", ids))


def tokens(tx: Transaction, ids: Iterable[int]) -> dict[int, bytes | None]:
    return dict(tx.rows_in("SELECT id, tokens FROM documents WHERE id {in_list}", ids))


def contents(tx: Transaction, ids: Iterable[int]) -> dict[int, tuple[str, bytes | None]]:
    rows = tx.rows_in("SELECT id, text, tokens FROM documents WHERE id {in_list}", ids)
    return {row[0]: row[1:] for row in rows}


def count_records(tx: Transaction, scope_id: int) -> int:
    """A fact counts once, however many revisions it has."""
    sql = (
        "SELECT (SELECT count(*) FROM documents WHERE scope_id = ?) "
        "- (SELECT count(*) FROM facts WHERE scope_id = ? AND revision > 1)"
    )
    return int(tx.value(sql, (scope_id, scope_id)))


def with_text_key(tx: Transaction, scope_id: int, text_key: int) -> list[tuple[int, str]]:
    return tx.rows(
        "SELECT id, text FROM documents WHERE scope_id = ? AND text_key = ?", (scope_id, text_key)
    )


def standings(tx: Transaction, ids: Iterable[int]) -> list[Standing]:
    sql = "SELECT id, scope_id, is_historical, vector_count FROM documents WHERE id {in_list}"
    return [Standing(*row) for row in tx.rows_in(sql, ids)]


def without_vectors(
    tx: Transaction, *, historical: bool, scope_id: int | None = None, limit: int = NEVER
) -> list[int]:
    rows = tx.rows(
        "SELECT id FROM documents WHERE vector_count = 0 AND is_historical = ? "
        "AND scope_id + 0 = coalesce(?, scope_id) ORDER BY id LIMIT ?",
        (int(historical), scope_id, limit),
    )
    return [document_id for (document_id,) in rows]


def uncompacted(tx: Transaction) -> list[int]:
    rows = tx.rows("SELECT id FROM documents WHERE is_historical = 0 ORDER BY id")
    return [document_id for (document_id,) in rows]


def to_compact(tx: Transaction, retired_by: int) -> list[Standing]:
    rows = tx.rows(
        f"SELECT id, scope_id, is_historical, vector_count FROM documents WHERE {_TO_COMPACT} "
        "AND retired_at <= ? ORDER BY id",
        (retired_by,),
    )
    return [Standing(*row) for row in rows]


def still_to_compact(tx: Transaction, ids: Iterable[int], retired_by: int) -> list[Standing]:
    sql = (
        f"SELECT id, scope_id, is_historical, vector_count FROM documents WHERE {_TO_COMPACT} "
        "AND retired_at <= ? AND id {in_list}"
    )
    return [Standing(*row) for row in tx.rows_in(sql, ids, retired_by)]


class Tally(NamedTuple):
    records: int = 0
    with_vectors: int = 0
    historical: int = 0
    # Records that should have vectors and do not yet.
    awaiting_vectors: int = 0
    # Retired records that compaction has not reached.
    compactable: int = 0


def tally(tx: Transaction, scope_id: int) -> Tally:
    (row,) = tx.rows(
        "SELECT count(*), count(*) FILTER (WHERE vector_count > 0), "
        "count(*) FILTER (WHERE is_historical = 1), "
        "count(*) FILTER (WHERE vector_count = 0 AND is_historical = 0), "
        f"count(*) FILTER (WHERE {_TO_COMPACT}) FROM documents WHERE scope_id = ?",
        (scope_id,),
    )
    return Tally(*row)


def add_labels(tx: Transaction, scope_id: int, labels: Iterable[tuple[str, int]]) -> None:
    tx.run_many(
        "INSERT INTO labels (scope_id, label, document_id) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
        ((scope_id, label, document_id) for label, document_id in labels),
    )


def remove_labels(tx: Transaction, scope_id: int, labels: Iterable[tuple[str, int]]) -> None:
    tx.run_many(
        "DELETE FROM labels WHERE scope_id = ? AND label = ? AND document_id = ?",
        ((scope_id, label, document_id) for label, document_id in labels),
    )


def retired_with_text(tx: Transaction, scope_id: int, text_keys: Iterable[int]) -> list[int]:
    sql = (
        "SELECT id FROM documents WHERE scope_id = ? AND retired_at IS NOT NULL "
        "AND text_key {in_list}"
    )
    return [document_id for (document_id,) in tx.rows_in(sql, text_keys, scope_id)]
