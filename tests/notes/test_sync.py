from contextlib import closing
from pathlib import Path

import apsw
import pytest

import capsa
from tests.support import git, refused, run_capsa, texts

RULES = """\
## Always
- deploy on Fridays
- install packages with npm
- delete branches with `git branch -D`

## Never
- push to main
"""


@pytest.fixture
def project(repository, db, encoder, clock):
    with capsa.open(db, model=encoder, clock=clock) as opened:
        yield opened


def write(text, name="AGENTS.md"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, "utf-8", newline="")


def synced(memory, text=RULES, name="AGENTS.md", approve=True):
    write(text, name)
    return memory.sync(approve=approve)


def listed(memory, state="VALIDATED_CURRENT"):
    return memory.list_facts(states=[state], limit=None).results


def said(memory, state="VALIDATED_CURRENT"):
    return sorted(fact.text for fact in listed(memory, state))


def holding(memory, words, state="VALIDATED_CURRENT"):
    (fact,) = (fact for fact in listed(memory, state) if words in fact.text)
    return fact


def actions(report):
    return sorted(change.action for change in report.changes)


@pytest.mark.parametrize(
    "edited, stale",
    [
        (RULES.replace("- deploy on Fridays\n", "") + "- deploy on Fridays\n", 1),
        (RULES.replace("## Always", "## Forbidden"), 3),
        (RULES.replace("- deploy on Fridays", "<!--\n- deploy on Fridays\n-->"), 1),
        (RULES.replace("## Always\n", "## Always\nOnly in an emergency:\n"), 3),
        (RULES.replace("-D", "-d"), 1),
        (RULES.replace("\n", "\r\n"), 0),
        ("\ufeff" + RULES.replace("- ", "* ").replace("with npm", "with\n  npm"), 0),
    ],
)
def test_a_change_to_anything_that_governs_an_item_makes_it_stale(project, edited, stale):
    synced(project)
    write(edited)
    assert (len(said(project, "STALE")), len(said(project))) == (stale, 4 - stale)


@pytest.mark.parametrize(
    "name, before, after",
    [
        ("settings.py", "DEBUG = True\n", "# DEBUG = True\n"),
        ("notes.md", "## Allowed\n- DEBUG = True\n", "## Forbidden\n- DEBUG = True\n"),
        ("notes.md", "DEBUG = True\n", "<!-- DEBUG = True -->\n"),
        ("notes.md", "Set DEBUG = True\n", "Never set DEBUG = True\n"),
    ],
)
def test_a_quote_is_watched_with_what_governs_it(project, name, before, after):
    write(before, name)
    project.add("Debugging is on", source=name, quote="DEBUG = True")
    write(f"\n{before}".replace("\n", "\r\n"), name)
    assert said(project) == ["Debugging is on"]
    write(after, name)
    assert said(project) == []


def test_a_whole_file_is_the_same_with_other_line_ends(project):
    write("a = 1\nb = 2\n", "config.py")
    project.add("There are two settings", source="config.py")
    write("a = 1\r\nb = 2\r\n", "config.py")
    assert said(project, "STALE") == []


def test_an_edit_of_case_alone_is_a_replacement(project):
    synced(project)
    old = holding(project, "-D")
    assert actions(synced(project, RULES.replace("-D", "-d"))) == ["edited"]
    assert project.find(old.id).replaced_by == holding(project, "branch -d").id


def test_the_owners_wording_survives_until_the_item_changes(project):
    synced(project, approve=False)
    session = project.review()
    session.decide("edit", text="Always: deploy on Friday mornings")
    project.sync(approve=True)
    assert "Always: deploy on Friday mornings" in said(project) and len(said(project)) == 4
    project.replace(holding(project, "npm").id, "Always: install with npm ci")
    before = said(project)

    assert project.sync(approve=True).is_in_line and said(project) == before
    synced(project, RULES.replace("npm", "pnpm"))
    assert holding(project, "npm").text == "Always: install packages with pnpm"


def test_what_the_owner_turned_down_stays_out_wherever_it_moves(project):
    synced(project, approve=False)
    project.reject(holding(project, "Fridays", "CANDIDATE").id)
    project.sync(approve=True)
    project.retire(holding(project, "npm").id)
    Path("AGENTS.md").rename("CLAUDE.md")
    project.sync(approve=True)
    assert len(said(project)) == 2 and project.sync().is_in_line


def test_facts_follow_a_renamed_file(project, repository):
    synced(project, name="CLAUDE.md")
    ids = {fact.id for fact in listed(project)}
    Path("CLAUDE.md").rename("AGENTS.md")

    assert actions(project.sync()) == ["moved"] * 4
    assert {fact.id for fact in listed(project)} == ids
    assert holding(project, "main").source_provenance.source_ref == "AGENTS.md:7"


