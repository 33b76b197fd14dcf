"""Read a note as items: statements, each with everything that governs it."""

import datetime
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import unquote

from capsa.core.errors import Code, FieldError
from capsa.core.fields import refuse_secrets
from capsa.core.text import UNSTORABLE, collapse, sha256
from capsa.notes.reader import context as fitting
from capsa.notes.reader import cues
from capsa.notes.reader.blocks import (
    BOLD,
    COLONS,
    SENTENCE_ENDS,
    Block,
    Layout,
    Skipped,
    ending,
    parse,
)
from capsa.notes.reader.context import LONG_PART_BYTES, MAX_TEXT_BYTES, Part, prefix, size
from capsa.notes.reader.decisions import (
    DECISION_HEADING,
    DecisionRecord,
    is_retired_heading,
    take_record,
)
from capsa.notes.reader.front_matter import (
    AGENT_FILE,
    GLOB_KEYS,
    MARKDOWN,
    RULE_FILE,
    take_front_matter,
    take_globs,
    without_braces,
)
from capsa.notes.reader.leads import (
    GOVERNED,
    INCLUDE,
    INTRODUCTION_BYTES,
    NOT_A_STATEMENT,
    STRUCK,
    ItemContext,
    Label,
    afterword,
    antecedent,
    chained,
    close_labels,
    continues,
    earlier_prose,
    fenced,
    label_style,
    narrows,
    notice_in,
    stands_alone,
)

Kind = Literal["rule", "decision", "fact"]

# More labels in a row than this are a list of names, and no nesting.
_MAX_LABELS = 3
_UNTITLED = re.compile(
    rf"{AGENT_FILE.pattern}|copilot-instructions\.md|(?:readme|index|notes?|rules)\b[.\w]*|\..*",
    re.I,
)
_CODE_SPAN = re.compile(r"`[^`]*+`")
_LINK = re.compile(r"(?:\]\(|^\[[^\]]++\]: )(?:<([^<>]++)>|([^\s()]++))")


@dataclass(frozen=True)
class NoteItem:
    context: tuple[str, ...]
    statement: str
    # The context as one opening, then the statement.
    text: str
    fingerprint: str
    line: int
    section: str
    kind: Kind


@dataclass
class Note:
    items: list[NoteItem] = field(default_factory=list)
    skipped: Skipped = field(default_factory=list)
    # Statements that cannot become facts, each by its line.
    refused: list[tuple[int, Code, str]] = field(default_factory=list)
    # Paths from the repository's root, which need not exist.
    includes: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    applies_to: tuple[str, ...] = ()
    date: datetime.date | None = None
    is_retired: bool = False


