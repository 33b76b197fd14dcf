"""A token reaches what it was granted, and learns nothing of the rest."""

import json
import re
from itertools import product

import pytest
from mcp import MCPError

import capsa
from capsa import Scope
from capsa.contract.tools import TOOLS
from capsa.core.errors import CapsaError
from capsa.core.scope import OWNING_KEYS
from capsa.core.text import sha256
from tests.admin.test_kinds import populate
from tests.contract.test_prompts import prompt
from tests.http.serving import serving
from tests.server.clients import facts, outcome, provenance, record, valid_request
from tests.support import SHOP, git

PAGES = ("/health", "/metrics", "/openapi.json")
BODIES = {
    "capsule_search": {"query": "deploys"},
    "capsule_write": {"action": "spore", "statement": "Deploys are slow"},
    "handoff": {"action": "checkpoint", "goal": "Ship"},
}


def request_for(tool):
    return valid_request(tool, scope="PROJECT", project_id="shop", **BODIES.get(tool, {}))


def over_mcp(tool):
    params = {"name": tool, "arguments": {"request": request_for(tool)}}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def test_every_route_with_no_token_a_revoked_one_and_another_projects(site, memory, token):
    documented = site.send("GET", "/openapi.json", token).json["paths"]
    calls = [("POST", f"/v1/{tool}", request_for(tool)) for tool in TOOLS]
    calls += [("POST", "/mcp", over_mcp(tool)) for tool in TOOLS]
    pages = [("GET", path, None) for path in PAGES]
    assert documented.keys() <= {path for _, path, _ in calls + pages}
    strays = [("GET", "/mcp", None), ("DELETE", "/mcp", None), ("GET", "/nowhere", None)]
    other = memory.create_token(projects="blog", write_profile="owner-current").token
    assert site.agent(token).at().status()["status"] == "OK"
    memory.revoke_token(token)
    before = memory.status(scope=SHOP).backend_status["coverage"]

    refusals = set()
    for (method, path, body), bad in product(calls + pages + strays, (None, token, token[:-1])):
        reply = site.send(method, path, bad, body)
        assert (reply.status, reply.headers["WWW-Authenticate"][:6]) == (401, "Bearer"), path
        refusals.add(reply.text)
    assert len(refusals) == 1

    for method, path, body in calls:
        reply = site.send(method, path, other, body)
        answer = reply.json["result"]["structuredContent"] if path == "/mcp" else reply.json
        assert reply.status == (200 if path == "/mcp" else 403)
        assert outcome(answer) == "CROSS_SCOPE_DENIED"
    for method, path, _ in pages:
        reply = site.send(method, path, other)
        assert reply.status == 200 and "shop" not in reply.text
    assert memory.status(scope=SHOP).backend_status["coverage"] == before
    assert memory.handoffs.list_checkpoints(scope=SHOP).total == 0
    assert memory.capsules.spores(scope=SHOP) == []


@pytest.mark.parametrize(
    ("projects", "agents", "user", "cross"),
    [
        (["a"], [], False, False),
        (["a", "b"], [], False, True),
        ([], ["x"], False, False),
        ([], [], True, False),
        (["a"], ["x"], True, False),
        (["a", "b"], ["x", "y"], True, True),
    ],
)
def test_a_scope_is_open_only_when_all_that_it_names_is_granted(
    memory, projects, agents, user, cross
):
    made = memory.create_token(projects=projects, agents=agents, user=user, cross_project=cross)
    holder = memory.acting_as(memory.authenticate(made.token).authority)
    kinds = {"GLOBAL_USER": user, "CROSS_PROJECT_WORKFLOW": cross}
    seen = set()
    choices = OWNING_KEYS, (None, "a", "b", "A", "a/b"), (None, "w"), (None, "x", "y", "z")
    for kind, project, workflow, agent in product(*choices):
        address = {"project_id": project, "workflow_id": workflow, "agent_id": agent}
        try:
            scope = Scope.parse({"scope": kind, **address})
        except CapsaError:
            continue
        is_open = kinds.get(kind, True) and project in (None, *projects)
        is_open = is_open and agent in (None, *agents)
        given = {key: value for key, value in scope.to_json().items() if value}
        answer = holder.call("memory_status", given)
        assert outcome(answer) == ("OK" if is_open else "CROSS_SCOPE_DENIED"), scope
        assert holder.context.authority.permits(scope) == is_open
        seen.add(is_open)
    assert seen == {True, False}


