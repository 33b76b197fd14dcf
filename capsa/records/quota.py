"""The bound on what one agent may store that nobody has reviewed."""

from collections.abc import Collection, Iterable
from typing import Literal

from capsa.core.authority import Authority
from capsa.core.errors import CapsaError, Code
from capsa.store.backend import Transaction
from capsa.store.tables import usage
from capsa.store.tables.usage import Usage

# For each kind. An agent that stores a hundred records of 1 KB a day reaches it after 100 days.
LIMIT = Usage(records=10_000, bytes=16 * 2**20)

_REVIEW = "The owner makes room by deciding on them in `capsa review`"
_WAYS_OUT = {
    "facts": f"candidate facts and flags. {_REVIEW}; withdrawn ones count until they are compacted",
    "lessons": f"capsules, outcomes, spores and case cards. {_REVIEW}, or with `capsa capsule "
    "archive`, `reject-spore` and `reject-case`",
    "checkpoints": "checkpoints. The owner makes room by giving `capsa forget` the ids of old "
    "ones, which `capsa handoff list` shows",
    "files": "handoff files. The owner makes room by deleting old ones from their folder",
}


def charge(
    authority: Authority, tx: Transaction, kind: usage.Kind, rows: Collection[Iterable[object]]
) -> None:
    """Count rows that `tx` has just written. Past the bound it raises, which undoes them."""
    if authority.is_trusted or not rows:
        return
    size = sum(len(item.encode()) for row in rows for item in row if isinstance(item, str))
    written = usage.add(tx, authority.host_id, kind, Usage(len(rows), size))
    if _is_over(written):
        # Reviews do not lower the running total, so it is corrected here, once in many writes.
        waiting = Usage(*map(min, written, usage.unreviewed(tx, authority.host_id, kind)))
        check(kind, waiting)
        correction = Usage(waiting.records - written.records, waiting.bytes - written.bytes)
        usage.add(tx, authority.host_id, kind, correction)


def check(kind: usage.Kind | Literal["files"], held: Usage) -> None:
    if _is_over(held):
        raise CapsaError(
            Code.QUOTA_EXCEEDED,
            f"Nothing was stored. An agent may hold {LIMIT.records:,} records or {LIMIT.bytes:,} "
            f"bytes of unreviewed {_WAYS_OUT[kind]}.",
        )


def _is_over(held: Usage) -> bool:
    return held.records > LIMIT.records or held.bytes > LIMIT.bytes
