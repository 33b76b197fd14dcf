"""The judge of one pair, which needs no store and no model."""

import random
import time

import pytest

from capsa.retrieval.text.statement import asks_about_the_past, statement_of
from capsa.retrieval.updates import Pair, judge, near_enough


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("The rate limit is 100 a minute", "The rate limit is 500 a minute"),
        ("Sprints last two weeks", "Sprints last three weeks"),
        ("Releases go out on Tuesdays", "Releases go out on Thursdays"),
        ("CI runs on Jenkins", "CI runs on Buildkite"),
        ("Prefer tabs over spaces", "Prefer spaces over tabs"),
        ("Delete with git branch -d", "Delete with git branch -D"),
        ("Retry while count < 5", "Retry while count > 5"),
        ("Squash merge pull requests", "Don’t squash merge pull requests"),
        ("Telemetry is enabled", "Telemetry is disabled"),
        ("日志保留七天", "日志保留三十天"),
        ("客户端支持离线模式", "客户端不再支持离线模式"),
        ("Мы пишем тесты", "Мы больше не пишем тесты"),
        ("المهلة ٥ دقائق", "المهلة ٩ دقائق"),
    ],
)
def test_a_changed_detail_is_an_update_and_never_a_repeat(earlier, later):
    assert judge(earlier, later).relation == "updates"
    assert not Pair(earlier, later, 1.0).is_repeat("")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("We use npm", "We use npm."),
        ("The quota is 10,000 calls", "The quota is 10000 calls"),
        ("A review needs two approvals", "A review needs 2 approvals"),
        ("All timestamps are stored in UTC", "We store timestamps in UTC"),
        ("Do not edit generated files", "Never edit generated files"),
    ],
)
def test_a_rewording_is_a_repeat(earlier, later):
    assert judge(earlier, later).relation == "repeats"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("The API listens on port 8080", "The admin panel listens on port 9090"),
        ("The importer accepts CSV", "The importer also accepts Parquet"),
        ("Never log card numbers", "Never log phone numbers"),
        ("I spent $6 on coffee", "I spent $8 on coffee"),
        ("def f(a, b): return max(a[0] + b[0])", "def f(a, b): return max(a[0] * b[0])"),
        ("The cat is asleep", "Invoices are sent monthly"),
    ],
)
def test_two_facts_that_both_hold_are_neither_marked_nor_joined(earlier, later):
    pair = Pair(earlier, later, None)
    assert (pair.outdates(None), pair.is_repeat("")) == (0, False)


def test_a_condition_that_comes_or_goes_makes_no_repeat():
    plain, qualified = "Deploy on Fridays", "Deploy on Fridays only in an emergency"
    assert not Pair(plain, qualified, 0.95).is_repeat("deploy")
    assert not Pair(qualified, plain, 0.95).is_repeat("deploy")


def test_case_that_carries_meaning_makes_no_repeat():
    assert not Pair("The link carries 100 Mb", "The link carries 100 MB", 1.0).is_repeat("")


def test_a_question_that_names_one_of_two_subjects_keeps_them_apart():
    pair = Pair("Redis holds the carts", "Redis holds the leaderboard", 0.65)
    assert pair.outdates("What does Redis hold?")
    assert not pair.outdates("Where are the carts?")


def test_a_wording_that_alone_has_a_word_of_the_question_is_not_left_out():
    pair = Pair("Run the tests before a commit", "Before a commit, run the unit tests", 0.95)
    assert pair.is_repeat("tests")
    assert not pair.is_repeat("unit tests")


def test_only_the_nearest_and_the_very_near_are_judged():
    sentence = "A sentence that is too long to count as short."
    cosines = {1: 0.7, 2: 0.66, 3: 0.6, 4: 0.2, 5: None}
    assert [i for i, *_ in near_enough(sentence, cosines)] == [1, 2, 5]
    assert len(near_enough(sentence, dict.fromkeys(range(5), 0.8) | {5: 0.99})) == 6
    assert near_enough(sentence, {1: 0.35}) == []
    assert near_enough("We moved to pnpm", {1: 0.35}) == [(1, 0.35, 0)]


@pytest.mark.parametrize(
    ("question", "is_past"),
    [
        ("Which port did it use before?", True),
        ("the old port", True),
        ("Где мы раньше жили?", True),
        ("以前用什么？", True),
        ("What should I do before pushing?", False),
        ("What did I do before pushing?", False),
        ("How old is the cat?", False),
        ("How many did I order?", False),
        ("What tool was used to build it?", False),
    ],
)
def test_a_question_about_the_past_is_told_by_more_than_its_tense(question, is_past):
    assert asks_about_the_past(question) is is_past


def test_any_text_can_be_judged():
    generator = random.Random(0)
    pieces = [*"aZ9 -_./'’`$%<=\n\t中不十ー\u0301\u064bوж🙂ﬁ²\u00ad", "no longer", "now", " 000"]
    for _ in range(3000):
        earlier, later = (
            "".join(generator.choices(pieces, k=generator.randrange(9))) for _ in "ab"
        )
        guess = judge(earlier, later, generator.choice([None, -1.0, 0.5, 1.0]))
        assert guess is None or 0 < guess.chance <= 1
        assert 0 <= Pair(earlier, later, None).outdates(later) <= 1


@pytest.mark.parametrize("piece", ["a.", "1,", "`", " ", "was ", "\u0301", "十", "-"])
def test_a_long_run_of_one_thing_is_read_quickly(piece):
    start = time.process_time()
    statement_of(piece * 30_000)
    asks_about_the_past(piece * 30_000)
    assert time.process_time() - start < 2
