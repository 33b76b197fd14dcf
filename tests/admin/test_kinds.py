"""Export, forget, doctor and search cover every kind of record, and every table of a scope."""

from collections import Counter
from types import SimpleNamespace
from typing import get_args
from unittest.mock import patch

import pytest

import capsa
from capsa import Scope
from capsa.core.envelope import RecordKind
from capsa.records.checkpoints.storage import save_checkpoint
from capsa.records.kind import KINDS, TABLES
from tests.admin.support import on_disk, scoped_tables, sql
from tests.stores import new_store
from tests.support import SHOP, WordEncoder, refused

# An import makes these again, or need not.
NOT_EXPORTED = {"staged_vectors", "probable_pairs"}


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
    fact = memory.add("a fact", scope=scope, idempotency_key="fact").record.id
    memory.flag(fact, "it is wrong")
    ports = [memory.add(f"The port is {port}", scope=scope).record.id for port in (80, 90)]
    memory.keep_both(*ports)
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
    """The keyword and vector indexes are tables of a scope only on PostgreSQL."""
    tables = {"terms", "vectors", *scoped_tables(db)}
    return {name: sql(db, f"SELECT count(*) FROM {name}")[0][0] for name in tables}


def test_the_sample_has_every_kind_and_fills_every_table(memory, ids, db):
    """A new kind or table fails this until `populate` has it, and then meets the other tests."""
    assert {record.kind for record in memory.forget(scope=SHOP, dry_run=True).records} == set(KINDS)
    assert [table for table, count in row_counts(db).items() if not count] == []


def test_every_kind_and_table_is_exported(memory, ids, db, tmp_path, encoder, store_kind):
    memory.export("all.jsonl")
    (tmp_path / "second").mkdir()
    with (
        new_store(store_kind, tmp_path / "second") as other,
        capsa.open(other, model=encoder) as to,
    ):
        assert to.import_files("all.jsonl").refused == []
        assert row_counts(other) == row_counts(db) | dict.fromkeys(NOT_EXPORTED, 0)
        exported, imported = (m.forget(scope=SHOP, dry_run=True).records for m in (memory, to))
        assert sorted(imported, key=repr) == sorted(exported, key=repr)


def test_every_kind_and_table_is_checked(memory, ids, db):
    counts = Counter(record.kind for record in memory.forget(scope=SHOP, dry_run=True).records)
    report = memory.doctor()
    assert (report.faults, report.records) == ([], counts)
    for table in scoped_tables(db):
        sql(db, f"ALTER TABLE {table} RENAME TO lost")
        assert f"The table {table} is gone." in [f.message for f in memory.doctor().faults]
        sql(db, f"ALTER TABLE lost RENAME TO {table}")


def test_every_kind_with_documents_is_searched_and_its_labels_repaired(memory, ids, db):
    searched = {table.kind for table in TABLES if table.has_documents}
    assert searched == set(get_args(RecordKind))
    for kind in searched:
        found = memory.search("a fact zqx", scope=SHOP, kinds=[kind], history=True)
        assert {hit.kind for hit in found.results} == {kind}
    labels = sorted(sql(db, "SELECT * FROM labels"))
    sql(db, "DELETE FROM labels")
    assert {fault.message.split()[1] for fault in memory.doctor().faults} == searched
    assert memory.doctor(repair=True).faults == []
    assert sorted(sql(db, "SELECT * FROM labels")) == labels


def test_forgetting_a_scope_covers_every_table(memory, ids, db):
    before = row_counts(db)
    other = Scope.project("other")
    populate(memory, other)
    preview = memory.forget(scope=other, dry_run=True)
    assert memory.forget(scope=other).records == preview.records
    assert len(preview.records) == 10
    assert row_counts(db) == before
    memory.forget(scope=SHOP)
    assert [table for table, count in row_counts(db).items() if count] == []
    assert sql(db, "SELECT * FROM scopes") == []


def test_a_capsule_goes_with_its_history_and_what_it_consumed(memory, ids, db):
    report = memory.forget(ids.first)
    reasons = {record.id: record.reason for record in report.records}
    assert reasons == {ids.first: "selected", ids.spore: "consumed", ids.case: "consumed"}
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
