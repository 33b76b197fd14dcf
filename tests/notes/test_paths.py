"""Rules that apply to some files only."""

from pathlib import Path

import pytest

import capsa
from tests.support import SHOP, refused, texts

ROOT_RULE = "Shop > Tests: Run the tests with `make test` before you push."
WEB_RULE = "In web/ > Tests: Run them with vitest."
API_RULE = "In api/ > Tests: Run them with pytest."
DEPLOYS = "Shop > Releases: Deploys run from the release branch."


def write_notes(root):
    notes = {
        "AGENTS.md": "# Shop\n## Tests\n- Run the tests with `make test` before you push.\n"
        "## Releases\n- Deploys run from the release branch.\n",
        "web/AGENTS.md": "## Tests\n- Run them with vitest.\n## Style\n- Use CSS modules.\n",
        "api/AGENTS.md": "## Tests\n- Run them with pytest.\n",
    }
    for name, text in notes.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("mode", ["hybrid", "keyword", "semantic"])
def test_a_files_rules_lead_and_others_are_left_out(repository, real_memory, mode):
    write_notes(repository)
    real_memory.sync(approve=True)

    def found(query, path=None):
        return texts(real_memory.search(query, path=path, mode=mode))

    for_web = found("how do I run the tests?", "web/src/new.ts")
    assert for_web[:2] == [WEB_RULE, ROOT_RULE]
    assert API_RULE not in for_web
    assert found("how do I run the tests?", "api/main.py")[0] == API_RULE
    assert not {WEB_RULE, API_RULE} & set(found("how do I run the tests?", "README.md"))
    assert found("how do I run the tests?")[0] == ROOT_RULE
    assert found("tests")[0] == ROOT_RULE
    # Neither kind of rule buries a much better answer.
    assert found("which branch do deploys run from?", "web/src/new.ts")[0] == DEPLOYS
    assert found("vitest")[0] == WEB_RULE


def test_a_path_may_be_absolute_relative_or_a_folder(repository, memory, monkeypatch):
    write_notes(repository)
    memory.sync(approve=True)
    (repository.parent / "link").symlink_to(repository)
    monkeypatch.chdir(repository / "web")
    for path in (
        *("a.ts", "./src/../a.ts", ".", "../web", "new/", Path("a.ts")),
        *(repository / "web/a.ts", repository.parent / "link/web/a.ts"),
    ):
        assert texts(memory.search("run tests", path=path))[0] == WEB_RULE, path
    for path in ("../../elsewhere.ts", "", "a\0", "a" * 2000):
        with refused("INVALID_ENVELOPE"):
            memory.search("run tests", path=path)


@pytest.mark.parametrize(
    ("globs", "inside", "outside"),
    [
        (["web"], "web/a/b.ts", "api/web/a.ts"),
        (["./web/"], "web/.env", "website/a.ts"),
        (["*.py"], "a/b/c.py", "a/b/c.pyi"),
        (["/*.py"], "setup.py", "a/setup.py"),
        (["src/**/*.{ts,tsx}"], "src/a.tsx", "src/a.js"),
        (["app/[id]/**"], "app/[id]/page.tsx", "app/x/page.tsx"),
        (["v[12]/**"], "v2/a", "v3/a"),
        (["web/**", "!*.test.ts"], "web/a.ts", "web/a.test.ts"),
        (["!docs/"], "a.py", "docs/a.md"),
        (["#1 café/**"], "#1 café/a", "a"),
    ],
)
def test_globs(repository, memory, globs, inside, outside):
    memory.add("Mind the rule.", paths=globs)
    assert len(memory.search("rule", path=inside)) == 1
    assert len(memory.search("rule", path=outside)) == 0


def test_globs_are_checked(repository, memory):
    for globs in (["../x/**"], ["~/x"], ["*a" * 9], [""], "web/**", ["a\\"]):
        with refused("INVALID_ENVELOPE"):
            memory.add("Mind the rule.", paths=globs)
    assert memory.add("One.", paths=[f"{repository.resolve()}/web/"]).record.paths == ["web/**"]
    assert memory.add("Two.", paths=["web/**", "**"]).record.paths is None


def test_a_glob_that_a_note_gets_wrong_stops_no_search(repository, memory):
    rules = repository / ".claude/rules"
    rules.mkdir(parents=True)
    (rules / "odd.md").write_text(f"---\npaths: a[z-a], {'*a' * 30}b\n---\n- Mind the rule.\n")
    memory.sync(approve=True)
    assert len(memory.search("rule")) == 1
    assert len(memory.search("rule", path="a" * 200)) == 0


