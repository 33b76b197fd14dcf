import csv
import json
import os
import stat
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import capsa
from capsa.core.authority import Authority
from capsa.transfer import views
from tests.admin.support import scoped_tables, sql
from tests.support import CAPSA, SHOP, refused, texts

OTHER = capsa.Scope.project("other")
# What is made again from the records.
DERIVED = ("terms", "postings", "vectors", "staged_vectors", "probable_pairs")


@pytest.fixture
def second(tmp_path, encoder, clock):
    with capsa.open(tmp_path / "second.db", model=encoder, clock=clock) as opened:
        yield opened


@pytest.fixture
def filled(memory, clock):
    """A store with every kind of record, in every state."""
    clock.advance(microseconds=123)
    old = memory.add("We use npm", scope=SHOP, subject="packages", idempotency_key="k1").record
    memory.replace(old.id, "We use pnpm", reason="Faster")
    memory.add("We use yarn", scope=SHOP, subject="packages")
    memory.reject(memory.add("Tabs are fine", scope=SHOP, candidate=True).record.id)
    memory.add("Привет 🎉 \u202e", scope=SHOP, tags=["a,b"], ttl="1d", source="wiki")
    retired = memory.add("Deploy on Fridays", scope=SHOP).record
    memory.retire(retired.id)
    lessons = memory.capsules
    words = ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions")
    for name in ("retry", "cache"):
        lessons.create(
            id=name,
            name=name,
            capsule_class="pattern",
            knowledge_kind="rule",
            **{word: f"{name} {word}" for word in words},
            idempotency_key=name,
            scope=SHOP,
        )
    for place in "ab":
        lessons.record("retry", outcome="success", result="ok", context_key=place, source="ci")
    lessons.link("retry", "cache", "synergy")
    lessons.archive("cache", reason="Unused")
    lessons.spore(kind="gotcha", statement="Locks linger", scope=SHOP)
    lessons.case(inputs="in", output="out", result="fine", outcome="success", scope=SHOP)
    memory.handoffs.checkpoint(goal="Split billing", scope=SHOP)
    clock.advance(days=2)
    memory.compact(older_than="1d")
    memory.undo(retired.id)
    memory.flag(retired.id, "It is Tuesdays")
    memory.keep_both(retired.id, memory.add("Deploy on Mondays", scope=SHOP).record.id)
    memory.add("A secret plan of the other project", scope=OTHER)
    return memory


def contents(db):
    """The rows of every table of a scope, with row numbers replaced by what they stand for."""
    scopes = dict(sql(db, "SELECT id, key FROM scopes"))
    owners = "SELECT document_id, record_id FROM facts UNION SELECT document_id, id FROM capsules"
    documents = dict(sql(db, owners))
    tables = {}
    for name, columns in scoped_tables(db).items():
        if name not in DERIVED:
            columns = sorted(set(columns) - {"sequence"})
            names = {"scope_id": scopes, "document_id": documents}
            names |= {"id": documents} if name == "documents" else {}
            tables[name] = sorted(
                repr([names[c][v] if c in names else v for c, v in zip(columns, row, strict=True)])
                for row in sql(db, f"SELECT {', '.join(columns)} FROM {name}")
            )
    return tables


def test_export_then_import_gives_an_equal_store(filled, second, db, tmp_path, monkeypatch):
    monkeypatch.setattr("capsa.transfer.importer.BATCH", 3)
    written = filled.export("all.jsonl")

    preview = second.import_files("all.jsonl", dry_run=True)
    first, again = second.import_files("all.jsonl"), second.import_files("all.jsonl")

    total = sum(written.records.values())
    assert (preview.stored, first.stored, first.refused) == (total, total, [])
    assert (again.stored, again.duplicates, again.refused) == (0, total, [])
    original = contents(db)
    assert [name for name, rows in original.items() if not rows] == []
    assert contents(tmp_path / "second.db") == original
    assert second.export().content == (tmp_path / "all.jsonl").read_text("utf-8")
    assert second.add(
        "We use npm", scope=SHOP, subject="packages", idempotency_key="k1"
    ).idempotent_replay


def test_a_merge_never_overrules_the_store(memory, second):
    shared = memory.add("We use npm", scope=SHOP).record
    memory.export("early.jsonl")
    second.import_files("early.jsonl")
    second.retire(shared.id)
    second.add("Port 80", scope=SHOP, subject="port")
    second.add("Same on both", scope=SHOP)
    memory.reverify(shared.id)
    memory.add("Port 81", scope=SHOP, subject="port")
    memory.add("Same on both", scope=SHOP)
    memory.export("late.jsonl")

    report = second.import_files("late.jsonl")

    assert (report.stored, report.contradictions, report.duplicates) == (1, 1, 2)
    assert [refusal.error_code for refusal in report.refused] == ["VERSION_CONFLICT"]
    current = second.list_facts(scope=SHOP, states=["VALIDATED_CURRENT"])
    assert texts(current) == ["Same on both", "Port 80"]


