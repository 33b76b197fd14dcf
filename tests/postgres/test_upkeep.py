"""Commands that mean something else on a server say what they did, and what remains."""

import pytest

from capsa.core.locations import locate_store
from capsa.store.postgres.transaction import PostgresTransaction
from capsa.store.tables import columns, scopes
from tests.postgres.support import sql
from tests.support import SHOP, refused, texts
from tests.transfer.test_export import filled  # noqa: F401

pytestmark = pytest.mark.postgres

CANARY = "zqxcanary7731"


def tables_holding(db, word):
    names = sql(db, "SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
    rows = [f"SELECT '{name}' FROM {name} t WHERE t::text LIKE '%{word}%'" for (name,) in names]
    rows.append(
        "SELECT 'statistics' FROM pg_stats t "
        f"WHERE schemaname = current_schema AND t::text LIKE '%{word}%'"
    )
    return {name for (name,) in sql(db, " UNION ".join(rows))}


def test_forget_leaves_no_row_and_says_where_bytes_stay(memory, db, cli):
    fact = memory.add(f"the word is {CANARY}", scope=SHOP, tags=[CANARY], idempotency_key=CANARY)
    memory.reverify(fact.record.id)
    memory.add("the word is kept", scope=SHOP)
    memory.compact()
    assert {"documents", "terms", "postings", "labels"} <= tables_holding(db, CANARY)
    erased = cli("forget", fact.record.id, "--yes")
    assert tables_holding(db, CANARY) == set()
    assert sql(db, "SELECT count(*) FROM vectors") == [(1,)]
    for result in (erased, cli("forget", "--finish")):
        assert result.exit_code == 0 and "No byte" not in result.output
        assert result.output.count("VACUUM FULL") == 1 and "write-ahead log" in result.output


def test_a_large_write_leaves_the_planner_with_statistics(memory, db, monkeypatch):
    monkeypatch.setattr("capsa.retrieval.index.writer._FEWEST_WRITTEN", 30)
    memory.add_many([f"Job {number} runs nightly" for number in range(30)], scope=SHOP)
    assert sql(db, "SELECT reltuples FROM pg_class WHERE oid = 'documents'::regclass") == [(30,)]


def test_catching_up_with_a_write_reads_few_of_the_other_facts(memory):
    memory.add_many([f"Job {number}" for number in range(4000)], scope=SHOP)
    memory.add("The latest", scope=SHOP)
    read = (
        "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables "
        "WHERE relid = 'facts'::regclass"
    )
    with memory.context.database.read() as tx:
        scope, before = scopes.find(tx, SHOP), tx.value(read)
        assert len(columns.sources_since(tx, scope.id, scope.sequence - 1)) == 1
        assert tx.value(read) - before < 100


def test_a_batch_takes_no_more_round_trips_than_two_facts(memory, monkeypatch):
    def statements_for(texts):
        sent.clear()
        memory.add_many(texts, scope=SHOP)
        return len(sent)

    memory.add("The first", scope=SHOP)
    sent, rows = [], PostgresTransaction.rows
    monkeypatch.setattr(PostgresTransaction, "rows", lambda *given: sent.append(1) or rows(*given))
    assert statements_for([f"Job {n}" for n in range(50)]) <= statements_for(["One", "Two"]) > 0


def test_events_are_append_only_until_their_capsule_is_forgotten(filled, db):  # noqa: F811
    for statement in ("DELETE FROM capsule_events", "UPDATE capsule_events SET result = ''"):
        with pytest.raises(Exception, match="append only"):
            sql(db, statement)
    filled.forget(scope=SHOP)
    assert tables_holding(db, "retry") == tables_holding(db, "shop") == set()


@pytest.mark.parametrize("command", ["backup", "backup --list", "restore file"])
def test_backups_are_left_to_the_server(cli, db, command):
    answer = cli.json(*command.split(), exit_code=1)
    assert answer["error_code"] == "INVALID_OPERATION"
    assert f"pg_dump --schema={locate_store(db).schema}" in answer["message"]


def test_doctor_finds_and_repairs_the_indexes(memory, db):
    memory.add_many(["alpha one", "beta two", "gamma three", "delta four"], scope=SHOP)
    assert memory.doctor().faults == []
    sql(
        db,
        "DELETE FROM terms WHERE id = 1; DELETE FROM vectors WHERE id >> 12 = 2;"
        "UPDATE postings SET term = 'wrong' WHERE term = 'gamma'; DELETE FROM labels;"
        "INSERT INTO terms VALUES (99, 1, 'stray')",
    )
    found = memory.doctor()
    assert {fault.check for fault in found.faults} == {"terms", "vectors", "labels", "records"}
    assert "file" not in found.checked and "pg_amcheck" in found.notes[0]
    assert memory.doctor(repair=True).faults == []
    assert texts(memory.search("gamma", scope=SHOP, mode="keyword")) == ["gamma three"]
    sql(db, "DROP TABLE labels")
    assert [fault.message for fault in memory.doctor().faults] == ["The table labels is gone."]
    with refused("BACKEND_CORRUPT"):
        memory.add("epsilon five", scope=SHOP)


def test_a_job_that_outlives_its_store_creates_nothing(cli, db):
    assert cli.json("compact", "--if-due", "1h", exit_code=1)["error_code"] == "NOT_FOUND"
    assert sql(db, "SELECT current_schema") == [(None,)]


def test_no_job_or_client_is_given_a_password(cli, db, memory):
    shown = str(locate_store(db))
    for command in (["schedule", "install"], ["setup", "codex"]):
        result = cli("--db", f"{shown}&sslpassword={CANARY}", *command, "--dry-run")
        assert result.exit_code == 1 and ".pgpass" in result.output
        assert CANARY not in result.output
    assert cli.json("--db", shown, "setup", "codex", "--dry-run")["launch"]["args"][1] == shown
