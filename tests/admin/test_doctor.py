"""Checking a store, and repairing it."""

import json
import os
import sys
from pathlib import Path

import pytest

import capsa
from capsa.retrieval.encoder import cache
from capsa.retrieval.encoder.models import GRANITE
from tests.admin.support import contents, each_damage, overwrite, sql
from tests.support import SHOP, WordEncoder, texts

LINES = ["we use npm", "deploys run on friday", "the database is postgres"]


@pytest.fixture
def ids(memory):
    return [added.memory_id for added in memory.add_many(LINES, scope=SHOP, tags=["ops"])]


def faults(report):
    return [(fault.check, fault.id) for fault in report.faults]


def derived(db):
    """Everything but the change counter of documents."""
    facts, documents, *rest = contents(db)
    return facts, [(row[0], *row[3:]) for row in documents], rest


@pytest.mark.both_stores
def test_a_store_with_every_state_is_healthy(memory, ids, db):
    memory.replace(ids[0], "we use pnpm 迁移")
    memory.retire(ids[1])
    memory.reject(memory.add("!!!", scope=SHOP, candidate=True).record.id)
    memory.add(" ".join(f"Sentence {n} of a long text." for n in range(70)), scope=SHOP)
    memory.compact(older_than="0d")
    before = contents(db)
    report = memory.doctor(repair=True)
    assert (report.status, report.repaired, report.records["fact"]) == ("OK", {}, 6)
    assert contents(db) == before


def test_a_keyword_index_that_another_process_merged_is_healthy(memory, ids, db):
    memory.add("the cache is redis", scope=SHOP)
    assert texts(memory.search("npm", scope=SHOP, mode="keyword")) == [LINES[0]]
    sql(db, "INSERT INTO terms (terms) VALUES ('optimize')")
    assert faults(memory.doctor()) == []


def test_a_missing_keyword_entry_and_vector_are_named_and_repaired(memory, ids, db, cli):
    healthy = derived(db)
    sql(db, "DELETE FROM terms WHERE rowid = 1; DELETE FROM vectors WHERE rowid = 2 << 12")
    assert texts(memory.search("npm", scope=SHOP, mode="keyword")) == []
    result = cli("doctor")
    assert result.exit_code == 1
    assert [its_id in result.stdout for its_id in ids] == [True, True, False]
    assert "capsa doctor --repair" in result.stdout
    report = cli.json("doctor", "--repair")
    assert (report["status"], report["repaired"]) == ("OK", {"terms": 1, "vectors": 1})
    assert derived(db) == healthy
    assert texts(memory.search("npm", scope=SHOP, mode="keyword")) == [LINES[0]]


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("harm", "check", "named"),
    [
        ("UPDATE documents SET text_key = 0 WHERE id = 1", "terms", [0]),
        ("DELETE FROM labels WHERE document_id = 3", "labels", [2]),
        ("INSERT INTO labels VALUES (1, 'tag:wrong', 2)", "labels", [1]),
        ("INSERT INTO labels VALUES (1, 'tag:ops', 99)", "records", []),
        ("UPDATE documents SET is_current = 0 WHERE id = 1", "labels", [0]),
        ("UPDATE documents SET vector_count = 0 WHERE id = 2", "vectors", [1]),
    ],
)
def test_whatever_derives_from_records_is_rebuilt(memory, ids, db, encoder, harm, check, named):
    check_repair(memory, ids, db, encoder, harm, check, named)


@pytest.mark.parametrize(
    ("harm", "check", "named"),
    [
        ("UPDATE terms SET body = '1:yarn' WHERE rowid = 1", "terms", [0]),
        ("DELETE FROM terms_content WHERE id = 2", "terms", [1]),
        ("DELETE FROM terms_data WHERE id > 10", "terms", []),
        ("DELETE FROM terms_data", "terms", []),
        ("INSERT INTO terms (rowid, body) VALUES (99, '1:npm')", "records", []),
        ("DROP TABLE vectors", "vectors", [0, 1, 2]),
        ("DELETE FROM vectors_vector_chunks00", "vectors", [0, 1, 2]),
        ("UPDATE vectors_vector_chunks00 SET vectors = x'01'", "vectors", [0, 1, 2]),
        ("UPDATE vectors_vector_chunks00 SET vectors = zeroblob(4096)", "vectors", [0, 1, 2]),
        ("DELETE FROM vectors_rowids WHERE rowid = 1 << 12", "vectors", [0]),
    ],
)
def test_the_indexes_in_the_file_are_rebuilt(memory, ids, db, encoder, harm, check, named):
    check_repair(memory, ids, db, encoder, harm, check, named)


def check_repair(memory, ids, db, encoder, harm, check, named):
    healthy = derived(db)
    memory.close()
    sql(db, harm)
    with capsa.open(db, model=encoder) as harmed:
        found = faults(harmed.doctor())
        assert check in dict(found)
        assert [its_id for _, its_id in found if its_id] == [ids[index] for index in named]
        report = harmed.doctor(repair=True)
        assert (report.faults, sum(report.repaired.values())) == ([], len(found))
        assert texts(harmed.search("npm", scope=SHOP, mode="keyword")) == [LINES[0]]
    assert derived(db) == healthy