def test_a_named_scope_selects_from_several_and_receives_one(filled, second):
    filled.export("all.jsonl")
    filled.export("shop.jsonl", scope=SHOP)
    assert second.import_files("all.jsonl", scope=OTHER).restored == {"project other": {"fact": 1}}
    with refused("UNKNOWN_SCOPE"):
        second.import_files("all.jsonl", scope=capsa.Scope.user())
    moved = second.import_files("shop.jsonl", scope=capsa.Scope.project("store"))
    assert list(moved.restored) == ["project store"]


def test_a_cut_or_edited_export_is_not_taken_on_trust(filled, second, tmp_path):
    *lines, _ = filled.export(scope=OTHER).content.splitlines(keepends=True)
    (tmp_path / "bad.jsonl").write_text("".join(lines).replace("plan", "token=abcd1234efgh5678"))
    codes = [refusal.error_code for refusal in second.import_files("bad.jsonl").refused]
    assert codes == ["RAW_OR_SENSITIVE_CONTENT", "INVALID_FILE"]


@pytest.mark.parametrize("format", ["jsonl", "markdown", "csv"])
def test_a_bound_caller_exports_nothing_of_another_project(filled, format):
    bound = filled.acting_as(Authority(project_id="shop"))
    content = bound.export(format=format).content
    assert "pnpm" in content and "retry summary" in content and "other" not in content
    with refused("BOUND_CONTEXT_IDENTITY_MISMATCH"):
        bound.export(scope=OTHER)


def test_csv_cells_cannot_be_formulas_and_read_back(memory, second, tmp_path):
    facts = ["=1+1", "+cmd", "-5 degrees", "@home", "'quoted", "a;=2+2", 'say "hi", twice']
    memory.add_many(facts, scope=SHOP, tags=["=tag", "a,b"], source="@wiki")
    memory.export("facts.csv")

    with (tmp_path / "facts.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [part for row in csv.reader(file) for cell in row for part in cell.split(";")]
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)
    assert second.import_files("facts.csv", scope=SHOP).notes == []
    back = second.list_facts(scope=SHOP).results[::-1]
    assert [fact.text for fact in back] == facts
    assert (back[0].tags, back[0].source_provenance.source_ref) == (["=tag", "a,b"], "@wiki")


def standing(memory):
    rows = csv.DictReader(memory.export(format="csv").content.splitlines())
    return {row["text"]: (row["scope"], row["state"]) for row in rows}


@pytest.mark.parametrize("saved_as", ["written", "rearranged", "json"])
def test_an_approved_csv_keeps_scopes_and_approves_only_what_was_current(
    memory, second, clock, tmp_path, saved_as
):
    scope = capsa.Scope
    scopes = [SHOP, OTHER, scope.user(), scope.user(agent="a"), scope.cross_project()]
    scopes += [scope.workflow("shop", "w", worktree="t"), scope.agent("a", project="shop")]
    for number, own in enumerate(scopes):
        memory.add(f"Fact {number}", scope=own)
    memory.add("Proposed", scope=SHOP, candidate=True)
    memory.add("Expired", scope=SHOP, ttl="1d")
    clock.advance(days=2)
    report = memory.export(format="csv")
    content = report.model_dump_json() if saved_as == "json" else report.content
    if saved_as == "rearranged":
        header, *rows = csv.reader(content.splitlines())
        content = "\n".join(";".join(row[:0:-1]) for row in [list(map(str.title, header)), *rows])
    (tmp_path / "all").write_text(content)

    for _ in range(2):
        assert second.import_files("all", approve=True).refused == []
    assert standing(second) == standing(memory) | {"Expired": ("project shop", "candidate")}
    assert second.import_files("all", scope=OTHER).other_scopes == 8
    with refused("UNKNOWN_SCOPE"):
        second.import_files("all", scope=scope.project("new"))


@pytest.mark.parametrize(("name", "skipped"), [("a.md", 0), ("a.txt", 0), ("a.md", 1)])
def test_the_markdown_export_is_refused_under_any_name(filled, take, name, skipped):
    lines = filled.export(format="markdown").content.splitlines()
    with refused("INVALID_FILE"):
        take(name, "\r\n".join(lines[skipped:]), approve=True)


