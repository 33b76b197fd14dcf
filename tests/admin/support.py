"""Look at a store from outside, and damage its files."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from capsa.store.sqlite import connections
from tests.stores import administer


def sql(path, statement, *parameters):
    """Only a file takes parameters."""
    if not isinstance(path, Path):
        schema = path.rpartition("schema=")[2]
        return administer(f"SET search_path = {schema}; {statement}")
    with closing(connections.configured(connections.open_file(path))) as connection:
        return connection.execute(statement, parameters).fetchall()


def scoped_tables(db):
    """Every table with a `scope_id`, as the database itself lists them, with its columns."""
    query = (
        "SELECT t.name, c.name FROM pragma_table_list t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND t.name NOT LIKE 'vectors_%'"
        if isinstance(db, Path)
        else "SELECT table_name, column_name FROM information_schema.columns "
        "WHERE table_schema = current_schema ORDER BY ordinal_position"
    )
    columns = {}
    for table, column in sql(db, query):
        columns.setdefault(table, []).append(column)
    return {table: names for table, names in columns.items() if "scope_id" in names}


def on_disk(path):
    """The bytes of a store and its logs. Another process reads them, since closing a file would
    release this one's locks on it. Of a server, only the rows can be seen."""
    if not isinstance(path, Path):
        return repr([sql(path, f"SELECT * FROM {t}") for t in scoped_tables(path)]).encode()
    files = [file for file in sorted(path.parent.glob(f"{path.name}*")) if file.is_file()]
    script = "import sys\nfor f in sys.argv[1:]: sys.stdout.buffer.write(open(f, 'rb').read())"
    command = [sys.executable, "-S", "-c", script, *files]
    return subprocess.run(command, capture_output=True, check=True).stdout


def contents(path):
    """Every row that a backup must keep."""
    tables = ("facts", "documents", "labels", "idempotency_keys", "capsules", "checkpoints")
    queries = [f"SELECT * FROM {table}" for table in tables]
    columns = "rowid, *" if isinstance(path, Path) else "*"
    queries += [f"SELECT {columns} FROM {table}" for table in ("terms", "vectors")]
    return [sorted(sql(path, query), key=repr) for query in queries]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def spoil_table(path):
    ((page,),) = sql(path, "SELECT rootpage FROM sqlite_schema WHERE name = 'facts'")
    overwrite(path, (page - 1) * 4096, b"\xff" * 4096)


DAMAGE = {
    "a table's page": spoil_table,
    "the header": lambda path: overwrite(path, 0, b"\xff" * 100),
    "the schema format": lambda path: overwrite(path, 47, b"\x55"),
    "the schema": lambda path: overwrite(path, 100, b"\xff" * 3000),
    "the end cut off": lambda path: path.write_bytes(path.read_bytes()[: 5 * 4096 + 77]),
}
each_damage = pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
