"""The OpenAPI document, generated from the types that validate requests and make answers."""

from functools import cache
from importlib.metadata import version
from typing import Any

from capsa import Token
from capsa.contract.admission import RequestAddress, nested_model
from capsa.contract.tools import TOOLS
from capsa.core.envelope import Envelope
from capsa.core.errors import Code
from capsa.core.fields import Identifier, Model, Uuid
from capsa.server.http.auth import STATUS_OF
from capsa.server.schemas import Schema, field_schema

_REFUSAL = {
    "type": "object",
    "required": ["status", "error_code", "message", "audit"],
    "properties": {
        "status": {"const": "BLOCKED"},
        "error_code": {"enum": list(Code)},
        "message": {"type": "string"},
        "audit": {"type": "object", "properties": {"retryable": {"type": "boolean"}}},
    },
}
# What these types' validators check, which pydantic cannot see.
_FORMS: list[tuple[Any, Schema]] = [
    (Identifier, {"pattern": "^[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}$"}),
    (Uuid, {"format": "uuid"}),
]
_TEXT = {"text/plain": {"schema": {"type": "string"}}}
_MEANINGS = {
    400: "The request breaks a rule of the tool.",
    401: "The token is missing, unknown, expired or revoked.",
    403: "The token does not allow it, or the request came from another origin's page.",
    404: "No such record in this scope.",
    409: "It conflicts with what is stored.",
    413: "The body is too large.",
    421: "The server does not answer to that host name.",
    429: "The token is over its rate; see Retry-After.",
    503: "The store or the model is unavailable.",
}
_ON_EVERY_ROUTE = (401, 403, 421, 429, 503)
_IN_PLAIN_TEXT = (403, 413, 421)


@cache
def document() -> Schema:
    schemas = {name: _object(RequestAddress, tool.body) for name, tool in TOOLS.items()}
    paths: Schema = {f"/v1/{name}": {"post": _tool(name)} for name in TOOLS}
    paths["/health"] = _page("health", "The server's state, and the caller's.", _json("Health"))
    paths["/metrics"] = _page("metrics", "Prometheus metrics.", _TEXT)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Capsa",
            "version": version("capsa"),
            "description": "Governed memory for AI agents. The same tools are MCP tools at /mcp.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {**schemas, "Answer": _answer(), "Refusal": _REFUSAL, "Health": _health()},
            "responses": {str(status): _refusal(status) for status in _MEANINGS},
        },
    }


def _tool(name: str) -> Schema:
    return {
        "operationId": name,
        "description": TOOLS[name].description,
        "requestBody": {"required": True, "content": _json(name)},
        "responses": _responses(_json("Answer"), *_MEANINGS),
    }


def _page(name: str, description: str, content: Schema) -> Schema:
    responses = _responses(content, *_ON_EVERY_ROUTE)
    return {"get": {"operationId": name, "description": description, "responses": responses}}


def _responses(content: Schema, *refusals: int) -> Schema:
    named = {str(status): {"$ref": f"#/components/responses/{status}"} for status in refusals}
    return {"200": {"description": "Done.", "content": content}, **named}


def _refusal(status: int) -> Schema:
    content = _json("Refusal") if status in STATUS_OF.values() else {}
    plain = _TEXT if status in _IN_PLAIN_TEXT else {}
    return {"description": _MEANINGS[status], "content": content | plain}


def _json(name: str) -> Schema:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}


def _answer() -> Schema:
    """Each tool adds keys of its own to the envelope."""
    schema: Schema = _object(Envelope) | {"additionalProperties": True}
    schema["properties"]["results"] = {"type": "array", "items": {"type": "object"}}
    # A brief answer leaves out the rest.
    schema["required"] = ["status"]
    return schema


def _health() -> Schema:
    properties = {
        "status": {"enum": ["OK", "DEGRADED"]},
        "version": {"type": "string"},
        "model": {"enum": ["ready", "loading", "unavailable"]},
        "caller": _object(Token),
    }
    return {"type": "object", "properties": properties, "required": list(properties)}


def _object(*models: type[Model]) -> Schema:
    """Unlike the schemas that models are shown, it has every field and limit."""
    fields = {f.alias or name: f for model in models for name, f in model.model_fields.items()}
    properties = {}
    for name, field in fields.items():
        schema, nested = field_schema(field), nested_model(field)
        properties[name] = _inlined(schema, _object(nested)) if nested else schema
        for kind, form in _FORMS:
            if field.rebuild_annotation() in (kind, kind | None):
                properties[name] |= form
        if isinstance(field.default, str | int | float):
            properties[name]["default"] = field.default
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name, field in fields.items() if field.is_required()],
        "additionalProperties": False,
    }


def _inlined(schema: Any, nested: Schema) -> Any:
    """`schema` with `nested` in place of the model that it is or refers to."""
    if isinstance(schema, list):
        return [_inlined(option, nested) for option in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema or "properties" in schema:
        return nested
    return {key: _inlined(value, nested) for key, value in schema.items() if key != "$defs"}
