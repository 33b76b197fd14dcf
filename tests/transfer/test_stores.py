"""FactLane and capsule-engine databases, laid out as those programs lay them out."""

import json
import sqlite3
import uuid
from contextlib import closing

import pytest

import capsa
from capsa.core.text import digest
from tests.capsules.support import dump
from tests.support import SHOP, refused, texts

USER = capsa.Scope.user()


def identifier(number):
    return str(uuid.UUID(int=number))


def write(path, **tables):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA journal_mode = WAL")
        for name, rows in tables.items():
            connection.execute(f"DROP TABLE IF EXISTS {name}")
            connection.execute(f"CREATE TABLE {name} ({', '.join(rows[0])})")
            marks = ", ".join(f":{column}" for column in rows[0])
            connection.executemany(f"INSERT INTO {name} VALUES ({marks})", rows)
    return path


def record(number, memory, fact, state, *, scope=SHOP, subject=None, verified=True, **columns):
    time = f"2026-01-{number:02}T00:00:00Z"
    kind = "PROJECT_LEARNED_FACT"
    key = {"scope": scope.to_json(), "memory_type": kind, "subject": subject or fact.casefold()}
    source = {"source_class": "doc", "source_ref": "wiki", "source_hash": "a" * 64}
    return {
        "record_id": identifier(number),
        "memory_id": identifier(memory),
        "revision": 1,
        "parent_record_id": None,
        **scope.to_json(),
        "memory_type": kind,
        "fact": fact,
        "source_provenance": json.dumps(source | {"extraction_method": "read", "review_ref": "r"}),
        "source_timestamp": time,
        "created_at": time,
        "last_verified_at": time if verified else None,
        "verified_by": "OWNER" if verified else "UNVERIFIED",
        "contribution_origin": '{"contributor_class": "OWNER", "contributor_ref": "laptop"}',
        "freshness_policy": '{"kind": "manual", "ttl_seconds": null, "recheck_ref": null}',
        "supersedes": "[]",
        "contradiction_key": digest(key),
        "contradiction_state": "NONE",
        "confidence": 0.8,
        "tags": '["tools"]',
        "lifecycle_state": state,
        **columns,
    }


def factlane(path, *records, version="2", **tables):
    meta = [{"key": "contract_version", "value": version}]
    return write(path, adapter_records=records, adapter_meta=meta, **tables)


def event(number, action, outcome=None, generation=None, related=None):
    return {
        **dict.fromkeys(("record_id", "target_record_id"), identifier(number)),
        "action": action,
        "freshness_outcome": outcome,
        "freshness_generation": generation,
        "related_record_id": related and identifier(related),
    }


NPM = record(2, 100, "We use npm", "SUPERSEDED", revision=2, parent_record_id=identifier(1))
PROPOSED = record(1, 100, "We use npm", "HISTORICAL", verified=False)
PNPM = record(
    *(3, 101, "We use pnpm", "VALIDATED_CURRENT"),
    subject="packages",
    parent_record_id=identifier(2),
    supersedes=json.dumps([identifier(100)]),
)


def test_factlane_keeps_ids_states_and_lineage(memory, tmp_path):
    (tmp_path / "old").mkdir()
    path = factlane(
        tmp_path / "old" / "lane #1.db",
        *(PROPOSED, NPM, PNPM),
        record(4, 102, "We use yarn", "CANDIDATE", subject="packages", verified=False),
        record(5, 103, "Prefers tea", "VALIDATED_CURRENT", scope=USER),
        record(6, 104, "password=hunter2hunter2", "VALIDATED_CURRENT"),
    )
    before = path.read_bytes()

    report = memory.import_files(path)

    assert report.restored == {"project shop": {"fact": 4}, "user": {"fact": 1}}
    assert [(r.table, r.line) for r in report.refused] == [("adapter_records", 6)]
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before
    old, first = memory.show(identifier(100)).results
    assert (old.lifecycle_state, old.replaced_by) == ("SUPERSEDED", identifier(101))
    assert (first.lifecycle_state, first.record_id) == ("HISTORICAL", identifier(1))
    assert memory.find(identifier(101)).supersedes == [identifier(100)]
    assert memory.find(identifier(102)).contradiction_state == "UNRESOLVED"
    assert texts(memory.search("we use", scope=SHOP)) == ["We use pnpm"]
    assert memory.import_files(path).duplicates == 5
    path.unlink()
    assert len(memory.forget(scope=SHOP, source=path).records) == 3


def test_a_later_import_catches_up(memory, tmp_path):
    path = factlane(tmp_path / "lane.db", PROPOSED, NPM | {"lifecycle_state": "VALIDATED_CURRENT"})
    memory.import_files(path)
    report = memory.import_files(factlane(path, PROPOSED, NPM, PNPM))

    assert (report.stored, report.duplicates) == (1, 2)
    assert texts(memory.search("we use", scope=SHOP)) == ["We use pnpm"]


@pytest.mark.parametrize("was_imported", [False, True])
@pytest.mark.parametrize("outcome", ["CHANGED", "UNAVAILABLE", "INDETERMINATE"])
def test_what_version_3_holds_back_or_revokes_is_not_current(
    memory, tmp_path, outcome, was_imported
):
    held, revoked, fine = (
        record(n, 100 + n, f"We use {tool}", "VALIDATED_CURRENT")
        for n, tool in enumerate(("npm", "make", "git"), 1)
    )
    path = factlane(tmp_path / "lane.db", held, revoked, fine)
    if was_imported:
        memory.import_files(path)
    events = [
        event(1, "MANUAL_RECHECK", outcome, 1),
        event(2, "REVOKE"),
        event(3, "MANUAL_RECHECK", "UNCHANGED", 2),
        event(3, "MANUAL_RECHECK", outcome, 1),
    ]
    revoked |= {"lifecycle_state": "REVOKED"}
    factlane(path, held, revoked, fine, version="3", lifecycle_events=events)

    assert memory.import_files(path, approve=True).refused == []
    assert texts(memory.search("we use", scope=SHOP)) == ["We use git"]
    states = [memory.find(identifier(n)).lifecycle_state for n in (101, 102)]
    assert states == ["CANDIDATE", "REVOKED"]
    memory.approve(identifier(101))
    assert memory.import_files(path).duplicates == 3
    assert len(memory.search("we use", scope=SHOP).results) == 2


