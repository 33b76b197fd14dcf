"""Fact rows: one per revision."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from capsa.core.progress import batched
from capsa.store.backend import MAX_LIST, Transaction, insertion
from capsa.store.tables.documents import CHANGED


class FactRow(NamedTuple):
    document_id: int
    scope_id: int
    memory_id: str
    revision: int
    record_id: str
    parent_record_id: str | None
    supersedes: str | None
    state: str
    superseded_at: int | None
    replaced_by: str | None
    contradiction_state: str
    memory_type: str
    # None when the subject derives from the tags or the text.
    subject: str | None
    subject_key: int
    source_class: str
    source_ref: str
    source_hash: str
    source_fingerprint: str | None
    extraction_method: str
    review_ref: str
    source_timestamp: int | None
    freshness: str
    watched_path: str | None
    recorded_stale: int
    created_at: int
    last_verified_at: int | None
    verified_by: str
    contributor_class: str
    contributor_ref: str | None
    confidence: float
    tags: str
    decision: str | None
    # The file that it was imported from.
    origin: str | None
    # For a fact that was read from a note: a `NotePlace`, as JSON.
    note: str | None
    context_length: int
    paths: str
    # For a candidate: the current fact that approving it supersedes.
    replaces: str | None
    # A JSON object.
    metadata: str
    # The last three live in the fact's document.
    text: str
    expires_at: int | None
    is_historical: int

    @property
    def statement(self) -> str:
        return self.text[self.context_length :]


class Watch(NamedTuple):
    document_id: int
    watched_path: str
    freshness: str
    recorded_stale: int
    note: str | None
    extraction_method: str
    # Empty unless format 1 read it from a note.
    text: str


_WATCH = (
    "f.document_id, f.watched_path, f.freshness, f.recorded_stale, f.note, f.extraction_method, "
    "CASE WHEN f.note IS NULL AND f.extraction_method = 'import-notes' "
    "THEN (SELECT t.text FROM documents t WHERE t.id = f.document_id) ELSE '' END"
)


class NoteRow(NamedTuple):
    file: str
    position: int
    document_id: int
    memory_type: str
    paths: str
    context_length: int
    line: int
    section: str
    wording: str


class Standalone(NamedTuple):
    """The current, unexpired facts of one type that are no items of notes."""

    scope_id: int
    memory_type: str
    is_imported: bool
    now: int

    @property
    def select(self) -> str:
        # The conditions are spelled as in the index facts_standalone. Given a bare constant,
        # PostgreSQL would rewrite the comparison, and no longer see that.
        return (
            f"SELECT f.document_id FROM facts f CROSS JOIN documents d WHERE d.id = f.document_id "
            f"AND f.scope_id = ? AND memory_type = ? AND note IS NULL AND {_IS_CURRENT} "
            f"AND (substr(extraction_method, 1, 6) = 'import') = (SELECT {self.is_imported}) "
            "AND (d.expires_at IS NULL OR d.expires_at >= ?)"
        )


_IS_CURRENT = "superseded_at IS NULL AND state = 'VALIDATED_CURRENT'"
# Fibonacci hashing: a 32-bit turn, divided by the golden ratio.
_TURN, _GOLDEN = 2**32, 2_654_435_769
_OWN_COLUMNS = FactRow._fields[:-3]
_JOINED = "facts f JOIN documents d ON d.id = f.document_id"
_SELECT = (
    f"SELECT {', '.join(f'f.{column}' for column in _OWN_COLUMNS)}, "
    f"d.text, d.expires_at, d.is_historical FROM {_JOINED}"
)
# CROSS JOIN keeps SQLite from starting at the facts of the whole scope.
_SELECT_BY_DOCUMENT = _SELECT.replace(_JOINED, "documents d CROSS JOIN facts f")
# For a question about a scope's facts that no index answers. Going by their documents reads the
# table in its stored order, where `scope_id = ?` would jump about in the order of their subjects.
IN_STORED_ORDER = "document_id IN (SELECT id FROM documents WHERE scope_id = ?)"
# Where a note's fact stands in its file.
_PLACE = (
    *("source_ref", "source_hash", "freshness", "watched_path", "recorded_stale"),
    *("origin", "note", "paths", "context_length"),
)
_IS_LAST = (
    "NOT EXISTS (SELECT 1 FROM facts n WHERE n.memory_id = f.memory_id AND n.revision > f.revision)"
)
_LATEST = "f.scope_id = ? AND f.superseded_at IS NULL"


def insert(tx: Transaction, rows: Iterable[FactRow]) -> None:
    tx.run_many(insertion("facts", _OWN_COLUMNS), (row[: len(_OWN_COLUMNS)] for row in rows))


def supersede(tx: Transaction, document_id: int, now: int, replaced_by: str | None) -> None:
    tx.rows(
        "UPDATE facts SET superseded_at = ?, replaced_by = ? WHERE document_id = ?",
        (now, replaced_by, document_id),
    )


def set_contradiction_state(tx: Transaction, document_id: int, state: str) -> None:
    tx.rows("UPDATE facts SET contradiction_state = ? WHERE document_id = ?", (state, document_id))


def record_staleness(tx: Transaction, results: Sequence[tuple[int, int]]) -> None:
    """Save (is stale, document id) pairs, for processes that cannot see the files."""
    tx.run_many("UPDATE facts SET recorded_stale = ? WHERE document_id = ?", results)
    tx.run_many(
        "UPDATE documents SET sequence = (SELECT sequence FROM scopes WHERE id = scope_id) "
        "WHERE id = ?",
        ((document_id,) for _, document_id in results),
    )


def by_documents(tx: Transaction, ids: Iterable[int]) -> list[FactRow]:
    return [FactRow(*row) for row in tx.rows_in(_SELECT + " WHERE f.document_id {in_list}", ids)]


def revisions(
    tx: Transaction, memory_id: str, *, before: int = 2**62, limit: int = 2**62
) -> list[FactRow]:
    """A memory's revisions, newest first."""
    rows = tx.rows(
        f"{_SELECT} WHERE f.memory_id = ? AND f.revision < ? ORDER BY f.revision DESC LIMIT ?",
        (memory_id, before, limit),
    )
    return [FactRow(*row) for row in rows]


