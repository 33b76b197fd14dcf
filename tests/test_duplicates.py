"""When two facts are the same, and when they contradict each other."""

import json
from pathlib import Path

import pytest

from capsa.core.locations import locate_store
from tests.reliability.formats import opened
from tests.reliability.test_formats import load_dump, place, run_sql
from tests.stores import administer
from tests.support import SHOP, texts

OPENING = "When the nightly job has finished and all of its artefacts have been uploaded, " * 2
SAME = [
    ("We use npm", "We use npm."),
    ("We use npm", "- we USE “npm”!"),
    ("We use npm", "We use **npm**…"),
    ("We use npm", "We use `npm`."),
    ("We use npm (not pnpm)", "We use npm, not pnpm"),
    ("Don't use PostgreSQL — it's slow", "Don’t use postgresql; it’s slow"),
    ("Run git branch -D", "run git branch -D."),
    ("我们使用npm，不用pnpm", "我们使用 npm 不用 pnpm。"),
    ("В проекте используется npm", "в проекте используется «npm»."),
    ("نستخدم npm، دائما", "نستخدم npm دائما؟"),
]
DIFFERENT = [
    ("Delete with git branch -d", "Delete with git branch -D"),
    ("The limit is 10 Mb", "The limit is 10 MB"),
    ("The limit is 10Mb", "The limit is 10MB"),
    ("It draws 5 mW", "It draws 5 MW"),
    ("Press q to leave", "Press Q to leave"),
    ("Set http_proxy first", "Set HTTP_PROXY first"),
    ("Format it with %m", "Format it with %M"),
    ("The field is userId", "The field is userID"),
    ("Read `Makefile`", "Read `makefile`"),
    ("We write C", "We write C++"),
    ("The offset is 5", "The offset is -5"),
    ("Wait 1.5 seconds", "Wait 15 seconds"),
    ("Ignore .env", "Ignore env"),
    ("Never run git add .", "Never run git add"),
    ("Check that x != y", "Check that x = y"),
    ("Use (a + b) * c", "Use a + b * c"),
    ("a:\n  b: 1\n  c: 2", "a:\n  b: 1\nc: 2"),
    ("👍", "👎"),
    (f"{OPENING}send the report", f"{OPENING}clear the cache"),
]


@pytest.mark.parametrize(("first", "second"), SAME)
def test_a_rejection_holds_for_the_same_words(memory, first, second):
    memory.reject(memory.add(first, scope=SHOP, candidate=True).record.id)
    assert memory.add(second, scope=SHOP, candidate=True).status == "DUPLICATE"


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_different_facts_are_both_current(memory, first, second):
    assert [added.status for added in memory.add_many([first, second], scope=SHOP)] == ["OK"] * 2
    assert set(texts(memory.search("x", scope=SHOP, mode="semantic"))) == {first, second}


def test_every_write_path_knows_a_duplicate(memory, tmp_path):
    memory.add("We use npm", scope=SHOP)
    other = memory.add("We use yarn", scope=SHOP).record.id
    waiting = memory.add("We use bun", scope=SHOP, candidate=True).record.id
    assert memory.replace(other, "We use npm!").status == "DUPLICATE"
    assert memory.edit_candidate(waiting, "We use npm!").status == "DUPLICATE"
    rows = tmp_path / "rows.jsonl"
    rows.write_text("\n".join(json.dumps({"text": t}) for t in ("We use npm.", "Use -d", "Use -D")))
    for dry_run in (True, False):
        assert memory.import_files(rows, scope=SHOP, dry_run=dry_run).duplicates == 1


def test_exact_search_ignores_case_but_not_punctuation(memory):
    memory.add_many(["Use -d", "Use -D", "Use d"], scope=SHOP)
    assert set(texts(memory.search("use  -d", scope=SHOP, mode="exact"))) == {"Use -d", "Use -D"}
    assert texts(memory.search("Use d.", scope=SHOP, mode="exact")) == []


@pytest.mark.parametrize(
    ("method", "state"), [("import", "VALIDATED_CURRENT"), ("stated", "CANDIDATE")]
)
@pytest.mark.both_stores
def test_the_migration_frees_a_fact_that_only_shared_an_opening(db, method, state):
    rows = {"部署之前必须运行数据库迁移": "one.", "Мы храним резервные копии на сервере": "two."}
    # As format 1 left two rows of one file, of which the second was held back.
    script = ""
    for line, (old, ending) in enumerate(rows.items()):
        document = f"(SELECT id FROM documents WHERE text = '{OPENING}{ending}')"
        script += f"""
            UPDATE documents SET text = '{OPENING}{ending}' WHERE text = '{old}';
            UPDATE facts SET subject_key = 1, extraction_method = '{method}',
            source_ref = 'rows.csv:{line}' WHERE document_id = {document};"""
    script += f"""
        UPDATE documents SET is_current = 0 WHERE id = {document};
        UPDATE facts SET state = 'CANDIDATE', contradiction_state = 'UNRESOLVED',
        verified_by = 'UNVERIFIED', last_verified_at = NULL WHERE document_id = {document}"""
    if isinstance(db, Path):
        place(1, db)
        run_sql(db, script)
    else:
        load_dump(db)
        address = locate_store(db)
        administer(f"SET search_path = {address.schema}; {script}", address.url)
    with opened(db) as memory:
        freed = memory.add(f"{OPENING}two", scope=SHOP)
        assert freed.status == "DUPLICATE"
        assert (freed.record.lifecycle_state, freed.record.contradiction_state) == (state, "NONE")
        if state == "CANDIDATE":
            memory.approve(freed.record.id)
        assert texts(memory.search(f"{OPENING}two.", scope=SHOP, mode="exact"))
        # A stated subject still makes a contradiction.
        assert memory.search("Deploys run from a tag", scope=SHOP).contradictions
