"""The latest checkpoint of unfinished work, as lines of a brief."""

import json
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from capsa.context import Context
from capsa.core.text import shortened
from capsa.core.time import from_micros
from capsa.recall.evidence import quoted
from capsa.store.backend import Transaction
from capsa.store.tables import checkpoints

# Older work has probably been dropped, so only its goal is given.
_RECENT_MICROSECONDS = 30 * 86_400 * 10**6
_LONGEST_TEXT = 400
_OPEN = {
    "blockers": "Blocked by",
    "inProgress": "In progress",
    "nextSteps": "Next",
    "pending": "To do",
}
_BINDING = {"constraints": "Constraints", "decisions": "Decided"}
_PAST = {"completed": "Done", "modifiedFiles": "Changed"}


class Unfinished(NamedTuple):
    checkpoint_id: str
    lines: list[str]


def unfinished(
    context: Context, tx: Transaction, scope_id: int, room: int, share: int
) -> Unfinished | None:
    """The goal, if `room` holds it, and more up to `share` tokens. None if the work is done."""
    # Nobody reviews a checkpoint, so one token's never reaches another caller unasked.
    row = checkpoints.latest_saved_with(tx, scope_id, context.authority.token_name)
    if row is None:
        return None
    # It was validated when it was saved, and building that model would slow every start.
    body = json.loads(row.body)
    state = body["portableState"] | body["artifacts"]
    has_failed = state["verificationStatus"] == "failed"
    if state["completed"] and not (has_failed or any(state[key] for key in _OPEN)):
        return None
    checks = ", checks failing" if has_failed else ""
    head = (
        f"- checkpoint {row.checkpoint_id} {from_micros(row.taken_at):%Y-%m-%d} "
        f"(unfinished work, not reviewed{checks}): {_quoted(state['goal'])}"
    )
    labels = _OPEN | _BINDING | _PAST
    shown: dict[str, list[str]] = {key: [] for key in labels}

    def lines() -> list[str]:
        lists = (f"  {labels[key]}: {', '.join(items)}" for key, items in shown.items() if items)
        more = sum(len(state[key]) - len(items) for key, items in shown.items())
        return [head, *lists, *([f"  {more:,} more: `handoff show` has them."] if more else [])]

    used = context.count_tokens("\n".join(lines()))
    if used > room:
        return None
    if context.now() - row.taken_at <= _RECENT_MICROSECONDS:
        for keys in (_OPEN | _BINDING, _PAST):
            # Lists take turns. Each ends at its first item that does not fit, so it has no gap.
            turns = zip_longest(*([(key, item) for item in state[key]] for key in keys))
            full = set()
            for key, item in filter(None, chain(*turns)):
                if key in full:
                    continue
                text = _quoted(item)
                cost = context.count_tokens(f", {text}" if shown[key] else f"  {keys[key]}: {text}")
                if used + cost > share:
                    full.add(key)
                else:
                    shown[key].append(text)
                    used += cost
    return Unfinished(row.checkpoint_id, lines())


def _quoted(item: Any) -> str:
    return quoted(shortened(item["decision"] if isinstance(item, dict) else item, _LONGEST_TEXT))
