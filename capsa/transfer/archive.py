"""Capsa's lossless export: a header, one JSON line for each record, and a closing line."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from pkgutil import resolve_name
from typing import Any, get_args

from capsa.core.errors import CapsaError, bad_file
from capsa.core.fields import stored_before
from capsa.core.scope import Scope
from capsa.core.text import printable
from capsa.records.kind import KINDS
from capsa.store.backend import Transaction
from capsa.transfer.items import Item, Reading, StoredRecord, attempt
from capsa.transfer.readers.json_values import Value

FORMAT_NAME = "capsa-export"
EXPORT = "Capsa export"
HEADER = {"format": FORMAT_NAME, "version": 1}
END = {"record": "end"}
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=datetime.isoformat)
MODELS: list[type[StoredRecord]] = list(
    dict.fromkeys(resolve_name(kind.exported_as) for kind in KINDS.values())
)
_BY_NAME = {name: m for m in MODELS for name in get_args(m.model_fields["record"].annotation)}


def line_of(value: object) -> str:
    # The escapes are JSON's own, and keep a terminal or a line splitter from acting on the text.
    return printable(_ENCODER.encode(value)) + "\n"


def records(tx: Transaction, scope_id: int, scope: Scope) -> Iterator[tuple[str, str]]:
    """Each record's kind and line."""
    address = scope.model_dump(exclude_none=True)
    for model in MODELS:
        for fields in model.export(tx, scope_id, scope):
            name = str(fields["record"])
            yield name, line_of({"record": name, "scope": address, **fields})


def is_record(data: dict[str, Any]) -> bool:
    """Whether this is a line of an export, such as `grep` leaves without the header."""
    return isinstance(data.get("scope"), dict) and str(data.get("record")) in _BY_NAME


def read_archive(values: Iterable[Value]) -> Reading:
    items, last = [], Value(1, None)
    for last in values:
        line, data = last
        if isinstance(data, dict) and data.get("format") == FORMAT_NAME:
            if data.get("version") != HEADER["version"]:
                raise bad_file("is an export of a version that this release cannot read. Upgrade.")
        elif data != END:
            items.append(Item(line, attempt(_record, data)))
    if last.data != END:
        items.append(Item(last.line, bad_file("the export is cut off here; export it again.")))
    return Reading(EXPORT, items)


@stored_before()
def _record(data: Any) -> StoredRecord:
    if isinstance(data, CapsaError):
        raise data
    if isinstance(data, dict) and data.get("scope") and str(data.get("record")) in _BY_NAME:
        return _BY_NAME[data["record"]].parse(data)
    raise bad_file("is not a record of an export.")
