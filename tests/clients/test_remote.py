"""`capsa setup --url`."""

import pytest

from capsa.clients import jsonc
from capsa.clients.checks import check_registrations
from capsa.clients.handshake import Handshake, Remote
from tests.clients.test_setup import CONFIGS, JSON, TOML, servers, snapshot, write
from tests.http.serving import serving

URL = "https://memory.example.test"
TOKEN = "capsa_" + "0" * 64
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
ENTRIES = {
    "claude-code": {"type": "http", "url": f"{URL}/mcp", "headers": HEADERS, "alwaysLoad": True},
    "codex": {"url": f"{URL}/mcp", "http_headers": HEADERS},
    "cursor": {"url": f"{URL}/mcp", "headers": HEADERS},
    "gemini": {"httpUrl": f"{URL}/mcp", "headers": HEADERS},
    "vscode": {"type": "http", "url": f"{URL}/mcp", "headers": HEADERS},
}


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("CAPSA_TOKEN", TOKEN)
    answer = Handshake(tools=["memory_search"], project_id=None)
    monkeypatch.setattr(Remote, "shake_hands", lambda self: answer)


@pytest.mark.parametrize("client", ENTRIES)
def test_a_client_goes_from_local_to_shared_and_back(setup, home, offline, client):
    original = TOML if client == "codex" else JSON
    config = write(home / CONFIGS[client], original)
    config.chmod(0o644)
    setup(client, "--hook")
    local = servers(home, client)["capsa"]

    report = setup(client, "--url", URL)
    assert servers(home, client)["capsa"] == ENTRIES[client]
    actions = {step["part"]: step["action"] for step in report["steps"]}
    assert (actions["server"], actions["hook"]) == ("updated", "removed")
    assert config.stat().st_mode & 0o777 == 0o600 and TOKEN not in str(report)
    assert [registration.ok for registration in check_registrations()] == [True]
    assert {step["action"] for step in setup(client, "--url", f"{URL}/mcp/")["steps"]} == {
        "unchanged"
    }
    setup(client, "--url", URL, "--token", TOKEN.replace("0", "1"))
    assert TOKEN not in config.read_text() and "capsa_111" in config.read_text()

    setup(client)
    assert servers(home, client)["capsa"] == local
    setup(client, "--url", URL)
    setup(client, "--remove")
    assert config.read_text() == original


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["codex", "--url", "http://memory.example.test"], "Plain HTTP"),
        (["codex", "--url", "memory.example.test"], "such as"),
        (["codex", "--url", "https://ana:secret@memory.example.test"], "no user name"),
        (["codex", "--url", f"{URL}?token=1"], "query"),
        (["codex", "--url", URL, "--token", TOKEN[:-1]], "whole token"),
        (["claude-desktop", "--url", URL], "cannot hold"),
    ],
)
def test_a_refusal_changes_nothing(setup, home, offline, words, named):
    before = snapshot(home)
    assert named in setup(*words, exit_code=1)["message"]
    assert snapshot(home) == before


def test_the_server_and_the_token_are_tried_first(cli, setup, home, memory, db, monkeypatch):
    token = memory.create_token(projects="shop", user=True).token
    with serving(db, monkeypatch) as site:
        before = snapshot(home)
        for url, bad, named in ((site.url, TOKEN, "refused"), (f"{site.url}/x", token, "404")):
            assert named in setup("codex", "--url", url, "--token", bad, exit_code=1)["message"]
        setup("codex", "--url", site.url, "--token", TOKEN, "--dry-run")
        assert snapshot(home) == before
        output = cli("setup", "codex", "--url", site.url, env={"CAPSA_TOKEN": token}).output
        assert "8 tools" in output and "project shop, user" in output and token not in output
        entry = servers(home, "codex")["capsa"]
        assert entry["url"] == f"{site.url}/mcp"
        assert site.send("GET", "/health", **entry["http_headers"]).status == 200


def test_opencode_gets_the_token_in_place_of_a_sign_in(setup, home, offline):
    config = write(home / ".config/opencode/opencode.jsonc", "{} // mine\n")
    setup("opencode", "--url", URL)
    entry = {"type": "remote", "oauth": False, "url": f"{URL}/mcp", "headers": HEADERS}
    assert jsonc.parse(config.read_text())["mcp"]["capsa"] == entry
