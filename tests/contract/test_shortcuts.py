"""What a bound caller may leave out, and what a brief answer does."""

import json
import uuid

import jsonschema
import pytest

import capsa
from capsa.core.authority import Authority
from capsa.retrieval.encoder.fast import FastEncoder
from capsa.server.schemas import listing
from tests.server.clients import facts, outcome, record, valid_request

NOTES = """\
- Deploys run from the release branch.
- A deploy needs two approvals.
- Deploys to production happen on Tuesdays.
- Roll back a deploy with make rollback.
- The deploy job lives in GitHub Actions.
- The API listens on port 8080.
"""
LESSON = dict.fromkeys(
    ("name", "summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions"),
    "Retry with jitter",
)


def caller(memory, detail="full", profile="delegated-candidate", **binding):
    binding = {"project_id": memory.default_scope().project_id, **binding}
    acting = memory.acting_as(Authority(profile=profile, **binding))
    return lambda tool, **request: acting.call(tool, request, defaults={"detail": detail})


@pytest.fixture
def noted(repository, real_memory):
    (repository / "docs").mkdir()
    (repository / "docs/deployment.md").write_text(NOTES)
    real_memory.import_files("docs/deployment.md", approve=True)
    return real_memory


def test_a_fact_alone_is_a_proposal_and_a_query_alone_a_search(repository, memory):
    call = caller(memory, profile="owner-current")
    stored = record(call("memory_store", fact="Deploys run on Fridays", memory_type=None, scope=""))
    assert (stored["lifecycle_state"], stored["scope"]["scope"]) == ("CANDIDATE", "PROJECT")
    assert outcome(call("memory_store", fact="Deploys run on Fridays")) == "DUPLICATE"
    memory.approve(stored["memory_id"])
    assert facts(call("memory_search", query="deploys")) == ["Deploys run on Fridays"]
    for scope in ("GLOBAL_USER", "CROSS_PROJECT_WORKFLOW"):
        assert outcome(call("memory_store", fact="Sign every commit", scope=scope)) == "OK"
        assert outcome(call("memory_search", query="commit", scope=scope)) == "OK"


def test_a_server_that_found_no_project_does_not_guess_the_scope(memory):
    call = caller(memory, project_id=None, closed_projects=True)
    assert outcome(call("memory_store", fact="We use pnpm")) == "UNKNOWN_SCOPE"
    assert outcome(call("memory_store", fact="I use pnpm", scope="GLOBAL_USER")) == "OK"


def test_a_schema_requires_only_what_its_caller_must_give(server):
    for name, is_valid in (("bound", True), ("owner-current", False)):
        schemas = {tool.name: tool.input_schema for tool in server(name).tools()}
        for tool, request in (("memory_search", {"query": "x"}), ("memory_store", {"fact": "x"})):
            validator = jsonschema.Draft202012Validator(schemas[tool])
            assert validator.is_valid({"request": request}) is is_valid
            assert (outcome(server(name).send(tool, request)) != "UNKNOWN_SCOPE") is is_valid


def test_annotations_say_what_each_tool_can_do():
    def hinted(hint):
        return {tool["name"] for tool in listing() if tool["annotations"].get(hint)}

    assert hinted("destructiveHint") == {"memory_update"}
    assert hinted("idempotentHint") == {"memory_store", "memory_update"}
    for hints in (tool["annotations"] for tool in listing()):
        # A client takes a hint that is absent for true.
        assert hints["openWorldHint"] is False
        assert hints["readOnlyHint"] or "destructiveHint" in hints


def test_a_short_id_works_wherever_a_fact_is_named(repository, memory):
    old = memory.add("We use npm").record
    call = caller(memory, profile="owner-current")
    assert record(call("memory_get", memory_id=old.id[:8].upper()))["memory_id"] == old.id
    elsewhere = call("memory_get", memory_id=old.id[:8], scope="GLOBAL_USER")
    assert outcome(elsewhere) == "NOT_FOUND"
    new = record(call("memory_store", fact="We use pnpm", source_timestamp="2026-01-05"))
    ids = {"memory_id": new["memory_id"][:8], "replaces": old.id[:8]}
    expected = {"expected_revision": 1, "expected_record_id": new["record_id"]}
    assert record(call("memory_update", mode="ACCEPT", **ids, **expected))["supersedes"] == [old.id]


def test_a_short_id_is_ambiguous_only_within_its_scope(repository, memory, monkeypatch):
    real = uuid.uuid4
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(f"abcd1234{real().hex[8:]}"))
    first = memory.add("We use npm").record
    memory.add("I use tabs", scope=capsa.Scope.user())
    call = caller(memory)
    assert facts(call("memory_get", memory_id="abcd1234")) == ["We use npm"]
    second = memory.add("We use Redis").record
    message = call("memory_get", memory_id="abcd1234")["message"]
    assert first.id in message and second.id in message


def test_top_k_limits_a_search_that_gives_no_max_memories(owner):
    for number in range(4):
        owner.store(f"Service {number} deploys on day {number}")
    assert len(owner.search(top_k=2)["results"]) == 2
    assert len(owner.search(top_k=2, max_memories=3)["results"]) == 3


def test_a_search_names_the_callers_own_candidate_and_nobody_elses(noted):
    call = caller(noted)
    proposed = record(call("memory_store", fact="Staging is reset every Sunday night."))
    for mode in ("HYBRID", "KEYWORD", "SEMANTIC"):
        found = call("memory_search", query="when is staging reset", retrieval_mode_kind=mode)
        assert found["candidate_matches"] == [proposed["memory_id"]]
        assert "Sunday" not in json.dumps(found) and "review" in found["notes"][0]
    assert "candidate_matches" not in call("memory_search", query="which port does the API use")
    for other in (caller(noted, host_id="other"), caller(noted, profile="read-only")):
        assert "candidate_matches" not in other("memory_search", query="when is staging reset")
    noted.reject(proposed["memory_id"])
    assert "candidate_matches" not in call("memory_search", query="when is staging reset")


