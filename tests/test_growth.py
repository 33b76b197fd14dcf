"""Work that must not grow with what the store holds. These count rows, and time nothing."""

import random

import pytest

from capsa.admin import forget
from capsa.records.capsules import checks
from capsa.records.facts import recheck
from capsa.store.sqlite.transaction import SqliteTransaction
from tests.support import SHOP, make_repository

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


def create(memory, name, text):
    kind = {"capsule_class": "pattern", "knowledge_kind": "rule"}
    memory.capsules.create(scope=SHOP, id=name, name=name, **kind, **dict.fromkeys(TEXTS, text))


def validated(memory, name):
    create(memory, name, name)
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


def test_an_audit_compares_few_capsules_even_when_no_word_is_rare(memory, monkeypatch):
    chance = random.Random(1)
    lessons = [chance.sample(range(200), 45) for _ in range(30)]
    # The first twin overlaps by exactly 40 words in 50, and the second by one word less.
    lessons += [[*lessons[3][:40], *range(200, 205)], [*lessons[4][:39], *range(210, 216)]]
    for number, words in enumerate(lessons):
        create(memory, f"lesson-{number}", " ".join(map(str, words)))
    compared, overlap = [], checks.overlap
    monkeypatch.setattr(checks, "overlap", lambda *pair: compared.append(1) or overlap(*pair))
    findings = memory.capsules.audit(scope=SHOP).findings
    assert [(f.id, f.other_id) for f in findings if f.other_id] == [("lesson-30", "lesson-3")]
    assert len(compared) < len(lessons)


def test_a_recheck_reads_each_changed_file_once(memory, tmp_path, monkeypatch):
    make_repository(tmp_path)
    files = [tmp_path / f"{number}.md" for number in range(8)]
    for file in files:
        file.write_text("Deploys run on day\nBackups run at hour")
    for line in ("Deploys run on day", "Backups run at hour"):
        for number, file in enumerate(files):
            memory.add(f"{line} {number}", source=file, quote=line)
    for file in files:
        file.write_text("Deploys ran on day\nBackups ran at hour")
    read, finder = [], recheck.PassageFinder
    monkeypatch.setattr(recheck, "PassageFinder", lambda text: read.append(1) or finder(text))
    passages = [fact.change.new_passage for fact in memory.recheck().results]
    assert passages == ["Deploys ran on day"] * 8 + ["Backups ran at hour"] * 8
    assert len(read) == len(files)


def test_a_backup_is_read_only_until_it_is_found_to_hold_a_record(memory, rows_read, monkeypatch):
    def preview():
        return memory.forget(scope=SHOP, dry_run=True)

    monkeypatch.setattr(forget, "MAX_LIST", 5)
    memory.add_many([f"Service {n} is down" for n in range(50)], scope=SHOP)
    with memory.context.database.read() as tx:
        # A backup is first asked which tables it has.
        schema = rows_read(tx.missing_tables)
    without_backup = rows_read(preview)
    path = memory.backup().path
    assert preview().backups == [path]
    assert rows_read(preview) - without_backup < schema + 10