def test_an_identifier_of_the_wrong_type_opens_nothing(site, memory):
    agent = site.agent(memory.create_token(projects=["a", "b"]).token)
    for project in (["shop"], {"a": 1}, 0, True, "", None, " a", "a|"):
        assert agent.at(project_id=project).search()["status"] == "BLOCKED"
    assert outcome(agent.at().search()) == "UNKNOWN_PROJECT_ID"


def test_the_token_fixes_the_profile_and_the_author(site, memory):
    reader = site.agent(memory.create_token(projects="shop").token).at()
    assert outcome(reader.propose("We use pnpm")) == "WRITE_AUTHORIZATION_DENIED"
    made = memory.create_token(projects="shop", write_profile="delegated-candidate", name="bot")
    agent = site.agent(made.token).at()
    assert outcome(agent.store("We use pnpm")) == "WRITE_AUTHORIZATION_DENIED"
    candidate = record(agent.propose("We use pnpm"))
    assert candidate["contribution_origin"]["contributor_ref"] == "bot"
    assert outcome(agent.update(candidate, "REVERIFY")) == "WRITE_AUTHORIZATION_DENIED"
    assert outcome(agent.search(host_id="owner")) == "HOST_IDENTITY_CLAIM_DENIED"
    assert "We use pnpm" not in facts(reader.search("pnpm"))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_revocation_ends_an_open_mcp_connection(site, memory, token, mode):
    with site.mcp(token, mode) as agent:
        assert "project shop; omit project_id" in agent.tools()[0].description
        assert facts(agent.at().search()) == ["Deploys run from the release branch"]
        memory.revoke_token(token)
        with pytest.raises(MCPError):
            agent.at().store("We use pnpm")
    assert len(memory.list_facts(scope=SHOP).results) == 1


def test_a_request_begun_before_a_revocation_is_refused_after_it(site, memory, token):
    body = json.dumps(request_for("memory_search")).encode()
    with site.connection() as connection:
        headers = {"Authorization": f"Bearer {token}", "Content-Length": str(len(body))}
        connection.request("POST", "/v1/memory_search", None, headers | {"Expect": "100-continue"})
        # The server asks for the body only once it has accepted the token.
        assert connection.sock.recv(1000).startswith(b"HTTP/1.1 100")
        memory.revoke_token(token)
        connection.send(body)
        assert connection.getresponse().status == 401


def test_answers_are_the_same_whatever_other_scopes_hold(tmp_path, encoder, monkeypatch):
    """One conversation, with a store that holds nothing else and with a busy one."""
    with capsa.open(tmp_path / "busy.db", model=encoder) as busy:
        for scope in (Scope.user(), Scope.project("shop", agent="x"), Scope.project("blog")):
            ids = populate(busy, scope)
            fact = busy.add("Deploys run on Friday", scope=scope, idempotency_key="key").results[0]
        checkpoint = busy.handoffs.list_checkpoints(scope=scope).checkpoint.checkpoint_id
        neighbour = busy.create_token(projects="blog").token
    foreign = {"memory_id": fact.id, "revision": 1, "record_id": fact.record_id}

    def converse(site, token):
        agent = site.agent(token).at()
        yield agent.status()
        yield agent.search()
        yield agent.store("Deploys run on Friday", idempotency_key="key")
        yield (clash := agent.propose("Deploys run on Monday", subject="day"))
        for kind in ("EXACT", "KEYWORD", "SEMANTIC", "HYBRID"):
            yield agent.history("deploys run on Friday", retrieval_mode_kind=kind, explain=True)
        yield agent.get(foreign, retrieval_mode="REVIEW_HISTORY")
        yield agent.update(foreign, "REVOKE")
        yield agent.update(record(clash), "ACCEPT", replaces=fact.id)
        yield agent.call("capsule_search", query="zqx")
        yield agent.call("capsule_search", id=ids.first)
        yield agent.call("capsule_write", action="consume", id=ids.first, spore_id=ids.pending)
        experiment = {"inputs": "in", "output": "out", "result": "done", "spore_id": ids.pending}
        yield agent.call("capsule_write", action="case", **experiment)
        yield agent.call("capsule_write", action="spore", kind="fix", statement="a loose spore")
        yield agent.call("handoff", action="show", checkpoint_id=checkpoint)
        yield agent.call("handoff", action="checkpoint", goal="Ship", checkpoint_id=checkpoint)
        yield agent.call("handoff", action="list")
        yield agent.at(project_id="blog").status()
        yield agent.status()
        yield re.findall(r"^capsa_\w+_total.*", site.send("GET", "/metrics", token).text, re.M)

    def transcript(name):
        with capsa.open(tmp_path / name, model=encoder) as memory:
            token = memory.create_token(projects="shop", write_profile="owner-current", name="a")
        with serving(tmp_path / name, monkeypatch) as site:
            # Whether the model has loaded is the server's state, and no scope's.
            with capsa.open(tmp_path / name, model=encoder) as memory:
                memory.add("Tests run on push", scope=SHOP)
            site.agent(token.token).at().search()
            site.agent(neighbour).at().search()
            answers = [json.dumps(answer) for answer in converse(site, token.token)]
        random = r'[0-9a-f-]{36}|[0-9a-f]{32}|(?<=["_])[0-9a-f]{8}(?=["\\])|20\d\d-[\d:. TZ+-]+'
        # The estimate of a record's tokens follows the digits of its ids.
        sizes = r'(?<="serialized_tokens": )\d+'
        return [re.sub(f"{random}|{sizes}", "*", answer) for answer in answers]

    alone = transcript("alone.db")
    assert alone == transcript("busy.db")
    assert sum("NOT_FOUND" in answer.upper() for answer in alone[:-1]) == 7