def memories_starting_with(tx: Transaction, prefix: str, limit: int) -> list[tuple[str, int]]:
    """Memory ids, each with its scope's id."""
    return tx.rows(
        "SELECT DISTINCT memory_id, scope_id FROM facts "
        "WHERE memory_id >= ? AND memory_id < ? ORDER BY 1 LIMIT ?",
        (prefix, prefix + "~", limit),
    )


def latest_with_text(tx: Transaction, scope_id: int, text_keys: Iterable[int]) -> list[FactRow]:
    """Unsuperseded revisions whose text has one of these keys."""
    sql = (
        f"{_SELECT_BY_DOCUMENT} WHERE f.document_id = d.id AND f.superseded_at IS NULL "
        "AND d.scope_id = ? AND d.text_key {in_list}"
    )
    return [FactRow(*row) for row in tx.rows_in(sql, text_keys, scope_id)]


def last_with_text(tx: Transaction, scope_id: int, text_keys: Iterable[int]) -> list[FactRow]:
    """The last revision of each fact with such a text, replaced or not, oldest first."""
    sql = (
        f"{_SELECT_BY_DOCUMENT} WHERE f.document_id = d.id AND {_IS_LAST} "
        "AND d.scope_id = ? AND d.text_key {in_list}"
    )
    return sorted(FactRow(*row) for row in tx.rows_in(sql, text_keys, scope_id))


def latest_on_subject(tx: Transaction, scope_id: int, subject_keys: Iterable[int]) -> list[FactRow]:
    sql = f"{_SELECT} WHERE {_LATEST} AND f.subject_key {{in_list}}"
    return [FactRow(*row) for row in tx.rows_in(sql, subject_keys, scope_id)]


