"""The structure of a note's body: Markdown as people write it, as a tree of blocks."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from capsa.core.errors import CapsaError, Code
from capsa.core.text import collapse

MAX_NESTING = 60
SENTENCE_ENDS = tuple(".!?。！？؟।")
COLONS = (":", "：")
BOLD = re.compile(r"\W{0,3}?(\*\*|__)(?:(?!\1).)+\1[:：]?")

Skipped = list[tuple[int, str]]
# Whether each line of a paragraph is a rule: never, if none is punctuated, or unless it is wrapped.
Layout = Literal["markdown", "rules", "plain"]

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d+[.)]) ++)?(`{3,}+(?!.*`)|~{3,}+)")
_COMMENT_OR_CODE = re.compile(r"``.{1,200}?``|`[^`]*+`|<!--")
_OWN_MARKER = re.compile(r"\s*<!-- capsa:[\w:-]*?(begin|end)\b")
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s")
_OTHER_BULLET = re.compile(r"^(\s*)(?:[•◦▪●]\s*|・)")
_OPENING_TAG = re.compile(r"\s*<([^\W\d][\w:-]*+)(?:\s[^<>]*+)?(?<!/)>")
_CLOSING_TAG = re.compile(r"</([^\W\d][\w:-]*+)[^<>]*+>\s*$")
_LAYOUT_TAG = re.compile(
    r"</?(?:a|br|center|div|hr|img|p|picture|source|span|summary)(?:\s[^<>]*+)?/?>", re.I
)
_ADMONITION = re.compile(r"^(?:!!!|\?\?\?\+?) (?=[a-z])")
_OPENS_BRACKET = re.compile(r"(?:[{\[]|[a-z].*[=:)] ?[{\[]) *")
_SOURCE_LINE = re.compile(
    r"(?:async )?(?:def|function|func) \w+\(|class \w+[(:]|from [\w.]+ import \w|import [\w.]+$"
    r"|try:$|(?:(?:const|let|var) )?[A-Za-z_][\w.]*+ ++= [^`]|@[\w.]++\(|[├└]─"
)
_ENDS_SOURCE = re.compile(r"##|[-*+] |\d+\. |<|\s*(?:```|~~~)|[A-Z*].*[:*]$")
_COMMENTED_TITLE = re.compile(r"// ([A-Z].{0,60}[^.!?:])")
_LONGEST_NAME = 400
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_CJK_BREAK = re.compile("(?<=[\u3000-\u9fff\uff00-\uffef])\n(?=[\u3000-\u9fff\uff00-\uffef])")
_WRAPPED_WIDTH = 40
_TYPES = {"bullet_list": "list", "ordered_list": "list", "fence": "code", "code_block": "code"}


@dataclass(slots=True)
class Block:
    # heading, paragraph, code, list, list_item, table, tr, blockquote, tag, hr, or a gap,
    # which ends the reach of a label
    type: str
    line: int
    text: str = ""
    level: int = 0
    # A step's number, or the language of code.
    info: str = ""
    # Whether no blank line parts this paragraph from the one before.
    is_adjacent: bool = False
    children: list["Block"] = field(default_factory=list)

    def walk(self) -> Iterator["Block"]:
        yield self
        for child in self.children:
            yield from child.walk()


def ending(text: str) -> str:
    return text.rstrip("*_\"'”’)） ")[-1:]


def parse(lines: list[str], layout: Layout, skipped: Skipped) -> list[Block]:
    source = _Source(lines, layout, skipped)
    root = Block("root", 0)
    path = [root]
    tokens = _PARSER.parse("\n".join(source.lines) + "\n", {"tags": source.tags})
    for token in tokens:
        name = token.type.removesuffix("_open").removesuffix("_close")
        if name in ("inline", "th", "td", "thead", "tbody"):
            if name == "inline" and path[-1].type != "tr":
                path[-1].text = token.content
        elif token.nesting < 0:
            block = path.pop()
            if block.type == "paragraph":
                is_top = path[-1].type in ("root", "tag")
                path[-1].children[-1:] = _paragraphs(block, layout if is_top else "markdown")
            elif block.type == "heading":
                block.text = collapse(block.text)
            elif block.type == "table":
                _name_cells(block)
            elif block.type == "list":
                _number_steps(block.children)
        else:
            index = token.map[0] if token.map else 0
            block = Block(_TYPES.get(name, name), source.numbers[index], token.content)
            if token.level >= MAX_NESTING:
                raise CapsaError(
                    Code.INVALID_FILE, f"line {block.line} is nested too deeply; flatten it."
                )
            block.info = token.info.strip()
            if name == "heading":
                block.level = int(token.tag[1])
            elif name == "tr":
                block.text = source.lines[index]
            path[-1].children.append(block)
            if token.nesting:
                path.append(block)
    for block in [root, *(inner for inner in root.walk() if inner.type == "tag")]:
        block.children = _nested(block.children)
    return root.children


def _nested(blocks: list[Block]) -> list[Block]:
    """Move into a list's last item what it introduces, though the writer did not indent that."""
    kept: list[Block] = []
    for block in blocks:
        item = kept[-1].children[-1] if kept and kept[-1].type == "list" else None
        if item and item.children and block.type not in ("heading", "hr"):
            last = item.children[-1]
            is_detail = block.type == "list" and item.info and not block.children[0].info
            is_announced = _announces(last)
            if is_announced or is_detail or (block.type == "code" and last.type != "list"):
                item.children.append(block)
                continue
            is_alone = item.info and len(kept[-1].children) == len(item.children) == 1
            is_title = last.type == "paragraph" and ending(last.text) not in SENTENCE_ENDS
            is_led = len(kept) > 1 and _announces(kept[-2])
            if is_alone and is_title and not is_led and block.type == "paragraph":
                # A lone numbered line above prose is the heading of that prose.
                kept[-1] = Block("heading", last.line, last.text, level=7)
        kept.append(block)
    return kept


