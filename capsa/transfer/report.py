"""The account of an import. Every item is stored, a duplicate, refused, or of another scope."""

from pathlib import Path

from pydantic import Field

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none
from capsa.core.scope import Scope
from capsa.transfer.items import Item, StoredRecord, Verdict

PREVIEW_ITEMS = 20


class RefusedItem(Model):
    file: str
    # For a database, the row's number in `table`.
    line: int
    table: str | None = omitted_when_none()
    error_code: Code
    message: str


class ImportedFile(Model):
    file: str
    format: str
    items: int


class PreviewFact(Model):
    source: str
    text: str


class ImportReport(Model):
    status: str = "OK"
    # Where items without a scope of their own go.
    scope: Scope
    dry_run: bool
    approved: bool
    files: list[ImportedFile] = Field(default_factory=list)
    stored: int = 0
    duplicates: int = 0
    refused: list[RefusedItem] = Field(default_factory=list)
    # Records left out because a scope was named and theirs is another.
    other_scopes: int = 0
    # Of those stored, the ones held as candidates because a current fact says otherwise.
    contradictions: int = 0
    # Of those stored, the new facts: counts by scope.
    added: dict[str, int] = Field(default_factory=dict)
    # Of those stored, the ones that kept their ids and states: counts by scope, then by kind.
    restored: dict[str, dict[str, int]] = Field(default_factory=dict)
    # Of the duplicates, the candidates and stale facts that the approval made current.
    confirmed: int = 0
    # Earlier imports whose passages have changed or gone: ids, by what became of them.
    replaced: list[str] = Field(default_factory=list)
    retired: list[str] = Field(default_factory=list)
    outdated: list[str] = Field(default_factory=list)
    # In a dry run, the first facts that would be stored.
    preview: list[PreviewFact] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)

    def count(self, path: Path, item: Item, verdict: Verdict, scope: Scope | None = None) -> None:
        if isinstance(verdict, CapsaError):
            where = {"file": str(path), "line": item.line, "table": item.table}
            self.refused.append(
                RefusedItem(**where, error_code=verdict.code, message=verdict.message)
            )
        elif verdict == "duplicate":
            self.duplicates += 1
        else:
            self.stored += 1
            self.contradictions += verdict == "contradiction"
            if isinstance(item.content, StoredRecord):
                counts = self.restored.setdefault(str(scope), {})
                counts[item.content.record] = counts.get(item.content.record, 0) + 1
            else:
                self.added[str(scope)] = self.added.get(str(scope), 0) + 1
