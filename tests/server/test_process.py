"""The server as a process: its start, its pipes, its failures and its end."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import apsw
import pytest
from mcp import Client

import capsa
from capsa.server.mcp.handlers import build_server
from capsa.server.mcp.stdio import MAX_MESSAGE_CHARACTERS
from tests.server.clients import (
    CURRENT,
    INITIALIZE,
    eventually,
    facts,
    message,
    outcome,
    piped,
    serving,
    tool_message,
)
from tests.support import CAPSA, SHOP, WordEncoder

OWNER = ("--write-profile", "owner-current")
PARSE_ERROR, INVALID_REQUEST = -32700, -32600


def test_the_handshake_needs_none_of_the_engine():
    program = (
        "import sys, capsa.cli.app, capsa.cli.commands.serve, capsa.server.mcp.stdio; "
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "mcp" in loaded and not {"numpy", "apsw", "capsa.memory"} & set(loaded)


def test_a_loading_or_failing_model_blocks_nothing_and_its_gaps_are_filled(tmp_path):
    (tmp_path / "loading").touch()
    with serving(tmp_path, *OWNER) as server:
        shop = server.at(project_id="shop")

        def is_whole():
            return shop.status()["backend_status"]["coverage"]["with_vectors"] == 40

        assert server.tools()
        for number in range(39):
            shop.store(f"Deploys take {number} minutes")
        assert outcome(shop.store("Backups run nightly")) == "OK"
        for kind, expected in [("HYBRID", ["Backups run nightly"]), ("SEMANTIC", [])]:
            early = shop.search("backups", retrieval_mode_kind=kind)
            assert (early["status"], early["degradation"]) == ("DEGRADED", "SEMANTIC_PARTIAL")
            assert facts(early) == expected
        (tmp_path / "loading").unlink()
        eventually(is_whole)
        assert outcome(shop.search("backups")) == "OK"

        (tmp_path / "broken").touch()
        assert outcome(shop.search(retrieval_mode_kind="SEMANTIC")) == "EMBEDDING_UNAVAILABLE"
        assert shop.status()["provider_status"]["available"] is False
        assert outcome(shop.store("Restores are tested monthly")) == "OK"
        (tmp_path / "broken").unlink()
        eventually(lambda: outcome(shop.search("restores")) == "OK")


def test_it_leaves_with_its_client_while_the_model_loads(tmp_path):
    (tmp_path / "loading").touch()
    with piped(tmp_path) as server:
        assert server.greet()["result"]["serverInfo"]["name"] == "capsa"
        eventually((tmp_path / "began").exists)
        assert server.hang_up() == (0, b"")


@pytest.mark.parametrize(("is_store", "status"), [(True, 0), (False, 1)])
def test_closing_the_input_at_once_ends_it_and_leaves_no_child(tmp_path, db, is_store, status):
    if not is_store:
        db.write_text("A shopping list, long enough to be taken for a file's header." * 9)
    with piped(tmp_path, command=CAPSA) as server:
        assert server.hang_up() == (status, b"")
        with pytest.raises(ProcessLookupError):
            os.killpg(server.process.pid, 0)
    assert ("BACKEND_CORRUPT" in (tmp_path / "log").read_text()) != is_store


def test_the_pipes_carry_utf8_json_rpc_and_nothing_else(tmp_path):
    text = "Đà Nẵng Привет 你好 🎉"
    damaged = tool_message(5, "memory_store", fact="caf?", **CURRENT).replace(b"?", b"\xe9")
    malformed = [
        (damaged, 5, INVALID_REQUEST),
        (b"\xff\xfe\x00{\n", None, PARSE_ERROR),
        (b'{"jsonrpc": "2.0", "id": 6\n', None, PARSE_ERROR),
        (b"[" * 100_000 + b"\n", None, PARSE_ERROR),
        (b"\r\n[]\n", None, INVALID_REQUEST),
        (b'{"id": 7, "method": "ping"}\n', 7, INVALID_REQUEST),
        (message(8, "ping", filler="x" * MAX_MESSAGE_CHARACTERS), None, INVALID_REQUEST),
    ]
    with piped(tmp_path, *OWNER, PYTHONIOENCODING="cp1252") as server:
        server.ask(b"\xef\xbb\xbf" + message(0, "initialize", **INITIALIZE))
        server.ask(tool_message(1, "memory_store", fact=text, **CURRENT).replace(b"\n", b"\r\n"))
        for line, identifier, code in malformed:
            reply = server.ask(line)
            assert (reply["id"], reply["error"]["code"]) == (identifier, code)
        # Sent just before the input closes, and still answered.
        server.process.stdin.write(tool_message(9, "memory_search", query="Привет café"))
        status, rest = server.hang_up()
    assert status == 0 and facts(json.loads(rest)["result"]["structuredContent"]) == [text]
    log = (tmp_path / "log").read_text()
    assert "noise from print" in log and "noise on descriptor 1" in log


def test_four_servers_share_one_new_file(tmp_path, db):
    def write(name):
        with serving(tmp_path, *OWNER, "--project-id", "shop", "--host-id", name) as server:
            return [outcome(server.at().store(f"Note {n} of {name}")) for n in range(100)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, "abcd")) == [["OK"] * 100] * 4
    with capsa.open(db) as memory:
        assert memory.status(scope=SHOP).backend_status["counts"]["VALIDATED_CURRENT"] == 400


def test_a_failing_store_is_explained_and_tried_again(tmp_path, db):
    def point_at(name):
        # In one step: a moment with no file would let the server create its store.
        (tmp_path / "link").symlink_to(name)
        (tmp_path / "link").replace(db)

    def refusal(answer):
        assert str(tmp_path) not in answer["message"]
        return answer["error_code"], answer["audit"]["retryable"]

    (tmp_path / "impatient").touch()
    (tmp_path / "notes").write_text("Not a database. " * 99)
    with closing(apsw.Connection("foreign")) as foreign:
        foreign.execute("CREATE TABLE orders (id)")
    other_revision = WordEncoder()
    other_revision.revision = "2"
    with capsa.open("store", model=other_revision) as memory:
        fact = memory.add("Deploys are manual", scope=SHOP).record.to_json()
    point_at("home")
    with serving(tmp_path, *OWNER) as server:
        shop = server.at(project_id="shop")
        assert refusal(shop.status()) == ("BACKEND_UNAVAILABLE", True)
        assert shop.search(request_id="r1")["audit"]["request_id"] == "r1"
        point_at("notes")
        assert refusal(shop.status()) == ("BACKEND_CORRUPT", False)
        point_at("foreign")
        assert refusal(shop.status()) == ("SCHEMA_MISMATCH", False)
        point_at("store")
        assert facts(shop.search(retrieval_mode_kind="KEYWORD")) == ["Deploys are manual"]
        for answer in (shop.search(), shop.store("We use npm")):
            assert refusal(answer) == ("PROFILE_MISMATCH", False)
        with closing(apsw.Connection("store")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert refusal(shop.update(fact, "REVOKE")) == ("BACKEND_BUSY", True)
        assert outcome(shop.update(fact, "REVOKE")) == "OK"


def test_an_unexpected_fault_is_a_tool_error_that_quotes_nobody(caplog):
    async def fail(request, tool, arguments):
        raise KeyError(arguments["fact"])

    async def call():
        async with Client(build_server(list, fail)) as client:
            return await client.call_tool("memory_store", {"fact": "zqxcanary"})

    result = anyio.run(call)
    assert result.is_error and "KeyError" in result.content[0].text and "in fail" in caplog.text
    assert "zqxcanary" not in result.content[0].text + caplog.text
