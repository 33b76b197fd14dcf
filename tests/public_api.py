"""Walk the public API as an editor shows it."""

import inspect
from functools import cached_property
from typing import get_args, get_origin, get_type_hints

from pydantic import BaseModel

import capsa


def members(kind):
    """Capsa's own public methods and properties of a class, as plain functions."""
    for base in kind.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("capsa") else ():
            if isinstance(member, property | cached_property | classmethod):
                member = (
                    getattr(member, "fget", None)
                    or getattr(member, "func", None)
                    or member.__func__
                )
            if inspect.isfunction(member) and not name.startswith(("_", "model_")):
                yield member


def _classes_in(annotation):
    generic = getattr(annotation, "__pydantic_generic_metadata__", {})
    kind = generic.get("origin") or get_origin(annotation) or annotation
    if isinstance(kind, type) and kind.__module__.startswith("capsa"):
        yield kind
    for argument in (*get_args(annotation), *generic.get("args", ())):
        yield from _classes_in(argument)


def returned_types():
    """Every class of Capsa's that a call returns, or that a returned value holds."""
    found, pending = set(), [capsa.Memory, capsa.Fact, capsa.CapsuleHit]
    while pending:
        if (kind := pending.pop()) not in found:
            found.add(kind)
            held = [get_type_hints(member).get("return") for member in members(kind)]
            if issubclass(kind, BaseModel):
                held += [field.annotation for field in kind.model_fields.values()]
            pending += [inner for annotation in held for inner in _classes_in(annotation)]
    return found
