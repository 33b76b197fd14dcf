"""One schema of a PostgreSQL database, shared safely by threads, processes and hosts.

A writer locks its scope before it reads anything, and until it has committed. So within a scope,
commit order is sequence order and document ids rise with it, which is all that a resident index
needs to catch up. A writer that names no scope has the whole store to itself, as in SQLite.
"""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import psycopg
from psycopg.pq import TransactionStatus

from capsa.core import forks
from capsa.core.errors import CapsaError, Code, setup_failed
from capsa.core.locations import Address
from capsa.core.scope import Scope
from capsa.core.text import lookup_key
from capsa.store import backend, migrations
from capsa.store.backend import Database, Transaction
from capsa.store.migrations.format_1 import PGVECTOR_SCHEMA
from capsa.store.postgres import connections
from capsa.store.postgres.connections import Cursor, governed
from capsa.store.postgres.transaction import PostgresTransaction

# Further writers queue in the process, where waiting takes none of the server's connections.
MAX_WRITERS = 8
MAX_IDLE = 10
# A process that froze in the middle of a write is cut off, and its scope is free again.
_STALLED_SECONDS = 60

# A restored dump has new tables, and a promoted standby another start. Either may lack writes that
# this process has indexed, and hand out their sequence numbers again.
_FORMAT = (
    "SELECT version, concat(tableoid, ' ', extract(epoch FROM pg_postmaster_start_time())) "
    "FROM capsa_format"
)
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Each statement must see what the lock's last holder committed, whatever the server's default.
_BEGIN_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED"


