"""The shape of answers, and what is done to the values of a request."""

import hashlib
import json
import uuid

import pytest

from tests.server.clients import facts, provenance, record

ENVELOPE = set("status degradation memory_needed scope results contradictions budget audit".split())  # noqa: SIM905
RECORD = """memory_id record_id revision parent_record_id scope memory_type fact source_provenance
source_timestamp created_at last_verified_at verified_by authority_role contribution_origin
freshness_policy supersedes contradiction_state confidence tags lifecycle_state relevance_score
retrieval_rank kind subject"""
UNSPENT = {
    "requested_top_k": None,
    "returned": 0,
    "serialized_bytes": 0,
    "serialized_tokens": "UNMEASURED",
    "truncated": False,
    "dropped": 0,
}


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def test_every_tool_answers_in_the_envelope(owner, project, store_kind):
    stored = owner.store("Deploys run on Fridays")
    answers = {
        "memory_store": stored,
        "memory_search": owner.search(),
        "memory_get": owner.get(record(stored)),
        "memory_update": owner.update(record(stored), "REVERIFY"),
        "memory_status": owner.status(),
    }
    scope = {"scope": "PROJECT", "project_id": project}
    scope |= dict.fromkeys(("worktree_id", "workflow_id", "agent_id"))
    for tool, answer in answers.items():
        assert answer.keys() >= ENVELOPE and "idempotent_replay" not in answer
        assert (answer["scope"], answer["memory_needed"]) == (scope, tool != "memory_status")
        assert all(hit.keys() >= set(RECORD.split()) for hit in answer["results"])
        audit = dict(answer["audit"])
        uuid.UUID(audit.pop("request_id"))
        assert audit.pop("local_embedding_calls") > 0
        assert len(bytes.fromhex(audit["host_binding"].pop("gateway_instance_id"))) == 16
        assert audit == {
            "operation": tool,
            "public_contract_revision": 2,
            "scope_digest": hashlib.sha256(canonical(scope)).hexdigest(),
            "source_classes": [],
            "backend": {"sqlite": "sqlite_vec", "postgres": "pgvector"}[store_kind],
            "external_llm_calls": 0,
            "raw_content_logged": False,
            "host_binding": {
                "host_id": "local",
                "transport": "stdio",
                "binding_source": "explicit-launcher",
            },
        }
    assert stored["budget"] == answers["memory_status"]["budget"] == UNSPENT


@pytest.mark.parametrize(("given", "echoed"), [("call-1", "call-1"), ("a b", None), (7, None)])
def test_a_refusal_echoes_only_a_valid_request_id(owner, given, echoed):
    answer = owner.search(request_id=given, host_id="x")
    assert answer.pop("message") and answer["audit"].pop("host_binding")
    assert answer == {
        "status": "BLOCKED",
        "error_code": "HOST_IDENTITY_CLAIM_DENIED",
        "results": [],
        "degradation": None,
        "audit": {"request_id": echoed, "retryable": False, "raw_content_logged": False},
    }


def test_a_task_that_needs_no_memory_gets_a_small_answer(owner):
    owner.store("Deploys run on Fridays")
    answer = owner.search(intent_class="GENERAL_TASK_NO_MEMORY_REQUIRED", request_id="call-2")
    assert (answer["status"], answer["memory_needed"]) == ("NO_MEMORY_NEEDED", False)
    assert answer["results"] == answer["contradictions"] == []
    assert answer["budget"] == UNSPENT | {"serialized_tokens": 0}
    assert answer["audit"]["request_id"] == "call-2"
    assert answer["audit"].keys() == {
        *("request_id", "operation", "scope_digest", "public_contract_revision"),
        *("raw_content_logged", "host_binding"),
    }


def test_values_are_normalised_and_defaults_filled_in(owner):
    fact = record(
        owner.propose(
            " Deploys \n run\ton Fridays ",
            tags=[" ci  cd ", "ci cd", "ops"],
            source_timestamp="2026-03-02T08:30:00+09:00",
            last_verified_at="2026-03-02T08:30:00+09:00",
            source_provenance=provenance(source_class=" user ", source_fingerprint="AB" * 32),
        )
    )
    expected = {
        "fact": "Deploys run on Fridays",
        "tags": ["ci cd", "ops"],
        "source_timestamp": "2026-03-01T23:30:00Z",
        "last_verified_at": None,
        "lifecycle_state": "CANDIDATE",
        "authority_role": "UNRESOLVED",
        "verified_by": "UNVERIFIED",
        "confidence": 0.5,
        "revision": 1,
        "relevance_score": None,
        "retrieval_rank": None,
        "freshness_policy": {"kind": "manual"}
        | dict.fromkeys(("ttl_seconds", "recheck_ref", "source_fingerprint")),
        "source_provenance": {
            "source_class": "user",
            "source_ref": "conversation",
            "source_hash": hashlib.sha256(b"Deploys run on Fridays").hexdigest(),
            "source_fingerprint": "ab" * 32,
            "extraction_method": "stated",
            "review_ref": "none",
        },
    }
    assert {name: fact[name] for name in expected} == expected


def test_values_sent_as_json_text_are_accepted_and_text_stays_text(owner):
    as_text = {"source_provenance": json.dumps(provenance()), "tags": '["db"]', "confidence": "0.9"}
    fact = record(owner.store('{"a":1}', **as_text))
    assert (fact["fact"], fact["tags"], fact["confidence"]) == ('{"a":1}', ["db"], 0.9)
    assert facts(owner.search('{"a":1}', max_memories="5", tags='["db"]')) == ['{"a":1}']


def test_the_budget_measures_results_and_drops_whole_records(owner):
    for number in range(7):
        owner.store(f"Déploiement {number} deploys on day {number}")
    found = owner.search(top_k=2, max_memories=5, max_bytes=50_000)
    assert [hit["retrieval_rank"] for hit in found["results"]] == [1, 2, 3, 4, 5]
    assert found["budget"].pop("serialized_tokens") > 0
    assert found["budget"] == {
        "requested_top_k": 2,
        "returned": 5,
        "serialized_bytes": len(canonical(found["results"])),
        "truncated": False,
        "dropped": 0,
        "max_bytes": 50_000,
        "max_tokens": None,
    }
    by_default = owner.search(max_memories=7)["budget"]
    assert by_default["truncated"] and by_default["serialized_bytes"] <= by_default["max_bytes"]
    assert by_default["max_bytes"] == 6000
    cut = owner.search(max_tokens=1200)
    assert (cut["status"], cut["budget"]["truncated"]) == ("OK", True)
    assert 0 < cut["budget"]["serialized_tokens"] <= 1200
    empty = owner.search(max_bytes=10)
    assert (empty["status"], empty["degradation"]) == ("DEGRADED", "BUDGET_EXCEEDED")


def test_status_describes_this_scope_and_the_model(owner):
    owner.replace(record(owner.store("We use npm")), "We use pnpm")
    owner.propose("We use bun")
    status = owner.status()
    backend = status["backend_status"]
    assert owner.counts() == {"CANDIDATE": 1, "VALIDATED_CURRENT": 1, "SUPERSEDED": 1}
    assert backend["counts"].keys() >= {"HISTORICAL", "STALE", "QUARANTINED"}
    assert backend["embedding_compatibility"]["state"] == "COMPATIBLE"
    assert backend["retention"]["superseded_total"] == 1
    assert backend["capacity"]["page_count"] > 0
    assert status["provider_status"]["output_dimension"] == 64
    assert status["token_measurement"]["available"] is True