def test_the_nearest_folder_leads(memory):
    for folder in ("web", "web/admin", "web/shop"):
        memory.add("Run the tests first.", paths=[f"{folder}/"], scope=SHOP)
    memory.add("Run the tests first.", scope=SHOP)
    found = memory.search("run the tests", path="web/admin/a.ts", scope=SHOP)
    assert [hit.paths for hit in found] == [["web/admin/**"], ["web/**"], None]
    with refused("INVALID_ENVELOPE"):
        memory.search("tests", path="/srv/shop/web/a.ts", scope=SHOP)


def test_rules_for_different_files_do_not_contradict(memory):
    def add(text, folder):
        return memory.add(text, subject="runner", paths=[folder], scope=SHOP).status

    assert [add("Use vitest.", "web"), add("Use pytest.", "api")] == ["OK", "OK"]
    assert [add("Use vitest.", "web"), add("Use jest.", "web")] == ["DUPLICATE", "CONTRADICTION"]


@pytest.mark.both_stores
@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
def test_many_rules_crowd_out_neither_the_files_nor_the_projects(memory, mode):
    items = [{"text": f"Run the tests {n}.", "paths": [f"p{n}/**"]} for n in range(300)]
    memory.add_many([*items, "Run the tests with make."], scope=SHOP)
    assert texts(memory.search("run the tests", scope=SHOP, mode=mode))[0].endswith("make.")
    found = memory.search("run the tests", scope=SHOP, mode=mode, path="p7/a.py")
    assert texts(found) == ["Run the tests 7.", "Run the tests with make."]
    memory.add("Run the tests twice.", paths=["p7/a.py"], scope=SHOP)
    assert len(memory.search("run the tests", scope=SHOP, mode=mode, path="p7/a.py")) == 3


def test_other_files_rules_change_no_score(memory):
    memory.add("Run the tests with vitest.", paths=["web"], scope=SHOP)
    memory.add("Run the linter.", scope=SHOP)

    def scores():
        return [hit.score for hit in memory.search("run tests", scope=SHOP, path="web/a.ts")]

    before = scores()
    memory.add_many([f"Run tests {n}." for n in range(20)], paths=["api"], scope=SHOP)
    assert scores() == before


@pytest.mark.parametrize("name", ["all.jsonl", "all.csv"])
def test_globs_last_through_changes_and_transfers(memory, tmp_path, encoder, name):
    globs = ["app/[id]/**", "*.py"]
    old = memory.add("Use jest.", paths=["app/[id]/", "/*.py"], scope=SHOP).record
    new = memory.replace(old.id, "Use vitest.").record
    assert new.paths == memory.reverify(new.id).record.paths == globs
    memory.export(tmp_path / name)
    with capsa.open(tmp_path / "other.db", model=encoder) as other:
        other.import_files(tmp_path / name, approve=True, scope=SHOP)
        assert [fact.paths for fact in other.search("vitest", scope=SHOP)] == [globs]
    assert memory.replace(new.id, "Use bun.", paths=[]).record.paths is None


def test_the_tools_take_paths(repository, memory):
    address = {"scope": "PROJECT", "project_id": memory.default_scope().project_id}
    stored = memory.call(
        "memory_store",
        {
            **address,
            "fact": "Use vitest.",
            "memory_type": "WORKFLOW_RULE",
            "source_provenance": {"source_class": "user", "source_ref": "chat"},
            "freshness_policy": {"kind": "manual"},
            "idempotency_key": "one",
            "paths": ["web/**"],
        },
    )
    memory.approve(stored["results"][0]["memory_id"])
    asked = {**address, "query": "vitest", "intent_class": "WORKFLOW_RULE", "detail": "brief"}
    (hit,) = memory.call("memory_search", asked | {"path": "web/a.ts"})["results"]
    assert hit["paths"] == ["web/**"]
    assert memory.call("memory_search", asked | {"path": "api/a.py"})["results"] == []


def test_people_and_agents_see_where_a_rule_applies(repository, cli):
    cli("add", "Use vitest.", "--path", "web/", "--type", "workflow_rule")
    cli("add", "Ask before a release.", "--type", "workflow_rule")
    cli("add", "Use pytest.", "--path", "api/", "--type", "workflow_rule")
    assert "web/**  Use vitest." in cli("search", "vitest", "--mode", "keyword").stdout
    assert "pytest" not in cli("search", "use", "--path", "web/a.ts").stdout
    assert "api/**  Use pytest." in cli("list").stdout
    brief = cli("brief").stdout
    assert brief.index("Ask before") < brief.index('"Use pytest." For: "api/**"')
