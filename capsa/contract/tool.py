"""What a tool is made of, and how it keeps the records that it reads within a budget."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from capsa.context import Context
from capsa.core.envelope import Budget, Envelope
from capsa.core.fields import Model
from capsa.core.scope import Scope
from capsa.core.text import shortened
from capsa.memory import Memory

# A text is cut to no fewer characters than this; a record that still does not fit is dropped.
_SHORTEST = 40
# A list keeps one item for this many characters that a text may keep.
_CHARACTERS_AN_ITEM = 10


class Tool(NamedTuple):
    # All that a model is told about the tool, beside the schema of `body`.
    description: str
    body: type[Model]
    handle: Callable[[Memory, Scope, dict[str, Any]], Envelope]
    is_read_only: bool
    # Whether a call can take a record out of use.
    is_destructive: bool = False
    # Whether repeating a call changes nothing more.
    is_idempotent: bool = False
    # Values for the fields that the contract requires, but a bound caller may leave out.
    implied: Callable[[Scope], dict[str, Any]] = lambda scope: {}


def fit(
    context: Context,
    records: Sequence[Model],
    max_bytes: int | None,
    max_tokens: int | None,
    *,
    cut: Collection[str],
) -> dict[str, Any]:
    """An envelope's keys for `records`, with the longest of their fields in `cut` shortened."""

    def cut_to(length: int) -> list[Model]:
        return [_shortened(record, length, cut) for record in records]

    def measure(wanted: Sequence[Model]) -> tuple[list[int], Budget]:
        return context.fit([record.model_dump_json() for record in wanted], max_bytes, max_tokens)

    results, (kept, budget) = records, measure(records)
    if is_cut := budget.truncated:
        lengths = range(_SHORTEST, _CHARACTERS_AN_ITEM * max(max_bytes or 0, max_tokens or 0))
        too_long = bisect_left(lengths, True, key=lambda n: measure(cut_to(n))[1].truncated)
        results = cut_to(_SHORTEST + max(too_long - 1, 0))
        kept, budget = measure(results)
        budget.truncated = True
    is_starved = is_cut and not kept
    note = "Cut to fit the budget; a shortened text ends in …. Raise max_bytes or max_tokens."
    return {
        "status": "DEGRADED" if is_starved else "OK",
        "degradation": "BUDGET_EXCEEDED" if is_starved else None,
        "results": [results[index] for index in kept],
        "notes": [note] if is_cut else [],
        "budget": budget,
    }


def _shortened(value: Any, length: int, fields: Collection[str] | None = None) -> Any:
    if isinstance(value, Model):
        names = type(value).model_fields if fields is None else fields
        return value.model_copy(
            update={name: _shortened(getattr(value, name), length) for name in names}
        )
    if isinstance(value, list):
        return [_shortened(item, length) for item in value[: length // _CHARACTERS_AN_ITEM]]
    return shortened(value, length) if isinstance(value, str) else value
