"""What the rest of Capsa may assume of a database."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from capsa.core.errors import CapsaError, Code
from capsa.core.locations import Location
from capsa.core.scope import Scope

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Row = tuple[Any, ...]
NamedRow = TypeVar("NamedRow", bound=NamedTuple)
# Documents, each with its analysed terms.
Entries = Iterable[tuple[int, Sequence[str]]]

# How many rows long work reads at a time.
MAX_LIST = 1000
# How long a writer waits for the lock in all, and on average between two tries.
BUSY_SECONDS, BUSY_PAUSE = 30.0, 0.002
# Sorts after every character that a term can hold.
LAST_CHARACTER = "\U0010ffff"
# A vector's id is its document's id followed by the number of its passage.
PASSAGE_BITS = 12


class Keywords(ABC):
    """The keyword index. Terms are looked up one by one, so no query becomes syntax."""

    # The table of entries, whose key is `id`, and its column with the terms.
    table: str
    column: str

    @abstractmethod
    def entry(self, scope_id: int, terms: Sequence[str]) -> str:
        """A document's terms as that column holds them."""

    @abstractmethod
    def insert(self, scope_id: int, entries: Entries) -> None: ...

    @abstractmethod
    def delete(self, ids: Iterable[int], *, before_rebuild: bool = False) -> None:
        """With `before_rebuild`, their bytes may stay in the index until `rebuild`."""

    @abstractmethod
    def clear(self) -> None:
        """Remove every entry, even when the index is damaged."""

    @abstractmethod
    def overwrite(self, scope_id: int, entries: Entries) -> None:
        """Set entries right even when the index is damaged. Call `rebuild` afterwards."""

    @abstractmethod
    def occurrences(self, scope_id: int, terms: Sequence[str]) -> list["NDArray[np.int64]"]:
        """For each term, one document id for each time that it occurs, in rising order."""

    @abstractmethod
    def starting(self, scope_id: int, prefix: str) -> list[str]:
        """The scope's distinct terms that start with `prefix`, in order."""

    @abstractmethod
    def frequent(self, scope_id: int, terms: Sequence[str], count: int) -> set[str]:
        """Those of `terms` that occur more than `count` times. It reads no further than that."""

    @abstractmethod
    def of_documents(self, scope_id: int, ids: Iterable[int]) -> dict[int, list[str]]: ...

    @abstractmethod
    def is_consistent(self) -> bool:
        """Whether the postings are those of the entries."""

    @abstractmethod
    def rebuild(self) -> None:
        """Make the postings afresh from the entries."""

    def merge_some(self, *, is_first: bool) -> bool:
        """One step towards a single segment. False when nothing was left to do."""
        return False


class Vectors(ABC):
    """The durable vector index: int8 vectors, kept apart by scope."""

    # Whether `scan` costs no more than reading a file.
    is_local: bool

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def reset(self, dimension: int) -> None:
        """Replace the index with an empty one."""

    @abstractmethod
    def insert(self, scope_id: int, entries: Iterable[tuple[int, bytes]]) -> None: ...

    @abstractmethod
    def load(self, entries: Iterable[tuple[int, int, bytes]]) -> None:
        """Fill an empty index quickly. Each vector follows its scope's id and its own, in order."""

    @abstractmethod
    def delete(self, ids: Iterable[int]) -> None: ...

    @abstractmethod
    def read(self, ids: Iterable[int]) -> dict[int, bytes]: ...

    @abstractmethod
    def nearest(self, scope_id: int, query: bytes, count: int) -> list[tuple[int, float]]:
        """The ids and cosine distances of the scope's nearest vectors, nearest first."""

    @abstractmethod
    def scan(self, scope_id: int) -> Iterator[tuple["NDArray[np.int64]", "NDArray[np.int8]"]]:
        """Every vector of the scope with its id, in blocks."""

    @abstractmethod
    def listed(self) -> set[int]:
        """The ids that the index can look up, whether or not a vector is there."""

    def in_sparse_chunks(self, scope_id: int) -> list[int]:
        """Vectors that hold on to the space of deleted ones until they are inserted again."""
        return []


