"""No order of operations rewrites an event, or reaches `active` or CURRENT without the owner."""

import random
from collections import Counter
from contextlib import suppress
from itertools import pairwise

import capsa
from tests.capsules.support import POLICY, ids, make, sql, standing
from tests.support import Clock, WordEncoder

NAMES = ("a", "b", "c")
RELATIONS = ("conflict", "tension", "synergy", "derived_from", "supersedes")
# Each with its weight. Retiring is rare, since it ends a capsule's story.
OPERATIONS = {
    "success": 40,
    "failure": 4,
    "neutral": 3,
    "counterexample": 12,
    "activate": 16,
    "policy": 10,
    "confirm": 5,
    "acknowledge": 3,
    "dismiss": 6,
    "link": 4,
    "narrow": 2,
    "deprecate": 1,
    "archive": 1,
}


def perform(capsules, operation, name, scope, dice):
    if operation in ("activate", "policy"):
        capsules.activate(
            name, target_skills=["s"], policy_decision=operation == "policy", scope=scope
        )
    elif operation == "link":
        capsules.link(name, dice.choice(NAMES), dice.choice(RELATIONS), scope=scope)
    elif operation == "narrow":
        capsules.narrow(name, "why", failure_conditions=f"case {dice.random()}", scope=scope)
    elif operation in ("success", "failure", "neutral", "counterexample"):
        evidence = {
            "context_key": dice.choice(["", *"abcdefgh"]),
            "source": dice.choice(["", *"rr"]),
        }
        capsules.record(name, operation, "seen", scope=scope, **evidence)
    else:
        getattr(capsules, operation)(name, "why", scope=scope)


def walk(memory, seed, moves):
    dice, scope, owner = random.Random(seed), capsa.Scope.project(f"p{seed}"), memory.capsules
    callers = {
        profile: memory.acting_as(capsa.Authority(profile=profile)).capsules
        for profile in ("owner-current", "delegated-candidate", "automated-verifier")
    }
    for name in NAMES:
        make(owner, name, scope=scope, **POLICY if name != "c" else {})

    def observe():
        found = ids(memory.search("migrations", scope=scope, mode="keyword"))
        statuses = {item.id: item.status for item in owner.list_capsules(scope=scope)}
        return (
            sql(memory, "SELECT * FROM capsule_events ORDER BY scope_id, id"),
            statuses,
            set(found),
        )

    def actives():
        return {
            item.id: standing(item) for item in owner.list_capsules(scope=scope, status="active")
        }

    events, statuses, found = observe()
    for _ in range(80):
        (profile,) = dice.choices(list(callers), [4, 5, 1])
        (operation,) = dice.choices(list(OPERATIONS), list(OPERATIONS.values()))
        memory.context.clock.advance(days=dice.randrange(30))
        is_done, was_active = False, actives()
        with suppress(capsa.CapsaError):
            perform(callers[profile], operation, dice.choice(NAMES), scope, dice)
            is_done = True
        if profile == "delegated-candidate":
            assert actives() == was_active
        earlier, was, was_found = events, statuses, found
        events, statuses, found = observe()

        assert events[: len(earlier)] == earlier
        assert (len(events) > len(earlier)) == is_done
        for name in NAMES:
            moves[was[name], statuses[name]] += 1
            if statuses[name] == "active" != was[name]:
                assert profile == "owner-current" and operation in ("activate", "policy", "dismiss")
            assert name in found or statuses[name] != "active"
            assert name not in found or statuses[name] in ("validated", "active")
        if profile == "delegated-candidate":
            assert found <= was_found
            assert was_found - found <= {item.capsule.id for item in owner.pending(scope=scope)}
    assert owner.validate(scope=scope).errors == []


def test_random_walks_keep_the_promises(db):
    moves = Counter()
    with capsa.open(db, model=WordEncoder(), clock=Clock()) as memory:
        for seed in range(12):
            walk(memory, seed, moves)
    ladder = ["candidate", "provisional", "validated", "active"]
    expected = {*pairwise(ladder), *pairwise(ladder[:0:-1]), ("provisional", "active")}
    assert expected <= set(moves), "the walks must take every step up and down"
