"""Searches of different scopes run side by side, and each makes one pass."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

import capsa
from capsa.retrieval.index.keyword import KeywordIndex
from capsa.retrieval.ranking import signals
from tests.support import SHOP, texts

BLOG = capsa.Scope.project("blog")


def add_signal(monkeypatch, prepare, weight=0.5):
    monkeypatch.setitem(signals.SIGNALS, "new", signals.Signal(prepare, weight))


@pytest.mark.both_stores
@pytest.mark.parametrize("with_user", [False, True])
def test_a_slow_search_delays_only_its_own_scopes(memory, monkeypatch, with_user):
    for scope in (SHOP, BLOG, capsa.Scope.user()):
        memory.add(f"deploys of {scope.project_id}", scope=scope)
    has_started, may_finish = threading.Event(), threading.Event()

    match = KeywordIndex.match

    def stall(index, tx, query, *rest):
        if query.text == "slow":
            has_started.set()
            assert may_finish.wait(60)
        return match(index, tx, query, *rest)

    monkeypatch.setattr(KeywordIndex, "match", stall)
    with ThreadPoolExecutor(3) as pool:
        try:
            slow = pool.submit(memory.search, "slow", scope=SHOP, with_user=with_user)
            assert has_started.wait(30)
            queued = pool.submit(memory.search, "deploys", scope=SHOP)
            other = pool.submit(memory.search, "deploys", scope=BLOG)
            assert "deploys of blog" in texts(other.result(30))
            assert not slow.done() and not queued.done()
        finally:
            may_finish.set()
    assert texts(queued.result()) == ["deploys of shop"]


def test_current_stale_and_disputed_records_are_measured_together(memory, clock, monkeypatch):
    memory.add("deploys are manual", scope=SHOP, subject="deploys")
    memory.add("deploys are automatic", scope=SHOP, subject="deploys", candidate=True)
    memory.add("deploys are frozen", scope=SHOP, ttl="1h")
    clock.advance(hours=2)
    measured = []

    def count(candidates, contents):
        measured.append(len(candidates.positions))
        return candidates.positions * 0.0

    add_signal(monkeypatch, lambda collection, search: count)
    found = memory.search("deploys", scope=SHOP)
    assert (len(found.results), found.stale_matches, len(found.contradictions)) == (1, 1, 1)
    assert measured == [3]


def test_a_new_signal_is_weighed_and_explained(memory, monkeypatch):
    memory.add_many(["deploys are manual", "logs are kept for a month at most"], scope=SHOP)

    def length(collection, search):
        return lambda found, contents: search.columns["term_count"][found.positions] > 5

    add_signal(monkeypatch, length, weight=3.0)
    best = memory.search("deploys to staging", scope=SHOP, explain=True).results[0]
    assert best.text.startswith("logs")
    assert best.explanation.contributions["new"] == pytest.approx(0.75)


def test_positions_follow_ids_that_other_scopes_have_left_gaps_in(memory):
    chance, numbers = random.Random(0), count()
    for _ in range(12):
        for scope in (capsa.Scope.project("other"), SHOP):
            batch = islice(numbers, chance.randint(scope is SHOP, 4))
            memory.add_many([f"Fact {number}" for number in batch], scope=scope)
        with memory.context.searcher.read(SHOP) as reader:
            ids = reader.columns["id"]
            asked = range(ids[-1] + 3)
            assert reader.columns.positions_of(asked).tolist() == ids.searchsorted(asked).tolist()
