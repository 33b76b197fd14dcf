"""Probable updates and repeats: how they reach the inbox, and how they are settled."""

import numpy as np
import pytest

import capsa
from capsa.review import pairs
from tests.review.test_terminal import CLEAR_LINE, press
from tests.support import SHOP, refused, texts

OLD, NEW = "The rate limit is 100 a minute", "The rate limit is 500 a minute"
MERGED = "The rate limit is 500 a minute, up from 100"


def current(memory):
    return sorted(texts(memory.list_facts(states=["VALIDATED_CURRENT"])))


@pytest.fixture
def pair(memory):
    return [memory.add(text).record.id for text in (OLD, NEW)]


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("action", "left"),
    [("replace", [NEW]), ("edit", [MERGED]), ("approve", [OLD, NEW]), ("reject", [OLD])],
)
def test_each_decision_settles_a_pair_and_can_be_undone(memory, pair, action, left):
    session = memory.review()
    assert (session.item.kind, [session.item.replaces, session.item.id]) == ("update", pair)
    assert memory.status().scopes[0].to_review == 1
    session.decide(action, text=MERGED)
    memory.scan()
    assert (current(memory), session.item, memory.inbox().total) == (left, None, 0)
    session.undo()
    assert (current(memory), session.item.kind, memory.inbox().total) == ([OLD, NEW], "update", 1)


@pytest.mark.parametrize(
    ("keys", "left"), [("r", [NEW]), (f"e{CLEAR_LINE}Both\r", ["Both"]), ("aur", [NEW])]
)
def test_the_keys_settle_a_pair(memory, pair, keys, left):
    assert press(memory, keys) == left


def test_a_merge_supersedes_both_until_it_is_undone(memory, pair):
    merged = memory.replace(pair[1], MERGED, merge=pair[0]).record
    assert merged.supersedes == pair[::-1]
    memory.undo(memory.reverify(merged.id).record.id)
    assert current(memory) == [MERGED]
    assert len(memory.forget(merged.id, dry_run=True).records) == 3
    memory.undo(merged.id)
    assert current(memory) == [OLD, NEW]


def test_a_fact_is_not_settled_with_itself_or_across_scopes(memory, agent, pair):
    elsewhere = memory.add(OLD, scope=SHOP).record.id
    for other, code in ((pair[0], "INVALID_ENVELOPE"), (elsewhere, "NOT_FOUND")):
        with refused(code):
            memory.keep_both(pair[0], other)
        with refused(code):
            memory.approve(pair[0], replaces=other)
        with refused(code):
            memory.replace(pair[0], MERGED, merge=other)
    for attempt in (lambda: agent.keep_both(*pair), agent.scan):
        with refused("WRITE_AUTHORIZATION_DENIED"):
            attempt()


@pytest.mark.both_stores
def test_keeping_both_ends_the_marks_and_survives_an_export(memory, pair, tmp_path, encoder):
    def marks(memory):
        answers = memory.search("what is the rate limit?"), memory.brief()
        return [[hit.outdated_by for hit in each.results if hit.outdated_by] for each in answers]

    assert marks(memory) == [[pair[1]], [pair[1]]]
    memory.keep_both(*pair)
    memory.reverify(pair[0])
    assert marks(memory) == [[], []]
    memory.export(tmp_path / "all.jsonl")
    with capsa.open(tmp_path / "second.db", model=encoder) as second:
        second.import_files(tmp_path / "all.jsonl")
        assert (second.scan(), second.inbox().total, marks(second)) == (2, 0, [[], []])
    memory.forget(pair[0])
    assert pair[0] not in memory.export().content


def test_a_candidate_makes_a_pair_only_once_it_is_approved(memory, agent):
    memory.add(OLD)
    proposed = agent.add(NEW).record
    assert [item.kind for item in memory.inbox().items] == ["candidate"]
    memory.approve(proposed.id)
    assert [item.kind for item in memory.inbox().items] == ["update"]
    assert memory.approve_all().decided == 0


@pytest.mark.both_stores
def test_a_scan_finds_what_is_stored_already(real_memory):
    wordings = [
        "Always run the linter before you commit",
        "Before you commit, always run the linter",
    ]
    real_memory.add_many([OLD, *wordings, "Lunch is at noon", NEW])
    assert (real_memory.inbox().total, real_memory.scan(), real_memory.scan()) == (0, 5, 5)
    found = [(item.kind, item.similar[0].text, item.text) for item in real_memory.inbox().items]
    assert found == [("update", OLD, NEW), ("repeat", *wordings)]


def test_a_scan_goes_by_words_where_there_are_no_vectors(memory, encoder):
    encoder.is_broken = True
    memory.add_many([OLD, NEW])
    memory.scan()
    assert [item.text for item in memory.inbox().items] == [NEW]


@pytest.mark.parametrize(("group", "least"), [(2048, 1), (64, 0.95)])
def test_comparing_within_groups_finds_nearly_every_close_neighbour(monkeypatch, group, least):
    monkeypatch.setattr(pairs, "_GROUP", group)
    dice = np.random.default_rng(1)
    first = dice.normal(0, 20, (300, 64))
    matrix = np.vstack([first, first + dice.normal(0, 8, first.shape)]).astype(np.int8)
    nearest = pairs._nearest({i + 1: row.tobytes() for i, row in enumerate(matrix)})
    assert all(len(others) == 8 and own not in others for own, others in nearest.items())
    assert np.mean([i + 300 in nearest[i] for i in range(1, 301)]) >= least
