"""Statuses, metrics and who may change them."""

import apsw
import pytest

import capsa
from tests.capsules.support import (
    POLICY,
    TOKEN,
    active,
    current,
    dump,
    event_types,
    insert,
    make,
    sql,
    succeed,
    validated,
)
from tests.support import SHOP, refused


def metrics(capsule):
    return (
        capsule.evidence_confidence,
        capsule.context_fit,
        capsule.utility_score,
        capsule.stability,
    )


def test_defaults_validate_on_the_second_sourced_context(owner):
    make(owner)
    assert succeed(owner, "one", "a").status == "provisional"
    capsule = succeed(owner, "one", "b")
    assert (capsule.status, metrics(capsule)) == ("validated", (0.7, 0.56, 0.6, 0.56))
    assert event_types(owner) == ["capture", *["application_success", "promotion"] * 2]


@pytest.mark.parametrize(
    ("outcome", "expected", "counts"),
    [
        ("success", (0.5, 0.53, 0.55, 0.53), (1, 0)),
        ("failure", (0.5, 0.45, 0.42, 0.47), (0, 1)),
        ("neutral", (0.5, 0.5, 0.5, 0.5), (0, 0)),
        ("counterexample", (0.35, 0.5, 0.5, 0.35), (0, 1)),
    ],
)
def test_steps_of_each_outcome(owner, outcome, expected, counts):
    make(owner)
    capsule = owner.record("one", outcome, "seen", source="log")
    assert (metrics(capsule), capsule.status) == (expected, "candidate")
    assert (capsule.success_count, capsule.failure_count) == counts


def test_use_is_not_proof(owner, clock):
    make(owner)
    first = succeed(owner, "one", "Shop 上海")
    clock.advance(days=180)
    owner.search("migrations", scope=SHOP)
    again = succeed(owner, "one", " shop   上海 ", "SHOP上海")
    assert (metrics(again), again.status, again.freshness) == (metrics(first), "provisional", 0.5)
    assert (again.success_count, again.context_count) == (3, 1)


def test_successes_without_a_source_do_not_validate(owner):
    make(owner)
    for key in "abc":
        capsule = owner.record("one", "success", "ok", context_key=key)
    assert (capsule.status, capsule.evidence_confidence) == ("provisional", 0.5)
    assert "0.70" in owner.show("one").next.missing[0]


@pytest.mark.parametrize(("start", "end"), [(0.5, 0.9), (0.85, 0.9), (0.95, 0.95)])
def test_evidence_has_a_ceiling_and_other_metrics_clamp(owner, start, end):
    make(owner, evidence_confidence=start, utility_score=0.98)
    capsule = succeed(owner, "one", *"abcdef")
    assert (capsule.evidence_confidence, capsule.utility_score) == (end, 1)


def test_age_lowers_only_freshness(owner, clock, memory):
    young = active(owner)
    clock.advance(days=360)
    old = owner.get("one")
    assert (old.freshness, metrics(old), old.status) == (0.25, metrics(young), "active")
    assert current(memory) == ["one"]
    assert succeed(owner, "one", "c").freshness == 1


def test_each_metric_is_explained_by_its_events(owner, clock):
    validated(owner)
    owner.record("one", "failure", "broke")
    owner.record("one", "counterexample", "wrong")
    clock.advance(days=90)
    explained = owner.show("one").metrics
    assert len(explained) == 5
    for metric in explained.values():
        assert metric.start + sum(metric.changes.values()) == pytest.approx(metric.value)
    assert explained["evidence_confidence"].explanation == (
        "started at 0.50, +0.20 from 2 successes, -0.15 from 1 counterexample"
    )


def test_a_counterexample_demotes_one_step_and_blocks_activation(owner):
    active(owner)
    assert owner.record("one", "counterexample", "wrong").status == "validated"
    assert event_types(owner)[-2:] == ["counterexample", "demotion"]
    with refused("ACTIVATION_REFUSED") as refusal:
        owner.activate("one")
    assert len(refusal.value.details["unmet"]) == 2
    assert owner.validate().ok
    assert [finding.kind for finding in owner.audit(scope=SHOP).findings] == ["unproven"]
    succeed(owner, "one", "c", "d")
    assert owner.activate("one").status == "active"


