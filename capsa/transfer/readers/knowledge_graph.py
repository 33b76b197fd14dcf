"""The reference MCP memory server's graph: one fact per observation and per relation."""

from collections.abc import Iterator
from typing import Any

from capsa.core.errors import CapsaError, bad_file
from capsa.core.text import collapse
from capsa.transfer.items import MAX_CONTEXT_BYTES, Item, Reading, statements
from capsa.transfer.readers.dates import parse_date
from capsa.transfer.readers.json_values import Value

_RELATION_KEYS = ("from", "relationType", "to")


def is_graph(first: dict[str, Any]) -> bool:
    return "entityType" in first or "relationType" in first


def read_graph(values: list[Value]) -> Reading:
    return Reading("MCP memory graph", [item for value in values for item in _items(*value)])


def relation(
    line: int, source: object, verb: object, target: object, **fields: Any
) -> Iterator[Item]:
    if isinstance(source, str) and isinstance(verb, str) and isinstance(target, str):
        yield from statements(line, f"{source} {verb.replace('_', ' ')} {target}", **fields)
    else:
        yield Item(line, bad_file("is not a whole entity or relation."))


def _items(line: int, data: Any) -> Iterator[Item]:
    fields = data if isinstance(data, dict) else {}
    try:
        dated: dict[str, Any] = (
            {"source_time": parse_date(time)} if (time := fields.get("createdAt")) else {}
        )
    except CapsaError as error:
        data = error.with_traceback(None)
    match data:
        case CapsaError():
            yield Item(line, data)
        case {"name": str(name), "entityType": str(kind), "observations": list(observations)}:
            if not observations:
                yield from statements(line, f"{name} ({kind})", **dated)
            context = collapse(f"{name} ({kind}):")[-MAX_CONTEXT_BYTES:]
            for observation in observations:
                if isinstance(observation, str):
                    yield from statements(line, observation, context, **dated)
                else:
                    yield Item(line, bad_file("has an observation that is not text."))
        case _:
            yield from relation(line, *map(fields.get, _RELATION_KEYS), **dated)
