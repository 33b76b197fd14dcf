"""Capsules in the inbox. A decision on one joins its evidence, so it cannot be undone."""

from collections.abc import Callable

from capsa.capsules.api import Capsules
from capsa.capsules.lifecycle import HAS_USE
from capsa.capsules.reading import Pending, pending_one
from capsa.context import Context
from capsa.review.items import Action, Item
from capsa.review.tickets import Ticket, capsule_origin

_REQUESTS = {
    "counterexample": "A counterexample was recorded against it.",
    "successes": "Agents recorded successes. It comes into use once you confirm them.",
    "activation": "It is validated, and can become active.",
}
_ACTIONS: dict[str, dict[Action, str]] = {
    "counterexample": {"approve": "acknowledge", "reject": "dismiss"},
    "successes": {"approve": "confirm", "reject": "archive"},
    "activation": {"approve": "activate", "reject": "archive"},
}
_FOR_A_SKILL = "activate for a skill"
_DONE = {
    "acknowledge": "acknowledged",
    "dismiss": "dismissed",
    "confirm": "confirmed",
    "archive": "archived",
    "activate": "activated",
    _FOR_A_SKILL: "activated",
}


def load(context: Context, ticket: Ticket) -> Item | None:
    pending = pending_one(context, ticket.scope, ticket.id)
    return _item(pending) if pending else None


def decide(context: Context, item: Item, action: Action, skill: str | None) -> str:
    """Returns what was done, in a word."""
    capsules, verb = Capsules(context), item.actions[action]
    acts: dict[str, Callable[..., object]] = {
        "acknowledge": capsules.acknowledge,
        "dismiss": capsules.dismiss,
        "confirm": capsules.confirm,
        "archive": capsules.reject,
        "activate": capsules.activate,
        _FOR_A_SKILL: capsules.activate,
    }
    skills = {"target_skills": [skill]} if verb == _FOR_A_SKILL else {}
    acts[verb](item.id, scope=item.scope, expected_revision=item.revision, **skills)
    return _DONE[verb]


def _item(pending: Pending) -> Item:
    capsule = pending.capsule
    source, proposed_by = capsule_origin(capsule.source_refs, pending.events)
    request, actions = _REQUESTS[pending.needs], _ACTIONS[pending.needs]
    if pending.needs == "activation" and pending.missing:
        request = f"It is validated. To become active it needs {'; '.join(pending.missing)}."
        actions = {"edit": _FOR_A_SKILL} if pending.missing == [HAS_USE.lack] else {}
        actions["reject"] = "archive"
    details = {
        "Applies when": capsule.when_to_apply,
        "What worked": capsule.what_worked,
        "Why": capsule.why_it_works,
        "Fails when": capsule.failure_conditions,
    }
    for number, event in enumerate(pending.events, 1):
        name = event.event_type.removeprefix("application_").capitalize()
        origin = ", ".join(filter(None, [event.context_key, event.source]))
        details[f"{name} {number}"] = f"{event.result} ({origin})" if origin else event.result
    return Item(
        kind="capsule",
        id=capsule.id,
        revision=capsule.revision,
        scope=capsule.scope,
        text=f"{capsule.name}: {capsule.summary}",
        source=source,
        proposed_by=proposed_by,
        date=capsule.updated_at,
        remarks=[request],
        details=details,
        actions=actions,
    )
