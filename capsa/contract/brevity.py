"""The brief form of an answer, for a model that pays for every token of it."""

from typing import Any

# As the command line and the brief print a fact's id. Every tool takes it.
_SHORT_ID = 8
_ID_KEYS = frozenset(
    """id memory_id memory_ids current_memory_id outdated_by replaces
    candidate_matches""".split()  # noqa: SIM905
)
# What goes without saying.
_USUAL = {"kind": "fact", "lifecycle_state": "VALIDATED_CURRENT", "revision": 1}
_OF_A_STORED_FACT = ("memory_id", "revision", "fact", "lifecycle_state", "replaces")
_OF_A_CONTRADICTION = ("memory_id", "current_memory_id")


def brief(answer: dict[str, Any], request_id: str | None) -> dict[str, Any]:
    """Keys that later join an answer stay in it, so that whatever is missing is still said."""
    budget, contradictions = answer["budget"], answer["contradictions"]
    changed = {
        "scope": None,
        "audit": request_id and {"request_id": request_id},
        "memory_needed": None if answer["memory_needed"] else False,
        "budget": only(budget, ("truncated", "dropped")) if budget["truncated"] else None,
        "contradictions": [_short_ids(only(c, _OF_A_CONTRADICTION)) for c in contradictions]
        or None,
        "related": [_short_ids(fact) for fact in answer.get("related", ())] or None,
        "results": [_result(result) for result in answer["results"]],
    }
    return _short_ids({k: v for k, v in (answer | changed).items() if v is not None})


def only(described: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: described[key] for key in keys if key in described}


def _result(result: dict[str, Any]) -> dict[str, Any]:
    if "record_id" in result:
        return _short_ids(only(result, _OF_A_STORED_FACT))
    if "date" not in result:
        # A capsule that was asked for by its id comes whole.
        return result
    hit = {key: value for key, value in result.items() if _USUAL.get(key) != value}
    hit["date"] = result["date"].partition("T")[0]
    # Whoever creates a capsule chooses its id, so no part of one will do.
    return _short_ids(hit) if result["kind"] == "fact" else hit


def _short_ids(described: dict[str, Any]) -> dict[str, Any]:
    def short(value: Any) -> Any:
        return list(map(short, value)) if isinstance(value, list) else value and value[:_SHORT_ID]

    return described | {key: short(described[key]) for key in _ID_KEYS & described.keys()}
