import pytest

import capsa
from tests.support import SHOP


@pytest.fixture(autouse=True)
def checkpoint(handoffs):
    handoffs.checkpoint(scope=SHOP, goal="Ship", next_steps=["Tag"])


def lesson(memory, name):
    memory.capsules.create(
        scope=SHOP,
        id=name,
        name=name,
        capsule_class="architecture",
        evidence_confidence=0.9,
        knowledge_kind="rule",
        summary=f"Deploy in {name} batches",
        what_worked="Batches",
        when_to_apply="under load",
        why_it_works="Less at risk",
        failure_conditions="schema changes",
    )


def test_only_matching_current_facts_and_active_capsules_travel(memory, handoffs):
    memory.add("Deploys run from /home/dana/release", scope=SHOP)
    memory.add("Lunch is at noon", scope=SHOP)
    memory.add("Deploys might move to Friday", scope=SHOP, candidate=True)
    memory.retire(memory.add("Deploys were manual", scope=SHOP).record.id)
    memory.add("Deploys elsewhere", scope=capsa.Scope.project("other"))
    lesson(memory, "huge")
    lesson(memory, "small")
    memory.capsules.activate("small", "House rule", policy_decision=True, target_skills=["ship"])

    written = handoffs.create(scope=SHOP, query="deploy")
    assert sorted(written.capsule.core_content[2:]) == [
        "Fact: Deploys run from [REDACTED:absolute_home_path:1]",
        "Lesson: small: Deploy in small batches "
        "(applies when: under load; fails when: schema changes)",
    ]
    assert (written.budget.returned, written.budget.truncated, written.notes) == (2, False, [])


def test_a_budget_cut_is_said_in_the_answer_and_in_the_file(memory, handoffs):
    memory.add_many([f"Deploy step {number} is checked" for number in range(30)], scope=SHOP)
    written = handoffs.create(scope=SHOP, query="deploy", max_tokens=60)
    budget, core = written.budget, handoffs.load(written.path).capsule.core_content
    assert budget.truncated and 0 < budget.returned == 30 - budget.dropped == len(core) - 3
    assert budget.serialized_tokens <= 60
    assert core[-1] == f"Left out: {budget.dropped} Fact entries, cut to fit"
    assert written.notes == [f"{core[-1]}."]


def test_memory_never_displaces_the_checkpoint(memory, handoffs):
    memory.add_many([f"Deploy step {number}" for number in range(5)], scope=SHOP)
    handoffs.checkpoint(scope=SHOP, goal="Ship", pending=[f"Item {n}" for n in range(96)])
    written = handoffs.create(scope=SHOP, query="deploy")
    assert (written.budget.returned, written.budget.dropped) == (2, 3)
    assert written.capsule.core_content[96] == "Pending: Item 95"


def test_it_says_when_nothing_matches(memory, handoffs):
    memory.add("Lunch is at noon", scope=SHOP)
    written = handoffs.create(scope=SHOP, query="deploy")
    assert written.capsule.core_content == ["Goal: Ship", "Next: Tag"]
    assert "No current fact" in written.notes[0]
