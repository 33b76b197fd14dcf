"""Safekeeping covers every kind of record."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest

from capsa import Scope
from capsa.records.checkpoints.storage import save_checkpoint
from tests.admin.support import on_disk, sql
from tests.support import SHOP, WordEncoder, refused

# Tables that hold nothing of any scope.
STORE_WIDE = {"settings", "compaction_runs", "tokens"}


def capsule(memory, word, scope=SHOP):
    texts = (
        "name",
        "summary",
        "what_worked",
        "when_to_apply",
        "why_it_works",
        "failure_conditions",
    )
    return memory.capsules.create(
        scope=scope,
        capsule_class="pattern",
        knowledge_kind="rule",
        tags=[word],
        source_refs=[f"{word}.md"],
        idempotency_key=word,
        **{name: f"{word} {name}" for name in texts},
    ).id


def populate(memory, scope):
    """One of everything. Whatever belongs to the first capsule says zqx."""
    capsules = memory.capsules
    first, second = capsule(memory, "zqx", scope), capsule(memory, "plain", scope)
    spore = capsules.spore("gotcha", "zqx statement", scope=scope).id
    case = capsules.case(inputs="zqx in", output="zqx out", result="zqx result", spore_id=spore).id
    capsules.consume_case(case, first)
    capsules.record(first, "success", "zqx worked", context_key="zqx key", source="zqx run")
    capsules.narrow(first, "zqx reason", failure_conditions="zqx boundary")
    capsules.link(second, first, "synergy", notes="zqx notes")
    capsules.link(first, second, "supersedes", notes="zqx is better")
    pending = capsules.spore("fix", "a loose spore", source="loose.md", scope=scope).id
    capsules.case(inputs="in", output="out", result="a loose card", spore_id=pending)
    save_checkpoint(memory.context, scope, {"goal": "a goal"})
    memory.add("a fact", scope=scope, idempotency_key="fact")
    with (
        patch("capsa.retrieval.index.writer._put_in_use", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        memory.reindex(model=WordEncoder("unfinished"))
    return SimpleNamespace(first=first, second=second, spore=spore, case=case, pending=pending)


@pytest.fixture
def ids(memory):
    return populate(memory, SHOP)


def row_counts(db):
    tables = sql(
        db,
        "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type != 'shadow' "
        "AND name NOT LIKE 'sqlite_%' AND name NOT LIKE 'vectors_%'",
    )
    return {
        name: sql(db, f"SELECT count(*) FROM {name}")[0][0]
        for (name,) in tables
        if name not in STORE_WIDE
    }


def test_forgetting_a_scope_covers_every_table(memory, ids, db):
    """A new table fails this until `populate` fills it and erasure empties it."""
    before = row_counts(db)
    assert [table for table, count in before.items() if not count] == []
    other = Scope.project("other")
    populate(memory, other)
    preview = memory.forget(scope=other, dry_run=True)
    assert memory.forget(scope=other).records == preview.records
    assert len(preview.records) == 8
    assert row_counts(db) == before
    memory.forget(scope=SHOP)
    assert [table for table, count in row_counts(db).items() if count] == []


def test_a_capsule_goes_with_its_history_and_what_it_consumed(memory, ids, db):
    backup = memory.backup().path
    report = memory.forget(ids.first)
    reasons = {record.id: record.reason for record in report.records}
    assert reasons == {ids.first: "selected", ids.spore: "consumed", ids.case: "consumed"}
    assert report.backups == [backup]
    assert b"zqx" not in on_disk(db)
    assert memory.capsules.show(ids.second).links == []
    assert [spore.id for spore in memory.capsules.spores(scope=SHOP)] == [ids.pending]
    assert memory.doctor().faults == []


def test_a_case_card_whose_text_a_capsule_keeps_is_not_forgotten_alone(memory, ids):
    with refused("INVALID_OPERATION") as caught:
        memory.forget(ids.case)
    assert ids.first in caught.value.message


def test_a_source_selects_capsules_and_spores(memory, ids, db):
    for source, expected in (("plain.md", ids.second), ("loose.md", ids.pending)):
        (record,) = memory.forget(scope=SHOP, source=source).records
        assert record.id == expected
        assert expected.encode() not in on_disk(db)


def test_a_capsule_needs_its_whole_id(memory):
    capsule(memory, "only")
    with refused("NOT_FOUND"):
        memory.forget("capsule")


def test_doctor_names_and_repairs_a_capsule(memory, ids, db):
    labels = sql(db, "SELECT * FROM labels")
    sql(db, "DELETE FROM labels WHERE document_id = 1; DELETE FROM terms WHERE rowid = 1")
    assert [fault.id for fault in memory.doctor().faults] == [ids.first] * 2
    assert memory.doctor(repair=True).repaired == {"terms": 1, "labels": 1}
    assert sql(db, "SELECT * FROM labels") == labels
