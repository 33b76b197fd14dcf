"""Checkpoints, from a SOBA session log or an export."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from capsa.context import Context
from capsa.core.errors import CapsaError
from capsa.core.scope import Scope
from capsa.records.checkpoints.storage import save_checkpoint
from capsa.store.backend import Transaction
from capsa.store.tables import checkpoints
from capsa.transfer.items import StoredRecord, Verdict


class CheckpointRecord(StoredRecord):
    record: Literal["checkpoint"] = "checkpoint"
    # One line of a session log. Saving validates it.
    checkpoint: dict[str, Any]


def dump_checkpoints(tx: Transaction, scope_id: int, scope: Scope) -> Iterator[dict[str, object]]:
    for row in reversed(checkpoints.newest(tx, scope_id)):
        yield {"record": "checkpoint", "checkpoint": json.loads(row.body)}


class CheckpointRestorer:
    def __init__(
        self, context: Context, records: Sequence[CheckpointRecord], approve: bool
    ) -> None:
        self.context = context

    def __call__(
        self, scope: Scope, batch: Sequence[CheckpointRecord], dry_run: bool
    ) -> Iterator[Verdict]:
        seen = set()
        for record in batch:
            try:
                saved = save_checkpoint(self.context, scope, record.checkpoint, dry_run=dry_run)
            except CapsaError as error:
                if error.retryable:
                    raise
                yield error
            else:
                checkpoint_id = saved.checkpoint.checkpoint_id
                yield "stored" if saved.is_new and checkpoint_id not in seen else "duplicate"
                seen.add(checkpoint_id)
