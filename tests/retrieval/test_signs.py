"""The sign scan, held to a count made one component at a time."""

import numpy as np
import pytest

import capsa
from capsa.retrieval.index import signs, vector
from tests.retrieval.test_vectors import CORPUS, QUERIES, answer
from tests.support import SHOP, texts


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(signs, "_BLOCK", 50)


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("dimension", [20, 384, 1024])
def test_the_shortlist_is_the_visible_rows_that_differ_least(monkeypatch, cores, dimension):
    monkeypatch.setattr(signs, "usable_cores", lambda: cores)
    random = np.random.default_rng(0)
    rows = random.integers(-127, 128, (3000, dimension), np.int8)
    index = signs.SignIndex(dimension, capacity=10)
    for block in np.split(rows, [700, 701]):
        index.append(block)
    for query in random.integers(-127, 128, (10, dimension), np.int8):
        strong = np.abs(query).argsort(kind="stable")[int(dimension * 0.45) :]
        distances = ((rows > 0) != (query > 0))[:, strong].sum(axis=1)
        for hidden in (random.random(len(rows)) < 0.5, None):
            listed = index.scan(query).shortlist(200, hidden)
            is_near = distances <= distances[listed].max()
            assert list(listed) == list(np.flatnonzero(is_near & (hidden is None or ~hidden)))
            assert 100 < len(listed) < 800


def test_a_large_scope_answers_alike_cold_and_warm_and_sees_each_write(
    memory, db, encoder, monkeypatch
):
    monkeypatch.setattr(vector, "EXACT_SCAN_LIMIT", 100)
    added = memory.add_many(CORPUS[:600], scope=SHOP)
    for number, query in enumerate(QUERIES[:4]):
        memory.retire(added[number].memory_id)
        memory.add(query, scope=SHOP)
        assert texts(memory.search(query, scope=SHOP, mode="semantic"))[0] == query
        assert CORPUS[number] not in texts(memory.search(CORPUS[number], scope=SHOP))
        with capsa.open(db, model=encoder) as cold:
            assert answer(cold, query) == answer(memory, query)
