"""Connect to the server, and turn its failures into refusals."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format
from psycopg.types.numeric import Int8BinaryDumper, Int8Dumper
from psycopg.types.string import TextBinaryLoader

from capsa.core.errors import CapsaError, Code, bad_request, setup_failed
from capsa.core.locations import Address, malformed_address
from capsa.store import backend
from capsa.store.backend import Row

OLDEST_SERVER = 14

# Each gives way to the address, and to its variable if it has one.
_DEFAULTS = {
    "application_name": ("capsa", "PGAPPNAME"),
    "connect_timeout": ("10", "PGCONNECT_TIMEOUT"),
    # Notice a server that vanished without a word within a minute, not after hours.
    "keepalives_idle": ("30", ""),
    "keepalives_interval": ("10", ""),
    "keepalives_count": ("3", ""),
    "tcp_user_timeout": ("60000", ""),
}
_SETTINGS = {
    # Every hot query has its index. Statistics lag behind a scope that is new or being loaded,
    # and a plan that was made for its few rows would scan them all for each write.
    "enable_seqscan": "off",
    "plan_cache_mode": "force_generic_plan",
    # Compiling takes longer than any of these queries.
    "jit": "off",
    # A generic plan takes a range for a third of a scope, and would start workers for one row.
    "max_parallel_workers_per_gather": "0",
    # Free the locks of a host that vanished.
    "tcp_keepalives_idle": "30",
    "tcp_keepalives_interval": "10",
    "tcp_keepalives_count": "3",
}
# libpq gives a failure to connect no code. Its text can quote the address, so it is never shown.
_CAUSES = {
    "password": "It refused the password, or wanted one. Check the address or ~/.pgpass.",
    "does not exist": "It has no such database or role. Check the names, or run `createdb`.",
    "pg_hba.conf": "Its pg_hba.conf does not admit this role from this host.",
    "permission denied": "This role may not use that database or socket.",
    "too many": "It has no connection to spare; try again, or raise max_connections.",
    "standby": "It is a standby, which may lack recent writes. Name the primary.",
    "certificate": "Its certificate could not be verified. Check sslmode and sslrootcert.",
    "ssl": "It did not agree on TLS. Check sslmode.",
    "invalid": "A port or parameter in the address has a value that libpq does not take.",
}


class Cursor(psycopg.RawCursor[Row]):
    """A connection's one cursor."""

    # What each transaction must run first, where the connection keeps no settings of its own.
    preamble = ""


class Encoded(bytes):
    """A value in the binary form of whichever type the server expects in its place."""


class _EncodedDumper(Dumper):
    format = Format.BINARY

    def dump(self, obj: Encoded) -> bytes:
        return obj


def connect(address: Address) -> Cursor:
    try:
        given = conninfo_to_dict(address.url)
    except (psycopg.Error, UnicodeError):
        raise malformed_address() from None
    options: dict[str, Any] = {
        name: default for name, (default, variable) in _DEFAULTS.items() if not os.getenv(variable)
    }
    # A search must see every write committed before it, which only the primary promises.
    options |= given | {"target_session_attrs": "primary", "client_encoding": "UTF8"}
    try:
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
    except (psycopg.Error, UnicodeError) as error:
        text = str(error).lower()
        cause = next(
            (cause for sign, cause in _CAUSES.items() if sign in text),
            "Check that it is running, and its host and port; then try again.",
        )
        raise backend.unavailable(f"Cannot connect to the PostgreSQL server. {cause}") from None
    try:
        return _configure(connection, address.schema)
    except BaseException:
        connection.close()
        raise


def _configure(connection: psycopg.Connection[Row], schema: str) -> Cursor:
    info = connection.info
    if info.server_version < OLDEST_SERVER * 10_000:
        raise setup_failed(f"Capsa needs PostgreSQL {OLDEST_SERVER} or later.")
    if info.parameter_status("server_encoding") != "UTF8":
        raise setup_failed(
            "That database cannot hold every script. Make one with "
            "`createdb --encoding=UTF8 --template=template0`."
        )
    # One type for all whole numbers, as in SQLite, so that a statement is prepared only once.
    for kind in (int, bool):
        # Lists travel as text, and would otherwise keep the narrow type of the first one sent.
        connection.adapters.register_dumper(kind, Int8Dumper)
        connection.adapters.register_dumper(kind, Int8BinaryDumper)
    connection.adapters.register_dumper(Encoded, _EncodedDumper)
    connection.adapters.register_loader("json", TextBinaryLoader)
    # A pooler such as PgBouncer makes up the process id, and lends the session to other clients.
    is_pooled = connection.execute("SELECT pg_backend_pid()").fetchone() != (info.backend_pid,)
    # With no other schema on the path, no statement can reach another program's tables.
    wait = int(backend.BUSY_SECONDS * 1000)
    settings = {"search_path": schema, "lock_timeout": wait, **_SETTINGS}
    statements = (
        "".join(f"SET {'LOCAL' * is_pooled} {name} = '{to}';" for name, to in settings.items())
        # Off, it acknowledges commits that a crash loses. A stricter choice stands.
        + f"SELECT set_config('synchronous_commit', 'on', {is_pooled}) "
        "WHERE current_setting('synchronous_commit') = 'off';"
    )
    cursor = Cursor(connection)
    cursor.format = Format.BINARY
    if is_pooled:
        cursor.preamble = statements
    else:
        connection.execute(statements)
        connection.prepare_threshold = 0
    return cursor


@contextmanager
def governed() -> Iterator[None]:
    """Turn the server's failures into errors that hold no SQL, address or stored text."""
    try:
        yield
    except (
        errors.LockNotAvailable,
        errors.DeadlockDetected,
        errors.SerializationFailure,
        errors.QueryCanceled,
    ) as error:
        raise backend.busy() from error
    except (errors.UndefinedTable, errors.DataCorrupted, errors.IndexCorrupted) as error:
        raise CapsaError(
            Code.BACKEND_CORRUPT, "A table of the store is gone or damaged. Run `capsa doctor`."
        ) from error
    except (errors.InsufficientPrivilege, errors.ReadOnlySqlTransaction) as error:
        raise backend.unavailable(
            "PostgreSQL does not let this role do that. It needs CREATE on the database to make "
            "a store, and rights on the store's schema and tables to use one."
        ) from error
    except (errors.DiskFull, errors.OutOfMemory) as error:
        raise backend.unavailable(
            "The server is out of disk or memory; free some and try again."
        ) from error
    except errors.ProgramLimitExceeded as error:
        raise bad_request(
            "A name or key is too long for PostgreSQL to index; shorten it."
        ) from error
    except psycopg.OperationalError as error:
        raise backend.unavailable("The connection to PostgreSQL was lost; try again.") from error