def test_activation_names_everything_that_is_missing(owner):
    make(owner)
    with refused("ACTIVATION_REFUSED") as refusal:
        owner.activate("one")
    for lack in ("validated", "two contexts", "0.70", "target skill"):
        assert lack in refusal.value.message
    assert event_types(owner) == ["capture"]


def test_a_scenario_is_enough_of_a_use(owner):
    validated(owner, scenarios=["release"])
    assert owner.activate("one").status == "active"
    assert owner.validate().ok


def test_a_policy_stays_marked_until_it_is_proven(owner, memory):
    make(owner, scenarios=["release"], **POLICY)
    assert owner.activate("one", policy_decision=True).is_policy
    assert "policy" in memory.search("migrations", scope=SHOP).results[0].brief().caution
    owner.record("one", "counterexample", "wrong")
    succeed(owner, "one", "a")
    assert owner.activate("one").is_policy
    owner.record("one", "counterexample", "wrong again")
    succeed(owner, "one", "b")
    assert not owner.activate("one").is_policy


@pytest.mark.parametrize(
    "change",
    [{"capsule_class": "pattern"}, {"knowledge_kind": "opinion"}, {"evidence_confidence": 0.84}],
)
def test_only_a_confident_architecture_rule_is_a_policy(owner, change):
    make(owner, **POLICY | change)
    with refused("ACTIVATION_REFUSED"):
        owner.activate("one", target_skills=["deploy"], policy_decision=True)


@pytest.mark.parametrize("retire", ["deprecate", "archive"])
def test_nothing_revives_a_retired_capsule(owner, memory, retire):
    active(owner, **POLICY)
    status = getattr(owner, retire)("one", "obsolete").status
    with refused("ACTIVATION_REFUSED"):
        owner.activate("one", policy_decision=True)
    with refused("ILLEGAL_TRANSITION"):
        owner.narrow("one", "why", when_to_apply="on Fridays")
    assert succeed(owner, "one", "c").status == status
    assert current(memory) == []


def test_an_agents_successes_wait_for_confirmation(owner, agent, memory):
    assert validated(agent).status == "validated"
    assert current(memory) == []
    (item,) = owner.pending(scope=SHOP)
    assert (item.needs, len(item.events)) == ("successes", 2)
    succeed(agent, "one", "c")
    with refused("VERSION_CONFLICT"):
        owner.confirm("one", expected_revision=item.capsule.revision)
    owner.confirm("one")
    succeed(agent, "one", "d")
    assert current(memory) == ["one"]
    assert [item.needs for item in owner.pending(scope=SHOP)] == ["activation"]


def test_an_agent_cannot_finish_the_owners_proof(owner, agent, memory):
    make(owner)
    succeed(owner, "one", "a")
    assert not succeed(agent, "one", "b").is_current
    assert current(memory) == []


def test_an_agents_counterexample_reaches_the_owner(owner, agent, memory):
    before = validated(owner)
    agent.record("one", "counterexample", "wrong")
    assert current(memory) == []
    (item,) = owner.pending(scope=SHOP)
    assert (item.needs, item.events[0].result) == ("counterexample", "wrong")
    restored = owner.dismiss("one", "it misread the log")
    assert (restored.status, metrics(restored)) == ("validated", metrics(before))
    assert current(memory) == ["one"]
    agent.record("one", "counterexample", "really wrong")
    assert owner.acknowledge("one").status == "provisional"
    assert owner.pending(scope=SHOP) == []
    with refused("ILLEGAL_TRANSITION"):
        owner.dismiss("one")
    assert owner.validate().ok


@pytest.mark.parametrize("profile", ["read-only", "delegated-candidate", "automated-verifier"])
def test_only_the_owner_decides(owner, memory, profile):
    validated(owner, scenarios=["release"])
    make(owner, "two")
    other = memory.acting_as(capsa.Authority(profile=profile)).capsules
    before = dump(owner)
    for attempt in (
        lambda: other.activate("one"),
        lambda: other.deprecate("one", "why"),
        lambda: other.archive("one", "why"),
        lambda: other.dismiss("one"),
        lambda: other.narrow("one", "why", when_to_apply="never"),
        lambda: other.link("two", "one", "supersedes"),
        lambda: other.link("two", "one", "conflict", resolution="mine wins"),
        lambda: make(other, "three", evidence_confidence=0.6),
        lambda: other.spore("fix", "sure", evidence_confidence=0.9, scope=SHOP),
        lambda: insert(other, before, SHOP),
    ):
        with refused("WRITE_AUTHORIZATION_DENIED"):
            attempt()
    assert dump(owner) == before


