"""What governs a block of a note: labels, leads, and the prose before and after it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from capsa.core.text import normalised, sha256
from capsa.notes.reader import context as fitting
from capsa.notes.reader import cues
from capsa.notes.reader.blocks import (
    BOLD,
    COLONS,
    SENTENCE_ENDS,
    Block,
    ending,
)
from capsa.notes.reader.context import LONG_PART_BYTES, Part, size

GOVERNED = ("list", "table", "code", "blockquote", "tag")
# Paragraphs before the one that leads a list govern it too, up to this size in all.
INTRODUCTION_BYTES = 240
_TITLE_WORDS = 5
INCLUDE = re.compile(r"(?<!\S)@([\w./~-]*[\w])")
STRUCK = re.compile(r"~~[^~]++~~[.:]?")
NOT_A_STATEMENT = {
    "only pictures": re.compile(r"(?:\[?!\[[^\]]*+\]\([^)]*+\)(?:\]\([^)]*+\))?\s*+)++"),
    "a link within the page": re.compile(r"\[[^\]]*+\]\(#[^)]*+\)"),
    "the definition of a link": re.compile(r"""(?:\[[^\]^]++\]: \S*[/.#]\S*+(?: "[^"]*+")? ?)++"""),
    "struck out": STRUCK,
    "only markup": re.compile(r"(?:</[^<>]*+>|<[^<>]*/>|[\W_])*+"),
}


@dataclass
class ItemContext:
    parts: tuple[Part, ...]
    # Of every part in full, chained, so that a long lead is hashed once and not for each item.
    digest: str
    short: tuple[Part, ...] = ()

    def under(self, *parts: Part) -> "ItemContext":
        context = self
        for part in parts:
            if part.text:
                context = ItemContext(
                    (*context.parts, part),
                    chained(context.digest, part.text),
                    (*context.short, fitting.shortened(part)),
                )
        return context

    @cached_property
    def obliges(self) -> bool:
        return any(cues.OBLIGES.search(part.text) for part in self.short[-2:])


def chained(digest: str, text: str) -> str:
    return sha256(digest + normalised("NFC", text))


@dataclass
class Label:
    # "bold" and "title" stand in for headings; "colon" introduces what comes next.
    style: str
    context: ItemContext
    # Whether its lines follow it directly, so that it ends at a blank line.
    is_tight: bool
    # Whether it opens a group of other labels.
    is_group: bool = False


def fenced(block: Block, code: str | None = None) -> str:
    code = block.text if code is None else code
    code = "\n".join(line.rstrip() for line in code.split("\n")).strip("\n")
    fence = "~~~~" if "```" in code else "```"
    return f"{fence}{block.info[:40]}\n{code}\n{fence}"


def label_style(block: Block, following: Block | None) -> str | None:
    """How a paragraph labels the blocks after it; None if it is only a statement."""
    text, end = block.text, ending(block.text)
    if following is None or following.type == "gap" or block.type != "paragraph":
        return None
    if BOLD.fullmatch(text):
        return "bold"
    if end in COLONS:
        return "colon"
    if (
        end not in SENTENCE_ENDS
        and len(text) <= 60
        and len(text.replace(" - ", " ").split()) <= _TITLE_WORDS
    ):
        # Among lines that are all unpunctuated, this one is a rule like the others.
        stands_out = (
            following.type != "paragraph" or ending(following.text) in SENTENCE_ENDS + COLONS
        )
        if stands_out or _is_name(text):
            return "title"
    return "colon" if following.type == "paragraph" and cues.POINTS_AHEAD.search(text) else None


def _is_name(text: str) -> bool:
    words = text.split()
    is_tag = text.startswith("<") and text.endswith(">")
    is_cased = text[0].isupper() or text.startswith(("//", "[", "【"))
    return is_tag or (
        is_cased and all(not word[0].islower() for word in words if word not in ("and", "of"))
    )