def current_on_subjects(
    tx: Transaction, scope_id: int, subject_keys: Iterable[int]
) -> list[FactRow]:
    sql = (
        f"{_SELECT} WHERE {_LATEST} AND f.state = 'VALIDATED_CURRENT' AND f.subject_key {{in_list}}"
    )
    return [FactRow(*row) for row in tx.rows_in(sql, subject_keys, scope_id)]


def in_contradiction(tx: Transaction, scope_id: int) -> list[int]:
    """The documents of candidates that clash with a current fact."""
    sql = (
        "SELECT string_agg(CAST(document_id AS TEXT), ' ') FROM facts f "
        f"WHERE {_LATEST} AND f.contradiction_state = 'UNRESOLVED'"
    )
    return list(map(int, (tx.value(sql, (scope_id,)) or "").split()))


def proposed_by(
    tx: Transaction, scope_id: int, contributor_class: str, contributor_ref: str | None
) -> list[int]:
    """The documents of one contributor's candidates."""
    sql = (
        "SELECT string_agg(CAST(document_id AS TEXT), ' ') FROM facts f "
        f"WHERE {_LATEST} AND f.state = 'CANDIDATE' "
        "AND f.contributor_class = ? AND f.contributor_ref = ?"
    )
    listed = tx.value(sql, (scope_id, contributor_class, contributor_ref))
    return list(map(int, (listed or "").split()))


def predecessors(tx: Transaction, scope_id: int, last_document: int) -> dict[int, int]:
    """For each later document, the last of the earlier ones of its fact, or of one it replaced."""
    later = tx.rows(
        "SELECT document_id, memory_id, supersedes FROM facts WHERE document_id > ? "
        "AND scope_id + 0 = ? AND (revision > 1 OR supersedes IS NOT NULL) ORDER BY document_id",
        (last_document, scope_id),
    )
    sql = (
        "SELECT memory_id, max(document_id) FROM facts WHERE document_id + 0 <= ? "
        "AND memory_id {in_list} GROUP BY memory_id"
    )
    named = {memory_id for _, *ids in later for memory_id in ids if memory_id}
    earlier: dict[str, int] = dict(tx.rows_in(sql, named, last_document))
    for _, memory_id, replaced in later:
        if replaced in earlier:
            earlier.setdefault(memory_id, earlier[replaced])
    return {i: earlier[memory_id] for i, memory_id, _ in later if memory_id in earlier}


def by_globs(tx: Transaction, scope_id: int) -> dict[str, list[int]]:
    """The documents of the revisions that apply to some files only, by their `paths`."""
    rows = tx.rows(
        "SELECT paths, string_agg(CAST(document_id AS TEXT), ' ') FROM facts "
        "WHERE scope_id = ? AND paths <> '[]' GROUP BY paths",
        (scope_id,),
    )
    return {paths: sorted(map(int, ids.split())) for paths, ids in rows}


def clashing_with(tx: Transaction, scope_id: int, document_ids: Iterable[int]) -> list[int]:
    """Those of them that share a subject with one of these documents."""
    # The `|| ''` keeps SQLite to the index of subjects.
    sql = (
        f"SELECT f.document_id FROM facts own CROSS JOIN facts f WHERE {_LATEST} "
        "AND f.subject_key = own.subject_key AND f.contradiction_state || '' = 'UNRESOLVED' "
        "AND own.document_id {in_list}"
    )
    return [document_id for (document_id,) in tx.rows_in(sql, document_ids, scope_id)]


def watches_changed_since(tx: Transaction, scope_id: int, sequence: int) -> dict[Watch, bool]:
    """Facts with a file that changed after `sequence`, and whether each is current."""
    rows = tx.rows(
        f"SELECT d.is_current, {_WATCH} "
        f"FROM documents d CROSS JOIN facts f WHERE f.document_id = d.id AND {CHANGED} "
        "AND f.watched_path IS NOT NULL ORDER BY d.id + 0",
        (scope_id, sequence),
    )
    return {Watch(*watch): bool(is_current) for is_current, *watch in rows}


