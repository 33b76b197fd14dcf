"""Exports for people: Markdown to read, and CSV for a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.core.text import collapse, printable
from capsa.records.capsules import lifecycle
from capsa.records.capsules.model import Capsule, standing, to_capsule
from capsa.records.facts.lookup import present
from capsa.records.facts.model import LIVE_STATES
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, facts

MARKDOWN_MARK = "<!-- Capsa export -->"
# Its headings tell an export whose mark an editor has dropped.
MARKDOWN_OPENING = re.compile(
    rf"\A\s*{MARKDOWN_MARK}|^# Memory\s+## .*\s+### (Facts|Capsules): ", re.MULTILINE
)
_STATE_NAMES = {"VALIDATED_CURRENT": "current", "REVOKED": "retired"}
_CODE_OR_MARKUP = re.compile(
    r"((?<!`)`[^`]+`(?!`))|[\\`*\[\]<>&~|]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\d)[.)](?= )"
)


class ViewRow(NamedTuple):
    """Its fields are `spreadsheet.COLUMNS`."""

    id: str
    kind: str
    scope: str
    state: str
    text: str
    type: str
    tags: list[str]
    source: str
    date: str


def entries(
    context: Context, tx: Transaction, scope_id: int, scope: Scope, history: bool
) -> Iterator[ViewRow]:
    for row in facts.in_scope(tx, scope_id):
        (fact,) = present(context, scope, [row])
        state = fact.lifecycle_state
        if history or state in LIVE_STATES:
            yield ViewRow(
                id=fact.id,
                kind="fact",
                scope=str(scope),
                state=_STATE_NAMES.get(state, state.lower()),
                text=fact.text,
                type=fact.memory_type,
                tags=fact.tags,
                source=row.source_ref,
                date=(fact.source_timestamp or fact.created_at).isoformat(),
            )
    for capsule in (
        to_capsule(r, scope, context.now()) for r in sorted(capsules.in_scope(tx, scope_id))
    ):
        if history or capsule.status in lifecycle.LIVE:
            lesson = (f"{label}: {text}" for label, text in _lesson(capsule).items() if text)
            yield ViewRow(
                id=capsule.id,
                kind="capsule",
                scope=str(scope),
                state=standing(capsule.status, capsule.is_policy),
                text=collapse(" — ".join(lesson)),
                type=capsule.knowledge_kind,
                tags=capsule.tags,
                source=", ".join(capsule.source_refs),
                date=capsule.created_at.isoformat(),
            )


def _lesson(capsule: Capsule) -> dict[str, str]:
    return {
        capsule.name: capsule.summary,
        "When": capsule.when_to_apply,
        "What worked": capsule.what_worked,
        "Why": capsule.why_it_works,
        "Fails when": capsule.failure_conditions,
    }


def csv_line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    guarded = (guard(printable(cell)) for cell in cells)
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(guarded)
    return line.getvalue()


def csv_records(found: Iterable[ViewRow]) -> Iterator[tuple[str, str]]:
    for entry in found:
        cells = entry._asdict() | {"tags": joined(entry.tags)}
        yield entry.kind, csv_line(cells[name] for name in COLUMNS)


def markdown_records(found: Iterable[ViewRow]) -> Iterator[tuple[str, str]]:
    ordered = sorted(found, key=lambda e: (e.kind != "fact", e.kind, e.state != "current", e.state))
    heading = f"\n## {_escaped(ordered[0].scope)}\n" if ordered else ""
    for (kind, state), group in groupby(ordered, key=lambda entry: (entry.kind, entry.state)):
        heading += f"\n### {kind.capitalize()}s: {state}\n\n"
        for entry in group:
            details = [entry.source, entry.date[:10], *entry.tags, entry.id]
            about = ", ".join(map(_escaped, filter(None, details)))
            yield kind, f"{heading}- {_escaped(entry.text)} *({about})*\n"
            heading = ""


def _escaped(text: str) -> str:
    """Code spans stay. Nothing else can become a link, an image, HTML or a heading."""
    return _CODE_OR_MARKUP.sub(lambda m: m[1] or f"\\{m[0]}", printable(collapse(text)))


COLUMNS = ("id", "kind", "scope", "state", "text", "type", "tags", "source", "date")

# Also after a semicolon, which is where a spreadsheet in many locales starts the next cell.
_CELL_START = r"((?:^|[;\t\r\n]) *)"
_TRIGGER = r"(?=[=+\-@＝＋－＠'\t\r])"


def guard(cell: str) -> str:
    return re.sub(_CELL_START + _TRIGGER, r"\1'", cell)


def unguard(cell: str) -> str:
    return re.sub(f"{_CELL_START}'{_TRIGGER}", r"\1", cell)


def joined(tags: list[str]) -> str:
    """With commas, unless that would read back as other tags."""
    is_plain = not any(re.search(r"""[,;|\[\]"']""", tag) for tag in tags)
    return ", ".join(tags) if is_plain else json.dumps(tags, ensure_ascii=False)