def test_metrics_show_others_only_to_a_token_that_was_granted_them(site, memory, token):
    site.agent(token).at().search("zqxcanary")
    site.send("POST", "/v1/zqxcanary", token, {})
    site.send("GET", "/zqxcanary")
    caller = memory.authenticate(token).id
    line = f'capsa_tool_calls_total{{outcome="OK",token="{caller}",tool="memory_search"}} 1.0'
    assert line in site.send("GET", "/metrics", token).text
    assert site.send("GET", "/metrics", memory.create_token(projects="shop").token).text == ""
    watcher = memory.create_token(metrics=True).token
    everything = site.send("GET", "/metrics", watcher).text
    assert line in everything and 'code="401",token="none"} 1.0' in everything
    assert "zqxcanary" not in everything and "shop" not in everything
    assert outcome(site.agent(watcher).at(project_id="shop").search()) == "CROSS_SCOPE_DENIED"


def test_no_file_is_read_or_written_even_when_the_server_runs_in_the_project(
    repository, site, memory
):
    git(repository, "config", "capsa.project", "shop")
    notes = repository / "notes.md"
    notes.write_text("zqxcanary\n")
    memory.handoffs.checkpoint(goal="Ship", scope=SHOP)
    memory.handoffs.export(None, repository / "old.capsule.md", scope=SHOP, objective="Go on")
    before = {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}
    made = memory.create_token(projects="shop", write_profile="owner-current")
    agent = site.agent(made.token).at()

    for fields in (
        {"action": "create", "objective": "Go on"},
        {"action": "create", "objective": "Go on", "path": "new.capsule.md"},
        {"action": "load", "path": "old.capsule.md"},
        {"action": "propose", "path": "old.capsule.md"},
        {"action": "list", "directory": "."},
        {"action": "checkpoint", "goal": "Ship it", "from_git": True},
    ):
        assert outcome(agent.call("handoff", **fields)) == "invalid_destination"
    assert "capsule_files" not in agent.call("handoff", action="list")
    source = provenance(source_ref="notes.md")
    stored = record(agent.store("We use pnpm", source_provenance=source))
    assert stored["source_provenance"]["source_hash"] == sha256("We use pnpm")
    watched = agent.store("Go", source_provenance=source, freshness_policy={"kind": "on_change"})
    assert outcome(watched) == "INVALID_FRESHNESS"
    assert before == {path: path.read_bytes() for path in repository.rglob("*") if path.is_file()}


def test_a_token_for_one_project_gets_the_prompts_and_may_leave_out_the_scope(site, token):
    with site.mcp(token) as agent:
        assert "`memory_store`" in prompt(agent, "remember")
        found = agent.send("memory_search", {"query": "deploys"})
    assert facts(found) == ["Deploys run from the release branch"]