def read_note(path: str, content: str, *, inherited: tuple[str, ...] = ()) -> Note:
    """`path` is from the repository's root. `inherited` globs serve where the note has none."""
    content = UNSTORABLE.sub("\ufffd", content.removeprefix("\ufeff"))
    lines = content.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    name = PurePosixPath(path)
    settings = take_front_matter(lines)
    has_trigger = any(key in settings and settings[key].text for key in GLOB_KEYS)
    globs = take_globs(path, settings) or inherited
    note = Note(applies_to=without_braces(globs))
    layout: Layout = "markdown" if name.suffix.lower() in MARKDOWN else "plain"
    blocks = parse(lines, "rules" if name.suffix == ".mdc" else layout, note.skipped)

    dated = DecisionRecord(written_date=settings["date"].text if "date" in settings else "")
    record = take_record(path, settings, blocks, note.skipped)
    note.date, note.is_retired = (record or dated).date, bool(record and record.is_retired)

    headings = [block for block in blocks if block.type == "heading"]
    for heading in headings:
        # The name of an agents' file says nothing, and changes when the file is renamed.
        if AGENT_FILE.fullmatch(heading.text.strip("`*")):
            heading.text = ""
    opens_with_title = bool(headings and headings[0].level == 1 and headings[0].text)
    has_one_title = opens_with_title and [heading.level for heading in headings].count(1) == 1
    described = settings.get("description")
    if (
        described
        and has_one_title
        and has_trigger
        and not cues.BAN_OR_CONDITION.search(described.text)
    ):
        # Globs say when the rules apply and the title names them, so this only sums them up.
        summary = Block("paragraph", described.line, settings.pop("description").text)
        place = blocks.index(headings[0]) + 1
        blocks[place:place] = [summary, Block("gap", described.line)]
    titles = [settings.pop(key).text for key in ("title", "description") if key in settings]
    titles = [title for title in titles if title]
    if not (titles or opens_with_title or _UNTITLED.fullmatch(name.name)):
        titles = [collapse(re.sub("[-_]", " ", name.name.removesuffix(name.suffix)))]
    if opens_with_title:
        titles = [title for title in titles if title != headings[0].text]
    if record and (label := record.label):
        if has_one_title and headings[0] is blocks[0]:
            titles.append(headings[0].text)
            headings[0].text = ""
        titles[-1:] = [f"{''.join(titles[-1:])} ({label})".strip()]
    if globs:
        titles.insert(0, _title_of(globs))
    note.skipped += [(entry.line, f"the setting `{key}`") for key, entry in settings.items()]

    reader = _Reader(note, path, record, any(DECISION_HEADING.fullmatch(h.text) for h in headings))
    context = reader.root.under(*(Part(title, is_heading=True) for title in titles))
    reader.sections(blocks, context)
    note.includes, note.links = list(dict.fromkeys(note.includes)), list(dict.fromkeys(note.links))
    note.skipped = sorted(set(note.skipped))
    return note


def folder_title(path: str) -> str:
    """How the items of a note begin when its folder decides where they apply."""
    return _title_of(globs) if (globs := take_globs(path, {})) else ""


def _title_of(globs: tuple[str, ...]) -> str:
    return "In " + ", ".join(glob.removeprefix("**/").removesuffix("**") for glob in globs)


