"""Find records of any kind, and remove every row and byte of them."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from functools import singledispatch
from typing import NamedTuple

from capsa.store import documents, scopes, terms, vectors
from capsa.store.database import Database, Transaction, as_list, rows_in, value
from capsa.store.sqlite import SqliteDatabase

# Set from the deletion of rows until their bytes are gone too.
_UNFINISHED = "unfinished_erasure"
# Ends that setting's value when the postings are gone already, and not merely marked as deleted.
_IN_PLACE = " in place"
# Taking a document's postings out costs as much as indexing this many documents again.
_REBUILT_FOR_ONE_IN_PLACE = 500
_ALWAYS_IN_PLACE = 10
# The list in one parameter, so that a table without an index for it is read once.
_LISTED = "(SELECT value FROM json_each(?2))"


class Key(NamedTuple):
    kind: str
    scope_id: int
    id: str


class Version(NamedTuple):
    """One revision of a record. Most kinds have only one."""

    key: Key
    number: int
    document_id: int | None
    dated_at: int
    text: str
    sources: list[str]


class _Kind(NamedTuple):
    table: str
    id_column: str
    # The last five fields of `Version`, with the sources as JSON, and the tables that they need.
    columns: str
    joins: str = ""
    # What else refers to a record. These run first, with the scope's id and the list of ids.
    references: tuple[str, ...] = ()


KINDS = {
    "fact": _Kind(
        "facts",
        "memory_id",
        "revision, document_id, coalesce(source_timestamp, created_at), coalesce(text, ''), "
        "json_array(source_ref, coalesce(watched_path, source_ref))",
        "LEFT JOIN documents d ON d.id = document_id",
        (
            "UPDATE facts SET supersedes = NULL, "
            "parent_record_id = CASE WHEN revision > 1 THEN parent_record_id END "
            f"WHERE scope_id = ?1 AND supersedes IN {_LISTED}",
            f"UPDATE facts SET replaced_by = NULL WHERE scope_id = ?1 AND replaced_by IN {_LISTED}",
        ),
    ),
    # Triggers take a capsule's events and links, and what other capsules say of it.
    "capsule": _Kind(
        "capsules",
        "id",
        "1, document_id, created_at, coalesce(text, name), source_refs",
        "LEFT JOIN documents d ON d.id = document_id",
    ),
    "spore": _Kind("capsule_spores", "id", "1, NULL, created_at, statement, json_array(source)"),
    "case card": _Kind("capsule_cases", "id", "1, NULL, created_at, result, json_array(source)"),
    "checkpoint": _Kind(
        "checkpoints",
        "checkpoint_id",
        "1, NULL, taken_at, body -> 'portableState' ->> 'goal', '[]'",
    ),
}
INDEXED = ("fact", "capsule")
_RANDOM_IDS = ("fact", "checkpoint")
_OF_DOCUMENTS = ("labels", "idempotency_keys")


def in_scope(tx: Transaction, scope_id: int) -> list[Version]:
    return _versions(tx, "r.scope_id IN ({})", [scope_id])


def with_ids(tx: Transaction, ids: Iterable[str]) -> list[Version]:
    return _versions(tx, "{id} IN ({})", list(ids))


def starting_with(tx: Transaction, prefix: str) -> list[Version]:
    """Facts and checkpoints. Other ids start with a name, which a typo could fit."""
    return _versions(tx, "{id} >= ? AND {id} < ?", None, prefix, f"{prefix}~", kinds=_RANDOM_IDS)


def of_documents(tx: Transaction, ids: Iterable[int]) -> list[Version]:
    return _versions(tx, "d.id IN ({})", list(ids), kinds=INDEXED)


def replacements(tx: Transaction, scope_id: int) -> list[tuple[Key, Key]]:
    """Each fact that stands replaced, with its replacement. One that was undone is not here."""
    rows = tx.rows(
        "SELECT memory_id, replaced_by FROM facts f WHERE scope_id = ? AND replaced_by IS NOT NULL "
        "AND revision = (SELECT max(revision) FROM facts WHERE memory_id = f.memory_id)",
        (scope_id,),
    )
    return [(Key("fact", scope_id, old), Key("fact", scope_id, new)) for old, new in rows]


def consumed(tx: Transaction, scope_id: int) -> list[tuple[Key, Key]]:
    """Each spore and case card that a capsule has consumed, with that capsule."""
    sql = (
        "SELECT r.id, c.id FROM {} r JOIN capsules c ON c.id = consumed_by AND c.scope_id = ?1 "
        "WHERE r.scope_id = ?1"
    )
    return [
        (Key(kind, scope_id, its_id), Key("capsule", scope_id, capsule_id))
        for kind in ("spore", "case card")
        for its_id, capsule_id in tx.rows(sql.format(KINDS[kind].table), (scope_id,))
    ]


def with_text_keys(tx: Transaction, text_keys: Iterable[int]) -> list[tuple[int, str]]:
    """The documents, in any scope, that hold one of these texts: each id with its scope's key."""
    return tx.rows(
        "SELECT d.id, s.key FROM scopes s CROSS JOIN documents d "
        "WHERE d.scope_id = s.id AND +d.text_key IN (SELECT value FROM json_each(?))",
        (as_list(tx, text_keys),),
    )


