"""The report of an import."""

from pathlib import Path

from pydantic import Field

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none
from capsa.core.scope import Scope
from capsa.records.facts.model import RelatedFact
from capsa.transfer.items import Item, StoredRecord, Verdict

PREVIEW_ITEMS = 20


class RefusedItem(Model):
    """An item of a file that was not imported."""

    file: str
    """The file, as it was named."""
    line: int
    """The item's line, or in a database the row's number in `table`."""
    table: str | None = omitted_when_none()
    """The table, if the file is a database."""
    error_code: Code
    """The kind of problem."""
    message: str
    """What is wrong, and how to mend it."""


class ImportedFile(Model):
    """A file that an import read."""

    file: str
    """The file, as it was named."""
    format: str
    """The format that it was recognised as."""
    items: int
    """How many items it holds."""


class PreviewFact(Model):
    """A fact that a dry run would store."""

    source: str
    """The source that it would cite."""
    text: str
    """Its text."""


class ImportReport(Model):
    """Every item of an import is stored, a duplicate, refused, or of another scope."""

    status: str = "OK"
    """Always OK, even when items are refused."""
    scope: Scope
    """Where items without a scope of their own go."""
    dry_run: bool
    """Whether this was a preview, which changed nothing."""
    approved: bool
    """Whether new facts were made current, instead of candidates."""
    files: list[ImportedFile] = Field(default_factory=list)
    """The files that were read."""
    stored: int = 0
    """How many items were stored."""
    duplicates: int = 0
    """How many items the store had already."""
    refused: list[RefusedItem] = Field(default_factory=list)
    """The items that were refused, in the order of the files."""
    other_scopes: int = 0
    """How many records were left out because a scope was named and theirs is another."""
    contradictions: int = 0
    """Of those stored, the ones held as candidates because a current fact says otherwise."""
    added: dict[str, int] = Field(default_factory=dict)
    """Of those stored, the new facts: counts by scope."""
    restored: dict[str, dict[str, int]] = Field(default_factory=dict)
    """Of those stored, the ones that kept their ids and states: counts by scope, then by kind."""
    confirmed: int = 0
    """Of the duplicates, the candidates and stale facts that the approval made current."""
    replaced: list[str] = Field(default_factory=list)
    """Ids of facts imported before, which an edited passage has replaced."""
    retired: list[str] = Field(default_factory=list)
    """Ids of facts imported before, which were retired because their passages are gone."""
    outdated: list[str] = Field(default_factory=list)
    """Ids of facts whose passages are gone, but which this import could not retire."""
    left_out: list[str] = Field(default_factory=list)
    """Parts of notes that are no statements, such as comments: where each is, and why."""
    related: list[RelatedFact] = Field(default_factory=list)
    """The new facts that probably update or repeat current ones. A dry run finds none."""
    preview: list[PreviewFact] = Field(default_factory=list)
    """In a dry run, the first facts that would be stored."""
    notes: list[str] = Field(default_factory=list)
    """Sentences for the user about what is left to know or do."""


def count_item(
    report: ImportReport, path: Path, item: Item, verdict: Verdict, scope: Scope | None = None
) -> None:
    if isinstance(verdict, CapsaError):
        where = {"file": str(path), "line": item.line, "table": item.table}
        report.refused.append(
            RefusedItem(**where, error_code=verdict.code, message=verdict.message)
        )
    elif verdict == "duplicate":
        report.duplicates += 1
    else:
        report.stored += 1
        report.contradictions += verdict == "contradiction"
        if isinstance(item.content, StoredRecord):
            counts = report.restored.setdefault(str(scope), {})
            counts[item.content.record] = counts.get(item.content.record, 0) + 1
        else:
            report.added[str(scope)] = report.added.get(str(scope), 0) + 1