def _announces(block: Block) -> bool:
    return block.type == "paragraph" and ending(block.text) in COLONS


class _Source:
    """The lines to parse, without comments, and with each one's number in the file."""

    def __init__(self, lines: list[str], layout: Layout, skipped: Skipped) -> None:
        self.lines: list[str] = []
        self.numbers: list[int] = []
        # The line that closes each wrapping tag, by the line that opens it.
        self.tags: dict[int, int] = {}
        self._open: dict[str, list[int]] = {}
        self._file, self._layout, self._skipped = lines, layout, skipped
        self._in_list = self._in_subsection = False
        # Where the text of the latest list item starts, while its lines go on.
        self._item_indent = 0
        self._comment_ends = [n for n, line in enumerate(lines) if "-->" in line]
        self._own_markers = [n for n in self._comment_ends if _OWN_MARKER.match(lines[n])]
        self._closed = {m[1] for line in lines if "</" in line and (m := _CLOSING_TAG.search(line))}
        self._closed.add("details")
        index = 0
        while index < len(lines):
            index = self._code(index) or self._own_section(index) or self._prose(index)

    def _add(self, index: int, *lines: str) -> None:
        self.lines += lines
        self.numbers += [index + 1] * len(lines)

    def _code(self, start: int) -> int | None:
        lines = self._file
        if fence := _FENCE.match(lines[start]):
            end = start + 1
            while end < len(lines):
                bare = lines[end].strip(" \t>")
                end += 1
                if bare.startswith(fence[1]) and not bare.strip(fence[1][0]):
                    break
            # Markdown would unwrap a fence that is indented too far, as more of the item's text.
            excess = _indent(lines[start]) - self._item_indent
            excess = excess if self._in_list and excess >= 4 else 0
            for index in range(start, end):
                self._add(index, lines[index][min(excess, _indent(lines[index])) :])
        elif not self._in_list and (end := self._unfenced_end(start)):
            self._add(start, "~" * 9, *lines[start:end], "~" * 9)
        else:
            return None
        self._in_list = False
        return end

    def _unfenced_end(self, start: int) -> int:
        """Where bare JSON or source ends, which rule files often hold; 0 if none starts here."""
        lines, end = self._file, start
        if _OPENS_BRACKET.fullmatch(lines[start]):
            end += 1
            while end < len(lines) and lines[end][:1] in ("", " ", "\t"):
                end += 1
            return end + 1 if end < len(lines) and lines[end].startswith(("}", "]")) else 0
        if start and lines[start - 1].strip() and ending(lines[start - 1]) not in COLONS:
            return 0
        # Under a subheading, `# text` above source is its comment, and no new title.
        while (
            self._in_subsection and end < min(start + 4, len(lines) - 1) and lines[end][:2] == "# "
        ):
            end += 1
        is_tree = (
            end + 1 < len(lines) and lines[end].endswith("/") and lines[end + 1][:1] in ("├", "└")
        )
        if not (is_tree or end > start + 1 or _SOURCE_LINE.match(lines[end])):
            return 0
        end = max(end, start + 1)
        while end < len(lines) and not _ENDS_SOURCE.match(lines[end]):
            after = "".join(lines[end + 1 : end + 2])
            goes_on = after.startswith(("  ", "\t")) or _SOURCE_LINE.match(after)
            if not (lines[end].strip() or goes_on):
                break
            end += 1
        return end

    def _own_section(self, start: int) -> int | None:
        """What Capsa itself writes into a file of instructions is not the user's memory."""
        marker = _OWN_MARKER.match(self._file[start])
        place = bisect(self._own_markers, start) if marker and marker[1] == "begin" else None
        if place is not None and place < len(self._own_markers):
            end = self._own_markers[place]
            if (closing := _OWN_MARKER.match(self._file[end])) and closing[1] == "end":
                self._skipped.append((start + 1, "a section that Capsa writes"))
                self._add(start, "", "***", "")
                return end + 1
        return None

    def _prose(self, start: int) -> int:
        line, end = self._file[start], start
        if "<!--" in line:
            line, end = self._uncommented(start)
        # An admonition governs what it wraps, as `<details>` does, or indents, as a bullet does.
        line = _ADMONITION.sub("+ ", line)
        if line.startswith(":::"):
            line = f"<details>{name}:" if (name := line.strip(": ")) else "</details>"
        # Pasted lists often have a no-break space after the bullet, or as their indent.
        if not line.isascii():
            line = _OTHER_BULLET.sub(r"\1- ", line.replace("\xa0", " "))
        if self._layout != "markdown" and (title := _COMMENTED_TITLE.fullmatch(line.rstrip())):
            # Rule files that are written like source have comments for headings.
            beside = self._file[max(start - 1, 0) : start] + self._file[start + 1 : start + 2]
            if not any(other.startswith("//") for other in beside):
                line = f"## {title[1]}"
        self._in_subsection |= line.startswith("## ")
        if bullet := _BULLET.match(line):
            self._in_list, self._item_indent = True, bullet.end()
        elif self._in_list and line.count("|") > 1 and _indent(line) < self._item_indent:
            # A table that the item above introduces.
            self._add(start, "")
            self._in_list = False
        elif not line.strip():
            self._in_list = False
        elif self._in_list and not line[0].isspace() and not line[0].islower():
            # Markdown would add this line to the item above, though it leads the items below.
            is_label = ending(line) in COLONS or BOLD.fullmatch(line.rstrip())
            if is_label or self._layout == "plain":
                self._add(start, "")
                self._in_list = False
        if "<" in line:
            self._tagged(start, line)
        else:
            self._add(start, line)
        return end + 1

    def _uncommented(self, index: int) -> tuple[str, int]:
        line, position, kept = self._file[index], 0, ""
        while found := _COMMENT_OR_CODE.search(line, position):
            if found[0] != "<!--":
                kept += line[position : found.end()]
                position = found.end()
                continue
            kept += line[position : found.start()]
            position, opened = found.start(), index
            if (close := line.find("-->", position + 2)) < 0:
                place = bisect(self._comment_ends, index)
                if place == len(self._comment_ends):
                    if kept.strip():
                        break
                    self._skipped.append((index + 1, "a comment that is never closed"))
                    return "", len(self._file)
                index = self._comment_ends[place]
                line = self._file[index]
                close = line.find("-->")
            self._skipped.append((opened + 1, "a comment"))
            position = close + 3
        return kept + line[position:], index

    def _tagged(self, index: int, line: str) -> None:
        """Give a tag that wraps other lines a line of its own, and pair it with its closing tag."""
        if _LAYOUT_TAG.match(line.lstrip()) or "</summary>" in line:
            # A summary is the label of what it folds away.
            line = _LAYOUT_TAG.sub("", line.replace("</summary>", ":"))
            if not line.strip():
                self._skipped.append((index + 1, "only markup"))
        indent = line[: min(_indent(line), MAX_NESTING)]
        for _ in range(MAX_NESTING):
            tag = _OPENING_TAG.match(line)
            if not tag or tag[1] not in self._closed or f"</{tag[1]}>" in line:
                break
            self._open.setdefault(tag[1], []).append(len(self.lines))
            self._add(index, indent + tag[0].strip())
            line = indent + line[tag.end() :].lstrip()
        tag = _CLOSING_TAG.search(line)
        if tag and self._open.get(tag[1]) and f"<{tag[1]}" not in line:
            self._add(index, line[: tag.start()])
            self.tags[self._open[tag[1]].pop()] = len(self.lines)
            self._in_list, line = False, ""
        self._add(index, line)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _tag_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    close: int = state.env["tags"].get(start, end)
    if close >= end:
        return False
    if not silent:
        token = state.push("tag_open", "", 1)
        token.map = [start, close]
        token.content = collapse(state.src[state.bMarks[start] : state.eMarks[start]])
        outer = state.blkIndent, state.lineMax
        indents = (state.sCount[n] for n in range(start + 1, close) if not state.isEmpty(n))
        state.blkIndent, state.lineMax = min(indents, default=0), close
        state.md.block.tokenize(state, start + 1, close)
        state.blkIndent, state.lineMax = outer
        state.push("tag_close", "", -1)
        state.line = close + 1
    return True