def test_lines_cut_from_an_export_keep_their_scopes(filled, second, tmp_path):
    (tmp_path / "a.jsonl").write_text(filled.export(scope=OTHER).content.partition("\n")[2])
    assert second.import_files("a.jsonl").restored == {"project other": {"fact": 1}}


def test_other_scopes_are_not_written_where_git_would_add_them(repository, memory, tmp_path):
    memory.add("Of this project")
    memory.export("own.jsonl")
    memory.add("Of another", scope=OTHER)
    (repository / ".gitignore").write_text("private*\n")
    (tmp_path / "link").symlink_to(repository)

    for path in ("all.csv", tmp_path / "link" / "all.csv"):
        with refused("CROSS_SCOPE_DENIED"):
            memory.export(path)
    assert not (repository / "all.csv").exists()
    assert memory.export("other.csv", scope=OTHER).scopes == [OTHER]
    for path, asked in (("all.csv", True), ("private.csv", False), ("../all.csv", False)):
        assert len(memory.export(path, all_scopes=asked).scopes) == 2


def test_a_redirected_export_is_guarded_too(repository, memory):
    memory.add("Of another", scope=OTHER)

    def is_written(path, *options):
        with path.open("w") as file:
            done = subprocess.run([*CAPSA, "export", *options], stdout=file)
        assert (done.returncode == 0) == ("Of another" in path.read_text())
        return done.returncode == 0

    assert not is_written(repository / "all.jsonl")
    assert is_written(repository / "all.jsonl", "--all-scopes")
    assert is_written(repository.parent / "all.jsonl")


@given(st.text("=+-@';\t a"))
def test_the_formula_guard_is_reversible(cell):
    assert views.unguard(views.guard(cell)) == cell


def test_markdown_shows_text_as_text(memory):
    facts = ["<img src=x>", "![a](b)", "# Big", "1. One", "``a`<b>`", "Run `ls *`, __init__.py"]
    memory.add_many(facts, scope=SHOP)
    html = MarkdownIt().render(memory.export(format="markdown").content)

    assert not any(tag in html for tag in ("<img", "<b>", "<ol", "<strong", "<h1>Big"))
    assert "Run <code>ls *</code>, __init__.py" in html


def test_views_hold_history_only_on_request(filled):
    assert "We use npm" not in filled.export(format="csv").content
    assert "We use npm" in filled.export(format="csv", history=True).content


def test_the_file_is_private_whole_and_never_the_store(filled, db, tmp_path, monkeypatch):
    target = tmp_path / "out" / "all.jsonl"
    target.parent.mkdir()
    filled.export(target)
    before = target.read_bytes()
    assert os.name == "nt" or stat.S_IMODE(target.stat().st_mode) == 0o600
    with refused("ALREADY_EXISTS"):
        filled.export(target)
    (tmp_path / "link").symlink_to(db)
    for path in (db, f"{db}-wal", tmp_path / "link", tmp_path):
        with refused("INVALID_FILE"):
            filled.export(path, overwrite=True)

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with refused("INVALID_FILE"):
        filled.export(target, format="csv", overwrite=True)
    assert list(target.parent.iterdir()) == [target] and target.read_bytes() == before


def test_the_commands(filled, cli, tmp_path):
    printed = cli("export", "--project", "other").stdout
    assert [json.loads(line).get("record") for line in printed.splitlines()] == [
        None,
        "fact",
        "end",
    ]
    assert cli.json("export", "--project", "other")["content"] == printed
    assert cli.json("export", "all.md")["format"] == "markdown"
    assert cli.json("import", "all.md", exit_code=1)["error_code"] == "INVALID_FILE"

    (tmp_path / "a.txt").write_text("Clear\x1b[2J it\ntoken=abcd1234efgh5678\n")
    result = cli("import", "a.txt", "--dry-run")
    assert "Would store 1 candidate in user; 0 duplicates, 1 refused." in result.stdout
    assert "a.txt:2: text:" in result.stderr and "\x1b" not in result.stdout
    (tmp_path / "b.txt").write_text("token=abcd1234efgh5678\n")
    assert cli("import", "b.txt").exit_code == 1


def test_a_restored_fact_that_is_no_candidate_contradicts_nothing(memory, second, tmp_path):
    fact = memory.add("We use npm", scope=SHOP).record.id
    exported = memory.export().content.replace('"VALIDATED_CURRENT"', '"QUARANTINED"')
    (tmp_path / "all.jsonl").write_text(exported.replace('"NONE"', '"UNRESOLVED"'))
    assert second.import_files("all.jsonl").stored == 1
    assert second.find(fact).contradiction_state == "RESOLVED"
