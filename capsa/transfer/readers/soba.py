"""The checkpoints of a SOBA session log. The conversation around them is not memory."""

from capsa.core.errors import CapsaError, bad_file
from capsa.transfer.checkpoints import CheckpointRecord
from capsa.transfer.items import Item, Reading
from capsa.transfer.readers.json_values import Value, first_object


def is_log(values: list[Value]) -> bool:
    first = first_object(values)
    has_header = first.get("type") == "session" and "cwd" in first
    is_entry = {"type", "id", "parentId", "timestamp"} <= first.keys() and "text" not in first
    return has_header or is_entry or any(_is_checkpoint(value.data) for value in values)


def read_log(values: list[Value]) -> Reading:
    reading = Reading("SOBA log", [])
    for line, data in values:
        if isinstance(data, CapsaError):
            reading.items.append(Item(line, data))
        elif _is_checkpoint(data):
            # Without an id of its own, a checkpoint would be stored again by every run.
            record = CheckpointRecord(checkpoint=data) if "checkpointId" in data else None
            reading.items.append(Item(line, record or bad_file("checkpointId: field required.")))
    if others := len(values) - len(reading.items):
        reading.notes.append(f"lines that are not checkpoints, and were passed over: {others:,}.")
    return reading


def _is_checkpoint(data: object) -> bool:
    return isinstance(data, dict) and data.get("type") == "context_capsule"
