"""Calls that a model wrote from the tool list alone, sent to a server as `capsa setup` binds it.

`first_calls.jsonl` was written before the tools had defaults, and `later_calls.jsonl` after, by
a model that knew the changes.
"""

import json
from pathlib import Path
from string import Template

import pytest

import capsa
from capsa.core.authority import Authority

LESSON = dict.fromkeys(
    ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions"),
    "Rerun a flaky integration test alone.",
)


def refusal(call, store, encoder):
    with capsa.open(store, model=encoder) as memory:
        fact = memory.add("Run the tests with pytest.").record.id
        capsule = memory.capsules.create(
            name="Isolate flaky tests", capsule_class="pattern", knowledge_kind="rule", **LESSON
        )
        memory.handoffs.checkpoint(goal="Speed up the build")
        memory.handoffs.create("Finish the cache")
        ids = {"FACT": fact, "SHORT_FACT": fact[:8], "CAPSULE": capsule.id}
        arguments = json.loads(Template(json.dumps(call["arguments"])).substitute(ids))
        profile = call.get("profile", "delegated-candidate")
        agent = Authority(profile=profile, project_id=memory.default_scope().project_id)
        answer = memory.acting_as(agent).call(call["tool"], arguments, defaults={"detail": "brief"})
    return answer["message"] if answer["status"] == "BLOCKED" else None


@pytest.mark.sqlite_only
@pytest.mark.parametrize("name", ["first_calls.jsonl", "later_calls.jsonl"])
def test_a_model_new_to_the_tools_gets_95_percent_of_its_calls_right(
    name, repository, tmp_path, encoder
):
    (repository / "pyproject.toml").write_text('[project]\nrequires-python = ">=3.12"\n')
    calls = list(map(json.loads, Path(__file__).with_name(name).read_text("utf-8").splitlines()))
    refused = {
        number: message
        for number, call in enumerate(calls, 1)
        if (message := refusal(call, tmp_path / f"{number}.db", encoder))
    }
    print(f"{len(calls) - len(refused)} of {len(calls)} accepted", refused)
    assert len(refused) <= 0.05 * len(calls)
