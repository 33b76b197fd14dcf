"""Find stored checkpoints."""

import re

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.handoff.checkpoint import Checkpoint
from capsa.store.tables import checkpoints, scopes

_NAMED_MATCHES = 5


def newest(context: Context, scope: Scope, limit: int) -> tuple[list[Checkpoint], int]:
    """The latest checkpoints of `scope`, and how many it has in all."""
    with context.database.read() as tx:
        if (row := scopes.find(tx, scope)) is None:
            return [], 0
        rows, total = (
            checkpoints.newest(tx, row.id, limit),
            scopes.count_rows(tx, "checkpoints", row.id),
        )
    return [Checkpoint.model_validate_json(row.body) for row in rows], total


def latest(context: Context, scope: Scope) -> Checkpoint:
    found, _ = newest(context, scope, 1)
    if not found:
        raise CapsaError(
            Code.CHECKPOINT_NOT_FOUND,
            f"There is no checkpoint in {scope}. Save one first: `capsa handoff checkpoint`.",
        )
    return found[0]


def by_id(context: Context, scope: Scope | None, prefix: str) -> tuple[Scope, Checkpoint]:
    """Without a scope, the default one is tried first, then all others open to the caller."""
    first = context.resolve(scope)
    digits = re.fullmatch(r"(?:ck_?)?([0-9a-f]{0,12})", prefix.strip().lower())
    matches: list[tuple[Scope, checkpoints.CheckpointRow]] = []
    with context.database.read() as tx:

        def look_in(wanted: Scope, start: str) -> None:
            if row := scopes.find(tx, wanted):
                rows = checkpoints.starting_with(tx, row.id, start, _NAMED_MATCHES)
                matches.extend((wanted, found) for found in rows)

        if digits and digits[0]:
            look_in(first, f"ck_{digits[1]}")
            if scope is None and not matches:
                for other in filter(context.authority.permits, scopes.all_scopes(tx).values()):
                    look_in(other, f"ck_{digits[1]}")
    if not matches:
        raise CapsaError(
            Code.CHECKPOINT_NOT_FOUND, "No checkpoint has that id. See `capsa handoff list`."
        )
    if len(matches) > 1:
        named = "; ".join(f"{row.checkpoint_id} in {at}" for at, row in matches[:_NAMED_MATCHES])
        raise CapsaError(
            Code.CHECKPOINT_AMBIGUOUS,
            f"Several checkpoints match: {named}. Give more of the id, or name the scope.",
        )
    ((found_in, row),) = matches
    return found_in, Checkpoint.model_validate_json(row.body)
