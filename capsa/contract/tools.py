"""The tools that agents call, and the one way in for all of them."""

from collections.abc import Mapping
from typing import Annotated, Any

from capsa.contract import capsule_tools, fact_tools, handoff_tools
from capsa.contract.admission import admit, unwrap
from capsa.contract.brevity import brief
from capsa.contract.fact_requests import WIRE_NAMES
from capsa.contract.tool import Tool
from capsa.core.authority import Authority
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import BlankIsAbsent, Identifier, Model
from capsa.memory import Memory

TOOLS = {**fact_tools.TOOLS, **capsule_tools.TOOLS, **handoff_tools.TOOLS}


class _Correlation(Model):
    request_id: Annotated[Identifier | None, BlankIsAbsent]


def call(
    memory: Memory, name: str, arguments: object, defaults: Mapping[str, object]
) -> dict[str, Any]:
    """Run a tool. A refusal is an ordinary answer, with the status BLOCKED."""
    try:
        tool, request = find_tool(name), unwrap(arguments)
        scope, body = admit(memory.authority, tool.body, request)
        request_id = _request_id(request)
        preset = {k: v for k, v in defaults.items() if k in tool.body.model_fields}
        body = preset | body
        if memory.authority.is_confined:
            # Some clients fill in every key that they were shown, with an empty value.
            body |= {k: v for k, v in tool.implied(scope).items() if body.get(k) in (None, "")}
        answer = tool.handle(memory, scope, body).to_json()
    except CapsaError as error:
        error.field = WIRE_NAMES.get(error.field or "", error.field)
        return blocked(error, memory.authority, arguments)
    if body.get("detail") == "brief":
        return brief(answer, request_id)
    if request_id:
        answer["audit"]["request_id"] = request_id
    if "max_bytes" in answer.get("budget", ()):
        # Clients of revision 2 read both limits from a search.
        answer["budget"].setdefault("max_tokens", None)
    return answer


def find_tool(name: str) -> Tool:
    if name not in TOOLS:
        raise CapsaError(Code.INVALID_OPERATION, f"The tools are {', '.join(TOOLS)}.")
    return TOOLS[name]


def blocked(error: CapsaError, authority: Authority, arguments: object) -> dict[str, Any]:
    """The answer to a refused request, with its id when that is fit to repeat."""
    try:
        request_id = _request_id(unwrap(arguments))
    except CapsaError:
        request_id = None
    return error.envelope(request_id, authority.audit)


def _request_id(request: dict[str, Any]) -> str | None:
    return _Correlation.parse({"request_id": request.get("request_id")}).request_id
