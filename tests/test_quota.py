"""One agent's unreviewed writes are bounded, and the owner can make room."""

from pathlib import Path

import pytest

import capsa
from capsa.records import quota
from capsa.store.tables import usage
from tests.capsules.support import active, make
from tests.support import SHOP, refused

pytestmark = pytest.mark.both_stores

# For each: a write of a distinct text, and how the owner clears what it returned.
WRITES = {
    "fact": (
        lambda m, text: m.add(text, scope=SHOP),
        lambda m, _: m.review(scope=SHOP).decide("reject"),
    ),
    "capsule": (
        lambda m, text: make(m.capsules, text[:9], what_worked=text),
        lambda m, made: m.capsules.reject(made.id),
    ),
    "spore": (
        lambda m, text: m.capsules.spore("fix", text, scope=SHOP),
        lambda m, made: m.capsules.reject_spore(made.id),
    ),
    "consumed spore": (
        lambda m, text: m.capsules.consume_spore(
            m.capsules.spore("fix", text, scope=SHOP).id, "one"
        ),
        lambda m, made: m.forget([made.id]),
    ),
    "case": (
        lambda m, text: m.capsules.case(scope=SHOP, inputs=text, output="o", result="r"),
        lambda m, made: m.capsules.reject_case(made.id),
    ),
    "event": (
        lambda m, text: m.capsules.record("one", "failure", text),
        lambda m, _: m.capsules.dismiss("one"),
    ),
    "checkpoint": (
        lambda m, text: m.handoffs.checkpoint(scope=SHOP, goal=text),
        lambda m, made: m.forget([made.checkpoint.checkpoint_id]),
    ),
}


def as_agent(memory, name="first"):
    return memory.acting_as(capsa.Authority(profile="delegated-candidate", host_id=name))


@pytest.mark.parametrize("limit", [usage.Usage(4, 10**9), usage.Usage(10**9, 7000)], ids=str)
@pytest.mark.parametrize("kind", WRITES)
def test_the_bound_stops_one_agent_until_the_owner_makes_room(
    memory, clock, monkeypatch, kind, limit
):
    write, clear = WRITES[kind]
    active(memory.capsules)
    clock.advance(days=1)
    monkeypatch.setattr(quota, "LIMIT", limit)
    texts = (f"Note {number} {'word ' * 300}" for number in range(10, 99))
    written = []
    with refused("QUOTA_EXCEEDED") as refusal:
        for text in texts:
            written.append(write(as_agent(memory), text))
    assert 2 <= len(written) <= 4
    assert "The owner makes room" in refusal.value.message and not refusal.value.retryable
    with refused("QUOTA_EXCEEDED"):
        write(as_agent(memory), text)

    clear(memory, written[0])
    # Nothing of the refused write was left, or this would be its duplicate.
    assert getattr(write(as_agent(memory), text), "status", None) != "DUPLICATE"
    write(as_agent(memory, "second"), next(texts))
    for _ in range(5):
        write(memory, next(texts))


def test_new_scopes_give_no_new_room(memory, monkeypatch):
    monkeypatch.setattr(quota, "LIMIT", usage.Usage(2, 10**9))
    for name in "ab":
        as_agent(memory).add("A fact", scope=capsa.Scope.project(name))
    with refused("QUOTA_EXCEEDED"):
        as_agent(memory).add("A fact", scope=capsa.Scope.project("c"))
    assert as_agent(memory).add("A fact", scope=capsa.Scope.project("a")).status == "DUPLICATE"


def test_reviewed_writes_are_counted_again_only_once_in_many(memory, monkeypatch):
    monkeypatch.setattr(quota, "LIMIT", usage.Usage(5, 10**9))
    recounts, unreviewed = [], usage.unreviewed
    monkeypatch.setattr(usage, "unreviewed", lambda *a: recounts.append(a) or unreviewed(*a))
    for number in range(12):
        spore = as_agent(memory).capsules.spore("fix", f"Note {number}", scope=SHOP)
        memory.capsules.reject_spore(spore.id)
    assert len(recounts) == 2


def test_checkpoints_of_a_megabyte_stop_at_sixteen(memory):
    with refused("QUOTA_EXCEEDED"):
        for number in range(20):
            as_agent(memory).handoffs.checkpoint(scope=SHOP, goal=f"{number} {'word ' * 209_000}")
    assert memory.handoffs.list_checkpoints(scope=SHOP, limit=1).total == 16


def test_handoff_files_are_bounded(memory, monkeypatch):
    monkeypatch.setattr(quota, "LIMIT", usage.Usage(2, 10**9))
    handoffs = as_agent(memory).handoffs
    handoffs.checkpoint(scope=SHOP, goal="Ship")
    paths = [handoffs.create(name, scope=SHOP).path for name in "ab"]
    with refused("QUOTA_EXCEEDED"):
        handoffs.create("c", scope=SHOP, directory=".capsa/capsules/more")
    Path(paths[0]).unlink()
    handoffs.create("c", scope=SHOP)
