"""Keep a marked block of a skill file in step with the active capsules that target the skill."""

import difflib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model
from capsa.core.files import TextFile, save_all
from capsa.core.scope import Scope
from capsa.core.text import collapse, fold, printable
from capsa.records.capsules import relations
from capsa.records.capsules.requests import CapsuleSelector
from capsa.records.capsules.writer import label_groups
from capsa.store.backend import Database, Transaction
from capsa.store.tables import capsules, scopes
from capsa.store.tables.capsules import CapsuleRow, LinkRow

# On a line of its own, whichever line ends the file has.
_MARKER = re.compile(
    r"(?<![^\r\n])[ \t]*<!-- capsa:capsules:(begin|end) ([^\r\n]*) -->[ \t]*(?![^\r\n])"
)


class Propagation(Model):
    """The change that brings a skill file up to date, and whether it was written."""

    ok: bool = True
    file: str
    skill: str
    scope: Scope
    # The capsules whose controls the block holds, in order.
    controls: list[str]
    diff: str
    written: bool


def propagate(
    database: Database,
    searched: Sequence[Scope],
    path: Path,
    skill: str | None,
    write: bool,
    expected_diff: str | None,
) -> Propagation:
    file = TextFile(path, Code.INVALID_FILE)
    named = path.absolute().parent.name if path.name.lower() == "skill.md" else path.stem
    selector = CapsuleSelector.parse(
        {"skills": named if skill is None else skill, "status": "active"}
    )
    (skill,) = selector.skills
    with database.read() as tx:
        controls = [control for scope in searched for control in _controls(tx, scope, selector)]
    _put_block(file, _inline(fold(skill)), [text for _, text in controls])
    lines = difflib.unified_diff(
        file.original.splitlines(), file.text.splitlines(), str(path), str(path), lineterm=""
    )
    diff = "\n".join(lines)
    if expected_diff not in (None, diff):
        raise CapsaError(
            Code.VERSION_CONFLICT, "The file or its capsules changed meanwhile; run this again."
        )
    if written := write and file.is_changed:
        file.check_writable()
        save_all([file])
    ids = [capsule_id for capsule_id, _ in controls]
    return Propagation(
        file=str(path), skill=skill, scope=searched[0], controls=ids, diff=diff, written=written
    )


def _controls(
    tx: Transaction, scope: Scope, selector: CapsuleSelector
) -> Iterator[tuple[str, str]]:
    scope_id = scopes.id_of(tx, scope)
    rows = {row.id: row for row in capsules.in_scope(tx, scope_id, label_groups(selector))}
    links = capsules.links_in(tx, scope_id)
    feeders = [
        k.from_capsule for k in links if k.relation == "feeds_skill" and k.to_capsule in rows
    ]
    for capsule_id in feeders:
        if (feeder := capsules.find(tx, scope_id, capsule_id)) and feeder.status == "active":
            rows[capsule_id] = feeder
    for capsule_id in _ordered([row.id for row in sorted(rows.values())], links):
        clashes = relations.clashes(tx, rows[capsule_id])
        cautions = [str(clash) for clash in clashes if clash.id in rows]
        yield capsule_id, _control(rows[capsule_id], cautions)


def _ordered(ids: list[str], links: Sequence[LinkRow]) -> list[str]:
    """Oldest first, except that the from side of a `complement` comes before its to side."""
    order: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(ids, ()))
    present = set(ids)
    for link in links:
        if link.relation == "complement" and {link.from_capsule, link.to_capsule} <= present:
            order.add(link.to_capsule, link.from_capsule)
    # Capsules that complement each other have no order to keep.
    with suppress(CycleError):
        return list(order.static_order())
    return ids


def _control(row: CapsuleRow, cautions: list[str]) -> str:
    mark = ", by policy" if row.is_policy else ""
    lines = [
        f"When: {row.when_to_apply}",
        f"Do: {row.what_worked or row.summary}",
        f"Not when: {row.failure_conditions}",
        *cautions,
    ]
    title = _inline(f"{row.name} (capsule {row.id}{mark})")
    return "\n  - ".join([f"- {title}", *map(_inline, lines)])


def _inline(text: str) -> str:
    """On one line, and unable to open or close a comment, so it cannot pass for a marker."""
    line = "; ".join(filter(None, map(collapse, text.splitlines())))
    return printable(line).replace("<!--", "&lt;!--").replace("-->", "--&gt;")


def _put_block(file: TextFile, skill: str, controls: list[str]) -> None:
    begin, end = (f"<!-- capsa:capsules:{edge} {skill} -->" for edge in ("begin", "end"))
    block = "\n".join([begin, *controls, end])
    markers = [marker for marker in _MARKER.finditer(file.text) if marker[2] == skill]
    if span := file.between(markers, begin, end):
        file.text = file.text[: span[0]] + block + file.text[span[1] :]
    elif controls:
        before = file.text.removesuffix("\n")
        file.text = f"{before}\n\n{block}\n" if before else f"{block}\n"
