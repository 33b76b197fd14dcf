"""Tell what a schema holds, and make or migrate the store in it."""

import psycopg

from capsa.core.errors import CapsaError, Code
from capsa.store import migrations
from capsa.store.backend import Transaction
from capsa.store.migrations.format_1 import PGVECTOR_SCHEMA


def format_of(tx: Transaction, schema: str) -> int:
    """The format of the store in `schema`, or 0 if there is none. Other tables are refused."""
    names = tx.rows("SELECT tablename FROM pg_tables WHERE schemaname = ?", (schema,))
    if ("capsa_format",) in names:
        return int(tx.value("SELECT version FROM capsa_format"))
    if names:
        raise CapsaError(
            Code.SCHEMA_MISMATCH,
            f"The schema {schema} holds another program's tables; it was left as it is. Name "
            "another by adding ?schema=NAME to the address.",
        )
    return 0


def migrate(tx: Transaction, schema: str) -> None:
    """Bring the store to this release's format. The caller holds the lock."""
    version = format_of(tx, schema)
    migrations.refuse_newer(version)
    if version == 0:
        _install_pgvector(tx)
        # Even IF NOT EXISTS needs a right that a role which was given its schema may lack.
        if not tx.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", (schema,)):
            tx.run_script(f'CREATE SCHEMA "{schema}"')
    for step in migrations.MIGRATIONS[version:]:
        step.postgres(tx)
    _keep_text_out_of_statistics(tx, schema)
    tx.rows("UPDATE capsa_format SET version = ?", (len(migrations.MIGRATIONS),))


def _install_pgvector(tx: Transaction) -> None:
    missing = CapsaError(
        Code.SETUP_FAILED,
        "The database needs pgvector 0.7 or later. Install it on the server, and have an "
        "administrator run CREATE EXTENSION vector (or ALTER EXTENSION vector UPDATE) there.",
    )
    if not tx.rows(PGVECTOR_SCHEMA):
        try:
            # Not in the store's schema: dropping that must not take other stores' vectors.
            tx.run_script("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except (psycopg.ProgrammingError, psycopg.NotSupportedError) as error:
            raise missing from error
    if not tx.rows(PGVECTOR_SCHEMA):
        raise missing


def _keep_text_out_of_statistics(tx: Transaction, schema: str) -> None:
    """ANALYZE would copy samples of it into the catalog, where `forget` cannot reach."""
    changes = tx.rows(
        "SELECT format('ALTER TABLE %I ALTER %I SET STATISTICS 0;', relname, attname) "
        "FROM pg_attribute JOIN pg_class c ON c.oid = attrelid "
        "JOIN pg_namespace n ON n.oid = relnamespace "
        "JOIN pg_type t ON t.oid = atttypid WHERE nspname = ? AND relkind = 'r' "
        "AND typname IN ('text', 'bytea', 'halfvec')",
        (schema,),
    )
    tx.run_script("".join(change for (change,) in changes))
