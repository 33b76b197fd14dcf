"""Have the operating system compact a store.

The job starts every hour and asks the recorded runs whether one is due. So any interval suits every
scheduler, a machine that was off catches up, and servers that compact share the same rhythm.
"""

import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from capsa.compaction.schedulers import SCHEDULERS, Scheduler
from capsa.core.errors import CapsaError, Code, bad_request, setup_failed
from capsa.core.fields import Model
from capsa.core.locations import Location, spelt_for_later
from capsa.core.text import printable, sha256
from capsa.core.time import duration_of

_NATIVE = {"darwin": ("launchd", "cron"), "win32": ("schtasks",)}
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class ScheduledJob(Model):
    """A job of the operating system that compacts a store."""

    scheduler: str
    place: str
    # Each is None if the job was edited beyond recognition.
    every: str | None
    older_than: str | None
    is_active: bool
    definition: str


class ScheduleReport(Model):
    """The result of installing, showing or removing a store's job."""

    status: str = "OK"
    # The store's path, or its address without the password.
    store: str
    jobs: list[ScheduledJob]


class Schedule:
    """The job of one store. Each store has its own."""

    def __init__(self, store: Location) -> None:
        self._location = store.resolve() if isinstance(store, Path) else store
        self._store = str(self._location)
        self._name = f"capsa-compact-{sha256(printable(self._store))[:8]}"

    def show(self) -> ScheduleReport:
        """The job as the scheduler holds it, if there is one."""
        with _file_errors():
            return ScheduleReport(store=self._store, jobs=[job for _, job in self._installed()])

    def install(
        self,
        *,
        every: str | timedelta = "24h",
        older_than: str | timedelta = "30d",
        scheduler: str | None = None,
        dry_run: bool = False,
    ) -> ScheduleReport:
        """Add the job, in place of any earlier one. The default scheduler is the system's."""
        command = self._command(duration_of("every", every), duration_of("older_than", older_than))
        chosen = self._choose(scheduler)
        job = _job(chosen, chosen.definition(command), is_active=not dry_run)
        if not dry_run:
            with _file_errors():
                earlier = [other for other, _ in self._installed(leaving_out=chosen.name)]
                chosen.install(command)
                for other in earlier:
                    other.remove()
        return ScheduleReport(store=self._store, jobs=[job])

    def remove(self) -> ScheduleReport:
        """Take the job out of every scheduler that has it."""
        with _file_errors():
            found = list(self._installed())
            for scheduler, _ in found:
                scheduler.remove()
        jobs = [job.model_copy(update={"is_active": False}) for _, job in found]
        return ScheduleReport(store=self._store, jobs=jobs)

    def _command(self, every: timedelta, older_than: timedelta) -> list[str]:
        if every < timedelta(hours=1):
            raise bad_request(
                "must be 1h or more. `capsa serve --compact-every` takes shorter intervals.",
                field="every",
            )
        store = spelt_for_later(self._location)
        # -P: a folder named capsa where the job starts must not stand in for the package.
        command = [sys.executable, "-P", "-m", "capsa", "--db", store, "compact"]
        if any(printable(word) != word for word in command):
            raise setup_failed(
                "A scheduler cannot be given a path with control characters; move the store."
            )
        return [
            *command,
            f"--if-due={_format_duration(every)}",
            f"--older-than={_format_duration(older_than)}",
        ]

    def _choose(self, name: str | None) -> Scheduler:
        if name is not None and name not in SCHEDULERS:
            raise CapsaError(
                Code.INVALID_ENUM, f"must be one of {', '.join(SCHEDULERS)}.", field="scheduler"
            )
        names = (name,) if name else _NATIVE.get(sys.platform, ("systemd", "cron"))
        for each in names:
            if (scheduler := SCHEDULERS[each](self._name)).is_usable():
                return scheduler
        raise setup_failed(
            f"No working {' or '.join(names)} was found for this user. Set one up, or use "
            "`capsa serve --compact-every 24h`."
        )

    def _installed(self, leaving_out: str = "") -> Iterator[tuple[Scheduler, ScheduledJob]]:
        for name, kind in SCHEDULERS.items():
            if name == leaving_out or not shutil.which(kind.program):
                continue
            scheduler = kind(self._name)
            try:
                definition = scheduler.installed()
            except CapsaError as error:
                # A user who is barred from cron has no job there, and can use another scheduler.
                if "not allowed" not in error.message:
                    raise
                continue
            if definition:
                yield scheduler, _job(scheduler, definition, is_active=scheduler.is_active())


def _job(scheduler: Scheduler, definition: str, *, is_active: bool) -> ScheduledJob:
    settings = dict(re.findall(r"--(if-due|older-than)=(\w+)", definition))
    return ScheduledJob(
        scheduler=scheduler.name,
        place=scheduler.place(),
        every=settings.get("if-due"),
        older_than=settings.get("older-than"),
        is_active=is_active,
        definition=definition,
    )


def _format_duration(duration: timedelta) -> str:
    seconds = int(duration.total_seconds())
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if seconds % size == 0)


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise setup_failed(
            f"The job's file {error.filename} cannot be used ({error.strerror}). Check its folder."
        ) from error
