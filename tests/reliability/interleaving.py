"""Act at a chosen point inside a write, so that a race happens every time."""

from contextlib import contextmanager
from operator import eq
from unittest.mock import Mock, patch

import capsa
from capsa.records.facts.model import LIFECYCLE_STATES
from tests.capsules.support import make
from tests.support import SHOP, WordEncoder, refused


@contextmanager
def before_its_write(memory, action):
    """Run `action` once: after `memory` has read and decided, and before it takes the lock."""
    database, waiting = memory.context.database, [action]
    write = database.write

    def delayed(*arguments, **options):
        if waiting:
            waiting.pop()()
        return write(*arguments, **options)

    with patch.object(database, "write", delayed):
        yield
    assert not waiting


@contextmanager
def between_its_statements(memory, action):
    """Run `action` before each statement of each write."""
    write = memory.context.database.write

    def after_action(run):
        def statement(*arguments):
            action()
            return run(*arguments)

        return statement

    @contextmanager
    def watched(*arguments, **options):
        with write(*arguments, **options) as tx:
            tx.rows, tx.run_many = after_action(tx.rows), after_action(tx.run_many)
            yield tx

    with patch.object(memory.context.database, "write", watched):
        yield


def sights(memory):
    """What the records, the keyword index and the vectors each say."""
    yield memory.list_facts(scope=SHOP, states=LIFECYCLE_STATES).results
    yield memory.capsules.list_capsules(scope=SHOP)
    for mode in ("keyword", "semantic"):
        yield memory.search("deploy", scope=SHOP, mode=mode, history=True).results


def view(memory):
    return list(sights(memory))


WRITES = {
    "add": lambda memory, fact: memory.add("deploy on Fridays", scope=SHOP),
    "replace": lambda memory, fact: memory.replace(fact, "deploy from a tag"),
    "retire": lambda memory, fact: memory.retire(fact),
    "create": lambda memory, fact: make(memory.capsules, "two"),
    "record": lambda memory, fact: memory.capsules.record("one", "success", "ok", context_key="a"),
    "narrow": lambda memory, fact: memory.capsules.narrow("one", "why", when_to_apply="deploy"),
}
UPDATES = {
    "replace": lambda memory, fact: memory.replace(fact, "deploy from a tag", expected_revision=1),
    "reverify": lambda memory, fact: memory.reverify(fact, expected_revision=1),
    "retire": lambda memory, fact: memory.retire(fact, expected_revision=1),
}


def check_unseen_until_whole(memory, db, write):
    fact = memory.add("deploy from main", scope=SHOP).record.id
    make(memory.capsules)
    with capsa.open(db, model=WordEncoder(), clock=memory.context.clock) as reader:
        before = view(reader)

        def look():
            assert all(map(eq, sights(reader), before)), "a reader saw part of a write"

        with between_its_statements(memory, watcher := Mock(side_effect=look)):
            WRITES[write](memory, fact)
        assert watcher.call_count > 3
        assert before != view(reader) == view(memory)


def check_one_winner(memory, db, slower, quicker):
    fact = memory.add("deploy from main", scope=SHOP).record.id
    with capsa.open(db, model=WordEncoder(), clock=memory.context.clock) as rival:
        left = []

        def overtake():
            assert UPDATES[quicker](rival, fact).status == "OK"
            left.extend(view(rival))

        with before_its_write(memory, overtake), refused("VERSION_CONFLICT"):
            UPDATES[slower](memory, fact)
        assert view(memory) == left
