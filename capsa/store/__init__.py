"""The database: its schema, migrations, transactions and all SQL.

`backend` is the interface, and `sqlite` and `postgres` implement it. `tables` holds the queries
that are the same on both.
"""

import os
from importlib.util import find_spec
from pathlib import Path

from capsa.core.errors import setup_failed
from capsa.core.locations import Location, locate_store
from capsa.store.backend import Database


def open_database(given: str | os.PathLike[str] | None = None) -> Database:
    """Open the store at a path or a postgresql:// address, creating it if needed."""
    location = locate_store(given)
    if isinstance(location, Path):
        from capsa.store.sqlite.database import SqliteDatabase

        return SqliteDatabase(location)
    _require_driver()
    from capsa.store.postgres.database import PostgresDatabase

    return PostgresDatabase(location)


def store_exists(location: Location) -> bool:
    """Finding out creates nothing."""
    if isinstance(location, Path):
        return location.exists()
    _require_driver()
    from capsa.store.postgres.database import holds_store

    return holds_store(location)


def _require_driver() -> None:
    if find_spec("psycopg") is None:
        raise setup_failed("A store on PostgreSQL needs: pip install 'capsa[postgres]'")
