import json
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from jsonschema import Draft202012Validator

from capsa.memory import Memory
from capsa.server import web
from capsa.server.backend import Backend
from capsa.server.http import app
from capsa.server.http.auth import RateLimit
from capsa.store.sqlite.pool import Pool
from tests.http.serving import Site, serving
from tests.server.clients import (
    CURRENT,
    INITIALIZE,
    LAUNCHER,
    environment,
    eventually,
    facts,
    record,
    valid_request,
)
from tests.support import SHOP

SEARCH = valid_request("memory_search", scope="PROJECT")


def test_mcp_json_and_the_library_give_one_answer(site, memory, token):
    own = memory.call("memory_search", SEARCH | {"project_id": "shop"})["results"]
    assert own and site.send("POST", "/v1/memory_search", token, SEARCH).json["results"] == own
    assert site.send("POST", "/v1/memory_search", token, {"request": SEARCH}).json["results"] == own
    with site.mcp(token) as agent:
        assert agent.send("memory_search", SEARCH)["results"] == own


def test_mcp_has_no_sessions_so_any_server_takes_any_request(site, token, db, monkeypatch):
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": INITIALIZE}
    reply = site.send("POST", "/mcp", token, hello)
    assert reply.json["result"]["serverInfo"]["name"] == "capsa"
    assert "Mcp-Session-Id" not in reply.headers
    assert site.send("GET", "/mcp", token).status == 405
    with serving(db, monkeypatch) as second:
        site.agent(token).at().store("We use pnpm")
        params = {"name": "memory_search", "arguments": SEARCH | {"query": "pnpm"}}
        reply = second.send(
            "POST", "/mcp", token, hello | {"method": "tools/call", "params": params}
        )
    assert facts(reply.json["result"]["structuredContent"])[0] == "We use pnpm"


def test_callers_at_once_lose_no_write_and_see_only_their_own(site, memory):
    def work(project):
        made = memory.create_token(projects=project, write_profile="owner-current")
        agent = site.agent(made.token).at()
        for number in range(4):
            record(agent.store(f"Rule {number} of {project}"))
            found = sorted(facts(agent.search("rule")))
            assert found == [f"Rule {each} of {project}" for each in range(number + 1)]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, "abcdefgh"))


def test_writes_that_wait_for_the_lock_hold_up_no_search(site, memory, token, monkeypatch):
    is_waiting, writing = threading.Event(), Pool.writing
    agent = site.agent(token).at()
    with ThreadPoolExecutor(app._READERS) as pool:
        with memory.context.database.write():
            monkeypatch.setattr(Pool, "writing", lambda own: is_waiting.set() or writing(own))
            writes = [pool.submit(agent.store, f"Rule {n}") for n in range(app._READERS)]
            eventually(is_waiting.is_set)
            assert facts(agent.search()) == ["Deploys run from the release branch"]
        assert {write.result()["status"] for write in writes} == {"OK"}


def test_requests_and_answers_match_the_openapi_document(site, token):
    document = site.send("GET", "/openapi.json", token).json

    def check(value, content):
        schema = content["application/json"]["schema"] | {"components": document["components"]}
        Draft202012Validator(schema).validate(value)

    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
        assert "$ref" not in json.dumps(schema)
    store = valid_request("memory_store", fact="We use pnpm", **CURRENT)
    store["source_provenance"]["review_ref"] = "a field that models are not shown"
    for tool, body, status in (
        ("memory_search", SEARCH | {"explain": True}, 200),
        ("memory_search", SEARCH | {"intent_class": "GENERAL_TASK_NO_MEMORY_REQUIRED"}, 200),
        ("memory_search", SEARCH | {"query": " "}, 400),
        ("memory_status", {}, 200),
        ("memory_status", {"scope": "GLOBAL_USER"}, 403),
        ("memory_get", valid_request("memory_get"), 404),
        ("memory_store", store, 200),
        ("memory_store", store | {"fact": "We use npm"}, 409),
        ("capsule_write", {"action": "spore", "statement": "It is slow", "kind": "gotcha"}, 200),
        ("handoff", {"action": "checkpoint", "goal": "Ship", "in_progress": ["Tests"]}, 200),
    ):
        operation, body = document["paths"][f"/v1/{tool}"]["post"], {"scope": "PROJECT"} | body
        check(body, operation["requestBody"]["content"])
        reply = site.send("POST", f"/v1/{tool}", token, body)
        assert reply.status == status, reply.text
        responses = operation["responses"] if status == 200 else document["components"]["responses"]
        check(reply.json, responses[str(status)]["content"])
    health = site.send("GET", "/health", token)
    check(health.json, document["paths"]["/health"]["get"]["responses"]["200"]["content"])
    assert (health.json["status"], health.headers["Cache-Control"]) == ("OK", "no-store")


def test_bad_bodies_are_refused_and_a_byte_order_mark_is_not(site, token):
    def post(body, path="/v1/memory_search"):
        return site.send("POST", path, token, body)

    bad = (b"", b"{", b"[]", b"null", b"\xff", b'{"query": NaN}', b'"\\ud800"', b"[" * 100_000)
    for body in bad:
        reply = post(body)
        assert (reply.status, reply.json["error_code"]) == (400, "INVALID_ENVELOPE")
        assert 400 <= post(body, "/mcp").status < 500
    assert post(json.dumps(SEARCH).encode("utf-8-sig")).status == 200
    assert "memory_search" in post(SEARCH, "/v1/search").json["message"]
    assert site.send("GET", "/v1/memory_search", token).headers["Allow"] == "POST"


