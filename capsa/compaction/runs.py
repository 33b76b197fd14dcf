"""Compaction as a recorded run: one at a time, on demand or whenever one is due."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Literal

from capsa.compaction.job import CompactionReport, compact
from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.store.tables import runs
from capsa.store.tables.runs import RunRow

StartedBy = Literal["owner", "schedule", "server"]

# A waiting thread's clock stops while the machine sleeps, so it looks at the date this often.
_LONGEST_SLEEP = timedelta(hours=1)
_RETRY_AFTER = timedelta(minutes=10)
# An hourly job that starts a moment early must not put its run off by an hour.
_EARLY = timedelta(minutes=3)

_log = logging.getLogger(__name__)


class _Stopped(BaseException):
    """The program is ending. What the run has done stays done."""


def run_now(context: Context, scope: Scope | None, older_than: timedelta) -> CompactionReport:
    with context.database.compacting():
        return _recorded(context, scope, older_than, "owner")


def run_if_due(
    context: Context, every: timedelta, older_than: timedelta, started_by: StartedBy
) -> CompactionReport | None:
    """Compact, unless some process has within `every` or is at it now."""
    if _time_to_next(context, every, older_than):
        return None
    try:
        with context.database.compacting():
            # Another process may have finished its run since the first look.
            if not _time_to_next(context, every, older_than):
                return _recorded(context, None, older_than, started_by)
    except CapsaError as error:
        if error.code != Code.MAINTENANCE_IN_PROGRESS:
            raise
    return None


@contextmanager
def in_background(context: Context, every: timedelta, older_than: timedelta) -> Iterator[None]:
    if not every:
        raise CapsaError(Code.INVALID_ENVELOPE, "Compaction needs an interval, such as 24h.")
    stop = threading.Event()

    def stop_between_batches(task: str, done: int, total: int | None) -> None:
        if stop.is_set() and done != total:
            raise _Stopped

    def work() -> None:
        stoppable = replace(context, progress=stop_between_batches)
        with suppress(_Stopped):
            # The first look comes before any sleep, or short-lived servers would never compact.
            while not stop.wait(_attempt(stoppable, every, older_than).total_seconds()):
                pass

    thread = threading.Thread(target=work, name="capsa-compaction", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _attempt(context: Context, every: timedelta, older_than: timedelta) -> timedelta:
    """Run if due, and return how long to sleep. No failure ends the schedule."""
    try:
        run_if_due(context, every, older_than, "server")
        if remaining := _time_to_next(context, every, older_than):
            return min(remaining, _LONGEST_SLEEP)
    except Exception as error:
        _log.warning("Scheduled compaction failed and will be retried. %s", _describe(error))
    return min(every, _RETRY_AFTER)


def _time_to_next(context: Context, every: timedelta, older_than: timedelta) -> timedelta:
    now = context.now()
    with context.database.read() as tx:
        recorded = runs.latest(tx)
    for run in recorded:
        did_as_much = run.is_whole_store and run.older_than_seconds <= older_than.total_seconds()
        # A run dated in the future, by a clock since put right, must not hold up the rest.
        if run.outcome == "done" and did_as_much and run.started_at <= now:
            remaining = every - timedelta(microseconds=now - run.started_at)
            return remaining if remaining > min(every / 20, _EARLY) else timedelta(0)
    return timedelta(0)


def _recorded(
    context: Context, scope: Scope | None, older_than: timedelta, started_by: StartedBy
) -> CompactionReport:
    with context.database.write() as tx:
        age = int(older_than.total_seconds())
        run = RunRow(runs.next_id(tx), started_by, scope is None, age, context.now())
        runs.save(tx, run)
    try:
        report = compact(context, scope, older_than, dry_run=False)
    except Exception as error:
        with suppress(CapsaError):
            _finish(context, run._replace(outcome="failed", error=_describe(error)))
        raise
    done = run._replace(
        outcome="done",
        compacted=report.compacted,
        vectors_dropped=report.vectors_dropped,
        bytes_freed=max(report.bytes_before - report.bytes_after, 0),
    )
    _finish(context, done)
    return report


def _finish(context: Context, run: RunRow) -> None:
    with context.database.write() as tx:
        runs.save(tx, run._replace(finished_at=context.now()))


def _describe(error: Exception) -> str:
    # Only Capsa's own messages are known to hold no stored text.
    return str(error) if isinstance(error, CapsaError) else type(error).__name__
