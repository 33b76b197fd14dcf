"""The base of every request and result type, and the field types that they share."""

import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from capsa.core.errors import CapsaError, Code
from capsa.core.secrets.detector import ID_RULES, RULES, STORED_RULES, find_secrets
from capsa.core.text import UNSTORABLE, collapse, printable
from capsa.core.time import parse_instant, parse_timestamp

_IDENTIFIER = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}")
# Room for spacing that normalising removes.
_SPARE_CHARACTERS = 2**20
_STORED_BEFORE = ContextVar("stored_before", default=False)


class FieldError(ValueError):
    """Raised by a validator; `Model.parse` puts the field's name in front of the message."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Model(BaseModel):
    # Deferred, so that a command pays only for the types that it uses.
    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, data: object) -> Self:
        """Validate untrusted data. A failure names the field and never repeats its value."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problems = error.errors(include_url=False)
        # A misspelt key also leaves the right one missing, but is the cause.
        for problem in problems:
            if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
                raise _unknown_key(cls, str(problem["loc"][0]))
        raise _refusal(problems[0])

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


def _unknown_key(model: type[Model], key: str) -> CapsaError:
    from difflib import get_close_matches

    known = [field.alias or name for name, field in model.model_fields.items()]
    close = get_close_matches(key[:80], known, 1)
    advice = f"Did you mean {close[0]}?" if close else f"Allowed here: {', '.join(known)}."
    return CapsaError(Code.INVALID_ENVELOPE, f"{safe_name(key)}: unknown key. {advice}")


def _refusal(problem: Mapping[str, Any]) -> CapsaError:
    location = [str(part) for part in problem["loc"]]
    cause = problem.get("ctx", {}).get("error")
    message = str(cause) if cause else problem["msg"][0].lower() + problem["msg"][1:]
    if isinstance(cause, FieldError):
        code = cause.code
    elif problem["type"] in ("literal_error", "enum"):
        code = Code.INVALID_ENUM
    elif "source_provenance" in location and problem["type"] != "extra_forbidden":
        code = Code.PROVENANCE_REQUIRED
    else:
        code = Code.INVALID_ENVELOPE
    name = safe_name(".".join(location))
    return CapsaError(code, f"{name}: {message}." if name else f"{message}.")


def safe_name(name: str) -> str:
    """A caller's key, made fit to quote in a message."""
    return "(hidden)" if next(find_secrets(name[:256]), None) else printable(name[:80])


def omitted_when_none() -> Any:
    """The default of an optional field whose key is left out of JSON while it has no value."""
    return Field(default=None, exclude_if=lambda value: value is None)


@contextmanager
def stored_before() -> Iterator[None]:
    """Validate records that a store accepted once, perhaps under older rules for secrets."""
    token = _STORED_BEFORE.set(True)
    try:
        yield
    finally:
        _STORED_BEFORE.reset(token)


def refuse_secrets(
    text: str, code: Code = Code.RAW_OR_SENSITIVE_CONTENT, *, is_id: bool = False
) -> str:
    rules = STORED_RULES if _STORED_BEFORE.get() else ID_RULES if is_id else RULES
    if finding := next(find_secrets(text, rules), None):
        raise FieldError(
            code,
            f"looks like it holds a secret ({finding.category}); "
            "say where the secret is kept instead of giving its value",
        )
    return text


def stored_text(
    max_bytes: int,
    *,
    normalise: Callable[[str], str] = collapse,
    code: Code = Code.INVALID_ENVELOPE,
    secret_code: Code = Code.RAW_OR_SENSITIVE_CONTENT,
) -> AfterValidator:
    """Validate text that will be kept: normalised, not blank, bounded and free of secrets."""

    def validate(text: str) -> str:
        # Normalising takes many times a text's size in memory.
        if len(text) > max_bytes + _SPARE_CHARACTERS:
            raise FieldError(
                code, f"must be 1 to {max_bytes} bytes of text, not {len(text)} or more"
            )
        text = normalise(text)
        if UNSTORABLE.search(text):
            raise FieldError(code, "holds a NUL or bytes that are not valid UTF-8")
        size = len(text.encode())
        if not 0 < size <= max_bytes:
            raise FieldError(code, f"must be 1 to {max_bytes} bytes of text, not {size}")
        # A short field, such as a source or fingerprint, may be an id.
        return refuse_secrets(text, secret_code, is_id=max_bytes <= 256 and is_identifier(text))

    return AfterValidator(validate)


def is_identifier(value: object) -> bool:
    return isinstance(value, str) and _IDENTIFIER.fullmatch(value) is not None


def _identifier(value: str) -> str:
    if not is_identifier(value):
        raise ValueError(
            "must be 1 to 128 ASCII letters, digits or . _ : / -, starting with a letter or digit"
        )
    return refuse_secrets(value, is_id=True)


def _uuid(value: str) -> str:
    try:
        return str(uuid.UUID(value))
    except ValueError:
        raise ValueError("must be a UUID") from None


def _instant(parse: Callable[[object], datetime]) -> BeforeValidator:
    def validate(value: object) -> datetime:
        try:
            return parse(value)
        except CapsaError as error:
            raise FieldError(error.code, error.message) from None

    return BeforeValidator(validate)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


BlankIsAbsent = BeforeValidator(lambda v: None if isinstance(v, str) and not v.strip() else v)
NotBoolean = BeforeValidator(_not_boolean)
Identifier = Annotated[str, AfterValidator(_identifier)]
Uuid = Annotated[str, AfterValidator(_uuid)]
Fraction = Annotated[float, Field(ge=0, le=1), NotBoolean]
Timestamp = Annotated[datetime, _instant(parse_timestamp)]
Since = Annotated[datetime, _instant(parse_instant)]
Until = Annotated[datetime, _instant(partial(parse_instant, day_end=True))]
Tag = Annotated[str, stored_text(48)]
Tags = Annotated[
    list[Tag], Field(max_length=12), AfterValidator(lambda tags: list(dict.fromkeys(tags)))
]
