"""Checkpoints, from a SOBA session log or an export."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any, Literal, Self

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

    @property
    def key(self) -> tuple[str, str, None]:
        return "checkpoint", str(self.checkpoint["checkpointId"]), None

    @classmethod
    def export(cls, tx: Transaction, scope_id: int, scope: Scope) -> Iterator[dict[str, object]]:
        for row in reversed(checkpoints.newest(tx, scope_id)):
            yield {"record": "checkpoint", "checkpoint": json.loads(row.body)}

    @classmethod
    def restore(
        cls, context: Context, scope: Scope, batches: list[list[Self]], approve: bool, dry_run: bool
    ) -> Iterator[Verdict]:
        seen = set()
        for record in chain(*batches):
            try:
                saved = save_checkpoint(context, scope, record.checkpoint, dry_run=dry_run)
            except CapsaError as error:
                if error.retryable:
                    raise
                yield error
            else:
                checkpoint_id = saved.checkpoint.checkpoint_id
                yield "stored" if saved.is_new and checkpoint_id not in seen else "duplicate"
                seen.add(checkpoint_id)
