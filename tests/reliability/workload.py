"""A mix of reads and writes for many callers at once, and the audit of what they leave."""

import random
from collections import Counter
from dataclasses import dataclass, field

import capsa
from capsa.records.facts.model import CURRENT
from tests.capsules.support import make
from tests.support import SHOP, WordEncoder, texts

CONTESTED = "the fact that everyone updates"
WEIGHTS = {
    "add": 20,
    "add_same": 5,
    "replace": 8,
    "retire": 2,
    "race": 15,
    "record": 10,
    "read": 40,
}


def prepare(memory):
    """Returns the id of the contested fact."""
    make(memory.capsules)
    return memory.add(CONTESTED, scope=SHOP).record.id


@dataclass
class Receipts:
    """What the store has acknowledged to one caller."""

    # By id, each fact that is still current: its scope and text.
    current: dict = field(default_factory=dict)
    # The revisions of the contested fact that this caller's update followed.
    won: list = field(default_factory=list)
    lost: int = 0
    outcomes: int = 0


class Caller:
    """Every error but a lost race is raised, so a lock error fails the test."""

    def __init__(self, memory, contested, number):
        self.memory, self.contested, self.number = memory, contested, number
        self.scope = capsa.Scope.project(f"p{number % 2}")
        self.dice = random.Random(number)
        self.receipts = Receipts()
        self.own = []
        self.same = 0

    def run(self, count):
        self.add(0)
        for step in range(1, count):
            (operation,) = self.dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
            getattr(self, "forget" if step == count // 2 else operation)(step)
        return self.receipts

    def add(self, step):
        self._keep(self.memory.add(self._text(step), scope=self.scope))

    def add_same(self, step):
        self.same += 1
        stored = self.memory.add(f"common {self.same}", scope=self.scope)
        if stored.status != "DUPLICATE":
            self.receipts.current[stored.record.id] = self.scope, stored.record.text

    def replace(self, step):
        self._keep(self.memory.replace(self._give_up(), self._text(step)))

    def retire(self, step):
        # One fact always stays, for the reads to look for.
        if len(self.own) > 1:
            self.memory.retire(self._give_up())
        else:
            self.add(step)

    def forget(self, step):
        self.add(step)
        self.memory.forget(self._give_up())

    def race(self, step):
        seen = self.memory.find(self.contested).revision
        try:
            written = self.memory.reverify(self.contested, expected_revision=seen).record
        except capsa.CapsaError as error:
            if error.code != "VERSION_CONFLICT":
                raise
            self.receipts.lost += 1
        else:
            assert written.revision == seen + 1
            self.receipts.won.append(seen)

    def record(self, step):
        self.memory.capsules.record("one", "neutral", self._text(step), scope=SHOP)
        self.receipts.outcomes += 1

    def read(self, step):
        mode = self.dice.choice(["exact", "keyword", "semantic", "hybrid"])
        if step % 4 == 0:
            # Another caller's write: a search sees it, and never both or neither of two revisions.
            seen = self.memory.find(self.contested).revision
            found = self.memory.search(CONTESTED, scope=SHOP, mode=mode, kinds=["fact"])
            assert len(found.results) == 1 and found.results[0].revision >= seen
        else:
            _, text = self.receipts.current[self.own[-1]]
            found = self.memory.search(text, scope=self.scope, mode=mode)
            assert text in texts(found)
            assert {(hit.scope, hit.lifecycle_state) for hit in found.results} == {
                (self.scope, CURRENT)
            }
        assert found.status == "OK"

    def _text(self, step):
        return f"note {self.number}x{step}"

    def _keep(self, stored):
        assert stored.status == "OK"
        self.own.append(stored.record.id)
        self.receipts.current[stored.record.id] = self.scope, stored.record.text

    def _give_up(self):
        memory_id = self.own.pop(self.dice.randrange(len(self.own)))
        del self.receipts.current[memory_id]
        return memory_id


class Worker:
    """A process with its own hold on the store."""

    def __init__(self, db):
        self.db, self.memory = db, None

    def open(self):
        self.memory = capsa.open(self.db, model=WordEncoder())

    def work(self, contested, number, count):
        return Caller(self.memory, contested, number).run(count)

    def compact(self):
        return self.memory.compact(older_than="0s").compacted

    def back_up(self, path):
        self.memory.backup(path, overwrite=True)

    def search(self, query, scope):
        return self.memory.search(query, scope=scope).results

    def close(self):
        self.memory.close()


def audit(memory, contested, all_receipts):
    """The store holds exactly what it acknowledged."""
    acknowledged = {i: fact for receipts in all_receipts for i, fact in receipts.current.items()}
    assert max(Counter(acknowledged.values()).values()) == 1, "one text was stored twice"
    held = {
        fact.id: (fact.scope, fact.text)
        for scope in set(memory.scopes()) - {SHOP}
        for fact in memory.list_facts(scope=scope, limit=None).results
    }
    assert held == acknowledged
    won = sorted(revision for receipts in all_receipts for revision in receipts.won)
    assert won == list(range(1, memory.find(contested).revision)), "one winner for each revision"
    assert memory.capsules.get("one").revision == 1 + sum(r.outcomes for r in all_receipts)
    assert memory.capsules.validate().errors == []
    assert memory.finish_forgetting().status == "OK"
    report = memory.doctor()
    assert report.status == "OK", report.faults
