"""Forget, back up, restore and check."""

import os
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from capsa.core.scope import Scope
from capsa.memory.base import Methods, StrPath

if TYPE_CHECKING:
    from capsa.admin.backup import BackupList, BackupReport, RestoreReport
    from capsa.admin.doctor import DoctorReport
    from capsa.admin.forget import ForgetReport


class SafekeepingMethods(Methods):
    def forget(
        self,
        ids: str | Iterable[str] | None = None,
        *,
        scope: Scope | None = None,
        source: StrPath | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        with_replacements: bool = False,
        dry_run: bool = False,
        expected: "ForgetReport | None" = None,
    ) -> "ForgetReport":
        """Erase records for good, with their revisions and the earlier facts that they replaced.

        A scope alone means all of it; an empty list of ids means nothing. Pass a dry run's report
        as `expected` to erase exactly what it showed. Check the report's `status`.
        """
        from capsa.admin.forget import forget
        from capsa.admin.selection import Criteria

        criteria = Criteria.parse(
            {
                "ids": [ids] if isinstance(ids, str) else ids,
                "scope": scope,
                "source": None if source is None else os.fspath(source),
                "since": since,
                "until": until,
                "with_replacements": with_replacements,
            }
        )
        return forget(self.context, criteria, dry_run=dry_run, expected=expected)

    def finish_forgetting(self) -> "ForgetReport":
        """Complete an erasure that was interrupted, or that reported INCOMPLETE."""
        from capsa.admin.forget import ForgetReport, finish

        self.context.authority.require_owner("forget")
        return finish(self.context, ForgetReport())

    def delete_backups(self, report: "ForgetReport") -> "ForgetReport":
        """Delete the backups that `forget` found to hold the text. Returns the updated report."""
        from capsa.admin.forget import delete_backups

        return delete_backups(self.context, report)

    def backup(self, path: StrPath | None = None, *, overwrite: bool = False) -> "BackupReport":
        """Write a verified copy, by default into the folder beside the store. Writers carry on."""
        from capsa.admin.backup import backup

        return backup(self.context, None if path is None else Path(path), overwrite=overwrite)

    def backups(self) -> "BackupList":
        """The store's backups that still exist, oldest first."""
        from capsa.admin.backup import list_backups

        self.context.require_upkeep("list the backups of", None)
        return list_backups(self.context.database.location)

    def restore(self, path: StrPath) -> "RestoreReport":
        """Put a backup in the store's place. The replaced store is kept as another backup."""
        from capsa.admin.backup import restore

        self.context.require_upkeep("restore", None)
        return restore(self.context.database.location, Path(path))

    def doctor(self, *, repair: bool = False) -> "DoctorReport":
        """Check the file, the indexes and the model. `repair` rebuilds and checks again."""
        from capsa.admin.doctor import doctor

        return doctor(self.context, repair=repair)