# Items keep their inline markup as written, and a link's definition is left to the reader.
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_NESTING + 2})
_PARSER.enable("table").disable(["inline", "text_join", "reference"])
_PARSER.block.ruler.before("table", "tag", _tag_rule, {"alt": ["paragraph", "blockquote"]})


def _paragraphs(block: Block, layout: Layout) -> list[Block]:
    lines = block.text.split("\n")
    is_prose = ending(lines[-1]) in SENTENCE_ENDS
    if layout == "rules" and not is_prose and all(line[:1].isupper() for line in lines):
        layout = "plain"
    starts = [0]
    for index, (before, line) in enumerate(pairwise(lines), 1):
        if layout == "plain":
            is_open = len(before) >= _WRAPPED_WIDTH and ending(before) not in SENTENCE_ENDS + COLONS
            goes_on = is_prose or (line[:1].islower() and lines[0][:1].isupper())
            is_new = not (before.endswith(",") or line[:1].isspace() or (is_open and goes_on))
        else:
            is_new = all(
                text.startswith("@") and " " not in text.strip() for text in (before, line)
            )
        if is_new:
            starts.append(index)
    return [
        Block("paragraph", block.line + start, _unwrapped(lines[start:end]), is_adjacent=start > 0)
        for start, end in pairwise([*starts, len(lines)])
    ]


