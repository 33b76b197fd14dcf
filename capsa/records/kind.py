"""The registry of record kinds. Export, forget, doctor, backups and search go by it.

A kind names its code as `module:name`, so that a command imports only the kinds that it meets.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pkgutil import resolve_name
from typing import NamedTuple, cast

from capsa.context import Context
from capsa.core.envelope import Record
from capsa.core.scope import Scope
from capsa.store.backend import Transaction
from capsa.store.tables.erasure import RecordTable

# Each takes ids of documents. One gives their records as a search returns them; the other gives
# the labels that each document should have, and whether it should be current.
Loader = Callable[[Context, Transaction, Scope, Sequence[int]], Mapping[int, Record]]
IndexState = Callable[[Transaction, Sequence[int]], Mapping[int, tuple[set[str], bool]]]


class RegisteredKind(NamedTuple):
    # How its records are found, counted and erased.
    table: RecordTable
    # The `transfer.items.StoredRecord` that exports and restores it.
    exported_as: str
    # Only for a kind that is searched, whose name must be a `RecordKind` too.
    loader: str = ""
    index_state: str = ""


_CAPSULE_PART = "capsa.transfer.capsules:CapsulePart"
_REGISTERED = (
    RegisteredKind(
        RecordTable(
            "fact",
            "facts",
            "memory_id",
            "revision, document_id, coalesce(source_timestamp, created_at), coalesce(text, ''), "
            "NULL, source_ref, watched_path",
            has_documents=True,
            has_random_ids=True,
            references=(
                "UPDATE facts SET supersedes = NULL, "
                "parent_record_id = CASE WHEN revision > 1 THEN parent_record_id END "
                "WHERE scope_id = ? AND supersedes {in_list}",
                "UPDATE facts SET replaced_by = NULL WHERE scope_id = ? AND replaced_by {in_list}",
                "UPDATE facts SET replaces = NULL WHERE scope_id = ? AND replaces {in_list}",
                "DELETE FROM probable_pairs WHERE scope_id = ? AND later_id {in_list}",
                "DELETE FROM probable_pairs WHERE scope_id = ? AND earlier_id {in_list}",
                "DELETE FROM kept_pairs WHERE scope_id = ? AND memory_id {in_list}",
                "DELETE FROM kept_pairs WHERE scope_id = ? AND other_id {in_list}",
            ),
        ),
        exported_as="capsa.transfer.facts:FactRecord",
        loader="capsa.records.facts.lookup:load",
        index_state="capsa.records.facts.revisions:index_state",
    ),
    RegisteredKind(
        # Triggers take a capsule's events and links, and what other capsules say of it.
        RecordTable(
            "capsule",
            "capsules",
            "id",
            "1, document_id, created_at, coalesce(text, name), source_refs",
            has_documents=True,
        ),
        exported_as=_CAPSULE_PART,
        loader="capsa.records.capsules.lookup:load",
        index_state="capsa.records.capsules.writer:index_state",
    ),
    RegisteredKind(
        RecordTable(
            "spore", "capsule_spores", "id", "1, NULL, created_at, statement, NULL, source"
        ),
        exported_as=_CAPSULE_PART,
    ),
    RegisteredKind(
        RecordTable(
            "case card", "capsule_cases", "id", "1, NULL, created_at, result, NULL, source"
        ),
        exported_as=_CAPSULE_PART,
    ),
    RegisteredKind(
        RecordTable(
            "checkpoint",
            "checkpoints",
            "checkpoint_id",
            "1, NULL, taken_at, {goal}, NULL",
            has_random_ids=True,
        ),
        exported_as="capsa.transfer.checkpoints:CheckpointRecord",
    ),
)
KINDS = {kind.table.kind: kind for kind in _REGISTERED}
TABLES = [kind.table for kind in _REGISTERED]


@cache
def loader(kind: str) -> Loader:
    return cast(Loader, resolve_name(KINDS[kind].loader))


def index_states() -> list[IndexState]:
    return [resolve_name(kind.index_state) for kind in KINDS.values() if kind.table.has_documents]


def tables_in(tx: Transaction) -> list[RecordTable]:
    """A backup is read without being migrated, so it lacks the kinds that came later."""
    missing = tx.missing_tables()
    return [table for table in TABLES if table.name not in missing]
