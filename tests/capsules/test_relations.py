"""Layers, links, revisions, checks, and moving capsules between stores."""

import pytest

import capsa
from tests.capsules.support import (
    LESSON,
    active,
    current,
    dump,
    ids,
    insert,
    make,
    sql,
    succeed,
    validated,
)
from tests.support import SHOP, refused

USER = capsa.Scope.user()
CARD = {"inputs": "release 12", "output": "no errors", "result": "clean", "scope": SHOP}


def test_a_capsule_traces_back_through_its_case_to_its_spore(owner, agent):
    spore = agent.spore("gotcha", "Deploy met an old table", scope=SHOP)
    card = agent.case(spore_id=spore.id, outcome="success", context_key="r12", source="ci", **CARD)
    make(agent)
    assert agent.consume_case(card.id, "one").evidence_confidence == 0.6
    shown = owner.show("one")
    assert shown.events[1].detail == {"case_id": card.id}
    assert (
        [item.spore_id for item in shown.cases] == [item.id for item in shown.spores] == [spore.id]
    )
    with refused("ILLEGAL_TRANSITION"):
        agent.consume_case(card.id, "one")


def test_a_rejected_observation_cannot_be_consumed(owner):
    make(owner)
    spore, card = owner.spore("fix", "A guess", scope=SHOP), owner.case(**CARD)
    assert owner.reject_spore(spore.id, "noise").reason == "noise"
    owner.reject_case(card.id)
    with refused("ILLEGAL_TRANSITION"):
        owner.consume_spore(spore.id, "one")
    assert owner.spores(scope=SHOP, status="pending") == []
    assert [item.id for item in owner.cases(scope=SHOP, status="rejected")] == [card.id]


def test_superseding_deprecates_and_keeps_the_history(owner, memory):
    active(owner, "old")
    make(owner, "new")
    assert owner.link("new", "old", "supersedes", notes="faster").supersedes == "old"
    old = owner.show("old")
    assert (old.capsule.status, old.capsule.success_count) == ("deprecated", 2)
    assert old.events[-1].result == "superseded by new: faster"
    assert current(memory) == []


@pytest.mark.parametrize("relation", ["supersedes", "derived_from"])
def test_self_links_and_cycles_are_refused(owner, relation):
    for name in "abc":
        make(owner, name)
    owner.link("a", "b", relation)
    owner.link("b", "c", relation)
    for target in "ac":
        with refused("INVALID_RELATION"):
            owner.link("c", target, relation)
    assert owner.stats(scope=SHOP).links == 2


def test_a_conflict_blocks_activation_until_a_condition_picks_a_side(owner, agent):
    active(owner, "one")
    validated(owner, "two", scenarios=["release"])
    agent.link("one", "two", "conflict", notes="they disagree")
    with refused("ACTIVATION_REFUSED") as refusal:
        owner.activate("two")
    assert "conflict with the active capsule one" in refusal.value.message
    owner.link("one", "two", "conflict", resolution="two for hotfixes")
    agent.link("one", "two", "conflict", notes="newer notes")
    assert owner.activate("two").status == "active"
    assert [link.notes for link in owner.show("two").links] == ["newer notes"]


def test_a_synthesis_starts_without_its_sources_evidence(owner):
    active(owner, "one")
    active(owner, "two")
    fields = LESSON | {"capsule_class": "synthesis", "name": "both"}
    both = owner.synthesize(["one", "two"], **fields)
    assert (both.status, both.evidence_confidence, both.scope) == ("candidate", 0.5, SHOP)
    links = {(link.relation, link.to_capsule) for link in owner.show(both.id).links}
    assert links == {("derived_from", "one"), ("derived_from", "two")}
    with refused("INVALID_RELATION"):
        owner.synthesize(["one", "one"], **fields)


def test_narrowing_is_searchable_and_keeps_the_earlier_text(owner, memory):
    active(owner)
    assert ids(memory.search("replicas", scope=SHOP, mode="keyword")) == []
    narrowed = owner.narrow("one", "an outage", failure_conditions="Replicas lag")
    assert narrowed.failure_conditions == LESSON["failure_conditions"] + "\nReplicas lag"
    before = {"failure_conditions": LESSON["failure_conditions"]}
    assert owner.show("one").events[-1].detail == {"before": before}
    assert ids(memory.search("replicas", scope=SHOP, mode="keyword")) == ["one"]
    with refused("ALREADY_EXISTS"):
        owner.narrow("one", "again", failure_conditions="replicas  lag")


