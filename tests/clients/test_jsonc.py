import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from capsa.clients import jsonc

GAPS = st.sampled_from(["", " ", "\n", "\n\t", ' /* a "b", } */ ', " // it's ] \n", "\n// {\n  "])
VALUES = st.sampled_from(
    ["1", "null", '"https://a.test/*"', '"\\\\"', '",}"', "{}", '[1, {"a": 2},]']
)


@st.composite
def objects(draw):
    members = [
        f'{draw(GAPS)}"key{n}"{draw(GAPS)}:{draw(GAPS)}{draw(VALUES)}{draw(GAPS)}'
        for n in range(draw(st.integers(0, 3)))
    ]
    comma = "," if members and draw(st.booleans()) else ""
    return f"{draw(GAPS)}{{{','.join(members)}{comma}{draw(GAPS)}}}{draw(GAPS)}"


def comments(text):
    return [text.count(comment) for comment in ('/* a "b", } */', "// it's ]", "// {")]


@given(objects())
def test_adding_and_removing_keeps_every_value_and_comment(text):
    before = jsonc.parse(text)
    added = jsonc.put(text, ["new"], {"a": ["é"]})
    assert jsonc.parse(added) == before | {"new": {"a": ["é"]}}
    removed = jsonc.delete(added, ["new"])
    assert jsonc.parse(removed) == before
    assert comments(text) == comments(added) == comments(removed)


@given(objects(), st.integers(0, 2))
def test_any_member_can_be_replaced_or_deleted(text, index):
    before, key = jsonc.parse(text), f"key{index}"
    assert jsonc.parse(jsonc.put(text, [key], [7])) == before | {key: [7]}
    before.pop(key, None)
    assert jsonc.parse(jsonc.delete(text, [key])) == before


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_plain_json_stays_as_its_own_writer_would_have_it(indent):
    def written(value):
        return json.dumps(value, indent=indent)

    before = {"a": {"list": [1]}, "z": 1.0}
    after = jsonc.put(written(before), ["a", "list", 1], {"b": [2]})
    assert after == written({"a": {"list": [1, {"b": [2]}]}, "z": 1.0})
    assert jsonc.delete(after, ["a", "list", 1]) == written(before)


@pytest.mark.parametrize("text", ['{"a": 1} /* open', '{"a": "open}', "{'a': 1}", '{"a": 1,,}'])
def test_damage_is_not_mistaken_for_a_comment(text):
    with pytest.raises(ValueError):
        jsonc.parse(text)
