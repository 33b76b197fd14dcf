"""The rules that depend on what is stored: replays, updates, contradictions and freshness."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import capsa
from tests.server.clients import ABSENT, PAST, facts, key, outcome, provenance, record, replacement


def picked(fact, expected):
    return {name: fact[name] for name in expected}


@pytest.mark.parametrize(
    ("text", "change", "expected", "is_same_record"),
    [
        ("We use npm", {}, "OK", True),
        (" We  use npm", {"request_id": "r2", "last_verified_at": "2026-02-01T00:00Z"}, "OK", True),
        ("We use npm", {"confidence": 0.9}, "IDEMPOTENCY_CONFLICT", None),
        ("We use pnpm", {}, "IDEMPOTENCY_CONFLICT", None),
        ("we USE  npm", {"idempotency_key": "new"}, "DUPLICATE", True),
        ("We use pnpm", {"idempotency_key": "new"}, "CONTRADICTION", False),
        ("We use pnpm", {"idempotency_key": "new", "memory_type": "PREFERENCE"}, "OK", False),
        ("We use pnpm", {"idempotency_key": "new", "subject": "other"}, "OK", False),
    ],
)
def test_a_second_store_takes_the_first_outcome_that_applies(
    owner, text, change, expected, is_same_record
):
    same = {"idempotency_key": "first", "subject": "packages"}
    first = record(owner.store("We use npm", **same))
    answer = owner.store(text, **same | change)
    assert outcome(answer) == expected
    if is_same_record is not None:
        assert (answer["results"][0]["record_id"] == first["record_id"]) == is_same_record
        assert answer.get("idempotent_replay", False) == (is_same_record and expected == "OK")


def test_keys_belong_to_one_payload_contributor_and_operation(owner, agent):
    candidate = record(agent.propose("We use npm", idempotency_key="k", source_timestamp=PAST))
    again = {"idempotency_key": "k", "source_timestamp": PAST}
    assert outcome(owner.propose("We use npm", **again)) == "IDEMPOTENCY_CONFLICT"
    assert outcome(owner.update(candidate, "REVERIFY", idempotency_key="k")) == (
        "IDEMPOTENCY_CONFLICT"
    )
    assert outcome(agent.propose("We use npm", idempotency_key="spare")) == "DUPLICATE"
    assert outcome(agent.propose("We use Redis", idempotency_key="spare")) == "OK"
    promoted = record(owner.update(candidate, "REVERIFY", idempotency_key="u"))
    replay = owner.update(candidate, "REVERIFY", idempotency_key="u")
    assert (record(replay), replay["idempotent_replay"]) == (promoted, True)
    assert record(agent.propose("We use npm", **again))["lifecycle_state"] == "SUPERSEDED"


def test_reverify_promotes_a_candidate_and_keeps_its_origin(owner, agent):
    candidate = record(agent.propose("Deploys run on Fridays", tags=["ci"], confidence=0.7))
    assert agent.search()["results"] == []
    assert outcome(agent.get(candidate)) == "NOT_FOUND"
    assert outcome(owner.update(candidate, "REVERIFY")) == "PROVENANCE_REQUIRED"
    fact = record(owner.update(candidate, "REVERIFY", verification={"source_timestamp": PAST}))
    kept = ("memory_id", "tags", "confidence", "contribution_origin", "source_provenance")
    expected = picked(candidate, kept) | {
        "revision": 2,
        "parent_record_id": candidate["record_id"],
        "supersedes": [],
        "contradiction_state": "NONE",
        "lifecycle_state": "VALIDATED_CURRENT",
        "verified_by": "OWNER",
    }
    assert picked(fact, expected) == expected
    assert fact["last_verified_at"] >= candidate["created_at"]
    assert record(agent.get(candidate)) == fact


def test_replace_makes_a_new_memory_and_keeps_the_old_in_history(server, owner, project):
    old = record(owner.store("We use npm", tags=["js"], confidence=0.7, subject="packages"))
    new = record(server("repo-verifier").at(project_id=project).replace(old, "We use pnpm"))
    expected = picked(old, ("tags", "confidence", "memory_type")) | {
        "revision": 1,
        "parent_record_id": old["record_id"],
        "supersedes": [old["memory_id"]],
        "contradiction_state": "RESOLVED",
        "subject": "we use pnpm",
        "contribution_origin": {"contributor_class": "AUTOMATION", "contributor_ref": "local"},
    }
    assert picked(new, expected) == expected and new["memory_id"] != old["memory_id"]
    assert facts(owner.search("we use")) == ["We use pnpm"]
    assert sorted(facts(owner.history("we use"))) == ["We use npm", "We use pnpm"]
    assert outcome(owner.get(old)) == "NOT_FOUND"
    assert outcome(owner.update(old, "REVERIFY")) == "VERSION_CONFLICT"
    assert outcome(owner.store("We use pnpm")) == "DUPLICATE"
    assert outcome(owner.store("We use npm")) == "OK"


@pytest.mark.parametrize(
    ("target", "mode", "fields", "code"),
    [
        ("current", "REVERIFY", {"expected_revision": 2}, "VERSION_CONFLICT"),
        ("current", "REVERIFY", {"expected_record_id": "0" * 32}, "VERSION_CONFLICT"),
        ("current", "REVERIFY", {"verification": {"subject": "other"}}, "INVALID_ENVELOPE"),
        ("current", "REVERIFY", {"verification": {"tags": ["subject:x"]}}, "INVALID_ENVELOPE"),
        ("current", "REVERIFY", {"verification": {"memory_type": "USER_FACT"}}, "INVALID_ENVELOPE"),
        (
            "current",
            "REPLACE",
            {"replacement": replacement("New", source_timestamp=ABSENT)},
            "PROVENANCE_REQUIRED",
        ),
        ("current", "REPLACE", {"replacement": replacement("New", subject="ci")}, "CONTRADICTION"),
        ("current", "REJECT", {}, "INVALID_ENVELOPE"),
        ("candidate", "REVOKE", {}, "INVALID_ENVELOPE"),
        ("candidate", "REVERIFY", {"expected_record_id": ABSENT}, "INVALID_ENVELOPE"),
        ("candidate", "REVERIFY", {}, "CONTRADICTION"),
        ("candidate", "REPLACE", {"replacement": replacement("New")}, "CANDIDATE_REPLACE_DENIED"),
    ],
)
def test_an_update_that_breaks_a_rule_changes_nothing(owner, target, mode, fields, code):
    owner.store("CI runs nightly", subject="ci")
    targets = {
        "current": record(owner.store("We use npm")),
        "candidate": owner.store("CI runs hourly", subject="ci")["results"][0],
    }
    answer = owner.update(targets[target], mode, **fields)
    assert (answer["status"], answer.get("error_code")) == ("BLOCKED", code)
    assert owner.counts() == {"VALIDATED_CURRENT": 2, "CANDIDATE": 1}


def test_of_two_processes_updating_one_revision_one_wins(server, owner, project):
    fact = record(owner.store("We use npm"))
    racers = {"We use pnpm": owner, "We use bun": server("repo-verifier").at(project_id=project)}
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda text: racers[text].replace(fact, text), racers)
    assert sorted(map(outcome, answers)) == ["OK", "VERSION_CONFLICT"]


def test_promoting_what_is_already_current_writes_nothing(owner):
    candidate = record(owner.propose("We use pnpm", source_timestamp=PAST))
    current = record(owner.replace(record(owner.store("We use npm")), "We use pnpm"))
    answer = owner.update(candidate, "REVERIFY")
    assert (answer["status"], answer["results"]) == ("ALREADY_CURRENT", [current])


@pytest.mark.parametrize(
    ("start", "first", "second"),
    [
        ("", {"subject": "Packages"}, {"subject": "packages"}),
        ("", {"tags": ["subject:packages"]}, {"subject": "PACKAGES"}),
    ],
)
def test_a_clash_on_one_subject_is_a_candidate_until_the_owner_decides(owner, start, first, second):
    current = record(owner.store(f"{start}We use npm", **first))
    answer = owner.store(f"{start}We use pnpm", **second)
    (clash,), (described,) = answer["results"], answer["contradictions"]
    expected = {"lifecycle_state": "CANDIDATE", "contradiction_state": "UNRESOLVED"}
    assert answer["status"] == "CONTRADICTION" and clash["verified_by"] == "UNVERIFIED"
    assert picked(clash, expected) == picked(described, expected) == expected
    assert described["current_memory_id"] == current["memory_id"]
    found = owner.search(current["fact"])
    assert (facts(found), found["contradictions"]) == ([current["fact"]], [described])
    alone = owner.search("pnpm", retrieval_mode_kind="KEYWORD")
    assert (alone["status"], alone["degradation"]) == ("CONTRADICTION", "CONTRADICTION_UNRESOLVED")
    unrelated = owner.search("kubernetes", retrieval_mode_kind="KEYWORD")
    assert (unrelated["status"], unrelated["contradictions"]) == ("OK", [])
    assert record(owner.update(clash, "ACCEPT"))["supersedes"] == [current["memory_id"]]
    assert facts(owner.search("we use")) == [clash["fact"]]


def test_candidates_do_not_clash_with_each_other(agent):
    answers = [agent.propose(f"We use {name}", subject="packages") for name in ("npm", "pnpm")]
    assert list(map(outcome, answers)) == ["OK", "OK"]


def test_a_repeated_proposal_is_one_candidate_and_its_rejection_is_remembered(owner, agent):
    first, *repeats = [agent.propose("Deploys need no review") for _ in range(50)]
    assert set(map(outcome, repeats)) == {"DUPLICATE"} and agent.counts() == {"CANDIDATE": 1}
    rejected = record(owner.update(record(first), "REJECT", reason="They do"))
    again = agent.propose("Deploys need no review")
    assert again["status"] == "DUPLICATE"
    assert all(again["results"][0][k] == rejected[k] for k in ("record_id", "fact", "decision"))
    assert rejected["lifecycle_state"] == "REJECTED" and agent.search()["results"] == []
    assert record(owner.update(rejected, "UNDO"))["lifecycle_state"] == "CANDIDATE"


def test_a_revoked_fact_leaves_search_and_can_be_stored_again(owner):
    revoked = record(owner.update(record(owner.store("Deploys are manual")), "REVOKE"))
    assert revoked["lifecycle_state"] == "REVOKED" and owner.search()["results"] == []
    assert outcome(owner.store("Deploys are manual")) == "OK"


def test_history_pages_through_every_revision(owner):
    fact = record(owner.store("We use npm"))
    for _ in range(9):
        fact = record(owner.update(fact, "REVERIFY"))
    first = owner.get(fact, retrieval_mode="REVIEW_HISTORY")
    rest = owner.get(
        fact, retrieval_mode="REVIEW_HISTORY", before_revision=first["next_before_revision"]
    )
    assert [hit["revision"] for hit in first["results"] + rest["results"]] == [*range(10, 0, -1)]
    assert "next_before_revision" not in rest


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"query": " deploys RUN on  fridays", "retrieval_mode_kind": "EXACT"}, [0]),
        ({"query": "deploys run", "retrieval_mode_kind": "EXACT"}, []),
        ({"query": "friday", "retrieval_mode_kind": "KEYWORD"}, [0]),
        ({"query": "like small deploys", "retrieval_mode_kind": "SEMANTIC"}, [1, 0]),
        ({"query": "like small deploys", "max_memories": 1}, [1]),
        ({"query": 'NEAR( "deploys AND *', "tags": ["ci"]}, [0]),
        ({"memory_type": "PREFERENCE"}, [1]),
        ({"since": "2026-03-02T08:00+09:00"}, [1]),
        ({"until": "2026-02-28"}, [0]),
        ({"kinds": ["capsule"]}, []),
        ({"query": "boiling eggs", "strict": True}, []),
    ],
)
def test_kinds_of_search_and_filters(owner, fields, expected):
    texts = ["Deploys run on Fridays", "I like small deploys"]
    owner.store(texts[0], tags=["ci"])
    owner.store(texts[1], memory_type="PREFERENCE", source_timestamp="2026-03-01T23:30Z")
    answer = owner.search(**fields)
    assert (answer["status"], facts(answer)) == ("OK", [texts[number] for number in expected])


def test_an_expired_fact_is_withheld_until_it_is_reverified(owner):
    expiring = {"kind": "ttl", "ttl_seconds": 3600}
    fact = record(owner.store("Deploys are frozen", freshness_policy=expiring))
    for answer in (owner.search(), owner.get(fact)):
        assert (answer["status"], answer["degradation"]) == ("DEGRADED", "STALE_ONLY")
    assert record(owner.history("deploys"))["lifecycle_state"] == "STALE"
    owner.update(fact, "REVERIFY")
    assert facts(owner.search()) == ["Deploys are frozen"]


def test_compacted_history_says_that_only_keywords_reach_it(owner, store, project):
    owner.replace(record(owner.store("We use npm")), "We use pnpm")
    with capsa.open(store) as memory:
        memory.compact(scope=capsa.Scope.project(project), older_than="0s")
    answer = owner.history("npm")
    assert (answer["status"], answer["degradation"]) == ("DEGRADED", "HISTORY_SEMANTIC_PARTIAL")
    assert answer["coverage"] == {"records": 2, "with_vectors": 1}
    old = record(owner.history("npm", retrieval_mode_kind="KEYWORD"))
    assert old["lifecycle_state"] == "HISTORICAL"


@pytest.mark.parametrize(
    ("anchor", "edited", "is_stale"),
    [
        (ABSENT, "Deploys run on Fridays.\nMore.\n", True),
        (ABSENT, None, True),
        ("run on Fridays", "New.\nDeploys run on Fridays.\n", False),
        ("run on Fridays", "Deploys run on Mondays.\n", True),
    ],
)
def test_a_fact_goes_stale_with_its_file(bound, folder, anchor, edited, is_stale):
    file = folder / "tree" / f"{key()}.md"
    file.write_bytes(b"Deploys run on Fridays.\n")
    policy = {"kind": "on_change"} | ({} if anchor is ABSENT else {"anchor": anchor})
    source = provenance(source_ref=f"{file.name}:1")
    fact = record(
        bound.store("Deploys are weekly", source_provenance=source, freshness_policy=policy)
    )
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert fact["source_provenance"]["source_hash"] == digest
    assert fact["freshness_policy"]["source_fingerprint"] == digest
    assert record(bound.search())["freshness"] == "fresh"
    file.write_text(edited) if edited else file.unlink()
    answer = bound.search()
    assert (answer["degradation"] == "STALE_ONLY") == (answer["results"] == []) == is_stale


def test_a_server_without_the_tree_says_that_it_could_not_check(bound, owner, folder):
    (folder / "tree" / "deploys.md").write_text("Fridays")
    source, policy = provenance(source_ref="deploys.md"), {"kind": "on_change"}
    bound.store("Deploys are weekly", source_provenance=source, freshness_policy=policy)
    elsewhere = owner.at(project_id="bound", worktree_id=bound.address["worktree_id"])
    assert record(elsewhere.search())["freshness"] == "unchecked"


@pytest.mark.parametrize("reference", ["../outside.txt", "{folder}/outside.txt", "link.txt"])
def test_a_file_outside_the_project_is_never_read(bound, folder, reference):
    (folder / "outside.txt").write_text("private")
    link = folder / "tree" / "link.txt"
    link.unlink(missing_ok=True)
    link.symlink_to(folder / "outside.txt")
    source = provenance(source_ref=reference.format(folder=folder))
    fact = record(bound.store("Outside", source_provenance=source))
    assert fact["source_provenance"]["source_hash"] == hashlib.sha256(b"Outside").hexdigest()
    watching = bound.store("Seen", source_provenance=source, freshness_policy={"kind": "on_change"})
    assert outcome(watching) == "INVALID_FRESHNESS"


@pytest.mark.parametrize("scope", ["PROJECT", "CROSS_PROJECT_WORKFLOW"])
def test_a_request_with_every_field_of_revision_2_works(owner, scope):
    caller = owner if scope == "PROJECT" else owner.at(scope)
    source = provenance(source_hash="AB" * 32, review_ref="review-7", extraction_method="read")
    policy = {"kind": "on_change", "recheck_ref": "https://example.test/wiki"}
    policy |= {"source_fingerprint": "ab" * 32, "ttl_seconds": None}
    grounds = {"source_provenance": source, "freshness_policy": policy, "verified_by": "OWNER"}
    fact = record(caller.store(f"Rule {key()}", confidence=1, tags=["a"], subject=key(), **grounds))
    limits = {"top_k": 8, "max_memories": 1, "max_bytes": 8000, "max_tokens": 1600}
    assert facts(caller.search(fact["fact"], **limits)) == [fact["fact"]]
    changes = replacement(f"Rule {key()}", last_verified_at=PAST, **grounds)
    assert outcome(caller.update(fact, "REPLACE", replacement=changes)) == "OK"
