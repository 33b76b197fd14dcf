"""What a process keeps between calls is patched after a write, and gives a new process's answer."""

import random

import pytest

import capsa
from capsa.records.facts.model import LIFECYCLE_STATES, LIVE_STATES
from capsa.store.tables import columns, facts

# Watched and timed facts, one subject, file edits, decisions, rechecks and compaction.
STEPS = "wwtswewsrdwtcwerdd"


def answers(memory, scope):
    searches = [memory.search("rule", scope=scope, limit=50, tags=tags) for tags in (None, ["ops"])]
    return (
        [[hit.record_id for hit in found.results] for found in searches],
        [(found.stale_matches, found.contradictions) for found in searches],
        [(fact.record_id, fact.lifecycle_state) for fact in memory.list_facts(scope=scope).results],
        memory.brief(scope=scope).text,
    )


def change_something(memory, folder, clock, chance, number):
    text, live = f"rule {number} holds", memory.list_facts(limit=None).results
    file, fact = folder / f"notes{number % 2}.md", chance.choice(live) if live else None
    match STEPS[number % len(STEPS)]:
        case "w":
            with file.open("a") as notes:
                print(text, file=notes)
            tags = chance.choice([["ops"], []])
            memory.add(text, source=file, quote=text, tags=tags, candidate=number % 5 == 0)
        case "t":
            memory.add(text, ttl="1h", tags=["ops"])
            clock.advance(minutes=40)
        case "s":
            memory.add(text, subject="one subject")
        case "e" if file.exists():
            file.write_text("".join(file.read_text().splitlines(keepends=True)[1:]))
        case "d" if fact and fact.lifecycle_state == "CANDIDATE":
            memory.reject(fact.id)
        case "d" if fact:
            memory.retire(fact.id)
        case "r":
            memory.recheck(record=True)
        case "c":
            memory.compact(older_than="0d")


@pytest.fixture
def story(repository, db, encoder, clock):
    """Makes one change at a time, as another process."""
    chance = random.Random(3)

    def steps():
        with capsa.open(db, model=encoder, clock=clock) as writer:
            for number in range(60):
                change_something(writer, repository, clock, chance, number)
                yield writer

    return steps()


@pytest.mark.both_stores
@pytest.mark.parametrize("sees_files", [True, False])
def test_a_warm_process_answers_as_a_new_one(story, repository, db, encoder, clock, sees_files):
    scope = next(story).default_scope()
    options = {"model": encoder, "clock": clock, "root": None if sees_files else repository.parent}
    with capsa.open(db, **options) as warm:
        for _ in story:
            with capsa.open(db, **options) as new:
                assert answers(warm, scope) == answers(new, scope)
        assert warm.search("rule", scope=scope).stale_matches > 1


@pytest.mark.both_stores
def test_pages_and_totals_agree_with_each_facts_own_state(story):
    for number, memory in enumerate(story):
        if number % 10 == 9:
            everything = memory.list_facts(states=LIFECYCLE_STATES, limit=None).results
            counts = memory.status().backend_status["counts"]
            for states in (LIVE_STATES, *([state] for state in LIFECYCLE_STATES)):
                expected = [fact for fact in everything if fact.lifecycle_state in states]
                page = memory.list_facts(states=states, limit=3, offset=1)
                assert (page.results, page.total) == (expected[1:4], len(expected))
                assert sum(counts[state] for state in states) == len(expected)
    assert len({fact.lifecycle_state for fact in everything}) >= 5


def test_a_write_does_not_make_a_search_read_every_watch_or_label(repository, memory, monkeypatch):
    file = repository / "notes.md"
    file.write_text("rule one\nrule two\n")
    memory.add("rule one", source=file, tags=["ops"])
    memory.search("rule", tags=["ops"])
    monkeypatch.setattr(facts, "watched", None)
    monkeypatch.setattr(columns, "labelled", None)
    memory.add("rule two", source=file, tags=["ops"])
    assert len(memory.search("rule", tags=["ops"]).results) == 2
