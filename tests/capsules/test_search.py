"""Capsules in the shared search, and in their own."""

import pytest

from capsa.records.capsules.model import TEXT_COLUMNS
from tests.capsules.support import LESSON, active, ids, make, validated
from tests.support import SHOP


def test_one_query_ranks_facts_and_capsules_under_one_budget(owner, memory):
    memory.add("Migrations live in the db folder", scope=SHOP, tags=["db"])
    active(owner, tags=["DB"])
    found = memory.search("migrations", scope=SHOP, tags=["db"])
    assert {hit.kind for hit in found.results} == {"fact", "capsule"}
    (hit,) = (hit for hit in found.results if hit.kind == "capsule")
    assert (hit.status, hit.failure_conditions) == ("active", LESSON["failure_conditions"])
    assert (hit.memory_id, hit.lifecycle_state) == ("one", "VALIDATED_CURRENT")
    cut = memory.search("migrations", scope=SHOP, max_bytes=found.budget.serialized_bytes - 1)
    assert (ids(cut), cut.budget.truncated) == (ids(found)[:1], True)


def test_an_archived_capsule_loses_its_vectors_in_compaction(owner, memory, clock):
    for name in ("archived", "deprecated"):
        active(owner, name)
    owner.archive("archived", "done")
    owner.deprecate("deprecated", "done")
    clock.advance(days=31)
    assert memory.compact().compacted == 1
    history = memory.search("migrations", scope=SHOP, history=True)
    assert history.degradation == "HISTORY_SEMANTIC_PARTIAL"
    states = {hit.id: hit.lifecycle_state for hit in history.results}
    assert states == {"archived": "HISTORICAL", "deprecated": "REVOKED"}
    own = owner.search("migrations", scope=SHOP)
    assert (ids(own), own.degradation) == (["deprecated"], None)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"scenarios": ["Hot  Fix"]}, {"a"}),
        ({"tags": ["db"]}, {"a", "b"}),
        ({"tags": ["db", "slow"]}, {"b"}),
        ({"skills": ["deploy"]}, {"c"}),
        ({"status": ["candidate", "active"]}, {"a", "c"}),
        ({"status": ["archived"]}, set()),
    ],
)
def test_narrowing(owner, filters, expected):
    make(owner, "a", scenarios=["hot fix"], tags=["db"])
    validated(owner, "b", tags=["db", "slow"])
    active(owner, "c")
    assert set(ids(owner.search("migrations", scope=SHOP, **filters))) == expected
    assert {item.id for item in owner.list_capsules(scope=SHOP, **filters)} == expected


def test_any_part_of_a_word_finds_in_order_of_status(owner):
    for number in range(8):
        make(owner, f"other{number}", summary="Pin every version")
    make(owner, "candidate")
    active(owner, "active")
    make(owner, "tagged", summary="Pin it", tags=["emIGRATed"], utility_score=0.1)
    assert ids(owner.search("igrat", scope=SHOP, limit=3)) == ["active", "candidate", "tagged"]
    assert len(ids(owner.search("igrat", scope=SHOP, limit=10**9))) == 11
    assert ids(owner.search("%", scope=SHOP, strict=True)) == []


def test_the_end_of_a_long_field_is_searched(owner):
    make(owner, "short")
    make(owner, "long", why_it_works="It holds for many reasons. " * 800 + "Zebras agree.")
    assert ids(owner.search("zebras", scope=SHOP))[0] == "long"


def test_hits_are_flagged_only_against_each_other(owner, memory):
    for name in "abc":
        active(owner, name, tags=["shown"] if name != "c" else [])
    owner.link("a", "b", "tension")
    owner.link("c", "a", "conflict")
    owner.link("a", "b", "synergy")

    def flags(**options):
        hits = memory.search("migrations", scope=SHOP, **options).results
        return {(hit.id, clash.relation, clash.id) for hit in hits for clash in hit.clashes}

    tension = {("a", "tension", "b"), ("b", "tension", "a")}
    assert flags(tags=["shown"]) == tension
    assert flags() == tension | {("a", "conflict", "c"), ("c", "conflict", "a")}


def test_a_capsule_is_kept_when_the_model_is_down(owner, encoder):
    make(owner, "first", summary="Pin every version")
    encoder.is_broken = True
    make(owner)
    found = owner.search("migrations", scope=SHOP)
    assert (ids(found)[0], found.degradation) == ("one", "SEMANTIC_PARTIAL")


def test_a_query_with_no_word_or_meaning_in_common_finds_nothing(real_memory):
    capsules = real_memory.capsules
    make(capsules)
    make(capsules, "pins", **dict.fromkeys(TEXT_COLUMNS[1:], "Pin every dependency to a version"))
    for query in ("zzzzqqq", "xkcdvbnm wrtp", "%", "banana smoothie recipe"):
        assert ids(capsules.search(query, scope=SHOP)) == [], query
    assert ids(capsules.search("部署之前先迁移数据库", scope=SHOP))[0] == "one"
    assert ids(capsules.search("rollout ordering", scope=SHOP))[0] == "one"
    one_word = capsules.search("banana smoothie recipe in a newspaper column", scope=SHOP)
    assert (ids(one_word)[0], one_word.match) == ("one", "weak")


@pytest.mark.both_stores
def test_lists_follow_the_order_of_writing_when_the_clock_steps_back(owner, clock):
    for name in "bca":
        clock.advance(seconds=-30)
        make(owner, name)
        owner.spore("fix", name, id=name, scope=SHOP)
        owner.case(id=name, inputs="i", output="o", result=name, scope=SHOP)
    for observations in (owner.spores(scope=SHOP), owner.cases(scope=SHOP)):
        assert [item.id for item in observations] == ["a", "c", "b"]
    clock.advance(seconds=-30)
    owner.record("b", "neutral", "seen")
    listed = owner.list_capsules(scope=SHOP, with_user=True)
    assert [item.id for item in listed] == ["b", "a", "c"]
    assert [item.id for item in owner.list_capsules(scope=SHOP, limit=1)] == ["b"]
