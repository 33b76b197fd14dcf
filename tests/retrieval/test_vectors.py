"""The resident index, sqlite-vec and exact search agree; and a store knows its model."""

import random

import numpy as np
import pytest

import capsa
from capsa.retrieval.index.vector import EXACT_SCAN_LIMIT
from capsa.retrieval.text.passages import pack_sentences, split_passages
from capsa.store.sqlite.indexes import SqliteVectors
from tests.support import SHOP, WordEncoder, refused, texts

GENERATOR = random.Random(0)
WORDS = [f"w{number}" for number in range(150)]
CORPUS = [" ".join([f"n{n}", *GENERATOR.sample(WORDS, 6)]) for n in range(700)]
QUERIES = [" ".join(GENERATOR.sample(WORDS, 4)) for _ in range(12)]


def answer(memory, query, **options):
    found = memory.search(query, scope=SHOP, **options)
    return [(hit.record_id, hit.relevance_score) for hit in found.results]


@pytest.mark.parametrize("mode", ["semantic", "hybrid", "keyword"])
def test_a_warm_process_answers_as_a_cold_one_through_every_change(memory, db, encoder, mode):
    def agree():
        for query in QUERIES[:3]:
            for history in (False, True):
                with capsa.open(db, model=encoder) as cold:
                    expected = answer(cold, query, mode=mode, history=history)
                assert len(expected) == 10
                assert answer(memory, query, mode=mode, history=history) == expected

    with capsa.open(db, model=encoder) as writer:
        added = writer.add_many(CORPUS[:300], scope=SHOP, source="notes")
        agree()
        writer.add_many([*CORPUS[300:320], ". ".join(CORPUS[320:370])], scope=SHOP)
        for item in added[:200:2]:
            writer.retire(item.memory_id)
        agree()
        writer.compact(older_than="0d")
        agree()
        writer.reindex(history=True)
        agree()


def test_the_first_search_asks_sqlite_vec_and_later_ones_the_resident_index(memory, monkeypatch):
    memory.add_many(CORPUS, scope=SHOP)
    with monkeypatch.context() as patch:
        patch.setattr(SqliteVectors, "scan", None)
        cold = answer(memory, QUERIES[0], mode="semantic")
    monkeypatch.setattr(SqliteVectors, "nearest", None)
    assert answer(memory, QUERIES[0], mode="semantic") == cold


@pytest.mark.parametrize("scan_limit", [EXACT_SCAN_LIMIT, 100])
def test_recall_against_exact_search(db, monkeypatch, scan_limit):
    monkeypatch.setattr("capsa.retrieval.index.vector.EXACT_SCAN_LIMIT", scan_limit)
    encoder = WordEncoder(dimension=384)
    similarities = encoder.encode(QUERIES) @ encoder.encode(CORPUS).T
    with capsa.open(db, model=encoder) as memory:
        memory.add_many(CORPUS, scope=SHOP)
        found = [texts(memory.search(query, scope=SHOP, mode="semantic")) for query in QUERIES]
    exact = [[CORPUS[i] for i in np.argsort(-row)[:10]] for row in similarities]
    assert np.mean([len(set(a) & set(b)) for a, b in zip(found, exact, strict=True)]) >= 9.7


def test_ties_go_by_insertion_order(memory, db, encoder):
    # The test model ignores signs, so all of these have one vector and one BM25 score.
    same = [
        f"alpha beta {'<' * (count % 40)} {'=' * (count // 40)}".strip() for count in range(400)
    ]
    stored = [" ".join(text.split()) for text in same]
    memory.add_many(stored, scope=SHOP)
    for mode in ("semantic", "hybrid", "keyword"):
        with capsa.open(db, model=encoder) as opened:
            for _ in ("cold", "warm"):
                # Outside the history they would take one place, as repeats.
                found = opened.search("alpha", scope=SHOP, mode=mode, history=True)
                assert texts(found) == stored[:10]