def _unwrapped(lines: list[str]) -> str:
    text = "\n".join(map(str.strip, lines))
    # Chinese and Japanese are wrapped anywhere, with no space to stand for.
    return collapse(text if text.isascii() else _CJK_BREAK.sub("", text))


def _name_cells(table: Block) -> None:
    """Rows are cut from their lines, since the parser drops cells that have no header."""
    names, *rows = (
        [
            collapse(cell).replace("\\|", "|")
            for cell in _CELL_BORDER.split(row.text.strip(" \t>").removeprefix("|"))
        ]
        for row in table.children
    )
    header = table.children.pop(0)
    body = list(table.children)
    # Every row repeats the names, so a header that is too long for that is an item of its own.
    if not rows or max(map(len, names)) > _LONGEST_NAME:
        header.text = "; ".join(filter(None, names))
        table.children.insert(0, header)
        names = [name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME) for name in names]
    for row, cells in zip(body, rows, strict=True):
        row.text = "; ".join(
            f"{names[n]}: {cell}" if n < len(names) and names[n] else cell
            for n, cell in enumerate(cells)
            if cell
        )


def _number_steps(items: list[Block]) -> None:
    """A list that is written 1. 1. 1. counts up."""
    if len(items) > 1 and items[0].info and items[0].info == items[1].info:
        for number, item in enumerate(items, int(items[0].info)):
            item.info = str(number)