@pytest.mark.parametrize("path", ["/v1/memory_search", "/mcp"])
def test_a_body_past_the_limit_is_refused_declared_or_not(site, token, path):
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    declared = headers | {"Content-Length": str(web.MAX_BODY_BYTES + 1)}
    assert site.send("POST", path, token, **declared).status == 413
    chunks = iter([b" " * web.MAX_BODY_BYTES, b" "])
    assert site.send("POST", path, token, chunks, **headers).status == 413


def test_host_and_origin(memory, token, db, monkeypatch):
    with serving(db, monkeypatch, hosts=["memory.example.test"]) as site:
        for status, headers in (
            (200, {"Host": "LOCALHOST:9000"}),
            (200, {"Host": "[::1]"}),
            (200, {"Host": "memory.example.test", "Origin": "https://memory.example.test"}),
            (200, {"Origin": site.url}),
            (421, {"Host": "other.example.test"}),
            (421, {"Host": "localhost.example.test"}),
            (421, {"Host": "other.example.test@localhost"}),
            (421, {"Host": ""}),
            (403, {"Origin": "https://other.example.test"}),
            (403, {"Origin": "http://127.0.0.1:1"}),
            (403, {"Origin": "null"}),
        ):
            assert site.send("GET", "/health", token, **headers).status == status, headers


def test_one_token_over_its_rate_holds_up_no_other(memory, token, db, monkeypatch):
    with serving(db, monkeypatch, calls_a_minute=1) as site:
        assert site.send("GET", "/health", token).status == 200
        reply = site.send("POST", "/v1/memory_search", token, SEARCH)
        assert (reply.status, reply.json["audit"]["retryable"]) == (429, True)
        assert 0 < int(reply.headers["Retry-After"]) <= 60
        assert site.send("GET", "/health", memory.create_token(user=True).token).status == 200


def test_a_rate_is_earned_back_and_saved_for_one_minute_at_most():
    now = 0.0
    limit = RateLimit(2, lambda: now)
    assert [limit.spend("a") for _ in range(3)] == [0, 0, 30]
    now += 31
    assert [bool(limit.spend("a")) for _ in range(2)] == [False, True]
    now += 3600
    assert [limit.spend("a") for _ in range(3)] == [0, 0, 30]


def test_an_unexpected_fault_quotes_nobody(site, token, monkeypatch, caplog):
    def fail(self, caller, tool, arguments):
        raise KeyError(arguments["query"])

    monkeypatch.setattr(Backend, "call", fail)
    reply = site.send("POST", "/v1/memory_search", token, SEARCH | {"query": "zqxcanary"})
    eventually(lambda: "KeyError" in caplog.text)
    assert reply.status == 500 and "zqxcanary" not in reply.text + caplog.text


@pytest.mark.parametrize(
    "flags",
    [
        ["--http", "--write-profile", "read-only"],
        ["--http", "--project-id", "shop"],
        ["--http", "--bind-git"],
        ["--http", "--allow-host", "*"],
        ["--http", "--allow-host", "https://memory.example.test"],
        ["--rate-limit", "5"],
        ["--port", "0"],
    ],
)
def test_a_flag_that_would_do_nothing_is_a_usage_error(cli, flags):
    result = cli("serve", *flags)
    assert result.exit_code == 2 and flags[flags[0] == "--http"] in result.stderr


def test_a_taken_port_or_a_bad_store_ends_the_start(cli, db):
    with web.listen() as taken:
        answer = cli.json("serve", "--http", "--port", taken.getsockname()[1], exit_code=1)
    assert "Choose another" in answer["message"]
    db.write_text("not a store")
    assert cli.json("serve", "--http", "--port", 0, exit_code=1)["error_code"] == "BACKEND_CORRUPT"


def test_the_command_finishes_its_requests_on_sigterm_and_logs_no_text(tmp_path, memory, token):
    command = [*LAUNCHER, "serve", "--http", "--port", "0"]
    options = {"env": environment(tmp_path), "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            site = Site(process.stderr.readline().split()[2].rstrip(","))
            assert site.url.startswith("http://127.0.0.1:")
            site.send("GET", "/zqxcanary?q=zqxcanary", token)
            site.send("POST", "/mcp", token, {"jsonrpc": "2.0", "id": "zqxcanary", "method": 1})
            request = valid_request("memory_store", scope="PROJECT", fact="zqxcanary", **CURRENT)
            body = json.dumps(request).encode()
            headers = {"Authorization": f"Bearer {token}", "Content-Length": str(len(body))}
            with site.connection() as idle, site.connection() as busy:
                idle.connect()
                busy.request("POST", "/v1/memory_store", None, headers | {"Expect": "100-continue"})
                assert busy.sock.recv(1000).startswith(b"HTTP/1.1 100")
                process.send_signal(signal.SIGTERM)
                # Idle connections are closed as the shutdown begins.
                assert idle.sock.recv(1) == b""
                busy.send(body)
                assert busy.getresponse().status == 200
            log = process.stderr.read()
            assert process.wait() == 0
        finally:
            process.kill()
    assert "zqxcanary" not in log and token not in log
    assert memory.search("zqxcanary", scope=SHOP).results[0].text == "zqxcanary"


@pytest.mark.postgres
def test_a_token_lookup_that_waits_for_the_database_holds_up_no_other(site, token, monkeypatch):
    assert site.send("GET", "/health", token).status == 200
    authenticate, both = Memory.authenticate, threading.Barrier(2, timeout=20)

    def meet_the_other(memory, secret):
        both.wait()
        return authenticate(memory, secret)

    monkeypatch.setattr(Memory, "authenticate", meet_the_other)
    with ThreadPoolExecutor(2) as pool:
        replies = [pool.submit(site.send, "GET", "/health", token) for _ in range(2)]
    assert [reply.result().status for reply in replies] == [200, 200]
