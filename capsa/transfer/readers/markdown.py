"""Markdown notes: one fact per item, paragraph, table row or code block, led by its context."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from capsa.core.text import collapse
from capsa.retrieval.text.passages import pack_sentences
from capsa.transfer.items import MAX_CONTEXT_BYTES, Item, Reading, invalid, statements

MAX_NESTING = 60
_LEAD_BYTES = 240
_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(\s*[\w-]+:.*?)\n(?:---|\.\.\.)[ \t]*(?=\n|\Z)", re.S)
# Cursor, Claude Code and Copilot each have a key for the files that a rule applies to.
_FILE_KEYS = ("globs", "paths", "applyto")
_SENTENCE_ENDS = ".!?。！？؟"
_POINTS_AHEAD = re.compile(r"\b(?:following|follows|these|below)\b", re.I)
_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|^[ \t]*(?:</?[A-Za-z][^<>]*>[ \t]*)+$", re.S | re.M)
# What Capsa itself writes into a file of instructions is not the user's memory.
_OWN_SECTION = re.compile(
    r"^<!-- capsa:[\w:-]*begin\b(?:(?!\n<!-- capsa:).)*+\n<!-- capsa:[\w:-]*end\b[^\n]*",
    re.S | re.M,
)
_PICTURES = re.compile(r"(?:\[?!\[[^\]]*+\]\([^)]*+\)(?:\]\([^)]*+\))?\s*+)++")
_INCLUDE = re.compile(r"@\S+\.\w+")
_LISTS = ("bullet_list", "ordered_list")
_CODE = ("fence", "code_block")


def read_markdown(text: str, name: str) -> Reading:
    # Pasted lists often have a no-break space after the bullet, or as their indent.
    text = text.replace("\xa0", " ")
    settings: dict[str, str] = {}
    if frontmatter := _FRONTMATTER.match(text):
        settings = _settings(frontmatter[1])
        text = _line_ends(frontmatter) + text[frontmatter.end() :]
    lines = _OWN_SECTION.sub(_line_ends, text).split("\n")
    text = "\n".join(lines)
    blocks = _parse(text, html=True)
    markup = [node.map for block in blocks for node in block.walk() if node.type == "html_block"]
    if markup:
        # Tags such as <rules> wrap ordinary Markdown, which a parser would take for HTML.
        for start, end in filter(None, markup):
            bare = _MARKUP.sub(_line_ends, "\n".join(lines[start:end]))
            lines[start:end] = bare.split("\n")
        blocks = _parse("\n".join(lines), html=False)
    files = next((settings[key] for key in _FILE_KEYS if settings.get(key)), "")
    always_applies = settings.get("alwaysapply", "").lower() == "true"
    walker = _Walker(
        lines=lines,
        applies_to="" if always_applies else files[-MAX_CONTEXT_BYTES:],
        fallback=_shortened(settings.get("description", "")),
        has_title=sum(block.type == "heading" and block.tag == "h1" for block in blocks) == 1,
        file_name=name,
    )
    return Reading("Markdown", list(walker.items(blocks, ())), is_notes=True)


def _line_ends(match: re.Match[str]) -> str:
    """What stands in for text that is left out, so that later lines keep their numbers."""
    return "\n" * match[0].count("\n")


def _parse(text: str, *, html: bool) -> list[SyntaxTreeNode]:
    parser = MarkdownIt("commonmark", {"html": html, "maxNesting": MAX_NESTING + 2})
    # Facts keep their inline markup as written.
    tokens = parser.enable("table").disable("inline").parse(text)
    for token in tokens:
        if token.level >= MAX_NESTING and token.map:
            raise invalid(f"line {token.map[0] + 1} is nested too deeply; flatten it.")
    return SyntaxTreeNode(tokens).children


def _settings(frontmatter: str) -> dict[str, str]:
    """Cursor's frontmatter is not YAML: `globs: *.py` is usual there, and an error in YAML."""
    settings = {}
    for entry in re.split(r"\n(?=[\w-]+:)", frontmatter.strip()):
        key, _, value = entry.partition(":")
        parts = re.split(r"\n[ \t]*- ", value.lstrip(" >|"))
        values = (collapse(part).strip("[]").replace('"', "").strip("'") for part in parts)
        settings[key.lower()] = ", ".join(filter(None, values))
    return settings


