"""A shared record, and its Markdown: settings as front matter, then each text in a code fence.

A fence keeps a text exactly as it is, and lets none of it become a link, HTML or an include.
"""

import datetime
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import yaml
from pydantic import Field

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Fraction, Model, Tags
from capsa.core.text import digest, printable
from capsa.records.capsules.model import TEXT_COLUMNS
from capsa.records.capsules.requests import Id, Line, Lines, OptionalText, Text
from capsa.records.capsules.vocabulary import CapsuleClass, KnowledgeKind
from capsa.records.capsules.writer import content_key
from capsa.records.facts.drafts import FactText, Globs, Subject
from capsa.records.facts.duplicates import wording
from capsa.records.facts.model import MemoryType
from capsa.records.facts.provenance import FreshnessInput
from capsa.retrieval.index.writer import text_key

Key = Annotated[str, Field(pattern="^[0-9a-f]{16}([0-9a-f]{8})?$")]

_RETIRED = "**Retired. This no longer holds.**"
_MAX_FRONT_MATTER = 2**17
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*\n", re.DOTALL)
_TEXT = re.compile(r"\s*## (.+)\n\s*(`{3,})(\w*)[ \t]*\n((?s:.*?))\n?^\2`*[ \t]*$", re.MULTILINE)
_CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)


class _Record(Model):
    # The headings of its texts, by field.
    TEXTS: ClassVar[dict[str, str]]

    status: Literal["current", "retired"] = "current"
    # The key that it was shared with. After an edit by hand, it replaces what has that key.
    id: Key | None = None
    replaces: list[Key] = Field(default_factory=list, max_length=256)


class SharedFreshness(FreshnessInput):
    anchor_ends_line: bool | None = None
    anchor_context: Key | None = None


class SharedFact(_Record):
    TEXTS: ClassVar = {"text": "Fact"}

    capsa: Literal["fact"] = "fact"
    type: MemoryType = "PROJECT_LEARNED_FACT"
    date: datetime.date | None = None
    subject: Subject | None = None
    tags: Tags = Field(default_factory=list)
    paths: Globs = Field(default_factory=list)
    # For a fact that expires by time, or with another file.
    freshness: SharedFreshness | None = None
    text: FactText

    @cached_property
    def key(self) -> str:
        return fact_key(self.text, self.paths)

    @property
    def title(self) -> str:
        return self.text


class SharedCapsule(_Record):
    TEXTS: ClassVar = {name: name.replace("_", " ").capitalize() for name in TEXT_COLUMNS}

    capsa: Literal["capsule"] = "capsule"
    capsule_id: Id
    capsule_class: CapsuleClass
    knowledge_kind: KnowledgeKind
    is_policy: bool = False
    evidence_confidence: Fraction
    scenarios: Lines = Field(default_factory=list)
    target_skills: Lines = Field(default_factory=list)
    tags: Lines = Field(default_factory=list)
    name: Line
    summary: OptionalText
    when_to_apply: OptionalText
    what_worked: OptionalText
    why_it_works: OptionalText
    failure_conditions: Text

    @cached_property
    def key(self) -> str:
        return capsule_key(self)

    @property
    def title(self) -> str:
        return self.name


SharedRecord = SharedFact | SharedCapsule
_KINDS: dict[object, type[SharedRecord]] = {"fact": SharedFact, "capsule": SharedCapsule}


def fact_key(text: str, paths: Iterable[str]) -> str:
    """The same in every store for the same fact. It starts with what the store finds a text by."""
    return _hex(text_key(text)) + digest([wording(text), sorted(paths)])[:8]


def capsule_key(capsule: object) -> str:
    return _hex(content_key(*(getattr(capsule, name) for name in TEXT_COLUMNS)))


def text_key_of(key: str) -> int:
    return int.from_bytes(bytes.fromhex(key[:16]), signed=True)


def to_markdown(record: SharedRecord) -> str:
    own = record.model_dump(mode="json", exclude_none=True, exclude=set(record.TEXTS))
    settings = {"capsa": record.capsa} | {key: value for key, value in own.items() if value != []}
    shown = json.dumps(settings, ensure_ascii=False)
    front = yaml.safe_dump(settings, sort_keys=False, allow_unicode=printable(shown) == shown)
    texts = (f"## {name}\n\n{_fenced(getattr(record, key))}" for key, name in record.TEXTS.items())
    notice = [_RETIRED] if record.status == "retired" else []
    return "\n\n".join([f"---\n{front}---", *notice, *texts]) + "\n"


def from_markdown(content: str) -> SharedRecord:
    if _CONFLICT.search(content):
        raise _unreadable("It holds a merge conflict; resolve that.")
    front, fields = _FRONT_MATTER.match(content[:_MAX_FRONT_MATTER]), None
    with suppress(yaml.YAMLError, RecursionError):
        # This loader makes nothing but text, lists and mappings.
        fields = front and yaml.load(front[1], yaml.BaseLoader)
    if not (front and isinstance(fields, dict) and fields.get("capsa") in list(_KINDS)):
        raise _unreadable("It must open with YAML front matter that has `capsa: fact` or capsule.")
    kind, texts = _KINDS[fields["capsa"]], dict[str, Any]()
    names = {heading.casefold(): name for name, heading in kind.TEXTS.items()}
    body, end = content[front.end() :].lstrip().removeprefix(_RETIRED), 0
    while (found := _TEXT.match(body, end)) and (
        name := names.pop(found[1].strip().casefold(), "")
    ):
        texts[name], end = _unfenced(found[3], found[4]), found.end()
    if names or body[end:].strip():
        headings = ", ".join(f"`## {heading}`" for heading in kind.TEXTS.values())
        raise _unreadable(f"It must hold one code fence under each of {headings}, and no more.")
    return kind.parse(fields | texts)


def _fenced(text: str) -> str:
    language = "text"
    # What a reviewer could not see, or git would take for its own, is spelt out.
    if printable(text, keep="\n\t") != text or _CONFLICT.search(text):
        language, text = "json", printable(json.dumps(text, ensure_ascii=False))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _unfenced(language: str, text: str) -> object:
    try:
        return json.loads(text) if language == "json" else text
    except (ValueError, RecursionError):
        raise _unreadable("A `json` fence must hold one JSON string.") from None


def _hex(key: int) -> str:
    return key.to_bytes(8, signed=True).hex()


def _unreadable(problem: str) -> CapsaError:
    return CapsaError(Code.INVALID_FILE, problem)
