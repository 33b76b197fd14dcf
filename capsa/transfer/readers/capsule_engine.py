"""A capsule-engine database: capsules with their events, links and spores."""

import json
from collections import defaultdict
from typing import Any

from capsa.core.errors import CapsaError, bad_file
from capsa.records.capsules.bundles import DumpedEvent
from capsa.records.capsules.model import LIST_COLUMNS
from capsa.store.sqlite.foreign import Tables
from capsa.transfer.capsules import CapsulePart
from capsa.transfer.items import Item, Reading, attempt

_EVENTS = "capsule_events"
_PARTS = {"capsules": "capsule", "capsule_links": "link", "capsule_spores": "spore"}
TABLES = (*_PARTS, _EVENTS, "meta")


def read_capsule_engine(tables: Tables) -> Reading:
    settings = {row.get("key"): row.get("value") for row in tables["meta"]}
    if str(settings.get("capsule_schema_version")) != "1":
        raise bad_file("is a capsule-engine database of a schema version other than 1.")
    items = []
    ids = {row.get("id") for row in tables["capsules"]}
    events = defaultdict(list)
    # Here a capsule's row holds its status, so it stands without an event that is refused.
    for number, row in enumerate(tables[_EVENTS], 1):
        try:
            if row.get("capsule_id") not in ids:
                raise bad_file("belongs to no capsule.")
            events[row["capsule_id"]].append(DumpedEvent.parse(row))
        except CapsaError as error:
            items.append(Item(number, error, _EVENTS))
    for table, name in _PARTS.items():
        for number, row in enumerate(tables[table], 1):
            own = events[row.get("id")] if name == "capsule" else []
            items.append(Item(number, attempt(_part, name, row, own), table))
    return Reading("capsule-engine", items)


def _part(name: str, row: dict[str, Any], events: list[DumpedEvent]) -> CapsulePart:
    try:
        lists = {column: json.loads(row[column]) for column in LIST_COLUMNS if column in row}
    except (TypeError, ValueError, RecursionError):
        raise bad_file("has a list column that is not valid JSON.") from None
    return CapsulePart.parse({"record": name, name: row | lists, "events": events})
