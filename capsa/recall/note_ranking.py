"""Which items of a scope's notes most deserve a place in the brief, and which belong together."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import fmean
from typing import Literal, NamedTuple

from capsa.core.text import collapse, letters_of
from capsa.notes.reader import cues
from capsa.notes.reader.front_matter import AGENT_FILE, RULE_FILE
from capsa.recall.evidence import STANDING
from capsa.records.facts.note_items import wording_key
from capsa.store.backend import Transaction
from capsa.store.tables import documents
from capsa.store.tables.facts import NoteRow

Role = Literal["rule", "decision", "description"]

# The texts of at most this many items are read, and of this many in one section.
_MOST_READ, _MOST_OF_A_SECTION = 3000, 1500
# What an id and a date cost, in characters. With it, a fragment does not beat a short sentence.
_LINE_CHARACTERS = 80
# A command or a ban is told by how it opens. Later in a text, the same words mostly describe.
_OPENING_WORDS = 6
# Each further passage of a section, a chapter and a file counts for this share of the one before.
_SECTION_DECAY, _CHAPTER_DECAY, _FILE_DECAY = 0.88, 0.96, 0.99
# A record has one decision, and the rest is its detail.
_RECORD_DECAY = 0.4
_LONGEST_COMMAND, _LONGEST_LABEL = 100, 40
_STEP = re.compile(r"(?<!\S)(\d+)[.)] ")
_LEAD_END = re.compile(r" > |[:.!?]\** |[：。！？\n]")
_QUALIFIES = re.compile(r"\W*(?:However|But|Otherwise)\b")
_STRESSED = re.compile(r"\*\*[^*]+[.!。]\*\*|\b(?:NEVER|ALWAYS|MUST|NOT|IMPORTANT|REQUIRED|ONLY)\b")
_CODE = re.compile(r"(?:^|\n)(?:```|~~~~).*", re.DOTALL)
_LINK_TARGET = re.compile(r"\]\([^)]*\)")


class NotePassage(NamedTuple):
    """Items that are shown together or not at all, such as the steps of a procedure."""

    ids: tuple[int, ...]
    role: Role
    has_paths: bool
    # Whether the owner has reworded it, so that the file does not say the same.
    is_reworded: bool
    # What another note must hold to say the same: the statements, their lead and their heading.
    quotes: tuple[str, ...]


class _Item(NamedTuple):
    row: NoteRow
    context: str
    # The part of its context that follows the headings.
    lead: str
    statement: str
    is_reworded: bool


def ranked(tx: Transaction, rows: Sequence[NoteRow]) -> list[NotePassage]:
    """The best first. `rows` are in the order of their notes."""
    sections = _worth_reading(rows)
    texts = documents.texts(tx, (row.document_id for section in sections for row in section))
    groups: list[list[_Item]] = []
    values: list[float] = []
    for section in sections:
        before: list[_Item] = []
        found = list(_passages([_item(row, texts[row.document_id]) for row in section]))
        # The last may go on past what was read.
        for group in found[:-1] if len(section) == _MOST_OF_A_SECTION else found:
            if _is_whole(group):
                groups.append(group)
                values.append(_value(group, before))
            before += group
    passages = list(map(_passage, groups))
    firsts = [group[0] for group in groups]
    titles = _titles(rows)

    def decay(factor: float, key: Callable[[_Item], Hashable]) -> None:
        seen: Counter[Hashable] = Counter()
        for n in sorted(range(len(groups)), key=lambda n: -values[n]):
            topic = passages[n].role, key(firsts[n])
            values[n] *= factor ** seen[topic]
            seen[topic] += 1

    # Notes for different clients often repeat each other under other headings.
    decay(0.1, lambda item: letters_of(item.statement))
    decay(_SECTION_DECAY, lambda item: (item.row.file, item.row.section))
    decay(_CHAPTER_DECAY, lambda item: (item.row.file, _chapter(item.row, titles)))
    decay(_FILE_DECAY, lambda item: item.row.file)
    decay(
        _RECORD_DECAY,
        lambda item: item.row.file if item.row.memory_type == "DECISION_RATIONALE" else item.row,
    )
    return [passages[n] for n in sorted(range(len(groups)), key=lambda n: -values[n])]


def _worth_reading(rows: Sequence[NoteRow]) -> list[list[NoteRow]]:
    """Sections: the project's own before a path's, those with rules first, and files in turns."""
    keyed = []
    for _, of_file in groupby(rows, lambda row: row.file):
        for number, (_, run) in enumerate(groupby(of_file, lambda row: row.section)):
            section = list(run)[:_MOST_OF_A_SECTION]
            has_rules = any(row.memory_type in STANDING for row in section)
            keyed.append(((section[0].paths != "[]", not has_rules, number), section))
    chosen, room = [], _MOST_READ
    for _, section in sorted(keyed, key=lambda pair: pair[0]):
        if len(section) <= room:
            chosen.append(section)
            room -= len(section)
    return chosen


def _item(row: NoteRow, text: str) -> _Item:
    context = text[: row.context_length]
    heading = row.section.rpartition(" > ")[2]
    lead = context.partition(heading)[2] if heading and heading in context else context
    return _Item(row, context, lead, text[row.context_length :], row.wording != wording_key(text))


def _passages(items: list[_Item]) -> Iterator[list[_Item]]:
    """The items of one section, with those together that would mislead if they were parted."""
    current: list[_Item] = []
    has_rules = any(item.row.memory_type in STANDING for item in items)
    for (is_step, lead), found in groupby(items, lambda item: _list_of(item, has_rules)):
        run = list(found)
        # A numbered list of bans and duties is no procedure.
        are_rules = is_step and sum(map(_is_firm, run)) * 2 > len(run)
        for n, item in enumerate(run):
            is_joined = bool(current) and bool(
                (n and (lead or (is_step and not are_rules)))
                or item.row.line == current[-1].row.line
                or _QUALIFIES.match(item.statement)
            )
            if current and not is_joined:
                yield current
                current = []
            current.append(item)
    yield current


def _list_of(item: _Item, among_rules: bool) -> tuple[bool, str]:
    """Whether it is a step or part of one; else its lead, if part of that list would mislead.

    Each rule of a list holds by itself, unless the list says when its lead applies.
    """
    if _STEP.match(item.statement) or _STEP.search(item.lead):
        return True, ""
    if not item.lead.endswith(": ") or not (last := _last_sentence(item.lead)):
        return False, ""
    # Under a lead that opens with its condition, the items are what follows from it.
    is_condition = cues.CONDITION.search(last) and not (
        cues.CONDITION.match(last.lstrip("*")) or cues.BAN.search(last)
    )
    return False, item.lead if is_condition or not among_rules else ""


def _is_whole(group: list[_Item]) -> bool:
    """False for a procedure with a step that was rejected, or still awaits review."""
    numbers = [int(step[1]) for item in group if (step := _STEP.match(item.statement))]
    is_gapless = all(b.row.position - a.row.position == 1 for a, b in pairwise(group))
    starts_late = len(group) > 1 and numbers[:1] == [2] and not _STEP.search(group[0].lead)
    return is_gapless and not starts_late


def _last_sentence(lead: str) -> str:
    return _LEAD_END.split(lead.rstrip(": *\n"))[-1]


def _opening(text: str) -> str:
    return " ".join(text.split(maxsplit=_OPENING_WORDS)[:_OPENING_WORDS])[:80]


def _is_firm(item: _Item) -> bool:
    return bool(cues.FIRM.search(_opening(item.statement)))


def _role(group: list[_Item]) -> Role:
    for item in group:
        is_command = len(item.statement) <= _LONGEST_COMMAND and _CODE.search(item.statement)
        if item.row.memory_type in STANDING or (is_command and _is_for_agents(item.row.file)):
            return "rule"
    return "decision" if group[0].row.memory_type == "DECISION_RATIONALE" else "description"


def _value(group: list[_Item], before: list[_Item]) -> float:
    """`before` has the items that it follows in its section."""
    first, role = group[0], _role(group)
    if role == "rule":
        weight = fmean(map(_force, group))
        # It is a detail of the statement that leads it.
        weight *= 0.6 if any(item.statement in first.lead for item in before[-30:]) else 1
    else:
        # A section opens with its point, and a record that names a status is not simply accepted.
        is_opening = not before and first.row.section.count(" > ") <= 1
        weight = (3 if is_opening else 1) * (0.5 if "status: " in first.context else 1)
    text = "".join(item.statement for item in group)
    # What is mostly links points at something, and states little.
    weight *= len(_LINK_TARGET.sub("", text)) / (len(text) or 1)
    weight *= (1 if _is_for_agents(first.row.file) else 0.5) * (3 if first.is_reworded else 1)
    length = first.row.context_length + len(text) + _LINE_CHARACTERS * len(group)
    return float(weight / length**0.4)


def _force(item: _Item) -> float:
    """How much a rule binds."""
    prose = _CODE.sub("", item.statement)
    label = _last_sentence(item.lead if item.lead.strip(": \n") else item.row.section)
    label = label if len(label) <= _LONGEST_LABEL and item.lead.rstrip("* \n")[-1:] != "." else ""
    if _is_firm(item) or cues.FIRM.search(label):
        force = 3.0
    else:
        force = 2 if cues.FIRM.search(prose) else 1.5 if cues.OBLIGES.search(prose) else 1
    if cues.DESCRIBES.match(prose):
        force *= 0.6
    if _STRESSED.search(prose) or _STRESSED.search(label):
        force *= 1.4
    # It names a command, a file or a symbol, which an agent could not guess.
    return force * (1.3 if "`" in item.statement else 1)


@lru_cache
def _is_for_agents(file: str) -> bool:
    return bool(AGENT_FILE.fullmatch(posixpath.basename(file)) or RULE_FILE.fullmatch(file))


def _titles(rows: Sequence[NoteRow]) -> set[str]:
    """The files in which one heading stands over all the others."""
    tops = defaultdict(set)
    for row in rows:
        tops[row.file].add(row.section.partition(" > ")[0])
    return {file for file, headings in tops.items() if len(headings - {""}) == 1}


def _chapter(row: NoteRow, titled: set[str]) -> tuple[str, ...]:
    return tuple(row.section.split(" > ")[: 1 + (row.file in titled)])


def _passage(group: list[_Item]) -> NotePassage:
    heading = group[0].row.section.rpartition(" > ")[2]
    quotes = *(item.statement for item in group), _last_sentence(group[0].lead), heading
    return NotePassage(
        ids=tuple(item.row.document_id for item in group),
        role=_role(group),
        has_paths=group[0].row.paths != "[]",
        is_reworded=any(item.is_reworded for item in group),
        quotes=tuple(filter(None, map(collapse, quotes))),
    )
