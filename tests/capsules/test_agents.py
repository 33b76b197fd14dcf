"""What an agent writes moves no active capsule, and reaches no other agent unasked."""

import json

import pytest

import capsa
from tests.capsules.support import LESSON, active, dump, insert, make, standing, succeed, validated
from tests.support import SHOP, refused

pytestmark = pytest.mark.both_stores

ADDRESS = {"scope": "PROJECT", "project_id": "shop"}
OUTCOMES = ("success", "failure", "neutral", "counterexample")


def record_twelve(capsules, capsule_id, outcome):
    for number in range(12):
        capsules.record(capsule_id, outcome, "seen", context_key=f"k{number}", source="ci")


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_reports_wait_in_the_inbox_and_count_once_accepted(owner, agent, memory, clock, outcome):
    active(owner, "reported")
    active(owner, "direct")
    clock.advance(days=90)
    before = standing(owner.get("reported"))
    record_twelve(agent, "reported", outcome)
    assert standing(owner.get("reported")) == before
    assert memory.inbox(scope=SHOP).total == 1
    sitting = memory.review(scope=SHOP)
    assert sitting.item.details[f"{outcome.capitalize()} 12"] == "seen (k11, ci)"
    assert owner.validate().errors == []

    sitting.decide("approve")
    record_twelve(owner, "direct", outcome)
    assert standing(owner.get("reported")) == standing(owner.get("direct")) != before
    assert owner.pending(scope=SHOP) == []
    assert owner.validate().errors == []


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_dismissed_reports_never_count(owner, agent, memory, outcome):
    active(owner, "direct")
    before = standing(active(owner))
    record_twelve(agent, "one", outcome)
    memory.review(scope=SHOP).decide("reject")
    assert (standing(owner.get("one")), owner.pending(scope=SHOP)) == (before, [])
    agent.record("one", outcome, "again", context_key="k1", source="ci")
    memory.review(scope=SHOP).decide("approve")
    expected = owner.record("direct", outcome, "again", context_key="k1", source="ci")
    assert standing(owner.get("one")) == standing(expected)
    assert owner.validate().errors == []


def test_a_report_does_not_use_up_its_context(owner, agent):
    active(owner)
    succeed(agent, "one", "c")
    assert succeed(owner, "one", "c").evidence_confidence == 0.8
    assert owner.confirm("one").evidence_confidence == 0.8


def test_reports_for_and_against_are_decided_apart(owner, agent):
    active(owner, "two")
    active(owner)
    owner.link("one", "two", "conflict")
    succeed(agent, "one", "c")
    agent.record("one", "failure", "broke")
    assert [event.result for event in owner.pending(scope=SHOP)[0].events] == ["broke"]
    owner.dismiss("one")
    assert [event.result for event in owner.pending(scope=SHOP)[0].events] == ["it worked"]
    confirmed = owner.confirm("one")
    assert (confirmed.success_count, confirmed.failure_count) == (3, 0)


def test_an_older_report_is_no_success_since_the_counterexample(owner, agent):
    active(owner)
    succeed(owner, "one", "c", "d")
    succeed(agent, "one", "e")
    owner.record("one", "counterexample", "wrong")
    owner.confirm("one")
    assert owner.show("one").next.missing == ["a success since the last counterexample"]


def test_a_dismissal_gives_back_a_capsule_that_no_agent_has_moved(owner, agent, memory):
    before = standing(active(owner))
    verifier = memory.acting_as(capsa.Authority(profile="automated-verifier")).capsules
    for status in ("validated", "provisional"):
        assert verifier.record("one", "counterexample", "wrong").status == status
    record_twelve(agent, "one", "failure")
    assert standing(owner.dismiss("one")) == before


def test_a_case_card_is_a_report_too_and_reports_travel_with_an_export(owner, agent):
    before = standing(active(owner))
    card = agent.case(scope=SHOP, inputs="i", output="o", result="r", outcome="counterexample")
    assert standing(agent.consume_case(card.id, "one")) == before
    other = capsa.Scope.project("other")
    insert(owner, dump(owner).to_json(), scope=other)
    assert standing(owner.get("one", scope=other)) == before
    assert owner.acknowledge("one", scope=other).status == "validated"