@dataclass
class _Walker:
    lines: list[str]
    applies_to: str
    # The context where no heading gives one.
    fallback: str
    # A lone first-level heading names the document, and adds nothing to the headings under it.
    has_title: bool
    file_name: str
    headings: dict[str, str] = field(default_factory=dict)

    def items(self, blocks: Sequence[SyntaxTreeNode], leads: tuple[str, ...]) -> Iterator[Item]:
        """`leads` are the lines that introduce `blocks`, without which a rule can invert."""
        inner = leads
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            if block.type == "heading":
                yield from self._heading(block, following)
            elif block.type == "paragraph":
                text = _inline(block)
                heads = following is not None and following.type in (*_LISTS, *_CODE, "table")
                in_item = block.parent is not None and block.parent.type == "list_item"
                ending = text.rstrip("*_")[-1:]
                # A label is no statement by itself; an item without a colon is one.
                is_label = heads and (ending in ":：" if in_item else ending not in _SENTENCE_ENDS)
                if not is_label or len(text.encode()) > _LEAD_BYTES:
                    yield from self._paragraph(block, text, leads)
                if is_label or (heads and (in_item or _POINTS_AHEAD.search(text))):
                    inner = (*leads, _shortened(text))
                    continue
            elif block.type in _CODE:
                # A fact is one line, so each line of code is marked off from the next.
                code = [line.strip() for line in block.content.split("\n") if line.strip()]
                text = " ".join(f"`{line}`" for line in code)
                yield from self._facts(block, text, inner, self._written(block))
            elif block.type == "table":
                yield from self._table(block, inner)
            elif block.type in _LISTS:
                for entry in block.children:
                    yield from self.items(entry.children, inner)
            else:
                yield from self.items(block.children, inner)
            # A change of bullet starts another list, under the same lead.
            if not (block.type in _LISTS and following and following.type in _LISTS):
                inner = leads

    def _heading(self, block: SyntaxTreeNode, following: SyntaxTreeNode | None) -> Iterator[Item]:
        text = _inline(block)
        self.headings = {tag: title for tag, title in self.headings.items() if tag < block.tag}
        is_empty = following is None or (following.type == "heading" and following.tag <= block.tag)
        # A sentence with nothing under it is a rule that was written as a heading.
        if (is_empty and len(text.split()) > 2) or len(text.encode()) > _LEAD_BYTES:
            yield from self._facts(block, text, (), self._written(block))
        if text and text.lower() != self.file_name.lower():
            self.headings[block.tag] = _shortened(text)

    def _paragraph(
        self, block: SyntaxTreeNode, text: str, leads: tuple[str, ...]
    ) -> Iterator[Item]:
        if _INCLUDE.fullmatch(text):
            yield Item(_span(block)[0] + 1, invalid("includes another file; import that one too."))
        elif not _PICTURES.fullmatch(text):
            written = self._written(block)
            # The bullet shows where an item starts, so words put before the text are a change.
            # Its number is left out, since adding one item renumbers the rest.
            yield from self._facts(block, text, leads, re.sub(r"^\d+(?=[.)] )", "", written))

    def _table(self, table: SyntaxTreeNode, leads: tuple[str, ...]) -> Iterator[Item]:
        header, *rows = (row for section in table.children for row in section.children)
        names = [_shortened(_inline(cell)) for cell in header.children]
        for row in rows:
            cells = zip(names, map(_inline, row.children), strict=True)
            text = "; ".join(f"{name}: {cell}" if name else cell for name, cell in cells if cell)
            yield from self._facts(row, text, leads, self._written(row))

    def _facts(
        self, block: SyntaxTreeNode, text: str, leads: tuple[str, ...], quote: str
    ) -> Iterator[Item]:
        if not any(character.isalnum() for character in text):
            return
        titles = list(self.headings.values())
        if self.has_title and "h1" in self.headings and len(titles) > 1:
            del titles[0]
        place = " > ".join(titles) or self.fallback
        if self.applies_to:
            place = f"{place} (in {self.applies_to})" if place else f"In {self.applies_to}"
        parts = [
            part if part.rstrip("*_")[-1:] in ":：.。" else f"{part}:" for part in (place, *leads)
        ]
        yield from statements(_span(block)[0] + 1, text, " ".join(parts).strip(), quote=quote)

    def _written(self, block: SyntaxTreeNode) -> str:
        start, end = _span(block)
        return collapse(" ".join(self.lines[start:end]))


def _span(block: SyntaxTreeNode) -> tuple[int, int]:
    return block.map or (0, 0)


def _inline(block: SyntaxTreeNode) -> str:
    return collapse(block.children[0].content)


def _shortened(text: str) -> str:
    """The end of a long lead, which is the part that introduces what follows."""
    return text if len(text.encode()) <= _LEAD_BYTES else pack_sentences(text, _LEAD_BYTES)[-1]
