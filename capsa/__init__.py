"""Capsa: governed memory for AI agents, on a hybrid retrieval engine."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsa.core.authority import Authority
    from capsa.core.errors import CapsaError
    from capsa.core.scope import Scope
    from capsa.memory import Memory, open
    from capsa.records.facts.model import Fact
    from capsa.retrieval.encoder.models import Encoder

__all__ = ["Authority", "CapsaError", "Encoder", "Fact", "Memory", "Scope", "open"]

# Each name is imported on first use, so that `import capsa` and `capsa --help` stay quick.
_HOMES = {
    "Authority": "capsa.core.authority",
    "CapsaError": "capsa.core.errors",
    "Encoder": "capsa.retrieval.encoder.models",
    "Fact": "capsa.records.facts.model",
    "Memory": "capsa.memory",
    "Scope": "capsa.core.scope",
    "open": "capsa.memory",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'capsa' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