def test_scopes_keep_their_own_ids(owner, memory):
    make(owner)
    make(owner, "mine", scope=USER)
    with refused("CROSS_SCOPE_DENIED"):
        owner.link("one", "mine", "synergy")
    bound = memory.acting_as(capsa.Authority(project_id="other")).capsules
    with refused("NOT_FOUND"):
        bound.show("one")
    assert make(bound, scope=None).similar == []
    with refused("INVALID_ENVELOPE"):
        owner.show("one")
    assert succeed(bound, "one", "a").scope.project_id == "other"
    assert owner.get("one", scope=SHOP).success_count == 0


def test_audit_lists_four_kinds_and_writes_nothing(owner, clock):
    active(owner, "stale")
    clock.advance(days=200)
    assert [item.id for item in make(owner, "twin").similar] == ["stale"]
    active(owner, "sound", **dict.fromkeys(("summary", "what_worked", "why_it_works"), "Pin it"))
    owner.link("twin", "stale", "conflict")
    before = dump(owner)
    found = {(finding.kind, finding.id) for finding in owner.audit(scope=SHOP).findings}
    assert found == {
        ("stale", "stale"),
        ("conflicting", "stale"),
        ("duplicated", "twin"),
        ("unproven", "twin"),
    }
    assert dump(owner) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("utility_score = 0.99", "utility_score is 0.99, but its events give 0.6"),
        ("status = 'candidate'", "its events give active"),
        ("tags = '[1]'", "tags is not a list of strings"),
        ("failure_conditions = ' '", "failure_conditions is blank"),
        ("target_skills = '[]'", "no target skill"),
        ("evidence_confidence = 0.6", "evidence below 0.70"),
    ],
)
def test_validate_finds_damage(owner, memory, damage, message):
    active(owner)
    sql(memory, f"UPDATE capsules SET {damage}")
    report = owner.validate()
    assert not report.ok and message in "\n".join(report.errors)


def test_erasing_a_capsule_takes_every_mention_of_it(owner, memory):
    for name in ("old", "zqx", "new"):
        make(owner, name)
    owner.consume_spore(owner.spore("fix", "zqx seen", scope=SHOP).id, "zqx")
    owner.link("zqx", "old", "supersedes")
    owner.link("new", "zqx", "supersedes")
    sql(memory, "DELETE FROM capsules WHERE id = 'zqx'")
    assert "zqx" not in dump(owner).model_dump_json()
    assert owner.validate().ok


def test_a_dump_loads_again_once(owner, agent):
    active(owner)
    validated(agent, "two")
    agent.record("one", "counterexample", "wrong")
    owner.link("one", "two", "tension")
    owner.consume_case(owner.case(**CARD).id, "two")
    for _ in range(2):
        insert(owner, dump(owner).to_json(), USER)
        assert owner.stats(scope=USER).capsules == 2
    for name in ("one", "two"):
        here, there = (owner.show(name, scope=scope).to_json() for scope in (SHOP, USER))
        there["capsule"]["scope"] = here["capsule"]["scope"]
        assert here == there
    assert owner.validate().ok


def test_a_foreign_capsule_keeps_its_standing_and_goes_on(owner, memory):
    time = {"created_at": "2026-03-01 00:00:00"}
    standing = {"status": "validated", "evidence_confidence": 0.75, "success_count": 2}
    success = {"capsule_id": "one", "event_type": "application_success", **time}
    insert(
        owner,
        {
            "capsules": [
                {"id": "one", "name": "One", "updated_at": "2026-03-01 00:00:00"}
                | LESSON
                | standing
                | time
            ],
            "events": [
                success | {"id": 7, "context_key": "A"},
                success | {"id": 9, "context_key": "B"},
            ],
        },
        scope=SHOP,
    )
    assert [event.id for event in owner.show("one").events] == [7, 9]
    assert (current(memory), owner.pending(scope=SHOP)[0].needs) == ([], "successes")
    assert succeed(owner, "one", "a").evidence_confidence == 0.75
    capsule = succeed(owner, "one", "c")
    assert (capsule.evidence_confidence, capsule.success_count) == (0.85, 4)
    assert owner.validate().ok
