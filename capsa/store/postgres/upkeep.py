"""Compaction's lock, erasure and the doctor's checks, where they differ from SQLite's."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg

from capsa.store import capsules, checks, erasure, runs, terms
from capsa.store.database import rows_in, value
from capsa.store.postgres import schema
from capsa.store.postgres.database import PostgresDatabase
from capsa.store.postgres.indexes import POSTINGS_OF
from capsa.store.postgres.transaction import PostgresTransaction


@runs.sole_run.register(PostgresDatabase)
@contextmanager
def _sole_run(database: PostgresDatabase) -> Iterator[None]:
    key = (database.lock_key("compaction"),)
    with database.connection() as connection:
        if connection.execute("SELECT pg_try_advisory_lock(%s)", key).fetchone() != (True,):
            raise runs.already_running()
        try:
            yield
        finally:
            # A lost connection has freed it already.
            with suppress(psycopg.OperationalError):
                connection.execute("SELECT pg_advisory_unlock(%s)", key)


@erasure.mark_unfinished.register
def _mark_unfinished(tx: PostgresTransaction, is_in_place: bool) -> None:
    """The files are the server's, so nothing is left for Capsa to finish."""


@erasure.what_remains.register
def _what_remains(database: PostgresDatabase) -> str | None:
    return (
        "On PostgreSQL, forgetting deletes the rows, and no read returns them. Their bytes can "
        f"stay in the tables of the schema {database.location.schema} until VACUUM FULL rewrites "
        "those, and in the server's write-ahead log, archives and backups until they expire."
    )


@erasure.rebuild_keyword_index.register
def _rebuild_keyword_index(tx: PostgresTransaction) -> None:
    tx.rows("DELETE FROM postings")
    tx.rows(f"INSERT INTO postings {POSTINGS_OF.format('terms')}")


@capsules.integrity_problems.register
def _integrity_problems(tx: PostgresTransaction) -> list[str]:
    return []


@checks.layout.register
def _layout(tx: PostgresTransaction) -> checks.Layout:
    return checks.Layout(entries="terms", entry="body", vector_ids="SELECT id FROM vectors")


@checks.missing_tables.register
def _missing_tables(tx: PostgresTransaction) -> list[str]:
    rows = tx.rows("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    return sorted(schema.expected_tables() - {name for (name,) in rows})


@checks.entry_of.register
def _entry_of(tx: PostgresTransaction, scope_id: int, its_terms: Sequence[str]) -> str:
    return " ".join(its_terms)


@checks.replace_entries.register
def _replace_entries(
    tx: PostgresTransaction, scope_id: int, entries: Iterable[tuple[int, Sequence[str]]]
) -> None:
    wanted = dict(entries)
    # By id alone, since postings may be there that the wrong entry does not name.
    rows_in(tx, "DELETE FROM postings WHERE document_id IN ({})", wanted)
    terms.delete(tx, wanted)
    terms.insert(tx, scope_id, wanted.items())


@checks.keyword_index_agrees.register
def _keyword_index_agrees(tx: PostgresTransaction) -> bool:
    expected = POSTINGS_OF.format("terms")
    return not value(
        tx,
        f"SELECT EXISTS (({expected} EXCEPT TABLE postings) UNION ALL "
        f"(TABLE postings EXCEPT {expected}))",
    )


@checks.has_vector_index.register
def _has_vector_index(tx: PostgresTransaction) -> bool:
    return True