class Transaction(ABC):
    """SQL takes its parameters as `?`. Where the databases differ, it asks this for the words."""

    # Changes whenever the store may have gone back in time behind Capsa's back.
    lineage: int = 0
    # All the store's settings, where beginning the transaction has already fetched them.
    settings: Mapping[str, str] | None = None
    # What follows a column to test it against one parameter that was made by `as_list`.
    in_list: str
    # The same for many integers and a column that no index serves.
    in_set: str

    @property
    @abstractmethod
    def keywords(self) -> Keywords: ...

    @property
    @abstractmethod
    def vectors(self) -> Vectors: ...

    @abstractmethod
    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]: ...

    @abstractmethod
    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None: ...

    @abstractmethod
    def run_script(self, sql: str) -> None:
        """Several statements without parameters."""

    @abstractmethod
    def as_list(self, items: Iterable[Any]) -> object: ...

    @abstractmethod
    def json_text(self, column: str, *keys: str) -> str:
        """An expression for the text under `keys` in a column of JSON."""

    @abstractmethod
    def missing_tables(self) -> list[str]: ...

    def damage_in(self, tables: Iterable[str]) -> list[str]:
        """What is wrong with the pages of these tables, where that can be asked."""
        return []

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def rows_in(self, sql: str, items: Iterable[Any], *leading: Any) -> list[Row]:
        """Run `sql`, whose last parameter is an `{in_list}` or `{in_set}` of `items`."""
        values = list(items)
        sql = sql.format(in_list=self.in_list, in_set=self.in_set)
        return self.rows(sql, (*leading, self.as_list(values))) if values else []

    def select(self, row: type[NamedRow], source: str, *parameters: Any) -> list[NamedRow]:
        """Each field comes from the column of its name. `source` is all that follows FROM."""
        sql = f"SELECT {', '.join(row._fields)} FROM {source}"
        return [row._make(values) for values in self.rows(sql, parameters)]

    def insert(self, table: str, rows: Iterable[NamedTuple], on_conflict: str = "") -> None:
        """Each field goes into the column of its name."""
        if batch := list(rows):
            self.run_many(f"{insertion(table, batch[0]._fields)} {on_conflict}", batch)


class Database(ABC):
    # Its name in audits and status.
    backend: str
    location: Location

    @abstractmethod
    def read(self) -> AbstractContextManager[Transaction]:
        """A snapshot that holds every write committed before it, and waits for no writer."""

    @abstractmethod
    def write(self, scope: Scope | None = None) -> AbstractContextManager[Transaction]:
        """All or nothing, and durable once the block ends. No other writer runs meanwhile.

        With `scope`, the block promises to change nothing else, and other scopes' writers may run.
        Waiting writers get their turn between two blocks, so long work is many short blocks.
        """

    @abstractmethod
    def compacting(self) -> AbstractContextManager[None]:
        """Hold the lock that lets one compaction work at a time. It dies with its holder."""

    @abstractmethod
    def release_free_pages(self) -> None:
        """Free the space of deleted rows. A server brings its statistics up to date, too."""

    @abstractmethod
    def capacity(self) -> dict[str, int]:
        """Sizes in bytes and pages. Every database reports `database_allocated_bytes`."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def note_erasure(self, tx: Transaction, *, is_index_clear: bool) -> None:
        """Record, with the deletion of rows, that `finish_erasure` has work to do."""

    def finish_erasure(self, wait_seconds: float) -> bool:
        """Remove the bytes of deleted rows. False if a reader still holds on to old pages."""
        return True

    def erasure_limits(self) -> str | None:
        """Where bytes of erased records may stay after `finish_erasure`, in words."""
        return None

    def damage(self) -> list[str]:
        """What is wrong below the level of records. Finding out changes nothing."""
        return []


def insertion(table: str, columns: Sequence[str]) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))})"


def vector_ids(document_id: int, count: int) -> range:
    first = document_id << PASSAGE_BITS
    return range(first, first + count)


def vector_checksum(vectors: Iterable[bytes]) -> int:
    """Of one document's vectors, in any order. Neither database notices a changed byte."""
    return sum(map(zlib.crc32, vectors))


def busy() -> CapsaError:
    return CapsaError(Code.BACKEND_BUSY, "Another process has kept the store locked; try again.")


def unavailable(problem: str) -> CapsaError:
    return CapsaError(Code.BACKEND_UNAVAILABLE, problem)


def closed() -> CapsaError:
    return unavailable("The store is closed; open it again.")


def already_compacting() -> CapsaError:
    return CapsaError(
        Code.MAINTENANCE_IN_PROGRESS, "Another compaction is at work on this store; let it end."
    )