@pytest.mark.both_stores
def test_what_cannot_be_rebuilt_stays_a_fault_and_loses_nothing(memory, ids, db):
    sql(db, "DELETE FROM documents WHERE id = 1; DELETE FROM facts WHERE document_id = 2")
    report = memory.doctor(repair=True)
    assert faults(report) == [("records", ids[0]), ("records", None)]
    assert sql(db, "SELECT text FROM documents WHERE id = 2") == [(LINES[1],)]
    memory.forget(ids[0])
    assert faults(memory.doctor()) == [("records", None)]


def test_repair_without_the_model_does_what_it_can(memory, ids, db, encoder):
    sql(db, "DELETE FROM vectors WHERE rowid = 1 << 12; DELETE FROM terms WHERE rowid = 2")
    encoder.is_broken = True
    report = memory.doctor(repair=True)
    assert (faults(report), report.repaired) == (
        [("vectors", ids[0]), ("model", None)],
        {"terms": 1},
    )
    assert LINES[0] in texts(memory.search("npm", scope=SHOP))
    encoder.is_broken = False
    assert memory.doctor(repair=True).faults == []


@pytest.mark.both_stores
def test_another_model_is_a_fault(ids, db):
    with capsa.open(db, model=WordEncoder("other")) as memory:
        assert faults(memory.doctor(repair=True)) == [("model", None)]


def test_the_model_cache_is_checked_and_rebuilt(db, tmp_path, monkeypatch):
    def load(*_):
        cache.prepared(GRANITE, lambda source: iter([("weights", b"sound")]), lambda *_: None)

    monkeypatch.setenv("CAPSA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_download", lambda *_: tmp_path)
    monkeypatch.setattr("capsa.retrieval.encoder.embedder.load_encoder", load)
    with capsa.open(db) as memory:
        report = memory.doctor()
        assert (report.faults, "not cached" in report.notes[0]) == ([], True)
        load()
        overwrite(cache.folder_of(GRANITE) / "weights", 0, b"spoilt")
        assert faults(memory.doctor()) == [("model", None)]
        assert memory.doctor(repair=True).repaired == {"model": 1}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")
def test_a_store_that_anyone_can_read_is_made_private(memory, db):
    db.chmod(0o644)
    assert faults(memory.doctor()) == [("permissions", None)]
    assert memory.doctor(repair=True).faults == []
    assert db.stat().st_mode & 0o777 == 0o600


@each_damage
def test_a_damaged_file_is_reported_and_left_as_it_is(memory, ids, db, cli, damage):
    sql(db, "DELETE FROM terms WHERE rowid = 1")
    memory.backup()
    memory.close()
    damage(db)
    before = db.read_bytes()
    report = cli.json("doctor", "--repair", exit_code=1)
    assert {fault["check"] for fault in report["faults"]} == {"file"}
    assert "capsa restore" in report["notes"][0]
    assert db.read_bytes() == before
    assert len(cli.json("backup", "--list")["backups"]) == 1


def test_a_spoilt_value_is_damage(memory, ids, db):
    sql(db, "UPDATE facts SET tags = '[\"op' WHERE document_id = 1")
    assert faults(memory.doctor(repair=True)) == [("file", None)]


def test_a_client_whose_command_is_gone_is_a_fault(cli, memory, ids):
    settings = Path.home() / ".cursor" / "mcp.json"
    settings.parent.mkdir()
    for command, exit_code in ((sys.executable, 0), (str(Path.home() / "gone"), 1)):
        entry = {"command": command, "args": ["-m", "capsa", "serve"]}
        settings.write_text(json.dumps({"mcpServers": {"capsa": entry}}))
        result = cli("doctor", "--repair")
        assert result.exit_code == exit_code
    assert "capsa setup cursor" in result.stdout


@pytest.mark.parametrize("table", ["labels", "settings", "vectors_rowids"])
def test_a_dropped_table_is_damage(memory, ids, db, table):
    sql(db, f"DROP TABLE {table}")
    report = memory.doctor(repair=True)
    assert report.faults[0].message == f"The table {table} is gone."


def test_one_changed_byte_of_a_vector_is_found_and_repaired(memory, db):
    fact = memory.add("deploy from main", scope=SHOP).record.id
    ((vector, chunk),) = sql(
        db, "SELECT embedding, c.vectors FROM vectors, vectors_vector_chunks00 c"
    )
    sql(db, "UPDATE vectors_vector_chunks00 SET vectors = ?", bytes([chunk[0] ^ 1]) + chunk[1:])
    assert [(fault.check, fault.id) for fault in memory.doctor().faults] == [("vectors", fact)]
    assert memory.doctor(repair=True).faults == []
    assert sql(db, "SELECT embedding FROM vectors") == [(vector,)]