def test_version_3_readmits_and_resolves(memory, tmp_path):
    path = factlane(
        tmp_path / "lane.db",
        record(1, 100, "We use npm", "REVOKED"),
        record(2, 100, "We use npm", "VALIDATED_CURRENT", revision=2)
        | {"parent_record_id": identifier(1)},
        record(3, 101, "Port 80", "SUPERSEDED", subject="port"),
        record(4, 102, "Port 81", "VALIDATED_CURRENT", subject="port"),
        version="3",
        lifecycle_events=[event(3, "RESOLVE_SUPERSEDE_CURRENT", related=4)],
    )
    assert memory.import_files(path).refused == []
    assert sorted(texts(memory.list_facts(scope=SHOP))) == ["Port 81", "We use npm"]
    assert memory.find(identifier(101)).replaced_by == identifier(102)


def test_a_running_programs_log_is_read_and_left(memory, tmp_path):
    path = factlane(tmp_path / "lane.db", PNPM)
    with closing(sqlite3.connect(path)) as running:
        running.execute("UPDATE adapter_records SET fact = 'We use bun'")
        running.commit()
        before = path.read_bytes()
        memory.import_files(path)
        assert path.read_bytes() == before
    assert texts(memory.list_facts(scope=SHOP)) == ["We use bun"]


def test_other_databases_are_refused(memory, db, tmp_path):
    other = write(tmp_path / "other.db", notes=[{"text": "x"}])
    for path in (db, other, factlane(tmp_path / "new.db", PNPM, version="4")):
        with refused("INVALID_FILE"):
            memory.import_files(path)


def test_only_the_owner_restores_states(db, encoder, tmp_path):
    path = factlane(tmp_path / "lane.db", PNPM)
    with capsa.open(db, model=encoder, profile="repo-verifier") as verifier:
        with refused("WRITE_AUTHORIZATION_DENIED"):
            verifier.import_files(path)
        assert verifier.list_facts(scope=SHOP).results == []


@pytest.fixture
def engine(tmp_path):
    time = "2026-01-05 10:00:00"

    def capsule(name, status):
        words = ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions")
        return {
            "id": name,
            "name": name,
            "capsule_class": "pattern",
            "knowledge_kind": "rule",
            **{column: f"{name} {column}" for column in words},
            "status": status,
            "tags": '["db"]',
            "target_skills": '["deploy"]',
            "evidence_confidence": 0.8,
            "success_count": 2,
            "supersedes": None,
            "created_at": time,
            "updated_at": time,
            "last_applied_at": None,
        }

    def event(number, capsule_id, kind, result=""):
        columns = {"id": number, "capsule_id": capsule_id, "event_type": kind, "result": result}
        return columns | {"context_key": "", "context": "", "source": "", "created_at": time}

    def link(target):
        ends = {"from_capsule": "retry", "to_capsule": target}
        return ends | {"relation": "synergy", "notes": "", "created_at": time}

    spore = {"id": "s", "kind": "gotcha", "statement": "Locks", "status": "pending", "tags": "[]"}
    return write(
        tmp_path / "engine.sqlite",
        meta=[{"key": "capsule_schema_version", "value": "1"}],
        capsules=[capsule("retry", "active"), capsule("cache", "validated"), capsule("x", "odd")],
        capsule_events=[
            event(1, "retry", "capture"),
            event(2, "cache", "capture"),
            event(3, "retry", "application_success", "token=abcd1234efgh5678"),
            event(4, "retry", "activation"),
        ],
        capsule_links=[link("cache"), link("x")],
        capsule_spores=[spore | {"created_at": time}],
    )


@pytest.mark.parametrize("approve", [False, True])
def test_capsule_engine_keeps_ids_statuses_and_events(memory, engine, approve):
    preview = memory.import_files(engine, scope=SHOP, dry_run=True)
    report = memory.import_files(engine, scope=SHOP, approve=approve)

    assert report.restored == {"project shop": {"capsule": 2, "link": 1, "spore": 1}}
    assert preview.restored == report.restored
    assert [(r.table, r.line) for r in report.refused] == [
        ("capsule_events", 3),
        ("capsule_links", 2),
        ("capsules", 3),
    ]
    bundle = dump(memory.capsules)
    assert [(c.id, c.status, c.success_count) for c in bundle.capsules] == [
        ("retry", "active", 2),
        ("cache", "validated", 2),
    ]
    assert [event.id for event in bundle.events] == [1, 2, 4]
    found = memory.search("summary", scope=SHOP).results
    assert {hit.id for hit in found} == ({"retry", "cache"} if approve else {"retry"})
    again = memory.import_files(engine, scope=SHOP)
    assert (again.stored, again.duplicates) == (0, 4)
    memory.capsules.spore(kind="gotcha", statement="Of our own", scope=SHOP)
    forgotten = memory.forget(scope=SHOP, source=engine).records
    assert sorted(entry.id for entry in forgotten) == ["cache", "retry", "s"]
