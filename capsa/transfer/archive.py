"""Capsa's lossless export: a header, one JSON line for each record, and a closing line."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from capsa.context import Context
from capsa.core.errors import CapsaError
from capsa.core.fields import stored_before
from capsa.core.scope import Scope
from capsa.core.text import printable
from capsa.store.backend import Transaction
from capsa.transfer.capsules import CapsulePart, CapsuleRestorer, dump_capsules
from capsa.transfer.checkpoints import CheckpointRecord, CheckpointRestorer, dump_checkpoints
from capsa.transfer.facts import FactRecord, FactRestorer, dump_facts
from capsa.transfer.items import Item, Reading, StoredRecord, Verdict, attempt, invalid
from capsa.transfer.readers.json_values import Value

FORMAT_NAME = "capsa-export"
EXPORT = "Capsa export"
HEADER = {"format": FORMAT_NAME, "version": 1}
END = {"record": "end"}
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=datetime.isoformat)

# Stores a batch of one scope, or with True only says what would become of each record.
Restorer = Callable[[Scope, Sequence[Any], bool], Iterable[Verdict]]


class Section(NamedTuple):
    model: type[StoredRecord]
    # The values of `record` that the model takes.
    names: tuple[str, ...]
    dump: Callable[[Transaction, int, Scope], Iterator[dict[str, object]]]
    # Takes one scope's records of this kind, and whether the import is approved.
    restorer: Callable[[Context, Sequence[Any], bool], Restorer]
    is_batched: bool = True


KINDS = (
    Section(FactRecord, ("fact",), dump_facts, FactRestorer),
    Section(
        CapsulePart, ("capsule", "link", "spore", "case"), dump_capsules, CapsuleRestorer, False
    ),
    Section(CheckpointRecord, ("checkpoint",), dump_checkpoints, CheckpointRestorer),
)


def line_of(value: object) -> str:
    # The escapes are JSON's own, and keep a terminal or a line splitter from acting on the text.
    return printable(_ENCODER.encode(value)) + "\n"


def records(tx: Transaction, scope_id: int, scope: Scope) -> Iterator[tuple[str, str]]:
    """Each record's kind and line."""
    address = scope.model_dump(exclude_none=True)
    for kind in KINDS:
        for fields in kind.dump(tx, scope_id, scope):
            name = str(fields["record"])
            yield name, line_of({"record": name, "scope": address, **fields})


def is_record(data: dict[str, Any]) -> bool:
    """Whether this is a line of an export, such as `grep` leaves without the header."""
    return isinstance(data.get("scope"), dict) and any(data.get("record") in k.names for k in KINDS)


def read_archive(values: Iterable[Value]) -> Reading:
    items, last = [], Value(1, None)
    for last in values:
        line, data = last
        if isinstance(data, dict) and data.get("format") == FORMAT_NAME:
            if data.get("version") != HEADER["version"]:
                raise invalid("is an export of a version that this release cannot read. Upgrade.")
        elif data != END:
            items.append(Item(line, attempt(_record, data)))
    if last.data != END:
        items.append(Item(last.line, invalid("the export is cut off here; export it again.")))
    return Reading(EXPORT, items)


@stored_before()
def _record(data: Any) -> StoredRecord:
    if isinstance(data, CapsaError):
        raise data
    name = data.get("record") if isinstance(data, dict) and data.get("scope") else None
    for kind in KINDS:
        if name in kind.names:
            return kind.model.parse(data)
    raise invalid("is not a record of an export.")
