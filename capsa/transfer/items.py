"""What readers make of a file: items, each with the line that it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from capsa.core.errors import CapsaError, Code
from capsa.core.fields import FieldError, Model, refuse_secrets
from capsa.core.scope import Scope
from capsa.core.text import collapse, fold, sha256
from capsa.records.facts.requests import MAX_FACT_BYTES
from capsa.retrieval.text.passages import pack_sentences

MAX_CONTEXT_BYTES = MAX_FACT_BYTES // 2
_SUBJECT_LENGTH = 96

DateOrder = Literal["dmy", "mdy"]
# What became of an item. A contradiction is stored too, as a candidate.
Verdict = Literal["stored", "duplicate", "contradiction"] | CapsaError


class Hints(Model):
    """What a file may leave open."""

    column: str | None = None
    date_order: DateOrder | None = None


class StoredRecord(Model):
    """A record that is stored as it stands, with its id and state."""

    # What it is, such as a fact or a capsule.
    record: str
    # None where the file has no scopes.
    scope: Scope | None = None


class Item(NamedTuple):
    # For a database, the row's number in `table`.
    line: int
    # The fields of a draft, a record that is kept whole, or why there is neither.
    content: dict[str, Any] | StoredRecord | CapsaError
    table: str | None = None
    # What a row says of its draft: where it belongs, whose it is, and that it is not in use yet.
    scope: Scope | None = None
    person: str | None = None
    needs_review: bool = False


@dataclass
class Reading:
    format: str
    items: list[Item]
    notes: list[str] = field(default_factory=list)
    # Notes are edited in place, so their facts follow the file.
    is_notes: bool = False


def invalid(message: str) -> CapsaError:
    return CapsaError(Code.INVALID_FILE, message)


def attempt(build: Callable[..., StoredRecord], *arguments: Any) -> StoredRecord | CapsaError:
    try:
        return build(*arguments)
    except CapsaError as error:
        return error.with_traceback(None)


def statements(line: int, text: str, context: str = "", **fields: Any) -> Iterator[Item]:
    """The facts in `text`: several when it is too long for one. Each opens with `context`."""
    text = collapse(text)
    context = collapse(context).encode(errors="ignore")[-MAX_CONTEXT_BYTES:].decode(errors="ignore")
    opening = f"{context} " if context and text else ""
    room = MAX_FACT_BYTES - len(opening.encode())
    pieces = [text]
    try:
        if len(text.encode()) > room:
            # A secret must be seen whole: its second half looks like nothing.
            pieces = pack_sentences(refuse_secrets(text), room)
    except FieldError as error:
        yield Item(line, CapsaError(error.code, f"text: {error}."))
        return
    except UnicodeEncodeError:
        pass  # The draft refuses it, with the reason.
    for index, piece in enumerate(pieces):
        own = {**fields, "text": opening + piece}
        # By default a fact's opening is its subject, and facts on one subject contradict.
        if index or (opening and len(own["text"]) > _SUBJECT_LENGTH and "subject" not in own):
            own["subject"] = f"passage {sha256(fold(own['text']).encode(errors='ignore'))[:16]}"
        if len(pieces) > 1 and "quote" in own:
            own["quote"] = piece
        yield Item(line, own)