def close_labels(
    labels: list[Label],
    block: Block,
    style: str | None,
    previous: Block | None,
    *,
    opens_group: bool,
) -> None:
    """Drop the labels that do not reach `block`, the paragraph after `previous`."""
    if labels and labels[-1].is_tight and not block.is_adjacent:
        labels.pop()
    elif style is not None:
        same = [index for index, label in enumerate(labels) if label.style == style]
        if same:
            del labels[same[0 if opens_group and style == "title" else -1] :]
        while labels and labels[-1].style == "colon" and not labels[-1].is_group:
            labels.pop()
    elif previous and previous.type != "paragraph":
        # A list is all that its label announced. After code, only a stand-in heading goes on.
        while labels and not labels[-1].is_group:
            if previous.type != "list" and labels[-1].style != "colon":
                break
            labels.pop()


def stands_alone(
    block: Block, following: Block | None, style: str | None, opens_item: bool
) -> bool:
    """Whether a paragraph is an item, besides being the context of what follows it."""
    if following is None or size(block.text) > LONG_PART_BYTES:
        return True
    if not any(map(_is_content, following.walk())):
        return True
    if ending(block.text) in SENTENCE_ENDS:
        # Without the exceptions under it, it would say more than the note does.
        inner = following.walk() if following.type == "list" else ()
        return not any(cues.EXCEPTION.match(child.text) for child in inner)
    if following.type == "paragraph":
        if opens_item:
            return ending(block.text) not in COLONS and not BOLD.fullmatch(block.text)
        return style is None or (style == "title" and not _is_name(block.text))
    return False


def _is_content(block: Block) -> bool:
    return bool(block.text.strip()) and not (
        block.type == "paragraph"
        and (
            INCLUDE.fullmatch(block.text)
            or any(form.fullmatch(block.text) for form in NOT_A_STATEMENT.values())
        )
    )


def earlier_prose(prose: list[Part], lead: Part) -> list[Part]:
    """The paragraphs before `lead` that belong to the same introduction."""
    kept, total = [], size(lead.text)
    for part in reversed(prose):
        total += size(part.text)
        if total > INTRODUCTION_BYTES:
            break
        kept.append(part)
    return kept[::-1]


def notice_in(block: Block) -> Part | None:
    text = " ".join(inner.text for inner in block.walk() if inner.text)
    mark = {"paragraph": "", "blockquote": ">"}.get(block.type)
    is_short = mark is not None and size(text) <= INTRODUCTION_BYTES and ending(text) not in COLONS
    return Part(text) if is_short and cues.NOTICE.match(f"{mark}{text}") else None


def narrows(block: Block) -> bool:
    return block.type == "paragraph" and bool(cues.NARROWS.match(block.text))


def continues(text: str, led: ItemContext | None) -> bool:
    is_answer = led and cues.PREMISE.match(led.parts[-1].text) and not cues.CONDITION.match(text)
    is_link = led and text[0].islower() and ending(text) not in SENTENCE_ENDS
    return bool(is_answer or is_link or cues.NARROWS.match(text) or cues.CONTINUES.match(text))


def antecedent(previous: Block, led: ItemContext | None, outer: ItemContext) -> list[Part]:
    """What a paragraph such as "This is slow." speaks of."""
    if previous.type == "paragraph":
        return [Part(previous.text)] if size(previous.text) <= 2 * LONG_PART_BYTES else []
    parts = list(led.parts[len(outer.parts) :][-1:]) if led else []
    if previous.type == "code" and size(previous.text) <= INTRODUCTION_BYTES:
        parts.append(Part(fenced(previous)))
    elif parts and ending(parts[0].text) in COLONS:
        listed = "; ".join(block.text for block in previous.walk() if block.text)
        parts.append(Part(listed if size(listed) <= INTRODUCTION_BYTES else "…"))
    return parts


def afterword(after: Sequence[Block]) -> list[Part]:
    """A ban or an exception that follows its list or code, as in "Never run the above."."""
    if not after or after[0].type != "paragraph" or size(after[0].text) > LONG_PART_BYTES:
        return []
    # The last sentence before another list or code is about that one.
    leads = any(block.type in GOVERNED for block in after[1:])
    text = after[0].text.rpartition(". ")[0] if leads else after[0].text
    is_limit = cues.BAN.search(text) or cues.EXCEPTION.search(text)
    points_back = size(text) <= INTRODUCTION_BYTES and cues.POINTS_BACK.search(text)
    return [Part(text)] if (is_limit and points_back) or cues.NARROWS.match(text) else []