def test_a_retry_records_once(owner):
    make(owner)
    owner.record("one", "failure", "broke", idempotency_key="k")
    again = owner.record("one", "failure", "broke", idempotency_key="k")
    assert (again.failure_count, again.idempotent_replay) == (1, True)
    with refused("IDEMPOTENCY_CONFLICT"):
        owner.record("one", "success", "fine", idempotency_key="k")


@pytest.mark.parametrize(
    ("code", "attempt"),
    [
        ("INVALID_ENVELOPE", lambda c: make(c, "two", failure_conditions=" \n")),
        ("INVALID_ENVELOPE", lambda c: make(c, "two", stability=1.5)),
        ("INVALID_ENVELOPE", lambda c: make(c, "two", freshness=float("nan"))),
        ("INVALID_ENVELOPE", lambda c: make(c, "two", summary="x" * 100_001)),
        ("INVALID_ENVELOPE", lambda c: c.deprecate("one", " ")),
        ("INVALID_ENVELOPE", lambda c: c.narrow("one", "adds nothing")),
        ("INVALID_ENUM", lambda c: c.record("one", "great", "ok")),
        ("RAW_OR_SENSITIVE_CONTENT", lambda c: make(c, "two", tags=[TOKEN])),
        ("RAW_OR_SENSITIVE_CONTENT", lambda c: c.record("one", "success", "ok", context=TOKEN)),
        ("RAW_OR_SENSITIVE_CONTENT", lambda c: c.spore("fix", f"use {TOKEN}", scope=SHOP)),
        ("RAW_OR_SENSITIVE_CONTENT", lambda c: c.archive("one", TOKEN)),
        ("ALREADY_EXISTS", lambda c: make(c, "one", summary="Something else")),
        ("ALREADY_EXISTS", lambda c: make(c, " ONE ", id="two")),
        ("NOT_FOUND", lambda c: c.record("on", "success", "ok")),
        ("NOT_FOUND", lambda c: c.show("\udcff")),
        ("NOT_FOUND", lambda c: c.consume_spore("nothing", "one")),
        ("ILLEGAL_TRANSITION", lambda c: c.confirm("one")),
    ],
)
def test_bad_input_changes_nothing(owner, code, attempt):
    make(owner)
    before = dump(owner)
    with refused(code):
        attempt(owner)
    assert dump(owner) == before


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE capsule_events SET result = 'better'",
        "DELETE FROM capsule_events",
    ],
)
def test_the_database_keeps_events_append_only(owner, memory, statement):
    make(owner)
    with pytest.raises(Exception, match="append only"):
        sql(memory, statement)


@pytest.mark.sqlite_only
def test_sqlite_replaces_no_event(owner, memory):
    make(owner)
    with pytest.raises(apsw.ConstraintError, match="append only"):
        sql(memory, "INSERT OR REPLACE INTO capsule_events SELECT * FROM capsule_events")


@pytest.mark.sqlite_only
def test_recording_does_the_same_work_however_long_the_log(owner, memory):
    """Counted in steps of SQLite's virtual machine, which no load on the computer changes."""
    make(owner, "new")
    make(owner, "old")
    sql(
        memory,
        "WITH RECURSIVE n (i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 10010) "
        "INSERT INTO capsule_events SELECT 1, i, 'old', 'application_success', i, '', 'ok', '', 0, "
        "'OWNER', i, NULL, NULL FROM n",
    )
    steps = []
    with memory.context.database._borrow() as connection:
        connection.set_progress_handler(lambda: bool(steps.append(1)), 1)

    def cost(capsule_id):
        steps.clear()
        succeed(owner, capsule_id, "fresh")
        return len(steps)

    assert 0 < cost("old") <= 2 * cost("new")