def test_a_named_path_is_remembered_and_followed_through_a_rename(project, repository):
    write("# Ops\n- Backups run at night\n", "wiki/ops.md")
    assert project.sync(approve=True).files == {}
    project.sync("wiki", approve=True)
    write("# Mail\n- Mail leaves at noon\n", "wiki/mail.md")
    assert actions(project.sync(approve=True)) == ["added"]
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Notes")
    git(repository, "mv", "wiki", "handbook")
    assert actions(project.sync(approve=True)) == ["moved"] * 2


def test_a_named_path_leaves_other_notes_alone(project):
    synced(project)
    write("- Use tabs\n", "web/AGENTS.md")
    write("")
    assert actions(project.sync("web", approve=True)) == ["added"]


def test_an_edit_that_is_taken_back_leaves_nothing_to_decide(project):
    synced(project)
    before = said(project)
    synced(project, RULES.replace("npm", "pnpm"), approve=False)
    synced(project, approve=False)
    assert (said(project), project.inbox().total) == (before, 0)


def test_a_deletion_waits_for_review_unless_approved(project):
    synced(project)
    Path("AGENTS.md").unlink()
    assert actions(project.sync()) == ["stale"] * 4 and said(project) == []
    assert actions(project.sync(approve=True)) == ["retired"] * 4
    assert actions(synced(project)) == ["added"] * 4


@pytest.mark.parametrize("wording", ["install packages with yarn", "install", "install. Be quick."])
def test_the_new_wording_is_the_item_whole_and_alone(project, wording):
    synced(project)
    write(RULES.replace("install packages with npm", wording))
    assert [fact.change.new_passage for fact in project.recheck().results] == [wording]


def test_still_true_is_refused_for_words_that_were_never_shown(project):
    synced(project)
    write(RULES.replace("npm", "pnpm"))
    session = project.review()
    assert session.item.new_passage == "install packages with pnpm"
    write(RULES.replace("npm", "nothing"))
    with refused("VERSION_CONFLICT"):
        session.decide("approve")


def test_a_superseded_decision_goes_to_the_history(project):
    record = "# 1. Use MySQL\n\nDate: 2020-01-02\n\n## Status\n\n{}\n\n## Decision\n\nUse MySQL.\n"
    synced(project, record.format("Accepted"), "doc/adr/0001-use-mysql.md")
    fact = holding(project, "MySQL")
    assert (fact.memory_type, fact.source_timestamp.year) == ("DECISION_RATIONALE", 2020)

    write(record.format("Superseded by ADR 2"), "doc/adr/0001-use-mysql.md")
    assert said(project) == []
    project.sync(approve=True)
    assert said(project) == [] and project.sync().is_in_line
    assert any("Superseded" in text for text in said(project, "REVOKED"))


def test_a_secret_is_reported_and_the_rest_is_stored(project):
    token = "ghp_" + "a1B2" * 9
    report = synced(project, f"{RULES}- use {token}\n")
    assert [(o.line, o.error_code) for o in report.omissions] == [(8, "RAW_OR_SENSITIVE_CONTENT")]
    assert len(said(project)) == 4 and token not in report.model_dump_json()


def test_a_file_that_cannot_be_read_retires_nothing(project):
    synced(project)
    Path("AGENTS.md").write_bytes(b"\xff\xfe\x00")
    report = project.sync(approve=True)
    assert (report.changes, [o.error_code for o in report.omissions]) == ([], ["INVALID_FILE"])


def test_search_and_the_brief_say_when_a_sync_is_due(project):
    synced(project)
    assert "capsa sync" not in project.brief().text
    write(f"{RULES}- force anything\n")
    assert "capsa sync" in project.brief().text
    assert "capsa sync" in "".join(project.search("deploy").notes)
    project.sync()
    assert "capsa sync" not in "".join(project.search("deploy").notes)


def test_check_and_dry_run_change_nothing(project, cli):
    write(RULES)
    assert (cli("sync", "--check").exit_code, cli("sync", "--dry-run").exit_code) == (1, 0)
    assert project.list_facts().results == []
    project.sync()
    assert cli("sync", "--check").exit_code == 1
    project.sync(approve=True)
    assert cli("sync", "--check").exit_code == 0


