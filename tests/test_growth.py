"""Work that must not grow with what the store holds. These count rows, and time nothing."""

import pytest

from capsa.facts import recheck
from capsa.store.sqlite import SqliteTransaction
from tests.support import SHOP

TEXTS = ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions")


@pytest.fixture
def rows_read(monkeypatch):
    """`rows_read(action)` gives how many rows the action fetches."""
    fetched, rows = [], SqliteTransaction.rows

    def counted(*arguments):
        fetched.extend(found := rows(*arguments))
        return found

    def rows_read(action):
        fetched.clear()
        action()
        return len(fetched)

    monkeypatch.setattr(SqliteTransaction, "rows", counted)
    return rows_read


def validated(memory, name):
    kind = {"capsule_class": "pattern", "knowledge_kind": "rule"}
    memory.capsules.create(scope=SHOP, id=name, name=name, **kind, **dict.fromkeys(TEXTS, name))
    succeed(memory, name, range(2))


def succeed(memory, name, contexts):
    for context in contexts:
        memory.capsules.record(name, "success", "Held", context_key=str(context), source="ci")


def test_the_inbox_explains_only_the_stale_facts_on_its_page(memory, clock, monkeypatch):
    memory.add_many([f"Service {n} is down" for n in range(30)], scope=SHOP, ttl="1d")
    clock.advance(days=2)
    explained, explain = [], recheck.Explainer.__call__
    monkeypatch.setattr(
        recheck.Explainer, "__call__", lambda *given: explained.append(1) or explain(*given)
    )
    inbox = memory.inbox(scope=SHOP, limit=3)
    assert (inbox.total, len(inbox.items), len(explained)) == (30, 3, 3)
    assert memory.review(scope=SHOP).item.remarks == inbox.items[0].remarks
    assert len(explained) == 4


def test_a_capsule_in_view_is_loaded_alone(memory, rows_read):
    validated(memory, "first")
    sitting = memory.review(scope=SHOP)
    alone = rows_read(sitting.refresh)
    for number in range(5):
        validated(memory, f"other-{number}")
    assert rows_read(sitting.refresh) == alone


def test_the_inbox_reads_only_the_latest_events_of_a_capsule(memory, rows_read):
    validated(memory, "tried")
    succeed(memory, "tried", range(2, 25))
    few = rows_read(lambda: memory.inbox(scope=SHOP))
    succeed(memory, "tried", range(25, 50))
    assert rows_read(lambda: memory.inbox(scope=SHOP)) == few
    assert memory.inbox(scope=SHOP).items[0].details["Success 20"] == "Held (49, ci)"
