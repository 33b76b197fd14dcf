"""Find records of any kind, and remove every row and byte of them."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from capsa.store.backend import Database, Transaction, vector_ids
from capsa.store.tables import documents, scopes

# Set from the deletion of rows until their bytes are gone too.
UNFINISHED = "unfinished_erasure"
# Taking a document's postings out costs as much as indexing this many documents again.
_REBUILT_FOR_ONE_IN_PLACE = 500
_ALWAYS_IN_PLACE = 10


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
    # The last five fields of `Version`, and the tables that they need. The sources are a JSON
    # list, or a column each.
    columns: str
    joins: str = ""
    # What else refers to a record. These run first, with the scope's id and the list of ids.
    references: tuple[str, ...] = ()


KINDS = {
    "fact": _Kind(
        "facts",
        "memory_id",
        "revision, document_id, coalesce(source_timestamp, created_at), coalesce(text, ''), "
        "NULL, source_ref, watched_path",
        "LEFT JOIN documents d ON d.id = document_id",
        (
            "UPDATE facts SET supersedes = NULL, "
            "parent_record_id = CASE WHEN revision > 1 THEN parent_record_id END "
            "WHERE scope_id = ? AND supersedes {in_list}",
            "UPDATE facts SET replaced_by = NULL WHERE scope_id = ? AND replaced_by {in_list}",
        ),
    ),
    # Triggers take a capsule's events and links, and what other capsules say of it.
    "capsule": _Kind(
        "capsules",
        "id",
        "1, document_id, created_at, coalesce(text, name), source_refs",
        "LEFT JOIN documents d ON d.id = document_id",
    ),
    "spore": _Kind("capsule_spores", "id", "1, NULL, created_at, statement, NULL, source"),
    "case card": _Kind("capsule_cases", "id", "1, NULL, created_at, result, NULL, source"),
    "checkpoint": _Kind(
        "checkpoints",
        "checkpoint_id",
        "1, NULL, taken_at, {goal}, NULL",
    ),
}
INDEXED = ("fact", "capsule")
_RANDOM_IDS = ("fact", "checkpoint")
_OF_DOCUMENTS = ("labels", "idempotency_keys", "staged_vectors")


def in_scope(tx: Transaction, scope_id: int) -> list[Version]:
    return _versions(tx, "r.scope_id {in_list}", [scope_id])


def with_ids(tx: Transaction, ids: Iterable[str]) -> list[Version]:
    return _versions(tx, "{id} {in_list}", list(ids))


def starting_with(tx: Transaction, prefix: str) -> list[Version]:
    """Facts and checkpoints. Other ids start with a name, which a typo could fit."""
    return _versions(tx, "{id} >= ? AND {id} < ?", None, prefix, f"{prefix}~", kinds=_RANDOM_IDS)


def of_documents(tx: Transaction, ids: Iterable[int]) -> list[Version]:
    return _versions(tx, "d.id {in_list}", list(ids), kinds=INDEXED)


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
        "SELECT r.id, c.id FROM {} r JOIN capsules c ON c.id = consumed_by "
        "AND c.scope_id = r.scope_id WHERE r.scope_id = ?"
    )
    return [
        (Key(kind, scope_id, its_id), Key("capsule", scope_id, capsule_id))
        for kind in ("spore", "case card")
        for its_id, capsule_id in tx.rows(sql.format(KINDS[kind].table), (scope_id,))
    ]


def with_text_keys(tx: Transaction, text_keys: Iterable[int]) -> list[tuple[int, str]]:
    """The documents, in any scope, that hold one of these texts: each id with its scope's key."""
    return tx.rows_in(
        "SELECT d.id, s.key FROM scopes s CROSS JOIN documents d "
        "WHERE d.scope_id = s.id AND +d.text_key {in_list}",
        text_keys,
    )


def most_in_place(tx: Transaction) -> int:
    """Past this many documents, it is quicker to rebuild the keyword index without them."""
    held: int = tx.value("SELECT count(*) FROM documents")
    return max(held // _REBUILT_FOR_ONE_IN_PLACE, _ALWAYS_IN_PLACE)


def erase(
    database: Database, tx: Transaction, versions: Sequence[Version], in_place: Set[int]
) -> None:
    """Delete these records' rows. Their bytes stay until `Database.finish_erasure`.

    Unless all their documents are among `in_place`, that rebuilds the keyword index.
    """
    erased: list[int] = []
    by_scope = defaultdict(list)
    for version in versions:
        by_scope[version.key.scope_id].append(version)
    for scope_id, its_versions in by_scope.items():
        for name, kind in KINDS.items():
            if names := {version.key.id for version in its_versions if version.key.kind == name}:
                own = (
                    f"DELETE FROM {kind.table} WHERE scope_id = ? AND {kind.id_column} {{in_list}}"
                )
                for statement in (*kind.references, own):
                    tx.rows_in(statement, names, scope_id)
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
    tx.keywords.delete(sorted(erased), before_rebuild=not is_in_place)
    database.note_erasure(tx, is_index_clear=is_in_place)


def is_unfinished(tx: Transaction) -> bool:
    return scopes.setting(tx, UNFINISHED) is not None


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
        columns = kind.columns.format(goal=tx.json_text("body", "portableState", "goal"))
        sql = (
            f"SELECT r.scope_id, {column}, {columns} FROM {kind.table} r {kind.joins} "
            f"WHERE {where.replace('{id}', column)}"
        )
        rows = tx.rows(sql, leading) if items is None else tx.rows_in(sql, items, *leading)
        rows.sort(key=lambda row: (row[3] or 0, row[:3]))
        for scope_id, its_id, number, document, date, text, listed, *sources in rows:
            key = Key(name, scope_id, its_id)
            refs = [*json.loads(listed or "[]"), *(ref for ref in sources if ref is not None)]
            versions.append(Version(key, number, document, date, text, refs))
    return versions


def _holds_records(tx: Transaction, scope_id: int) -> bool:
    sql = "SELECT 1 FROM {} WHERE scope_id = ? LIMIT 1"
    return any(tx.value(sql.format(kind.table), (scope_id,)) for kind in KINDS.values())


def _delete_documents(tx: Transaction, scope_id: int, ids: list[int]) -> list[int]:
    """All but their keyword entries. Returns each id once."""
    ids = sorted(set(ids))
    standings = documents.standings(tx, ids)
    tx.vectors.delete(i for s in standings for i in vector_ids(s.id, s.vector_count))
    for table in _OF_DOCUMENTS:
        sql = f"DELETE FROM {table} WHERE scope_id = ? AND +document_id {{in_list}}"
        tx.rows_in(sql, ids, scope_id)
    tx.rows_in("DELETE FROM documents WHERE +scope_id = ? AND id {in_list}", ids, scope_id)
    return ids
