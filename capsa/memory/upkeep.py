"""Keep the store in shape."""

from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from capsa.core.progress import no_progress
from capsa.core.scope import Scope
from capsa.core.time import parse_duration
from capsa.memory.base import Methods

if TYPE_CHECKING:
    from capsa.compaction.job import CompactionReport
    from capsa.compaction.reindex import ReindexReport
    from capsa.compaction.schedule import Schedule
    from capsa.retrieval.encoder.models import Encoder


class UpkeepMethods(Methods):
    def compact(
        self,
        *,
        scope: Scope | None = None,
        older_than: str | timedelta = "30d",
        dry_run: bool = False,
    ) -> "CompactionReport":
        """Move records out of use for `older_than` to HISTORICAL; by default in every scope."""
        from capsa.compaction.job import compact, run_now

        self.context.require_upkeep("compact", scope)
        if dry_run:
            return compact(self.context, scope, parse_duration(older_than), dry_run=True)
        return run_now(self.context, scope, parse_duration(older_than))

    def compact_if_due(
        self, every: str | timedelta, *, older_than: str | timedelta = "30d"
    ) -> "CompactionReport | None":
        """Compact the whole store. None if some process has within `every`, or is at it now."""
        from capsa.compaction.job import run_if_due

        self.context.require_upkeep("compact", None)
        # Nobody watches a scheduled run, and on Windows it has no console to draw on.
        unwatched = replace(self.context, progress=no_progress)
        return run_if_due(unwatched, parse_duration(every), parse_duration(older_than), "schedule")

    def compacting_every(
        self, every: str | timedelta, *, older_than: str | timedelta = "30d"
    ) -> AbstractContextManager[None]:
        """While the block runs, compact on a thread whenever no process has done so for `every`.

        Leaving the block stops a run after its current batch; the next run goes on from there.
        """
        from capsa.compaction.job import in_background

        self.context.require_upkeep("compact", None)
        return in_background(self.context, parse_duration(every), parse_duration(older_than))

    @property
    def schedule(self) -> "Schedule":
        """The operating system's job that compacts this store: `install`, `show` and `remove`."""
        from capsa.compaction.schedule import Schedule

        self.context.require_upkeep("compact", None)
        return Schedule(self.context.database.location)

    def reindex(
        self,
        *,
        scope: Scope | None = None,
        model: "str | Encoder | None" = None,
        history: bool = False,
    ) -> "ReindexReport":
        """Fill in missing vectors, after switching to `model` if one is given. A rerun resumes."""
        from capsa.compaction.reindex import reindex

        self.context.require_upkeep("reindex", scope)
        return reindex(self.context, scope, model, history=history)