class _Reader:
    def __init__(
        self, note: Note, path: str, record: DecisionRecord | None, has_outcome: bool
    ) -> None:
        self.note, self.path, self.record, self.has_outcome = note, path, record, has_outcome
        name = posixpath.basename(path)
        self.instructs = bool(
            AGENT_FILE.fullmatch(name) or RULE_FILE.fullmatch(path) or name.endswith(".mdc")
        )
        status = record.status.casefold() if record else ""
        self.root = ItemContext((), sha256(repr((sorted(note.applies_to), status))))
        self.section = ""
        self.seen_sections: Counter[str] = Counter()

    def sections(
        self, blocks: Sequence[Block], outer: ItemContext, number: str | None = None
    ) -> None:
        """Read `blocks` heading by heading. In a list item, `number` is its number, or empty."""
        starts = [n for n, block in enumerate(blocks) if block.type == "heading"]
        if not starts:
            self.run(blocks, outer, number)
            return
        enclosing = self.section
        introduction = self.introduction(blocks[: starts[0]], 0)
        if number is not None and blocks[0].type == "paragraph":
            introduction = [Part(blocks[0].text)]
        elif starts[0] and not introduction:
            introduction = list(filter(None, [notice_in(blocks[0])]))
        self.run(blocks[: starts[0]], outer, number)
        path = [(0, outer.under(*introduction), enclosing)]
        for start, end in zip(starts, [*starts[1:], len(blocks)], strict=True):
            heading, body = blocks[start], blocks[start + 1 : end]
            while path[-1][0] >= heading.level:
                path.pop()
            _, above, section = path[-1]
            name = " > ".join(filter(None, (section, heading.text[:LONG_PART_BYTES])))
            self.seen_sections[name] += 1
            repeat = self.seen_sections[name] if heading.text else 1
            self.section = name if repeat == 1 else f"{name} ({repeat})"
            has_subsections = end < len(blocks) and blocks[end].level > heading.level
            is_empty = not has_subsections and all(block.type in ("gap", "hr") for block in body)
            # A sentence with nothing under it is a rule that was written as a heading.
            is_sentence = (
                len(heading.text.split()) > 2 or size(heading.text) > len(heading.text) > 4
            )
            if (is_empty and is_sentence) or size(heading.text) > LONG_PART_BYTES:
                self.emit(heading, above)
            elif is_empty and heading.text:
                self.note.skipped.append((heading.line, "a heading with nothing under it"))
            context = above.under(Part(heading.text, is_heading=True))
            if len(body) + has_subsections > 1 and (notice := notice_in(body[0])):
                self.run(body[:1], context)
                context, body = context.under(notice), body[1:]
            leads = self.introduction(body, heading.level) if has_subsections else []
            is_label = (
                leads and ending(leads[0].text) in COLONS and size(leads[0].text) <= LONG_PART_BYTES
            )
            self.run(body[:-1] if is_label else body, context)
            path.append((heading.level, context.under(*leads), self.section))
        self.section = enclosing

    def introduction(self, body: Sequence[Block], level: int) -> list[Part]:
        """The paragraph that leads the subsections after `body`, if there is one."""
        if not body or body[-1].type != "paragraph":
            return []
        text = body[-1].text
        is_brief = level > 1 and len(body) == 1 and size(text) <= INTRODUCTION_BYTES // 2
        is_guard = size(text) <= INTRODUCTION_BYTES and (
            cues.CONDITION.match(text) or (cues.BAN.search(text) and cues.POINTS_BACK.search(text))
        )
        is_lead = is_brief or is_guard or ending(text) in COLONS or cues.POINTS_AHEAD.search(text)
        return [Part(text)] if is_lead else []

    def run(self, blocks: Sequence[Block], base: ItemContext, number: str | None = None) -> None:
        """Read blocks that have no heading among them, or the blocks of one list item."""
        blocks = self.statements(blocks)
        styles = [label_style(*pair) for pair in zip_longest(blocks, blocks[1:])] + [None]
        labels: list[Label] = []
        # The paragraphs since the last label, list or code, and the context that they give.
        prose: list[Part] = []
        led: ItemContext | None = None
        previous: Block | None = None
        was_label = is_joined = False
        for index, (block, following) in enumerate(zip_longest(blocks, blocks[1:])):
            if block.type in ("hr", "gap"):
                # A line under a label only underlines it.
                if not was_label:
                    labels, prose, led, previous = [], [], None, None
                continue
            if block.type != "paragraph":
                context = led or (labels[-1].context if labels else base)
                if not is_joined:
                    self.container(block, context.under(*afterword(blocks[index + 1 : index + 3])))
                previous, prose, was_label, is_joined = block, [], False, False
                continue

            opens_item = number is not None and index == 0
            part = Part(block.text, number=number if number and opens_item else "")
            style = None if opens_item else styles[index]
            if style == "title" and following.type == "paragraph" and not block.text.isupper():
                is_announced = labels and labels[-1].style == "colon" and (was_label or prose)
                style = None if block.is_adjacent or is_announced else style
            if was_label and styles[index + 1] and len(labels) >= _MAX_LABELS:
                style = None
            if not was_label:
                close_labels(labels, block, style, previous, opens_group=bool(styles[index + 1]))
            elif style:
                labels[-1].is_group = True
            own = context = outer = labels[-1].context if labels else base
            if not was_label and previous and continues(block.text, led):
                own = context = outer.under(*antecedent(previous, led, outer))
            elif prose and not style and labels and labels[-1].style == "colon":
                # The label may have meant the first paragraph alone, so that one is shown too.
                is_shown = not block.is_adjacent and len(prose[0].text) <= LONG_PART_BYTES
                own = context = outer.under(prose[0]) if is_shown else outer
            leads = following is not None and following.type in GOVERNED
            if leads and context is outer:
                context = outer.under(*earlier_prose(prose, part))
            led = context.under(part) if leads else None
            if following and following.type == "code" and style not in ("bold", "title"):
                joined = f"{prefix(context.short)}{part.shown}\n{fenced(following)}"
                is_joined = (
                    size(joined) <= MAX_TEXT_BYTES - 8 and size(block.text) <= 2 * LONG_PART_BYTES
                )
            if is_joined:
                after = context.under(*afterword(blocks[index + 2 : index + 4]))
                self.emit(block, after, part.number, code=following)
            elif stands_alone(block, following, style, opens_item):
                self.emit(block, own, part.number)
            # A section's opening sentence governs each of the labelled groups after it.
            opens_groups = index == 0 and not style and styles[1] in ("colon", "bold")
            if opens_item or (opens_groups and size(block.text) <= INTRODUCTION_BYTES):
                base, previous = base.under(part), None
            elif style:
                labels.append(Label(style, context.under(part), following.is_adjacent))
                prose, previous = [], block
            else:
                prose.append(part)
                previous = block
            was_label = bool(style)

    def container(self, block: Block, context: ItemContext) -> None:
        if block.type == "list":
            self.list_items(block.children, context)
        elif block.type == "table":
            for row in block.children:
                if self.says_something(row):
                    self.emit(row, context)
        elif block.type == "code":
            self.emit(block, context)
        elif block.text.startswith("<details"):
            # Its summary governs the rest, as the opening of a list item does.
            self.sections(block.children, context, "")
        else:
            self.sections(block.children, context.under(Part(block.text)))

    def list_items(self, items: list[Block], outer: ItemContext) -> None:
        context, previous = outer, ""
        rules: list[Block] = []
        for item in items:
            if rules and any(map(narrows, item.children[:1])):
                rules[-1].children += item.children
            else:
                rules.append(item)
        for item in rules:
            first = item.children[0] if item.children else item
            text = first.text if first.type == "paragraph" else ""
            is_ban = BOLD.fullmatch(text) and len(text.split()) < 3 and cues.BAN.search(text)
            is_label = ending(text) in COLONS or bool(is_ban)
            if is_label and len(item.children) == 1 and item is not rules[-1]:
                # A bullet that announces the bullets beside it.
                context, previous = outer.under(Part(text)), ""
                if size(text) <= LONG_PART_BYTES and self.says_something(first):
                    continue
            own = outer if is_label else context
            if previous and cues.CONTINUES.match(text):
                own = own.under(Part(previous))
            self.sections(item.children, own, f"{item.info}. " if item.info else "")
            previous = text if size(text) <= 2 * LONG_PART_BYTES else ""

    def statements(self, blocks: Sequence[Block]) -> list[Block]:
        kept: list[Block] = []
        for block, following in zip_longest(blocks, blocks[1:]):
            leads = following is not None and following.type in ("list", "table", "code")
            rule = kept[-1].text if kept and kept[-1].type == "paragraph" else ""
            if leads and block.type == "hr" and rule:
                continue
            is_quote = leads and block.type == "blockquote"
            if is_quote and {inner.type for inner in block.children} == {"paragraph"}:
                # A quoted warning leads what follows it, as a paragraph does.
                kept += filter(self.says_something, block.children)
            elif rule and size(rule) < MAX_TEXT_BYTES and narrows(block):
                # A rule and its exception are one statement.
                stop = "" if ending(rule) in SENTENCE_ENDS + COLONS else "."
                kept[-1] = Block("paragraph", kept[-1].line, f"{rule}{stop} {block.text}")
            elif (leads and STRUCK.fullmatch(block.text)) or self.says_something(block):
                kept.append(block)
            elif ending(rule) in COLONS and following and following.type == "paragraph":
                # The label was for this include or picture, not for the next paragraph.
                kept.append(Block("gap", block.line))
        return kept

    def says_something(self, block: Block) -> bool:
        """Note the files that `block` names, and report it if that is all."""
        if block.type not in ("paragraph", "tr", "code"):
            return True
        text = block.text
        if not text.strip():
            return False
        if block.type == "code":
            return True
        reason = None
        if "@" in text:
            is_include = all(map(INCLUDE.fullmatch, text.split()))
            for found in INCLUDE.finditer(_CODE_SPAN.sub("", text)):
                if is_include or "." in found[1] or found[1].isupper():
                    self.refer(self.note.includes, block, found, found[1])
            reason = "an include" if is_include else None
        if "](" in text or "]: " in text:
            for found in _LINK.finditer(_CODE_SPAN.sub("", text)):
                target = unquote(re.split("[#?]", found[1] or found[2])[0])
                if target and ":" not in target and not target.startswith("//"):
                    self.refer(self.note.links, block, found, target)
        if not reason and not text[0].isalnum():
            reason = next(
                (why for why, form in NOT_A_STATEMENT.items() if form.fullmatch(text)), None
            )
        if reason:
            self.note.skipped.append((block.line, reason))
        return not reason

    def refer(self, paths: list[str], block: Block, found: re.Match[str], target: str) -> None:
        before = found.string[max(found.start() - 120, 0) : found.start()]
        is_link = paths is self.note.links
        may_be_note = not is_link or target.lower().endswith(MARKDOWN)
        if may_be_note and cues.BAN.search(re.split(r"[.;,—] |。", before)[-1]):
            self.note.skipped.append(
                (block.line, f"{target} is named in a ban, so is not followed")
            )
            return
        folder = "" if is_link and target.startswith("/") else posixpath.dirname(self.path)
        path = posixpath.normpath(posixpath.join(folder, target.lstrip("/") if is_link else target))
        if path.split("/")[0] not in ("..", "") and not target.startswith("~"):
            paths.append(path)
        elif not is_link:
            self.note.skipped.append((block.line, f"{target} is outside the repository"))

    def emit(
        self, block: Block, context: ItemContext, number: str = "", code: Block | None = None
    ) -> None:
        headings = [part.text for part in context.short if part.is_heading]
        if self.record and not self.note.is_retired and any(map(is_retired_heading, headings)):
            self.note.skipped.append((block.line, "part of a decision that no longer holds"))
            return
        is_code = block.type == "code"
        body = fenced(block) if is_code else block.text + (f"\n{fenced(code)}" if code else "")
        statement = number + body
        parts = fitting.fitted(context.parts, context.short, statement)
        if parts is None:
            problem = "what governs it is too long; shorten its lead."
            self.note.refused.append((block.line, Code.INVALID_FILE, problem))
            return
        room = MAX_TEXT_BYTES - size(prefix(parts))
        pieces = [("", statement)]
        if size(statement) > room:
            try:
                # A secret must be seen whole: its second half looks like nothing.
                refuse_secrets(body)
            except FieldError as error:
                self.note.refused.append((block.line, error.code, f"text {error}"))
                return
            if is_code:
                spare = size(body) - size(block.text.strip("\n")) + 2
                runs = fitting.split_code(block.text.strip("\n"), max(room - spare, 64))
                pieces = [(above, fenced(block, run)) for above, run in runs if run.strip()]
            else:
                pieces = list(fitting.split_prose(statement, room))
        whole = chained(context.digest, body)
        kind = self.kind(block, context, headings)
        for index, (reminder, piece) in enumerate(pieces):
            own = [*parts, Part(reminder)] if reminder else parts
            self.note.items.append(
                NoteItem(
                    context=tuple(part.shown for part in own),
                    statement=piece,
                    text=prefix(own, is_code=is_code) + piece,
                    fingerprint=chained(whole, str(index)) if index else whole,
                    line=block.line,
                    section=self.section,
                    kind=kind,
                )
            )

    def kind(self, block: Block, context: ItemContext, headings: list[str]) -> Kind:
        if self.record:
            decides = not self.has_outcome or any(map(DECISION_HEADING.fullmatch, headings))
            return "decision" if decides else "fact"
        is_prose = block.type in ("paragraph", "heading")
        if self.instructs and is_prose and not cues.DESCRIBES.match(block.text):
            return "rule"
        obliges = context.obliges or (block.type != "code" and cues.OBLIGES.search(block.text))
        return "rule" if obliges else "fact"
