import os

import pytest

import capsa
from tests.made_up_secrets import CREDENTIALS, text_of
from tests.support import SHOP, refused

OTHER = capsa.Scope.project("other")


def goals(handoffs, **options):
    listing = handoffs.list_checkpoints(scope=SHOP, **options)
    return [found.portable_state.goal for found in listing.results]


def test_a_saved_checkpoint_is_a_whole_log_line_that_can_be_saved_again(handoffs):
    saved = handoffs.checkpoint(
        {"strategy": "deterministic", "metrics": {"effectiveTokensBefore": 1000}},
        scope=SHOP,
        goal="Ship",
        decisions=["Use tags"],
    ).checkpoint
    line = saved.to_json()
    assert (line["quality"], line["timestamp"]) == ("degraded", "2026-03-01T00:00:00.000Z")
    assert saved.metrics.reclaimed_tokens == 1000 - saved.metrics.estimated_tokens_after < 1000
    assert handoffs.checkpoint(line, scope=SHOP).status == "DUPLICATE"
    assert handoffs.checkpoint(line, scope=OTHER).checkpoint == saved
    with refused("IDEMPOTENCY_CONFLICT"):
        handoffs.checkpoint(line, scope=SHOP, blockers=["New"])


def test_only_a_repeat_of_the_latest_is_a_duplicate(handoffs):
    statuses = [handoffs.checkpoint(scope=SHOP, goal=goal).status for goal in "aaba"]
    assert statuses == ["OK", "DUPLICATE", "OK", "OK"]
    assert goals(handoffs) == ["a", "b", "a"]


@pytest.mark.both_stores
def test_the_latest_is_the_last_saved_whatever_its_date(memory, handoffs, clock):
    agent = memory.acting_as(capsa.Authority(profile="delegated-candidate")).handoffs
    agent.checkpoint(scope=SHOP, goal="2099", timestamp="2099-01-01T00:00:00Z")
    handoffs.checkpoint(scope=SHOP, goal="owner")
    assert handoffs.create(scope=SHOP).capsule.objective == "owner"
    clock.advance(seconds=-30)
    assert [handoffs.checkpoint(scope=SHOP, goal="last").status for _ in "ab"] == [
        "OK",
        "DUPLICATE",
    ]
    assert goals(handoffs) == ["last", "owner", "2099"]
    assert goals(handoffs, limit=1) == ["last"]


@pytest.mark.sqlite_only
def test_secrets_and_continuations_never_reach_the_store(memory, handoffs, db):
    response = handoffs.checkpoint(
        {"nativeContinuation": {"responseId": "zqxcanary", "items": []}},
        scope=SHOP,
        goal="Rotate",
        completed=[text_of(sample) for sample in CREDENTIALS.values()],
    )
    assert len(response.notes) == 2
    stored = b"".join(path.read_bytes() for path in db.parent.glob("memory.db*"))
    assert b"Rotate" in stored and b"zqxcanary" not in stored
    long_enough = [secret for _, _, secret in CREDENTIALS.values() if len(secret) > 6]
    assert not [secret for secret in long_enough if secret.encode() in stored]
    assert handoffs.checkpoint(response.checkpoint.to_json(), scope=SHOP).status == "DUPLICATE"


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ({}, "goal"),
        ([], "object"),
        ({"goal": " "}, "goal"),
        ({"goal": "g", "nextStep": ["x"]}, "nextStep"),
        ({"goal": "g", "pending": "x"}, "pending"),
        ({"goal": "g", "checkpointId": "ck_1"}, "checkpointId"),
        ({"goal": "g", "trigger": "whim"}, "milestone"),
        ({"goal": "g", "metrics": {"reclaimedTokens": 10**400}}, "reclaimedTokens"),
        ({"goal": "g", "quality": "native"}, "quality"),
        ({"goal": "g", "timestamp": "2026-03-01"}, "zone"),
        ({"goal": "g", "pending": ["\udc80"]}, "UTF-8"),
        ({"goal": "g" * 2**20}, "summarise"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(handoffs, data, named):
    with pytest.raises(capsa.CapsaError, match=named):
        handoffs.checkpoint(data, scope=SHOP)
    assert goals(handoffs) == []


def test_ids_and_prefixes(memory, handoffs):
    for digits in ("aa1", "aa2"):
        handoffs.checkpoint(scope=SHOP, goal=digits, checkpoint_id=f"ck_{digits:0<12}")
    for prefix in ("ck_aa1000000000", "ck_aa1", "AA1"):
        assert handoffs.show(prefix).checkpoint.portable_state.goal == "aa1"
    with refused("checkpoint_ambiguous"):
        handoffs.show("ck_aa")
    for prefix in ("ck_b", "", "%", "\udc80"):
        with refused("checkpoint_not_found"):
            handoffs.show(prefix)


def test_scopes_keep_their_checkpoints_apart(memory, handoffs):
    saved = handoffs.checkpoint(scope=OTHER, goal="theirs").checkpoint.checkpoint_id
    assert goals(handoffs) == []
    with refused("checkpoint_not_found"):
        handoffs.create(scope=SHOP)
    with refused("checkpoint_not_found"):
        handoffs.show(saved, scope=SHOP)
    with refused("checkpoint_not_found"):
        memory.acting_as(capsa.Authority(project_id="shop")).handoffs.show(saved)


def test_a_log_line_cut_inside_an_emoji_is_repaired(handoffs):
    line = {"type": "context_capsule", "portableState": {"goal": "Ship 🎉 \ud83d"}}
    saved = handoffs.checkpoint(line, scope=SHOP).checkpoint
    assert saved.portable_state.goal == "Ship 🎉 \ufffd"


def test_a_file_that_claims_a_future_date_is_not_the_newest(handoffs):
    handoffs.checkpoint(scope=SHOP, goal="Ship")
    early = handoffs.create("claimed", scope=SHOP, created_at="2099-01-01T00:00:00Z")
    os.utime(early.path, (0, 0))
    handoffs.create("later", scope=SHOP)
    assert [file.title for file in handoffs.list_files()] == ["later", "claimed"]
