"""Move memory in and out of files."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from capsa.core.files import expanded
from capsa.core.scope import Scope
from capsa.memory.base import Methods, StrPath

if TYPE_CHECKING:
    from capsa.transfer.export import ExportFormat, ExportReport
    from capsa.transfer.items import DateOrder
    from capsa.transfer.report import ImportReport


class TransferMethods(Methods):
    def import_files(
        self,
        *paths: StrPath,
        scope: Scope | None = None,
        approve: bool = False,
        dry_run: bool = False,
        column: str | None = None,
        date_order: "DateOrder | None" = None,
    ) -> "ImportReport":
        """Store what these files hold. Facts are candidates, unless `approve` is set.

        The records of an export or of another store keep their own ids, states and scopes.
        """
        from capsa.transfer.importer import import_files
        from capsa.transfer.items import Hints

        files = [expanded(path) for path in paths]
        hints = Hints.parse({"column": column, "date_order": date_order})
        return import_files(self.context, scope, files, hints, approve=approve, dry_run=dry_run)

    def export(
        self,
        target: StrPath | TextIO | None = None,
        *,
        scope: Scope | None = None,
        format: "ExportFormat | None" = None,
        history: bool = False,
        overwrite: bool = False,
        all_scopes: bool = False,
    ) -> "ExportReport":
        """Write `scope`, or by default the whole store, to a file, a stream or the report.

        The default format follows the file's name, else is JSON Lines, which loses nothing.
        Markdown and CSV hold what is in use, and with `history` the rest too. A file that git
        would add to a repository gets other projects' records only with `scope` or `all_scopes`.
        """
        from capsa.transfer.export import check_exposure, export, export_to_file

        if target and not scope and not all_scopes:
            check_exposure(self.context, target)
        if isinstance(target, str | os.PathLike):
            return export_to_file(
                self.context, scope, Path(target), format, history=history, overwrite=overwrite
            )
        buffer = io.StringIO()
        report = export(self.context, scope, target or buffer, format or "jsonl", history=history)
        report.content = None if target else buffer.getvalue()
        return report
