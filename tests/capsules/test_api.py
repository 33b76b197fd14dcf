"""Capsules and handoffs as a user meets them in an editor."""

import inspect
from typing import Unpack, get_args, get_origin, get_type_hints

import pytest
from pydantic import BaseModel

from capsa.capsules import Capsules
from capsa.handoff.api import Handoffs
from capsa.records.capsules import requests
from tests.capsules.support import make
from tests.support import SHOP

METHODS = [
    method
    for owner in (Capsules, Handoffs)
    for name, method in vars(owner).items()
    if not name.startswith("_")
]


def models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        parts = get_type_hints(annotation).values()
    else:
        parts = get_args(annotation)
    for part in parts:
        yield from models_in(part)


def test_every_method_is_described_and_has_typed_keywords():
    for method in METHODS:
        assert method.__doc__, method
        for parameter in inspect.signature(method).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                assert get_origin(parameter.annotation) is Unpack, method


def test_every_returned_type_is_described():
    returned = {
        model for method in METHODS for model in models_in(method.__annotations__["return"])
    }
    own = [m for m in returned if m.__module__.startswith(("capsa.records", "capsa.handoff"))]
    assert len(own) > 30
    assert not [model for model in own if not model.__doc__]


@pytest.mark.parametrize(
    ("keywords", "model", "positional"),
    [
        (requests.CapsuleFields, requests.CapsuleDraft, ()),
        (requests.SporeFields, requests.SporeDraft, ("kind", "statement")),
        (requests.CaseFields, requests.CaseDraft, ()),
        (requests.OutcomeFields, requests.Application, ("outcome", "result")),
        (requests.LinkFields, requests.LinkRequest, ("relation",)),
        (requests.ActivateOptions, requests.Activation, ("reason",)),
        (requests.NarrowOptions, requests.Narrowing, ("reason",)),
        (requests.CapsuleFilters, requests.CapsuleSelector, ("limit",)),
    ],
)
def test_the_typed_keywords_are_those_that_are_accepted(keywords, model, positional):
    assert {*keywords.__annotations__, *positional} - {"scope"} == set(model.model_fields)


def test_a_repr_fits_on_a_line(memory, owner):
    text = "A long text\nof many lines. " * 50
    records = [
        make(owner, summary=text),
        owner.show("one"),
        owner.spore("fix", text, scope=SHOP, id="spore"),
        owner.case(scope=SHOP, id="case", inputs=text, output=text, result=text),
        memory.handoffs.checkpoint(scope=SHOP, goal=text).checkpoint,
    ]
    for shown in map(repr, records):
        assert len(shown) <= 100 and "\n" not in shown and "A long text" in shown


def test_an_observation_is_captured_once_on_request(owner):
    first = owner.spore("fix", "Pin the driver", scope=SHOP, tags=["db", "mine"], once=True)
    again = owner.spore("fix", "pin the  driver", scope=SHOP, tags=["db"], once=True)
    assert (first.is_duplicate, again.is_duplicate) == (False, True)
    assert (again.id, again.tags) == (first.id, ["db"])
    assert owner.spore("fix", "Pin the driver", scope=SHOP).id != first.id
    assert len(owner.spores(scope=SHOP)) == 2


def test_a_tuple_adds_to_a_checkpoint_as_a_list_does(memory):
    saved = memory.handoffs.checkpoint({"goal": "g", "pending": ["a"]}, scope=SHOP, pending=("b",))
    assert saved.checkpoint.portable_state.pending == ["a", "b"]