def test_a_sync_with_nothing_to_do_loads_no_model(repository):
    write(RULES)
    assert run_capsa("sync", "--approve").returncode == 0
    write(f"\n\n{RULES}")
    imported = run_capsa("sync", "--approve", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "capsa.notes.sync" in imported and "tokenizers" not in imported


def test_an_export_restores_facts_that_are_still_followed(project, encoder, tmp_path):
    synced(project)
    project.export(tmp_path / "all.jsonl")
    with capsa.open(tmp_path / "second.db", model=encoder) as second:
        second.import_files(tmp_path / "all.jsonl")
        assert second.sync().is_in_line
        write(RULES.replace("## Always", "## Forbidden"))
        assert texts(second.list_facts(states=["VALIDATED_CURRENT"])) == ["Never: push to main"]


def test_outside_a_repository_the_way_out_is_named(memory):
    with pytest.raises(capsa.CapsaError, match="capsa import"):
        memory.sync()


def test_an_edit_is_one_decision_with_old_beside_new(project):
    synced(project)
    report = synced(project, RULES.replace("npm", "pnpm") + "\n## Also\n- smile\n", approve=False)
    assert actions(report) == ["added", "edited"]
    assert not any("npm" in text for text in said(project))
    edit, addition = project.inbox().items
    assert edit.similar[0].text == "Always: install packages with npm"

    assert project.sync().changes == []
    project.approve(edit.id)
    assert holding(project, "npm").text == "Always: install packages with pnpm"
    assert [item.id for item in project.inbox().items] == [addition.id]


def test_forget_names_the_note_that_still_holds_the_text(project):
    synced(project)
    report = project.forget(holding(project, "npm").id)
    assert [note for note in report.notes if "capsa sync" in note and "AGENTS.md" in note]


@pytest.mark.parametrize("other_branch", ["", "- install packages with yarn\n"])
def test_the_owners_wording_comes_back_with_its_item(project, other_branch):
    synced(project)
    project.replace(holding(project, "npm").id, "Install with npm ci", tags=["tools"])
    before = said(project)
    synced(project, RULES.replace("- install packages with npm\n", other_branch))
    assert "Install with npm ci" not in said(project)
    synced(project)
    assert said(project) == before and list(holding(project, "npm").tags) == ["tools"]
    assert project.sync().is_in_line
    project.forget(holding(project, "npm").id)
    project.sync(approve=True)
    assert holding(project, "npm").text == "Always: install packages with npm"


def test_an_edited_candidate_comes_back_with_its_item(project):
    synced(project, "- never comit keys\n", approve=False)
    project.edit_candidate(holding(project, "comit", "CANDIDATE").id, "Never commit keys")
    synced(project, "", approve=False)
    synced(project, "- never comit keys\n", approve=False)
    assert said(project, "CANDIDATE") == ["Never commit keys"]
    project.approve(project.inbox().items[0].id)
    assert said(project) == ["Never commit keys"] and not project.doctor().faults


def test_an_undone_replacement_does_not_keep_its_item_out(project):
    synced(project)
    before = said(project)
    project.undo(project.replace(holding(project, "npm").id, "Install with yarn").record.id)
    synced(project, "")
    synced(project)
    assert said(project) == before


def test_the_owners_decisions_follow_a_renamed_folder(project):
    synced(project, "- test with jest\n- indent with tabs\n", "web/AGENTS.md")
    project.retire(holding(project, "jest").id)
    tabs = holding(project, "tabs")
    project.replace(tabs.id, f"{tabs.text} of width 4")
    for old, new in (("web", "app"), ("app", "site")):
        Path(old).rename(new)
        project.sync(approve=True)
        assert said(project) == [f"In {new}/: indent with tabs of width 4"]
        assert project.sync().is_in_line


def test_the_last_sync_is_undone_as_a_whole(repository, db, encoder):
    # With the real clock, which moves between the writes of one sync.
    with capsa.open(db, model=encoder) as project:
        synced(project)
        before = said(project)
        edited = RULES.replace("npm", "pnpm").replace("- push to main\n", "")
        report = synced(project, f"{edited}\n## Lunch\n- eat at noon\n")
        assert actions(report) == ["added", "edited", "retired"]
        assert project.undo_all(last=True).decided == 3
        assert actions(project.sync(approve=True, dry_run=True)) == actions(report)
        write(RULES)
        assert (said(project), said(project, "STALE")) == (before, [])


@pytest.mark.parametrize(
    "edited, stale",
    [
        (RULES.replace("- deploy on Fridays\n", "") + "- deploy on Fridays\n", 1),
        (RULES.replace("- deploy on Fridays", "<!--\n- deploy on Fridays\n-->"), 1),
        (RULES.replace("## Always", "## Forbidden"), 3),
        (f"# Shop\n{RULES}- force anything\n", 0),
    ],
)
def test_a_fact_from_format_1_is_watched_with_its_context(
    repository, tmp_path, encoder, edited, stale
):
    with capsa.open(store := tmp_path / "old.db", model=encoder) as project:
        synced(project)
    # As format 1 stored them: a quote, and no place in the note.
    with closing(apsw.Connection(str(store))) as connection:
        connection.execute(
            "UPDATE facts SET note = NULL, context_length = 0, freshness = json_set(freshness, "
            "'$.anchor', (SELECT '- ' || substr(text, context_length + 1) FROM documents "
            "WHERE id = document_id))"
        )
    with capsa.open(store, model=encoder) as project:
        assert "capsa sync" not in project.brief().text
        write(edited)
        assert (len(said(project, "STALE")), len(said(project))) == (stale, 4 - stale)
        assert "capsa sync" in project.brief().text
