import pytest

import capsa
from tests.support import SHOP, refused, texts

NOTES = """\
# AGENTS.md

[![CI](badge.svg)](ci)

The shop sells
books.

## Backend
### Testing
- Run pytest
- Fixtures
  - live in conftest.py

Never do these:
1. push to main

Set up with:
```sh
make setup  # once
make run
```
---
<!-- a private
remark -->
<rules>
- Keep it short
</rules>

| Port | Service |
|---|---|
| 8080 | api |

## Always rebase before merging

<!-- capsa:begin (`capsa setup` rewrites this section) -->
Search memory first.
<!-- capsa:end -->
"""
RULES = (
    "# Rules\n\n## Tools\n\n- Install packages with npm\n- Format with ruff\n- Tabs are banned\n"
)


@pytest.fixture
def project(repository, db, encoder):
    with capsa.open(db, model=encoder) as opened:
        yield opened


def load(memory, text, **options):
    with open("AGENTS.md", "w") as file:  # noqa: PTH123
        file.write(text)
    return memory.import_files("AGENTS.md", **options)


def in_state(memory, state, **options):
    return sorted(texts(memory.list_facts(states=[state], **options)))


def test_each_passage_is_a_fact_with_its_context_and_line(project):
    report = load(project, NOTES, approve=True)

    facts = project.list_facts().results[::-1]
    assert [(fact.source_provenance.source_ref, fact.text) for fact in facts] == [
        ("AGENTS.md:5", "The shop sells books."),
        ("AGENTS.md:10", "Backend > Testing: Run pytest"),
        ("AGENTS.md:12", "Backend > Testing: Fixtures: live in conftest.py"),
        ("AGENTS.md:15", "Backend > Testing: Never do these: 1. push to main"),
        (
            "AGENTS.md:17",
            "Backend > Testing: Set up with:\n```sh\nmake setup  # once\nmake run\n```",
        ),
        ("AGENTS.md:26", "Backend > Testing: <rules>: Keep it short"),
        ("AGENTS.md:31", "Backend > Testing: Port: 8080; Service: api"),
        ("AGENTS.md:33", "Always rebase before merging"),
    ]
    assert report.stored == report.files[0].items == 8
    assert all(fact.freshness == "fresh" for fact in facts)


def test_a_cursor_rule_says_which_files_it_is_for(take, stored):
    take(
        "py.mdc",
        "---\ndescription: Python style\nglobs: *.py\nalwaysApply: false\n---\n- Use types\n",
    )
    take("ts.md", '---\npaths:\n  - "src/**/*.ts"\n  - "*.tsx"\n---\n# Web\n- No any\n')

    assert [fact.text for fact in stored()] == [
        "In *.py > Python style: Use types",
        "In src/**/*.ts, *.tsx > Web: No any",
    ]
    assert stored()[0].source_provenance.source_ref.endswith("py.mdc:6")


@pytest.mark.parametrize("lead", ["**Avoid**", "Things to avoid", "Avoid the following."])
def test_a_list_keeps_the_line_that_gives_it_its_sense(take, stored, lead):
    take("notes.md", f"{lead}\n\n- global state\n\nWe use Python.\n\n- Version 3\n")
    *_, rule, sentence, item = (fact.text for fact in stored())
    assert rule.startswith(lead) and rule.endswith(" global state")
    assert (sentence, item) == ("We use Python.", "We use Python. Version 3")


def test_facts_under_one_long_heading_do_not_contradict(take):
    report = take("a.md", f"## {'Long heading ' * 10}\n- One\n- Two\n", approve=True)
    assert (report.stored, report.contradictions) == (2, 0)


def test_a_long_paragraph_is_split_and_loses_nothing(project):
    paragraph = " ".join(f"Предложение номер {n} стоит здесь." for n in range(120))
    report = load(project, f"## Тема\n\n{paragraph}\n", approve=True)

    facts = project.list_facts().results[::-1]
    assert report.stored == len(facts) > 2 and not report.contradictions
    assert " ".join(fact.statement for fact in facts) == paragraph


def test_only_the_changed_passage_goes_stale(project, repository):
    load(project, RULES, approve=True)
    edited = RULES.replace("- Format", "- Never\n  Format").replace("Tabs are", "Tabs\n  are")
    (repository / "AGENTS.md").write_text(f"\n\n{edited}")

    assert in_state(project, "STALE") == ["Rules > Tools: Format with ruff"]


