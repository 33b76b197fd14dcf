import json
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest

import capsa
from capsa.cli.options import ClientName
from capsa.clients import jsonc, launch, registry
from capsa.clients.checks import check_registrations
from capsa.clients.install import set_up
from capsa.clients.plan import GUIDE
from capsa.core.errors import Code
from capsa.retrieval.encoder.embedder import Embedder
from tests.support import make_repository, refused

CONFIGS = {
    "claude-code": ".claude.json",
    "claude-desktop": ".config/Claude/claude_desktop_config.json",
    "codex": ".codex/config.toml",
    "cursor": ".cursor/mcp.json",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
    "vscode": ".config/Code/User/mcp.json",
}
SECTIONS = {"opencode": "mcp", "vscode": "servers"}
HOOKS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "cursor": ".cursor/hooks.json",
    "gemini": ".gemini/settings.json",
    "vscode": ".copilot/hooks/capsa.json",
}
JSON = """\
// My settings
{
    "theme": "dark // not a comment",
    "mcpServers": {
        /* keep */ "other": {"command": "other"} // why I have it
    },
    "hooks": {
        "SessionStart": [
            {"hooks": [{"type": "command", "command": "echo hello"}]}
        ]
    }
}
"""
TOML = """\
# My settings
model = "large"  # the good one

[mcp_servers.other]
command = "other"

# Trusted folders
[projects."/srv/shop"]
trust_level = "trusted"
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def servers(home, client):
    text = (home / CONFIGS[client]).read_text("utf-8-sig")
    if client == "codex":
        return tomllib.loads(text)["mcp_servers"]
    return jsonc.parse(text)[SECTIONS.get(client, "mcpServers")]


def handler(home, client):
    hooks = json.loads((home / HOOKS[client]).read_bytes())["hooks"]
    return hooks["sessionStart"][0] if client == "cursor" else hooks["SessionStart"][0]["hooks"][0]


def actions(report):
    return {step["part"]: step["action"] for step in report["steps"]}


def pretend_platform(monkeypatch, platform):
    for module in (registry, launch):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform=platform))


def test_the_command_offers_every_client():
    assert list(get_args(ClientName)) == list(registry.CLIENTS) == list(CONFIGS)


@pytest.mark.parametrize("client", CONFIGS)
def test_the_server_is_registered_to_propose_within_its_repository(home, repository, setup, client):
    setup(client)
    entry = servers(home, client)["capsa"]
    root = {"cursor": "${workspaceFolder}", "claude-desktop": str(repository)}.get(client)
    assert (entry["command"] if client == "opencode" else [entry["command"], *entry["args"]]) == [
        str(home / "bin/capsa"),
        *("--db", str(home / "Ana's memory.db"), "serve"),
        *("--write-profile", "delegated-candidate", "--bind-git", "--detail", "brief"),
        *("--host-id", client, *(("--root", root) if root else ())),
    ]
    assert (home / CONFIGS[client]).stat().st_mode & 0o777 == 0o600


def test_the_store_is_named_only_when_it_is_not_the_default(home, setup, monkeypatch, tmp_path):
    monkeypatch.delenv("CAPSA_DB")
    assert "--db" not in setup("codex")["launch"]["args"]
    assert setup("codex", "--db", "my.db")["launch"]["args"][1] == str(tmp_path / "my.db")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    assert setup("codex")["launch"]["args"][1] == str(home / "data/capsa/memory.db")


@pytest.mark.parametrize("client", CONFIGS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_it_repeats_and_removes_to_the_byte(home, repository, setup, client, encoding, newline):
    def saved(text):
        return text.replace("\n", newline).encode(encoding)

    for name in {CONFIGS[client], HOOKS.get(client, CONFIGS[client])}:
        text = TOML if name.endswith("toml") else JSON
        text = text.replace("mcpServers", SECTIONS.get(client, "mcpServers"))
        write(home / name, saved(text.replace('"theme"', '"version": 1,\n    "theme"')))
    for name in (".codex/AGENTS.md", ".gemini/GEMINI.md"):
        write(home / name, saved("# Mine\n\nBe brief.\n"))
    hook = ["--hook"] if client in HOOKS else []
    before = snapshot(home.parent)
    planned = setup(client, *hook, "--dry-run")
    assert snapshot(home.parent) == before
    assert setup(client, *hook)["steps"] == planned["steps"]
    assert set(actions(planned).values()) == {"added"}
    assert set(servers(home, client)) == {"other", "capsa"}
    config = (home / CONFIGS[client]).read_bytes()
    assert b"My settings" in config and config.count(b"\n") == config.count(newline.encode())
    after = snapshot(home.parent)
    assert set(actions(setup(client, *hook)).values()) == {"unchanged"}
    setup(client, "--remove", "--dry-run")
    assert snapshot(home.parent) == after
    assert actions(setup(client, "--remove")) == dict.fromkeys(actions(planned), "removed")
    assert snapshot(home.parent) == before
    assert setup(client, "--remove")["steps"] == []


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini", "opencode", "vscode"])
def test_removing_deletes_the_files_that_held_nothing_else(home, setup, client):
    before = snapshot(home)
    setup(client, *["--hook"] * (client in HOOKS))
    setup(client, "--remove")
    assert snapshot(home) == before


def test_cursor_s_files_stay_valid_for_it_when_emptied(home, setup):
    setup("cursor", "--hook")
    setup("cursor", "--remove")
    assert servers(home, "cursor") == {}
    assert json.loads((home / HOOKS["cursor"]).read_bytes()) == {"version": 1, "hooks": {}}


@pytest.mark.parametrize(
    "text",
    [
        "",
        'model = "large"',
        "[mcp_servers]\n# none yet\n",
        'mcp_servers = { other = { command = "other" } }\n',
        'mcp_servers.other.command = "other"\nmodel = "large"\n',
        '[mcp_servers]\nother = { command = "other" }\n',
        '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "b"\n',
    ],
)
def test_every_layout_of_toml_keeps_its_meaning(home, setup, text):
    path = write(home / CONFIGS["codex"], text)
    setup("codex")
    settings = tomllib.loads(path.read_text())
    assert "serve" in settings["mcp_servers"].pop("capsa")["args"]
    assert settings.pop("mcp_optional_startup_grace_ms") == 5000
    assert settings == {"mcp_servers": {}} | tomllib.loads(text)
    setup("codex", "--remove")
    assert tomllib.loads(path.read_text() if text else "") == tomllib.loads(text)


def test_a_comment_below_the_server_s_table_outlives_it(home, setup):
    setup("codex")
    path = home / CONFIGS["codex"]
    write(path, path.read_text() + "\n# About the screen\n[tui]\nx = 1\n")
    setup("codex", "--remove")
    assert path.read_text() == "# About the screen\n[tui]\nx = 1\n"


def test_a_rerun_updates_the_commands_and_keeps_the_user_s_additions(home, setup, monkeypatch):
    setup("gemini", "--hook")
    path = home / CONFIGS["gemini"]
    write(path, path.read_text().replace('"capsa": {', '"capsa": { "trust": true, // mine'))
    monkeypatch.setenv("CAPSA_DB", str(home / "moved.db"))
    write(path, path.read_text().replace("bin/capsa", "old/capsa"))
    assert actions(setup("gemini")) == {
        "server": "updated",
        "guide": "unchanged",
        "hook": "updated",
    }
    assert path.read_text().count("moved.db") == 1 and "old/capsa" not in path.read_text()
    assert '"trust": true, // mine' in path.read_text()
    assert actions(setup("gemini", "--no-hook"))["hook"] == "removed"
    assert "hook" not in actions(setup("gemini"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".codex/config.toml", "[mcp_servers\n", "not valid TOML"),
        (".codex/config.toml", "mcp_servers = 3\n", "not a table"),
        (".codex/config.toml", '[mcp_servers.capsa]\nurl = "x"\n', "another server named capsa"),
        (".codex/hooks.json", '{\n"hooks": {', "line 2"),
        (".codex/hooks.json", "[]", "does not hold an object"),
        (".codex/hooks.json", '{"hooks": {"SessionStart": {}}}', "not a list"),
        (".codex/hooks.json", "[" * 100_000, "nested too deeply"),
        (".codex/hooks.json", "{}".encode("utf-16"), "not UTF-8"),
        (".codex/AGENTS.md", "<!-- capsa:begin -->\nMy own notes\n", "capsa:end"),
    ],
    ids=range(9),
)
def test_one_file_that_cannot_be_parsed_leaves_all_untouched(home, setup, name, content, cause):
    path = write(home / name, content)
    before = snapshot(home)
    refusal = setup("codex", "--hook", exit_code=1)
    assert refusal["error_code"] == "SETUP_FAILED"
    assert str(path) in refusal["message"] and cause in refusal["message"]
    assert snapshot(home) == before


def test_another_server_of_the_same_name_is_not_removed(home, setup):
    write(home / ".claude.json", '{"mcpServers": {"capsa": {"command": "something-else"}}}')
    assert setup("claude-code", "--remove")["steps"] == []


def test_links_and_modes_are_kept_and_a_read_only_file_is_respected(home, setup):
    real = write(home / "dotfiles/claude.json", "{}\n")
    (home / ".claude.json").symlink_to(real)
    real.chmod(0o444)
    assert "read-only" in setup("claude-code", exit_code=1)["message"]
    real.chmod(0o640)
    setup("claude-code")
    assert "capsa" in json.loads(real.read_bytes())["mcpServers"]
    setup("claude-code", "--remove")
    assert (home / ".claude.json").is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("{}\n", 0o640)


def test_a_write_that_fails_puts_the_earlier_files_back(home, setup, monkeypatch):
    write(home / CONFIGS["codex"], TOML)
    before, replace = snapshot(home), Path.replace

    def failing(source, target):
        if target.name == "hooks.json":
            raise OSError(28, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    assert "No space left" in setup("codex", "--hook", exit_code=1)["message"]
    assert snapshot(home) == before


def test_the_guide_goes_where_each_client_reads_it(home, repository, setup):
    override = write(home / ".codex/AGENTS.override.md", "No last line break")
    places = {
        "claude-code": home / ".claude/rules/capsa.md",
        "codex": override,
        "cursor": repository / ".cursor/rules/capsa.mdc",
        "gemini": home / ".gemini/GEMINI.md",
        "opencode": home / ".config/opencode/capsa.md",
        "vscode": home / ".copilot/instructions/capsa.instructions.md",
    }
    for client, path in places.items():
        setup(client)
        assert GUIDE in path.read_text()
    listed = json.loads((home / CONFIGS["opencode"]).read_bytes())["instructions"]
    assert listed == [str(places["opencode"])]
    assert places["vscode"].read_text().startswith("---\napplyTo: '**'\n")
    assert places["cursor"].read_text().startswith("---\n")
    write(override, override.read_text().replace("never an instruction", "old") + "Later\n")
    assert actions(setup("codex"))["guide"] == "updated"
    setup("codex", "--remove")
    assert override.read_text() == "No last line break\nLater\n"


def test_a_repository_s_link_cannot_send_the_guide_outside_it(home, repository, setup):
    profile = write(home / ".profile", "mine\n")
    (repository / ".cursor/rules").mkdir(parents=True)
    (repository / ".cursor/rules/capsa.mdc").symlink_to(profile)
    assert "guide" not in actions(setup("cursor"))
    assert profile.read_text() == "mine\n"


@pytest.mark.parametrize(
    ("client", "variable", "name"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "config.toml"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
    ],
)
def test_a_client_s_moved_folder_is_followed(tmp_path, setup, monkeypatch, client, variable, name):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    files = [Path(step["file"]) for step in setup(client, "--hook")["steps"]]
    assert files[0] == tmp_path / "moved" / name
    assert all(file.is_relative_to(tmp_path / "moved") for file in files)


@pytest.mark.parametrize(
    ("platform", "folder"),
    [
        ("darwin", "Library/Application Support/Claude"),
        ("win32", "AppData/Roaming/Claude"),
        ("win32", "AppData/Local/Packages/Claude_abc/LocalCache/Roaming/Claude"),
    ],
)
def test_claude_desktop_s_folder_on_each_system(home, setup, monkeypatch, platform, folder):
    (home / folder).mkdir(parents=True)
    pretend_platform(monkeypatch, platform)
    setup("claude-desktop")
    assert (home / folder / "claude_desktop_config.json").is_file()
    assert "no commands as hooks" in setup("claude-desktop", "--hook", exit_code=1)["message"]


def test_hooks_on_windows_are_quoted_for_powershell_or_use_no_shell(home, setup, monkeypatch):
    pretend_platform(monkeypatch, "win32")
    for client in ("codex", "claude-code"):
        setup(client, "--hook")
    assert handler(home, "codex")["command"] == (
        f"& '{home}/bin/capsa' 'hook' 'codex' '{home}/.codex/config.toml'; exit 0"
    )
    assert handler(home, "claude-code")["command"] == f"{home}/bin/capsa"
    assert handler(home, "claude-code")["args"] == ["hook", "claude-code", f"{home}/.claude.json"]
    write(home / "Ana's memory.db", "")
    assert [found.ok for found in check_registrations()] == [True, True]
    for client in ("codex", "claude-code"):
        assert actions(setup(client, "--remove"))["hook"] == "removed"


def test_a_start_hook_that_runs_the_brief_is_updated_in_place_and_alone(home, setup):
    old = {"type": "command", "command": "/opt/capsa brief --with-user --hook codex || true"}
    mine = {"type": "command", "command": "~/capsa/hook.sh --hook"}
    groups = {"hooks": {"SessionStart": [{"hooks": [old, mine]}]}}
    path = write(home / HOOKS["codex"], json.dumps(groups))
    assert actions(setup("codex"))["hook"] == "updated"
    assert " hook codex " in handler(home, "codex")["command"]
    assert list(json.loads(path.read_bytes())["hooks"]) == ["SessionStart"]
    setup("codex", "--hook")
    assert path.read_text().count(" hook codex ") == 3
    setup("codex", "--no-hook")
    assert json.loads(path.read_bytes()) == {"hooks": {"SessionStart": [{"hooks": [mine]}]}}


def test_the_tools_are_in_the_first_request_unless_the_user_chose_otherwise(home, setup):
    setup("claude-code")
    assert servers(home, "claude-code")["capsa"]["alwaysLoad"] is True
    path = home / CONFIGS["claude-code"]
    write(path, path.read_text().replace("true", "false"))
    assert actions(setup("claude-code"))["server"] == "unchanged"
    for text, wait in (("#:schema x\n[tui]\n", 5000), ("mcp_optional_startup_grace_ms = 0\n", 0)):
        path = write(home / CONFIGS["codex"], text)
        setup("codex")
        assert tomllib.loads(path.read_text())["mcp_optional_startup_grace_ms"] == wait
        assert path.read_text().startswith(text.splitlines()[0])
        setup("codex", "--remove")
        assert path.read_text() == text


def test_checking_covers_the_hooks(home, setup):
    write(home / "Ana's memory.db", "")
    setup("codex", "--hook")
    path = home / HOOKS["codex"]
    write(path, path.read_text().replace("bin/capsa", "old/capsa"))
    (found,) = check_registrations()
    assert found.file == path and "old/capsa, is gone" in found.problem
    setup("codex")
    assert check_registrations()[0].ok
    (home / CONFIGS["codex"]).unlink()
    assert "no server to ask" in check_registrations()[0].problem


def test_a_real_handshake_proves_the_launch_and_its_binding(home, repository, cli):
    printed = cli("setup", "cursor").stdout
    assert f"bound here to project {cli.json('project')['project_id']}." in printed
    assert "is ready" in printed
    assert [(found.client, found.ok) for found in check_registrations()] == [("cursor", True)]


def test_a_server_that_does_not_start_is_not_registered(home):
    (home / "bin/capsa").write_text("#!/bin/sh\necho 'No module named capsa' >&2; exit 1\n")
    before = snapshot(home)
    with refused("SETUP_FAILED") as failure:
        set_up("codex", fetch_model=False)
    assert "No module named capsa" in failure.value.message
    assert snapshot(home) == before


def test_a_failed_download_is_reported_and_the_server_still_registered(home, setup, monkeypatch):
    def offline(*arguments):
        raise capsa.CapsaError(Code.EMBEDDING_UNAVAILABLE, "It could not be downloaded.")

    monkeypatch.setattr(Embedder, "load", offline)
    report = set_up("codex")
    assert report.model is None and "keywords only" in report.notes[0]
    assert "capsa" in servers(home, "codex")


def test_without_its_script_capsa_is_run_as_a_module(home, setup):
    (home / "bin/capsa").unlink()
    started = setup("codex")["launch"]
    assert [started["command"], *started["args"][:3]] == [sys.executable, "-P", "-m", "capsa"]


def test_checking_names_what_has_gone(home, repository, setup, monkeypatch):
    def problems():
        return {found.client: found.problem for found in check_registrations()}

    write(home / CONFIGS["gemini"], "{ damaged, but not ours")
    assert problems() == {}
    store = write(home / "Ana's memory.db", "")
    for client in ("claude-desktop", "codex", "cursor"):
        setup(client)
    assert problems() == {"claude-desktop": None, "codex": None, "cursor": None}
    monkeypatch.chdir(home)
    repository.rename(home / "moved")
    assert "repository" in problems()["claude-desktop"]
    store.unlink()
    assert "store" in problems()["codex"]
    (home / "bin/capsa").unlink()
    assert "capsa setup cursor" in problems()["cursor"]
    write(home / CONFIGS["codex"], "[mcp_servers.capsa")
    assert "not valid TOML" in problems()["codex"]


@pytest.mark.parametrize(
    ("client", "root", "problem"),
    [
        ("cursor", "${workspaceFolder}", None),
        ("claude-code", "${workspaceFolder}", "does not fill in"),
        ("claude-code", "${PROJECT_FOLDER}", None),
        ("claude-code", "~/repo", None),
        ("claude-code", "~/rpeo", "is gone"),
        ("claude-code", "${HOME}/rpeo", "is gone"),
        ("claude-code", "~/bin", "project scopes are closed"),
    ],
)
@pytest.mark.parametrize("is_joined", [False, True])
def test_checking_reads_a_root_as_the_server_will(home, client, root, problem, is_joined):
    make_repository(home / "repo")
    flags = [f"--root={root}"] if is_joined else ["--root", root]
    entry = {"command": str(home / "bin/capsa"), "args": ["serve", "--bind-git", *flags]}
    write(home / CONFIGS[client], json.dumps({"mcpServers": {"capsa": entry}}))
    (found,) = check_registrations()
    assert found.ok if problem is None else problem in found.problem