def most_in_place(tx: Transaction) -> int:
    """Past this many documents, it is quicker to rebuild the keyword index without them."""
    held: int = value(tx, "SELECT count(*) FROM documents")
    return max(held // _REBUILT_FOR_ONE_IN_PLACE, _ALWAYS_IN_PLACE)


def erase(tx: Transaction, versions: Sequence[Version], in_place: Set[int]) -> None:
    """Delete these records' rows. Their bytes stay until `finish`.

    Unless all their documents are among `in_place`, that rebuilds the keyword index.
    """
    erased: list[int] = []
    by_scope = defaultdict(list)
    for version in versions:
        by_scope[version.key.scope_id].append(version)
    for scope_id, its_versions in by_scope.items():
        for name, kind in KINDS.items():
            if names := {version.key.id for version in its_versions if version.key.kind == name}:
                own = f"DELETE FROM {kind.table} WHERE scope_id = ?1 AND {kind.id_column} IN "
                for statement in (*kind.references, own + _LISTED):
                    tx.rows(statement, (scope_id, as_list(tx, names)))
        if _holds_records(tx, scope_id):
            ids = [version.document_id for version in its_versions if version.document_id]
            scopes.start_epoch(tx, scope_id)
        else:
            left = tx.rows("SELECT id FROM documents WHERE scope_id = ?", (scope_id,))
            ids = [document_id for (document_id,) in left]
            tx.rows("DELETE FROM scopes WHERE id = ?", (scope_id,))
        erased += _delete_documents(tx, scope_id, ids)
    # An earlier erasure may still be waiting for its rebuild.
    is_in_place = in_place >= set(erased) and not is_unfinished(tx)
    (terms.delete if is_in_place else terms.erase)(tx, sorted(erased))
    mark_unfinished(tx, is_in_place)


@singledispatch
def mark_unfinished(tx: Transaction, is_in_place: bool) -> None:
    scopes.save_setting(tx, _UNFINISHED, secrets.token_hex(8) + (_IN_PLACE if is_in_place else ""))


@singledispatch
def what_remains(database: Database) -> str | None:
    """Where bytes of erased records may stay after `finish`, in words."""
    return None


def is_unfinished(tx: Transaction) -> bool:
    return scopes.setting(tx, _UNFINISHED) is not None


def finish(database: Database, patience: float) -> bool:
    """Remove the bytes of deleted rows. False if a reader still holds on to old pages."""
    with database.read() as tx:
        mark = scopes.setting(tx, _UNFINISHED)
        if mark is None or not isinstance(database, SqliteDatabase):
            return True
        is_index_clear = mark.endswith(_IN_PLACE) and not _keeps_start_of_lost_term(tx)
    if not is_index_clear:
        with database.write() as tx:
            rebuild_keyword_index(tx)
    database.rewrite()
    if not database.empty_log(patience):
        return False
    with database.write() as tx:
        # An erasure that began meanwhile has left another mark, which is its own to clear.
        tx.rows("DELETE FROM settings WHERE name = ? AND value = ?", (_UNFINISHED, mark))
    return True


@singledispatch
def rebuild_keyword_index(tx: Transaction) -> None:
    tx.rows("INSERT INTO terms (terms) VALUES ('rebuild')")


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


def _versions(
    tx: Transaction,
    where: str,
    items: Sequence[object] | None,
    *leading: str,
    kinds: Iterable[str] = KINDS,
) -> list[Version]:
    versions = []
    for name in kinds:
        kind = KINDS[name]
        column = f"r.{kind.id_column}"
        sql = (
            f"SELECT r.scope_id, {column}, {kind.columns} FROM {kind.table} r {kind.joins} "
            f"WHERE {where.replace('{id}', column)}"
        )
        rows = tx.rows(sql, leading) if items is None else rows_in(tx, sql, items, *leading)
        rows.sort(key=lambda row: (row[3] or 0, row[:3]))
        for scope_id, its_id, number, document, date, text, refs in rows:
            key = Key(name, scope_id, its_id)
            versions.append(Version(key, number, document, date, text, json.loads(refs)))
    return versions


def _holds_records(tx: Transaction, scope_id: int) -> bool:
    sql = "SELECT 1 FROM {} WHERE scope_id = ? LIMIT 1"
    return any(value(tx, sql.format(kind.table), (scope_id,)) for kind in KINDS.values())


def _delete_documents(tx: Transaction, scope_id: int, ids: list[int]) -> list[int]:
    """All but their keyword entries. Returns each id once."""
    ids = sorted(set(ids))
    standings = documents.standings(tx, ids)
    vectors.delete(tx, (i for s in standings for i in vectors.vector_ids(s.id, s.vector_count)))
    listed = (scope_id, as_list(tx, ids))
    for table in _OF_DOCUMENTS:
        tx.rows(f"DELETE FROM {table} WHERE scope_id = ?1 AND document_id IN {_LISTED}", listed)
    tx.rows(f"DELETE FROM documents WHERE +scope_id = ?1 AND id IN {_LISTED}", listed)
    return ids