def test_a_stale_match_names_its_file(repository, memory, cli):
    (repository / "api.toml").write_text("port = 8080\n")
    fact = memory.add("The API listens on port 8080", source="api.toml").record
    (repository / "api.toml").write_text("port = 9090\n")
    call = caller(memory, "brief")
    found = call("memory_search", query="API port")
    assert (found["degradation"], found["stale_files"]) == ("STALE_ONLY", ["api.toml"])
    assert "api.toml" in call("memory_get", memory_id=fact.id)["notes"][0]
    assert "1 stale fact from api.toml" in cli("search", "API port", "--mode", "keyword").stdout


def test_a_brief_answer_is_mostly_the_records_own_text(noted):
    tokenizer, call = FastEncoder().tokenizer, caller(noted, "brief")

    def overhead(answer):
        own = [*facts(answer), *(fact["text"] for fact in answer.get("related", ()))]
        whole = len(tokenizer.encode(json.dumps(answer, separators=(",", ":"))))
        return whole - sum(len(tokenizer.encode(text)) for text in own)

    stored = call("memory_store", fact="Deploys to production now happen on Thursdays.")
    assert stored["related"] and overhead(stored) <= 120
    found = call("memory_search", query="when do deploys to production happen")
    assert len(found["results"]) == 5 and overhead(found) <= 250
    assert found["candidate_matches"] == [record(stored)["memory_id"]]
    hit = found["results"][0]
    assert hit.keys() == {"memory_id", "fact", "date", "source"}
    assert facts(call("memory_get", memory_id=hit["memory_id"])) == [hit["fact"]]


def test_a_brief_answer_still_says_what_is_missing_or_unusual(repository, memory):
    memory.add("Deploys run on Fridays", subject="deploy day")
    memory.reverify(memory.add("Deploys need two approvals").record.id)
    call = caller(memory, "brief")
    clash = call("memory_store", fact="Deploys run on Mondays", subject="deploy day")
    assert clash["status"] == "CONTRADICTION" and clash["contradictions"][0]["current_memory_id"]
    cut = call("memory_search", query="deploys", max_bytes=300, request_id="call-1")
    assert cut["budget"] == {"truncated": True, "dropped": 1}
    assert cut["audit"] == {"request_id": "call-1"}
    hits = call("memory_search", query="deploys", retrieval_mode="REVIEW_HISTORY")["results"]
    unusual = {(hit["fact"], hit.get("lifecycle_state"), hit.get("revision")) for hit in hits}
    assert ("Deploys run on Mondays", "CANDIDATE", None) in unusual
    assert ("Deploys need two approvals", None, 2) in unusual


def test_the_detail_of_a_store_is_no_part_of_its_retry(repository, memory):
    request = valid_request("memory_store")
    assert "audit" not in caller(memory, "brief")("memory_store", **request)
    again = caller(memory, "brief")("memory_store", **request, detail="full")
    assert again["idempotent_replay"] and record(again)["record_id"]


def test_a_handoff_takes_one_call_and_the_latest_comes_back(repository, memory, cli, clock):
    call = caller(memory)
    assert "holds no handoff" in call("handoff", action="load")["message"]
    call("handoff", action="create", goal="Speed up the build")
    clock.advance(minutes=1)
    made = call("handoff", action="create", objective="Port refunds", pending=["Write the tests"])
    assert (repository / made["path"]).is_file()
    assert "Write the tests" in call("handoff", action="load")["briefing"]
    assert record(call("handoff", action="show"))["portableState"]["goal"] == "Port refunds"
    assert "Write the tests" in cli("handoff", "show").stdout
    assert "Write the tests" in cli("handoff", "load").stdout


def test_a_refused_handoff_leaves_neither_checkpoint_nor_file(repository, memory):
    call = caller(memory)
    for fault in ({"path": "src/a.capsule.md"}, {"tier": "huge"}, {"checkpoint_id": "ck_1"}):
        assert call("handoff", action="create", goal="Port refunds", **fault)["status"] == "BLOCKED"
    assert call("handoff", action="create", pending=["Tests"])["message"].startswith("goal: ")
    assert call("handoff", action="list")["total"] == 0
    assert not list(repository.rglob("*.capsule.md"))


@pytest.mark.parametrize(("decide", "status"), [("confirm", "candidate"), ("reject", "archived")])
def test_an_agents_new_capsule_waits_in_the_inbox_once(repository, memory, decide, status):
    own = dict.fromkeys(LESSON, "Pin the lock file")
    memory.capsules.create(capsule_class="pattern", knowledge_kind="rule", **own)
    call = caller(memory)
    capsule = record(call("capsule_write", action="create", **LESSON))
    (item,) = memory.inbox().items
    assert (item.id, item.proposed_by) == (capsule["id"], "agent")
    assert getattr(memory.capsules, decide)(item.id).status == status
    assert not memory.inbox().items


def test_a_success_that_adds_no_evidence_says_so(repository, memory):
    call = caller(memory)
    capsule = record(call("capsule_write", action="create", **LESSON))
    success = {"action": "record", "id": capsule["id"], "outcome": "success", "result": "It held"}
    assert "context_key" in call("capsule_write", **success)["notes"][0]
    counted = call("capsule_write", **success, context_key="billing", source="CI run 7")
    assert "notes" not in counted and record(counted)["evidence_confidence"] == 0.6
