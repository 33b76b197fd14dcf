"""The old model serves until the new one is complete."""

import pytest

import capsa
from tests.support import SHOP, WordEncoder, refused, texts

pytestmark = pytest.mark.both_stores
NOTES = [f"note number{number}" for number in range(20)]


class Failing(WordEncoder):
    """Goes down after encoding `lasts` texts."""

    def __init__(self, lasts):
        super().__init__("next", dimension=32)
        self.lasts, self.seen = lasts, []

    def encode(self, texts):
        self.seen += [text for text in texts if text in NOTES]
        self.is_broken = len(self.seen) > self.lasts
        return super().encode(texts)


@pytest.fixture
def half_switched(memory, monkeypatch):
    monkeypatch.setattr("capsa.retrieval.index.writer.BATCH", 5)
    memory.add_many(NOTES, scope=SHOP)
    with refused("EMBEDDING_UNAVAILABLE"):
        memory.reindex(model=Failing(lasts=10))
    return memory


def test_a_failed_switch_leaves_the_old_model_serving(half_switched, db):
    with capsa.open(db, model=WordEncoder()) as other:
        for memory in (half_switched, other):
            found = memory.search("number17", scope=SHOP, mode="semantic", limit=1)
            assert (texts(found), found.status) == (["note number17"], "OK")
        assert other.doctor().faults == []


def test_a_rerun_resumes_and_takes_in_what_changed_meanwhile(half_switched):
    memory, model = half_switched, Failing(lasts=100)
    memory.forget(memory.search(NOTES[0], scope=SHOP, mode="exact").results[0].id)
    memory.add("a latecomer", scope=SHOP)
    assert memory.doctor().faults == []
    assert memory.reindex(model=model).switched and model.seen == NOTES[10:]
    for query in ("note number3", "a latecomer"):
        assert texts(memory.search(query, scope=SHOP, mode="semantic", limit=1)) == [query]
    assert memory.doctor().faults == []
