"""What a tool is made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from capsa.core.envelope import Envelope
from capsa.core.fields import Model
from capsa.core.scope import Scope
from capsa.memory import Memory


class Tool(NamedTuple):
    # All that a model is told about the tool, beside the schema of `body`.
    description: str
    body: type[Model]
    handle: Callable[[Memory, Scope, dict[str, Any]], Envelope]
    is_read_only: bool