@pytest.mark.parametrize("other", [WordEncoder(dimension=32, name="small"), WordEncoder("twin")])
def test_another_model_is_refused_until_the_store_is_switched(memory, db, other):
    memory.add_many(CORPUS[:5], scope=SHOP)
    with capsa.open(db, model=other) as newer:
        for attempt in (lambda: newer.search("n1", scope=SHOP), lambda: newer.add("x", scope=SHOP)):
            with refused("PROFILE_MISMATCH"):
                attempt()
        assert texts(newer.search("n1", scope=SHOP, mode="keyword")) == [CORPUS[1]]
        assert newer.status().backend_status["embedding_compatibility"]["state"] == "INCOMPATIBLE"
        assert memory.search("n1", scope=SHOP).status == "OK"

        assert newer.reindex(model=other).encoded == 5
        assert texts(newer.search(CORPUS[2], scope=SHOP, mode="semantic"))[0] == CORPUS[2]
    with refused("PROFILE_MISMATCH"):
        memory.search("n1", scope=SHOP)


def test_vectors_made_before_a_switch_are_not_written_after_it(memory, db, encoder, monkeypatch):
    memory.add("first", scope=SHOP)
    other, encode = WordEncoder("twin"), encoder.encode

    def switch_meanwhile(batch):
        with capsa.open(db) as elsewhere:
            elsewhere.reindex(model=other)
        return encode(batch)

    monkeypatch.setattr(encoder, "encode", switch_meanwhile)
    memory.add("second", scope=SHOP)
    with capsa.open(db, model=other) as newer:
        assert newer.search("second", scope=SHOP).coverage.with_vectors == 1


def test_an_interrupted_reindex_leaves_a_working_store_and_resumes(memory, db, monkeypatch):
    monkeypatch.setattr("capsa.retrieval.index.writer.BATCH", 10)
    memory.add_many(CORPUS[:30], scope=SHOP)
    other = WordEncoder("twin")

    def interrupt(task, done, total):
        if done == 10:
            raise KeyboardInterrupt

    with capsa.open(db, progress=interrupt) as first, pytest.raises(KeyboardInterrupt):
        first.reindex(model=other)
    found = memory.search("n29", scope=SHOP)
    assert (found.status, texts(found)[0]) == ("OK", CORPUS[29])
    with capsa.open(db, model=other) as second:
        assert second.reindex(model=other).encoded == 20
        assert second.search("n29", scope=SHOP).status == "OK"


def test_a_model_that_does_not_run_costs_the_store_nothing(memory):
    memory.add("kept", scope=SHOP)
    broken = WordEncoder("broken")
    broken.is_broken = True
    with refused("EMBEDDING_UNAVAILABLE"):
        memory.reindex(model=broken)
    assert memory.status().provider_status["available"] is True, "the store's own is not to blame"
    assert memory.search("kept", scope=SHOP, mode="semantic").status == "OK"


def test_writes_and_keywords_work_without_the_model_and_vectors_follow(memory, encoder):
    memory.add("before", scope=SHOP)
    encoder.is_broken = True
    assert "filled in later" in memory.add("during", scope=SHOP).notes[0]
    memory.add_many(CORPUS[:9], scope=SHOP)
    found = memory.search("during", scope=SHOP)
    assert (found.status, found.degradation) == ("DEGRADED", "SEMANTIC_PARTIAL")
    assert (texts(found), found.coverage.with_vectors) == (["during"], 1)
    status = memory.status(scope=SHOP)
    assert (status.scopes[0].awaiting_vectors, status.provider_status["available"]) == (10, False)
    with refused("EMBEDDING_UNAVAILABLE"):
        memory.search("during", scope=SHOP, mode="semantic")

    encoder.is_broken = False
    memory.add("after", scope=SHOP)
    assert memory.search("during", scope=SHOP).status == "OK"


def test_a_vector_that_is_not_a_number_is_never_stored(memory, encoder, monkeypatch):
    monkeypatch.setattr(encoder, "encode", lambda batch: np.full((len(batch), 64), np.nan))
    memory.add("kept anyway", scope=SHOP)
    assert memory.status(scope=SHOP).scopes[0].awaiting_vectors == 1


@pytest.mark.parametrize("text", ["One two. " * 300, "字" * 900, "x" * 3000, "Да! Нет? " * 200])
def test_windows_lose_nothing_and_reach_the_end(text):
    windows = pack_sentences(text, 400)
    assert "".join("".join(windows).split()) == "".join(text.split())
    assert max(len(window.encode()) for window in windows) <= 400
    assert windows[-1] in split_passages(text)
