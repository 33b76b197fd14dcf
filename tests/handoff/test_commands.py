import json
from pathlib import Path

from tests.support import git


def test_from_options_to_a_file_and_back(cli, repository, monkeypatch):
    (repository / "src").mkdir()
    for name in ("old.py", "src/kept.py"):
        (repository / name).write_text(name)
    git(repository, "add", ".")
    git(repository, "commit", "--message", "Add")
    git(repository, "mv", "old.py", "new name.py")
    (repository / "src/поиск.sql").write_bytes(b"select 1;\r\n")
    monkeypatch.chdir(repository / "src")

    options = ("--decision", "Use tags", "--decision", "Sign", "--next", "Tag", "--git")
    saved = cli.json("handoff", "checkpoint", "--goal", "Ship \x1b[2J", *options)
    assert saved["artifacts"]["modifiedFiles"] == ["new name.py", "old.py", "src/поиск.sql"]
    for command in (("list",), ("show", saved["checkpointId"][:7])):
        shown = cli("handoff", *command).stdout
        assert "\x1b" not in shown
        assert all(word in shown for word in ("portable_only", "user_request", "Ship"))

    Path("plan.json").write_text('[{"title": "Tag", "actions": ["git tag v1"]}]', "utf-8-sig")
    options = ("--tier", "deep", "--plan", "plan.json", "--step", "Tell", "--attach", "поиск.sql")
    path = Path(cli.json("handoff", "create", "Release it", *options)["path"])
    assert path.parent == repository / ".capsa/capsules"
    capsule = cli.json("handoff", "load", path)["capsule"]
    assert [step["order"] for step in capsule["integrationPlan"]] == [1, 2]
    assert capsule["verbatimPayloads"][0]["content"] == "select 1;\r\n"
    assert cli.json("handoff", "list", "--files")["results"][0]["title"] == "Release it"


def test_json_output_is_json_input(cli):
    saved = cli.json("handoff", "checkpoint", "--goal", "Ship", "--project", "a")
    again = cli("handoff", "checkpoint", "-", "--project", "b", input=json.dumps(saved))
    assert again.stdout == f"Saved {saved['checkpointId']} in project b.\n"
    refusal = cli.json("handoff", "export", saved["checkpointId"], "a.capsule.md", exit_code=1)
    assert refusal["error_code"] == "checkpoint_ambiguous"
    cli.json("handoff", "export", saved["checkpointId"], "a.capsule.md", "--project", "b")
    assert Path("a.capsule.md").is_file()


def test_load_makes_no_store(cli, written, tmp_path, monkeypatch):
    monkeypatch.setenv("CAPSA_DB", str(tmp_path / "new/memory.db"))
    result = cli("handoff", "load", written)
    assert "untrusted" in result.stdout and result.stderr == ""
    assert not (tmp_path / "new").exists()


def test_refusals_and_usage_errors(cli):
    assert cli("handoff", "checkpoint").exit_code == 2
    assert cli.json("handoff", "create", "x", exit_code=1)["error_code"] == "checkpoint_not_found"
    Path("bad.json").write_text('{"goal": "a"}\n{"goal": "b"}')
    assert "line 2" in cli.json("handoff", "checkpoint", "bad.json", exit_code=1)["message"]
    outside = cli.json("handoff", "checkpoint", "--goal", "g", "--git", exit_code=1)
    assert "repository" in outside["message"]


def test_json_that_was_cut_inside_an_emoji_is_repaired(cli, repository, monkeypatch):
    monkeypatch.chdir(repository)
    Path("line.jsonl").write_text(json.dumps({"goal": "Ship 🎉 \ud83d"}), "utf-8")
    Path("plan.json").write_text(json.dumps(["Tag \ud83d"]), "utf-8")
    saved = cli.json("handoff", "checkpoint", "line.jsonl")
    assert saved["portableState"]["goal"] == "Ship 🎉 \ufffd"
    path = cli.json("handoff", "create", "Go on", "--tier", "deep", "--plan", "plan.json")["path"]
    assert "Tag \ufffd" in cli("handoff", "load", path).stdout
