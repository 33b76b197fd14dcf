"""The command line, as its user meets it."""

import ast
import json
import subprocess
import sys

import pytest

from tests.support import ROOT, run_capsa


def test_the_main_job_in_real_processes():
    text = "Đà Nẵng Привет 你好 🎉 deploys run from the release branch"
    narrow = {"PYTHONIOENCODING": "cp1252"}
    assert run_capsa("add", text, "--project", "shop", env=narrow).returncode == 0
    found = run_capsa("search", "how do we ship?", "--project", "shop", "--json", env=narrow)
    assert [hit["fact"] for hit in json.loads(found.stdout)["results"]] == [text]


def test_commands_that_need_no_vector_never_load_the_model(cli):
    fact = cli.json("add", "we use npm")["results"][0]["memory_id"]
    commands = [
        *(["search", "npm", "--mode", mode] for mode in ("keyword", "exact")),
        *(["add", "we use npm"], ["list"], ["show", fact], ["status"], ["reverify", fact]),
        *(["retire", fact], ["compact", "--older-than", "0d"], ["project"]),
    ]
    script = f"""
import sys
from capsa.cli.app import build_app
build_app(["--help"])
assert not {{"numpy", "pydantic", "rich"}} & set(sys.modules), "--help is slowed down"
for words in {commands!r}:
    assert not build_app(words)(words, standalone_mode=False), words
assert not {{"onnxruntime", "torch", "huggingface_hub"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ([], "in user"),
        (["--project", "p"], "in project p"),
        (["--project", "p", "--workflow", "w"], "in project p, workflow w"),
        (["--project", "p", "--worktree", "t"], "in project p, worktree t"),
        (["--agent", "a"], "in tool environment, agent a"),
        (["--cross-project"], "in cross-project"),
    ],
)
def test_output_names_the_scope(cli, options, named):
    assert named in cli("add", "a rule", *options).stdout
    assert f"1 result {named};" in cli("search", "rule", "--mode", "keyword", *options).stdout


def test_exit_codes_and_the_blocked_envelope(cli):
    assert cli.json("search", "nothing yet")["results"] == []
    refusal = cli.json("add", "x", "--type", "banana", exit_code=1)
    assert (refusal["status"], refusal["error_code"]) == ("BLOCKED", "INVALID_ENUM")
    assert "PREFERENCE" in refusal["message"]
    assert (
        cli.json("add", "x", "--user", "--project", "p", exit_code=1)["error_code"]
        == "CROSS_SCOPE_DENIED"
    )
    assert cli("search", "x", "--mode", "psychic").exit_code == 2
    assert cli("search", "x", "--projct", "p").exit_code == 2


def test_an_id_is_found_in_any_scope_unless_one_is_named(cli):
    fact = cli.json("add", "we use npm", "--project", "p")["results"][0]["memory_id"]
    assert "we use npm" in cli("show", fact[:8]).stdout
    assert cli.json("retire", fact, "--user", exit_code=1)["error_code"] == "NOT_FOUND"
    assert cli.json("replace", fact, "we use pnpm")["results"][0]["supersedes"] == [fact]
    assert "superseded" in cli("list", "--project", "p", "--history").stdout


def test_stored_text_cannot_drive_the_terminal(cli):
    text = "red \x1b[31m alert \x9b2J \u202e [bold]x[/bold]"
    fact = cli.json("add", text)["results"][0]
    assert fact["fact"] == text
    for command in (["search", "alert"], ["list"], ["show", fact["memory_id"]], ["list", "--json"]):
        output = cli(*command).stdout
        assert "[bold]x[/bold]" in output
        assert not set(output) & set("\x1b\x9b\u202e")


def test_a_query_may_start_with_a_dash_and_be_explained(cli):
    cli("add", "never run rm -rf")
    output = cli("search", "-rf", "--explain").stdout
    assert "never run rm -rf" in output and "+keyword" in output


def test_no_interface_reaches_behind_memory():
    """The import contract cannot see an attribute, so this looks for `memory.context`."""
    files = [
        file
        for part in ("cli", "clients", "server")
        for file in (ROOT / "capsa" / part).rglob("*.py")
    ]
    reached = [
        f"{file.name}:{node.lineno}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text("utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "context"
        # A capsule's event has a text of that name.
        if ast.unparse(node.value) != "event"
    ]
    assert files and reached == []