def watched(tx: Transaction, scope_id: int) -> list[Watch]:
    """Current facts that depend on a file."""
    rows = tx.rows(
        f"SELECT {_WATCH} FROM facts f "
        "WHERE scope_id = ? AND watched_path IS NOT NULL AND superseded_at IS NULL "
        "AND state = 'VALIDATED_CURRENT'",
        (scope_id,),
    )
    return [Watch(*row) for row in sorted(rows)]


def in_scope(tx: Transaction, scope_id: int) -> Iterator[FactRow]:
    """Every revision, in the order of writing, read a batch at a time."""
    ids = tx.rows(f"SELECT document_id FROM facts WHERE {IN_STORED_ORDER}", (scope_id,))
    for batch in batched(sorted(document_id for (document_id,) in ids), MAX_LIST):
        yield from sorted(by_documents(tx, batch))


def of_memories(tx: Transaction, memory_ids: Iterable[str]) -> list[FactRow]:
    """Every revision of these facts, in any scope."""
    return [FactRow(*r) for r in tx.rows_in(_SELECT + " WHERE f.memory_id {in_list}", memory_ids)]


def latest_by_method(tx: Transaction, scope_id: int, method: str) -> list[FactRow]:
    """The last revision of each fact that came in this way, replaced or not, oldest first."""
    sql = f"{_SELECT} WHERE {IN_STORED_ORDER} AND f.extraction_method = ? AND {_IS_LAST}"
    return sorted(FactRow(*row) for row in tx.rows(sql, (scope_id, method)))


def of_note(tx: Transaction, scope_id: int, file: str) -> list[FactRow]:
    """The unsuperseded revisions that have a place in this note."""
    sql = (
        f"{_SELECT} WHERE {IN_STORED_ORDER} AND f.note IS NOT NULL AND f.superseded_at IS NULL "
        "AND coalesce(f.watched_path, f.origin) = ?"
    )
    return [FactRow(*row) for row in tx.rows(sql, (scope_id, file))]


def in_note_order(tx: Transaction, scope_id: int) -> list[NoteRow]:
    """The current facts that are items of notes, without their texts."""
    rows = tx.rows(
        "SELECT coalesce(watched_path, origin, ''), "
        f"CAST({tx.json_text('note', 'position')} AS INTEGER), document_id, memory_type, paths, "
        f"context_length, CAST({tx.json_text('note', 'line')} AS INTEGER), "
        f"{tx.json_text('note', 'section')}, {tx.json_text('note', 'wording')} "
        f"FROM facts WHERE scope_id = ? AND note IS NOT NULL AND {_IS_CURRENT}",
        (scope_id,),
    )
    return sorted(NoteRow(*row) for row in rows)


def newest_standalone(tx: Transaction, which: Standalone, limit: int) -> list[int]:
    sql = f"{which.select} ORDER BY f.document_id DESC LIMIT ?"
    return [i for (i,) in tx.rows(sql, (which.scope_id, which.memory_type, which.now, limit))]


def sample_standalone(tx: Transaction, which: Standalone, size: int, among: int) -> list[int]:
    """About `size` in every `among` of them, in `scattered` order. Only these few are read."""
    sql = f"{which.select} AND (f.document_id * {_GOLDEN}) & {_TURN - 1} < ?"
    rows = tx.rows(sql, (which.scope_id, which.memory_type, which.now, _TURN * size // among))
    return sorted((i for (i,) in rows), key=scattered)


def scattered(document_id: int) -> int:
    """A key under which the first few of any run of ids are spread evenly over the run."""
    return document_id * _GOLDEN % _TURN


def relocate(tx: Transaction, rows: Iterable[FactRow]) -> None:
    tx.run_many(
        f"UPDATE facts SET {', '.join(f'{column} = ?' for column in _PLACE)} WHERE document_id = ?",
        ([*(getattr(row, column) for column in _PLACE), row.document_id] for row in rows),
    )