def test_an_agent_cannot_set_two_active_capsules_against_each_other(owner, agent):
    active(owner, "two")
    active(owner)
    with refused("WRITE_AUTHORIZATION_DENIED"):
        agent.link("one", "two", "conflict")


def test_unreviewed_words_reach_no_other_agent(owner, agent, agent_memory, tmp_path):
    active(owner)
    validated(agent, "zqx-name", tags=["zqx"], summary=f"{LESSON['summary']} zqx")
    agent.link("zqx-name", "one", "conflict", notes="zqx")
    for outcome in OUTCOMES:
        agent.record("one", outcome, "zqx", context_key="zqx", context="zqx", source="zqx")
    agent.consume_spore(agent.spore("discovery", "Seen", tags=["zqx"], scope=SHOP).id, "one")

    def call(tool, **fields):
        answer = agent_memory.call(tool, ADDRESS | fields)
        assert answer["results"], answer
        return answer

    created = call("capsule_write", action="create", name="mine", **LESSON)
    assert [item["id"] for item in created["results"][0]["similar"]] == ["one"]
    brief = agent_memory.brief(scope=SHOP).text
    assert "Reports against it await review" in brief
    agent_memory.handoffs.checkpoint(scope=SHOP, goal="Ship")
    handoff = agent_memory.handoffs.create(scope=SHOP, query="migrations").capsule.to_json()
    assert LESSON["summary"] in json.dumps(handoff)
    answers = [
        *(created, brief, handoff),
        call("memory_search", query="migrations", intent_class="CURRENT_PROJECT_STATE"),
        call("capsule_search", query="migrations", detail="brief"),
        call("capsule_search", id="one"),
        call("capsule_write", action="spore", statement="Seen"),
        call("capsule_write", action="record", id="one", outcome="neutral", result="ok"),
    ]
    assert "zqx" not in json.dumps(answers)
    assert "once the owner has reviewed it" in answers[-1]["notes"][0]


def test_the_owner_sees_the_lists_that_agents_will_read(agent, memory):
    validated(agent, tags=["db"], scenarios=["release"])
    details = memory.review(scope=SHOP).item.details
    assert (details["Tags"], details["Scenarios"]) == ("db", "release")


@pytest.mark.parametrize(
    ("budget", "limit"), [({}, 6000), ({"max_bytes": 2000}, 2000), ({"max_tokens": 600}, 6000)]
)
def test_a_capsule_read_by_id_keeps_within_the_budget(owner, agent_memory, budget, limit):
    make(owner, why_it_works="很长的理由。" * 5000, tags=[f"tag {n} " * 50 for n in range(100)])
    answer = agent_memory.call("capsule_search", ADDRESS | {"id": "one"} | budget)
    size = len(json.dumps(answer["results"], ensure_ascii=False, separators=(",", ":")).encode())
    assert size == answer["budget"]["serialized_bytes"] <= limit
    assert answer["budget"]["serialized_tokens"] <= budget.get("max_tokens", limit)
    assert answer["budget"]["truncated"] and answer["notes"]
    (capsule,) = answer["results"]
    assert capsule["failure_conditions"] == LESSON["failure_conditions"]
    assert capsule["why_it_works"].endswith("…")


def test_a_capsule_is_whole_if_it_fits_and_absent_if_nothing_does(owner, agent_memory):
    make(owner, why_it_works="A long reason. " * 6000)
    whole = agent_memory.call("capsule_search", ADDRESS | {"id": "one", "max_bytes": 200_000})
    assert (whole["results"], whole["budget"]["truncated"]) == ([owner.get("one").to_json()], False)
    none = agent_memory.call("capsule_search", ADDRESS | {"id": "one", "max_bytes": 100})
    assert (none["results"], none["degradation"]) == ([], "BUDGET_EXCEEDED")