class PostgresDatabase(Database, forks.Aware):
    backend = "pgvector"
    location: Address

    def __init__(self, address: Address) -> None:
        super().__init__()
        self.location = address
        self._idle: list[Cursor] = []
        self._closed = False
        self._writers = threading.BoundedSemaphore(MAX_WRITERS)
        try:
            with self._started(_BEGIN_WRITE) as cursor:
                tx = PostgresTransaction(cursor, "")
                version = _format_of(tx, address.schema)
                migrations.refuse_newer(version)
                if version < len(migrations.MIGRATIONS):
                    # The first lock is for the extension, which the database's stores share.
                    for key in (migrations.APPLICATION_ID, self.lock_key("store")):
                        tx.run_script(f"SELECT pg_advisory_xact_lock({key})")
                    _migrate(tx, address.schema)
                self._pgvector: str = tx.value(PGVECTOR_SCHEMA) or "public"
                _commit(cursor)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._started(_BEGIN_READ, f"{_FORMAT}; SELECT name, value FROM settings") as cursor:
            lineage = _checked_lineage(cursor.set_result(-2))
            settings: dict[str, str] = dict(cursor.set_result(-1).fetchall())
            try:
                yield PostgresTransaction(cursor, self._pgvector, lineage, settings)
            finally:
                # There is nothing to undo, and a rollback makes psycopg drop prepared statements.
                with suppress(psycopg.Error):
                    cursor.connection.commit()

    @contextmanager
    def write(self, scope: Scope | None = None) -> Iterator[Transaction]:
        locks = f"SELECT pg_advisory_xact_lock({self.lock_key('store')})"
        if scope:
            locks = (
                f"SET LOCAL idle_in_transaction_session_timeout = '{_STALLED_SECONDS}s'; "
                f"SELECT pg_advisory_xact_lock_shared({self.lock_key('store')}); "
                f"SELECT pg_advisory_xact_lock({self.lock_key(scope.key)})"
            )
        with forks.deferred():
            if not self._writers.acquire(timeout=backend.BUSY_SECONDS):
                raise backend.busy()
            try:
                with self._started(_BEGIN_WRITE, f"{locks}; {_FORMAT}") as cursor:
                    lineage = _checked_lineage(cursor.set_result(-1))
                    yield PostgresTransaction(cursor, self._pgvector, lineage)
                    _commit(cursor)
            finally:
                self._writers.release()

    @contextmanager
    def compacting(self) -> Iterator[None]:
        # On a connection of its own, so that a fork need not wait for a whole run.
        with governed(), closing((cursor := connections.connect(self.location)).connection):
            lock = (
                f"{_BEGIN_WRITE}; SET LOCAL idle_in_transaction_session_timeout = 0; "
                f"SELECT pg_try_advisory_xact_lock({self.lock_key('compaction')})"
            )
            cursor.execute(lock, prepare=False, binary=False)
            if cursor.set_result(-1).fetchone() != (True,):
                raise backend.already_compacting()
            try:
                yield
            finally:
                # A lost connection has freed it already.
                with suppress(psycopg.Error):
                    cursor.connection.rollback()

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def before_fork(self) -> None:
        # Two processes on one socket would read each other's answers.
        self._close_idle()

    def after_fork(self) -> None:
        self._idle = []

    def release_free_pages(self) -> None:
        """Let new rows take the space of deleted ones. Readers and writers carry on."""
        names = ", ".join(f'"{self.location.schema}".{t}' for t in (*migrations.TABLES, "vectors"))
        with self._started(_BEGIN_READ) as cursor:
            cursor.connection.commit()
            cursor.execute(f"VACUUM (ANALYZE, SKIP_LOCKED) {names}", prepare=False, binary=False)

    def note_erasure(self, tx: Transaction, *, is_index_clear: bool) -> None:
        """The files are the server's, so nothing is left for Capsa to finish."""

    def erasure_limits(self) -> str:
        return (
            "On PostgreSQL, forgetting deletes the rows, and no read returns them. Their bytes can "
            f"stay in the tables of the schema {self.location.schema} until VACUUM FULL rewrites "
            "those, and in the server's write-ahead log, archives and backups until they expire."
        )

    def capacity(self) -> dict[str, int]:
        sql = (
            "SELECT sum(pg_total_relation_size(c.oid)) FROM pg_class c "
            "JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = ? AND relkind = 'r'"
        )
        with self.read() as tx:
            size = int(tx.value(sql, (self.location.schema,)))
            page = int(tx.value("SHOW block_size"))
        return {
            "page_size_bytes": page,
            "page_count": size // page,
            "database_allocated_bytes": size,
        }

    def lock_key(self, name: str) -> int:
        """Advisory locks are the whole database's, which may hold several stores."""
        return lookup_key(f"capsa {self.location.schema} {name}") >> 1

    @contextmanager
    def _started(self, begin: str, statements: str = "") -> Iterator[Cursor]:
        """A connection that has begun a transaction and run `statements`, in one round trip."""
        if self._closed:
            raise backend.closed()
        with forks.deferred(), governed():
            cursor = self._start(begin, statements)
            try:
                yield cursor
            finally:
                self._give_back(cursor)

    def _start(self, begin: str, statements: str) -> Cursor:
        with suppress(IndexError):
            cursor = self._idle.pop()
            try:
                return self._run_first(cursor, begin, statements)
            except psycopg.Error:
                if not cursor.connection.broken:
                    raise
                # The server has restarted, most likely, so the other idle ones are lost too.
                self._close_idle()
        return self._run_first(connections.connect(self.location), begin, statements)

    def _run_first(self, cursor: Cursor, begin: str, statements: str) -> Cursor:
        try:
            sql = f"{begin}; {cursor.preamble} {statements}"
            return cursor.execute(sql, prepare=False, binary=False)
        except BaseException:
            self._give_back(cursor)
            raise

    def _give_back(self, cursor: Cursor) -> None:
        connection = cursor.connection
        with suppress(psycopg.Error):
            connection.rollback()
        is_sound = connection.pgconn.transaction_status == TransactionStatus.IDLE
        if is_sound and not self._closed and len(self._idle) < MAX_IDLE:
            self._idle.append(cursor)
        elif not connection.broken:
            connection.close()

    def _close_idle(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().connection.close()


def holds_store(address: Address) -> bool:
    with governed(), closing((cursor := connections.connect(address)).connection):
        tx = PostgresTransaction(cursor, "")
        tx.run_script(f"{_BEGIN_READ}; {cursor.preamble}")
        return _format_of(tx, address.schema) > 0


def _checked_lineage(cursor: Cursor) -> int:
    ((version, origin),) = cursor.fetchall()
    migrations.require_current(version)
    return lookup_key(origin)


def _commit(cursor: Cursor) -> None:
    connection = cursor.connection
    if connection.pgconn.transaction_status != TransactionStatus.INTRANS:
        # COMMIT would roll back without a word.
        raise backend.unavailable("The write failed on the server; try again.")
    try:
        connection.commit()
    except psycopg.Error as error:
        if not connection.broken:
            raise
        raise backend.unavailable(
            "The connection to PostgreSQL was lost while committing, so the write may or may not "
            "be saved. Send the same request again, with the same idempotency key if it has one."
        ) from error


def _format_of(tx: Transaction, schema: str) -> int:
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


def _migrate(tx: Transaction, schema: str) -> None:
    """Bring the store to this release's format. The caller holds the lock."""
    version = _format_of(tx, schema)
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
    missing = setup_failed(
        "The database needs pgvector 0.7 or later. Install it on the server, and have an "
        "administrator run CREATE EXTENSION vector (or ALTER EXTENSION vector UPDATE) there."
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
