"""A store moves between SQLite and PostgreSQL whole, and answers alike on both."""

import random

import pytest

import capsa
from capsa.store.tables import capsules, scopes
from tests.postgres.support import sql
from tests.support import SHOP, WordEncoder, texts
from tests.transfer.test_export import filled  # noqa: F401

pytestmark = pytest.mark.postgres

WORDS = "deploy cache queue retry C++ ADR-0042 load_user_config сервер 数据库 NULL a\\b {x} it's"


def sentences(count, seed):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS.split(), k=chance.randint(1, 9))) for _ in range(count)]


def answer(memory, query, **options):
    found = memory.search(query, scope=SHOP, explain=True, **options).to_json()
    return {name: part for name, part in found.items() if name != "audit"}


def test_a_whole_store_moves_either_way(filled, tmp_path, encoder, clock, db):  # noqa: F811
    original = filled.export().content
    filled.export("there.jsonl")
    with capsa.open(tmp_path / "file.db", model=encoder, clock=clock) as file:
        assert file.import_files("there.jsonl").refused == []
        assert file.export().content == original
        file.export("back.jsonl")
    sql(db, "DO $$ BEGIN EXECUTE 'DROP SCHEMA ' || current_schema || ' CASCADE'; END $$")
    with capsa.open(db, model=encoder, clock=clock) as again:
        assert again.import_files("back.jsonl").refused == []
        assert again.export().content == original
        assert again.doctor().faults == []


def test_every_mode_gives_the_same_hits_and_scores(memory, db, tmp_path, encoder, clock):
    with capsa.open(tmp_path / "file.db", model=encoder, clock=clock) as file:
        # Twice, so that the second round is answered by indexes that had to catch up.
        for seed in (1, 2):
            stored = sentences(120, seed)
            file.add_many([*stored, ". ".join(stored[:40]), "?!"], scope=SHOP)
            file.retire(file.search(stored[0], scope=SHOP).results[0].id)
            file.export("all.jsonl", overwrite=True)
            memory.import_files("all.jsonl")
            for mode in ("exact", "keyword", "semantic", "hybrid"):
                for query in [*sentences(4, 3), stored[1], 'say "hi', "nul\0 cache"]:
                    expected = answer(file, query, mode=mode, history=seed == 2)
                    assert answer(memory, query, mode=mode, history=seed == 2) == expected
                with capsa.open(db, model=encoder, clock=clock) as cold:
                    assert answer(cold, stored[1], mode=mode) == answer(file, stored[1], mode=mode)


def test_a_small_scope_in_a_large_table_fills_its_page(memory, db, encoder):
    crowd = capsa.Scope.project("crowd")
    memory.add_many([f"deploy cache queue {n}" for n in range(600)], scope=crowd)
    own = ["deploy on monday", "tea is at four", "the cache is red"]
    memory.add_many(own, scope=SHOP)
    with capsa.open(db, model=encoder) as cold:
        found = cold.search("deploy cache queue", scope=SHOP, mode="semantic", limit=3)
    assert sorted(texts(found)) == sorted(own)


def test_another_process_follows_a_switch_of_model(db):
    with capsa.open(db, model=WordEncoder()) as first, capsa.open(db) as second:
        first.add("deploy on monday", scope=SHOP)
        second.search("deploy", scope=SHOP)
        second.search("deploy", scope=SHOP)
        assert first.reindex(model=WordEncoder("other")).encoded == 1
        found = second.search("deploy on monday", scope=SHOP, mode="semantic")
    assert found.results[0].relevance_score == pytest.approx(1, abs=1e-3)


def test_capsules_are_found_by_any_text(memory):
    words = ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions")
    fields = dict.fromkeys(words, "Сервер RETRY 100%")
    memory.capsules.create(
        name="one", capsule_class="pattern", knowledge_kind="rule", scope=SHOP, **fields
    )
    with memory.context.database.read() as tx:
        scope_id = scopes.find(tx, SHOP).id
        hits = {"Сервер": 1, "retry": 1, "0%": 1, "1_0": 0, "a\0b": 0, "?": 0}
        assert {text: len(capsules.containing(tx, scope_id, text)) for text in hits} == hits
