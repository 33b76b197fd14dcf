"""Read another program's SQLite file, leaving it and its folder as they were."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

from capsa.core.errors import bad_file
from capsa.store.migrations import APPLICATION_ID

SQLITE_MAGIC = b"SQLite format 3\0"
_BUSY_MILLISECONDS = 5000

Tables = dict[str, list[dict[str, Any]]]


def read_tables(path: Path, names: Sequence[str]) -> Tables:
    """The rows of those of these tables that exist, in insertion order and from one snapshot."""
    path = path.resolve()
    # Opening a WAL database, even to read, creates log files. With no log there is no writer.
    is_idle = not any(Path(f"{path}{suffix}").exists() for suffix in ("-wal", "-journal"))
    try:
        before = path.stat().st_mtime_ns
        tables = _read(f"{path.as_uri()}?{'immutable=1' if is_idle else 'mode=ro'}", names)
        if is_idle and path.stat().st_mtime_ns != before:
            raise apsw.BusyError
    except (apsw.Error, OSError, UnicodeDecodeError) as error:
        raise bad_file(
            "is damaged, or is being written. Stop the program that uses it, and try again."
        ) from error
    return tables


def _read(uri: str, names: Sequence[str]) -> Tables:
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    with closing(apsw.Connection(uri, flags=flags)) as connection:
        connection.set_busy_timeout(_BUSY_MILLISECONDS)
        connection.execute("PRAGMA trusted_schema = OFF; BEGIN").fetchall()
        if connection.execute("PRAGMA application_id").get == APPLICATION_ID:
            raise bad_file(
                "is a Capsa store. Write it out with `capsa --db FILE export`, and import that."
            )
        # Tables only: a view could run without end.
        present = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
        tables: Tables = {}
        for name in {name for (name,) in present}.intersection(names):
            cursor = connection.execute(f'SELECT * FROM "{name}" ORDER BY rowid')
            tables[name] = [
                dict(zip((column for column, _ in cursor.get_description()), row, strict=True))
                for row in cursor
            ]
        return tables