def test_an_approved_reimport_follows_the_file_and_back(project):
    load(project, RULES, approve=True)
    edited = RULES.replace("npm", "pnpm").replace("- Tabs are banned", "- Deploy on Fridays")

    preview = load(project, edited, approve=True, dry_run=True)
    report = load(project, edited, approve=True)

    assert (report.stored, report.duplicates) == (2, 1)
    assert (preview.replaced, preview.retired) == (report.replaced, report.retired)
    assert project.find(project.find(report.replaced[0]).replaced_by).text.endswith("pnpm")
    assert in_state(project, "REVOKED") == ["Rules > Tools: Tabs are banned"]
    assert in_state(project, "STALE") == []
    load(project, RULES, approve=True)
    assert in_state(project, "VALIDATED_CURRENT") == [
        "Rules > Tools: Format with ruff",
        "Rules > Tools: Install packages with npm",
        "Rules > Tools: Tabs are banned",
    ]


def test_a_plain_reimport_changes_no_current_fact(project):
    load(project, RULES, approve=True)
    report = load(project, RULES.replace("npm", "pnpm"))
    assert [project.find(i).lifecycle_state for i in report.outdated] == ["STALE"]

    load(project, RULES.replace("npm", "yarn"))
    assert in_state(project, "CANDIDATE") == ["Rules > Tools: Install packages with yarn"]


def test_approving_later_promotes_the_candidates(project):
    load(project, RULES)
    project.reject(project.list_facts().results[0].id)
    report = load(project, RULES, approve=True)

    assert (report.stored, report.duplicates, report.confirmed) == (0, 3, 2)
    assert len(in_state(project, "VALIDATED_CURRENT")) == 2


def test_a_new_layout_changes_nothing(project):
    load(project, RULES, approve=True)
    report = load(project, RULES.replace("- ", "* "), approve=True)
    assert (report.stored, report.duplicates, in_state(project, "STALE")) == (0, 3, [])


def test_what_the_owner_retired_or_replaced_stays_out(project):
    load(project, RULES, approve=True)
    tabs, ruff, _ = project.list_facts().results
    project.retire(tabs.id)
    project.replace(ruff.id, "Format with black")

    report = load(project, RULES, approve=True)

    assert (report.stored, report.duplicates, report.retired) == (0, 3, [])


def test_files_of_one_name_and_reused_scratch_files_retire_nothing(take, stored, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    take("a/CLAUDE.md", "- Shared rule\n- Only in the first\n", approve=True)
    take("b/CLAUDE.md", "- Shared rule\n", approve=True)
    report = take("a/CLAUDE.md", "- Something else entirely\n", approve=True)

    assert (report.retired, len(report.outdated), len(stored())) == ([], 2, 3)


def test_edits_outside_a_working_tree_are_followed_too(take, memory):
    take("CLAUDE.md", "- Use npm\n", approve=True)
    take("CLAUDE.md", "- Use pnpm\n", approve=True)
    assert in_state(memory, "VALIDATED_CURRENT", scope=SHOP) == ["Use pnpm"]


def test_a_passage_that_moves_between_imported_files_stays(take, memory, stored, tmp_path):
    take("notes.md", "- Stays\n- Moves\n", approve=True)
    (tmp_path / "notes.md").write_text("- Stays\n")
    (tmp_path / "rules.md").write_text("- Moves\n")
    report = memory.import_files("rules.md", "notes.md", scope=SHOP, approve=True)
    assert (report.duplicates, report.retired, len(stored())) == (2, [], 2)


def test_other_facts_that_cite_the_file_are_left_alone(project, repository):
    load(project, RULES)
    project.add("Ruff is the formatter", source="AGENTS.md:6")
    (repository / "a.csv").write_text("text,source\nSpaces only,AGENTS.md:7\n")
    project.import_files("a.csv")
    assert load(project, RULES, approve=True).retired == []


def test_nesting_past_the_limit_is_refused_and_not_dropped(take):
    with refused("INVALID_FILE"):
        take("deep.md", ">" * 5000 + " text\n")


def test_a_folder_is_imported_with_a_type_and_tags(memory, stored, tmp_path):
    (tmp_path / "kb/deep").mkdir(parents=True)
    (tmp_path / "kb/notes.md").write_text("- Ports start at 8000\n<!-- a remark -->\n")
    (tmp_path / "kb/deep/ops.md").write_text("Backups run at night\n")
    (tmp_path / "kb/logo.png").write_bytes(b"\x89PNG")
    report = memory.import_files("kb", scope=SHOP, memory_type="WORKFLOW_RULE", tags=["kb"])

    assert [(f.memory_type, f.tags) for f in stored()] == [("WORKFLOW_RULE", ["kb"])] * 2
    assert [entry.rpartition("/")[2].partition(":")[0] for entry in report.left_out] == ["notes.md"]


def test_a_tree_without_git_is_watched_too(db, encoder, tmp_path):
    with capsa.open(
        db, model=encoder, root=tmp_path, authority=capsa.Authority(project_id="shop")
    ) as memory:
        load(memory, RULES, approve=True)
        (tmp_path / "AGENTS.md").write_text(RULES.replace("npm", "pnpm"))
        assert len(in_state(memory, "STALE")) == 1
