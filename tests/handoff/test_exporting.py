import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import capsa
from capsa.core.text import sha256
from capsa.handoff import codec
from capsa.handoff.codec import FENCE
from capsa.handoff.export import ExportOptions, build
from capsa.handoff.files import default_name
from capsa.records.checkpoints.model import Checkpoint
from tests.made_up_secrets import CREDENTIALS, LOCAL_DETAILS, noise, text_of
from tests.support import SHOP, Clock, refused

NOW = Clock()()
LISTS = ("constraints", "completed", "inProgress", "pending", "blockers", "nextSteps")
# Section 5 of schema v1 written the obvious way, as a check on the linear rules.
V1_LEAK = re.compile(
    r"(?as)-{5}BEGIN [A-Z ]*PRIVATE KEY-{5}.*-{5}END [A-Z ]*PRIVATE KEY-{5}"
    r"|\b[A-Za-z][A-Za-z0-9+.-]*://(?u:[^\s/:@]+:[^\s/@]+)@"
    r"|\bBearer\s+[\w.~+/=-]{12}"
    r"|\b(?i:api[_-]?key|token|secret|password)\s*[:=]\s*[\"']?[\w.~+/=-]{12}"
    r"|\bsk-[\w-]{12,}\b"
)


def built(state, artifacts=None, **options):
    """A payload from a checkpoint that has not been through the store, and so is not masked."""
    fields = {"id": "e1", "checkpointId": "ck_" + "1" * 12, "timestamp": NOW}
    checkpoint = Checkpoint.parse(fields | {"portableState": state, "artifacts": artifacts or {}})
    return build(checkpoint, ExportOptions.parse(options), now=NOW, home="/home/dana").payload


def everywhere(text):
    decisions = [{"decision": text, "rationale": text}]
    files = ("readFiles", "modifiedFiles", "verificationCommands", "checkpointSummaries")
    step = {key: [text] for key in ("prerequisites", "actions", "verification", "rollback")}
    return built(
        {"goal": text, "decisions": decisions} | {key: [text] for key in LISTS},
        {key: [text] for key in files},
        **dict.fromkeys(("objective", "title", "sender", "intendedReceiver"), text),
        integrationPlan=[step | {"title": text}],
        verbatimPayloads=[{"name": text, "mediaType": text, "content": text}],
    )


def assert_loads_back(payload):
    content = codec.encode(payload)
    loaded, warnings = codec.decode(content, "/home/reader")
    assert loaded == payload
    assert not [issue for issue in warnings if "mismatch" in issue.code]
    machine = json.loads(content.decode().split(FENCE, 1)[1].split("\n```")[0])
    compact = json.dumps(machine, ensure_ascii=False, separators=(",", ":"))
    assert not V1_LEAK.search(re.sub(r"\[REDACTED:[a-z_]+:\d+\]", "[REDACTED]", compact))


def texts(*fragments):
    pieces = st.sampled_from(fragments) | st.integers(0, 0xD7FF).map(chr)
    return st.lists(pieces, max_size=8).map(lambda parts: "a" + "".join(parts))


MARKUP = ("`", "```", FENCE, "\n```\n", "\n---\n", "\r\n", "\r", '"', "\\", "\0", "\u2028", " ")
SCRIPTS = ("迁移", "Привет", "مرحبا", "🚀" * 40, "\ufeff", "\uffff", "é")
NEAR_SECRETS = (
    *("https://a.test", "://", ":", "@", "/", "\n", "\t", "oken=", "token", "=", "Bearer ", "sk-"),
    *("abcdefghi", "...", "[REDACTED:api_key:1]", "/home/dana", "$NAME", "session-1234abcd", " "),
)


@given(text=texts(*MARKUP, *SCRIPTS), count=st.sampled_from([0, 1, 98, 99, 100]))
def test_text_without_secrets_loads_back_unchanged(text, count):
    attached = [{"name": text, "content": text}]
    payload = built({"goal": text, "pending": [text] * count}, verbatimPayloads=attached)
    assert_loads_back(payload)
    assert (payload.objective, payload.verbatim_payloads[0].content) == (text, text)
    assert len(payload.core_content) == min(count + 1, 100)
    assert len(payload.title.encode("utf-16-le")) <= 160
    assert len(default_name(payload).encode()) <= 255


@settings(max_examples=150)
@given(st.lists(texts(*NEAR_SECRETS, '"'), min_size=3, max_size=3))
@example(["https://a.test", "dana@a.test", "x"])
@example(["x", "x", "http://localhost:8080\ndana@a.test"])
@example(["x", "x", "\token=" + "abcdefghijkl"])
@example(["x", "x", "x://a:/home/dana/b@c"])
@example(["y" * 60 + " token: abcdefghi and more", "x", "x"])
def test_whatever_is_written_passes_the_v1_leak_check(three):
    goal, sender, content = three
    attached = [{"name": sender, "content": content}]
    state = {"goal": goal, "nextSteps": [content]}
    assert_loads_back(built(state, {"readFiles": three}, sender=sender, verbatimPayloads=attached))


def test_a_bare_url_before_an_at_sign_loses_nothing():
    payload = built({"goal": "g", "nextSteps": ["https://a.test"]}, {"readFiles": ["@types/a"]})
    assert (payload.signals, payload.artifacts.read_files) == (["https://a.test "], ["@types/a"])
    assert payload.sanitation.redactions == []


@pytest.mark.parametrize("name", CREDENTIALS | LOCAL_DETAILS)
def test_every_secret_is_masked_in_every_field(name):
    sample = (CREDENTIALS | LOCAL_DETAILS)[name]
    category, _, secret = sample
    payload = everywhere(text_of(sample))
    assert secret not in codec.encode(payload).decode() + default_name(payload)
    counts = {item.category: item.count for item in payload.sanitation.redactions}
    assert counts[category] == payload.model_dump_json().count(f"[REDACTED:{category}:") >= 27
    assert payload.verbatim_payloads[0].checksum == sha256(payload.verbatim_payloads[0].content)
    assert_loads_back(payload)


def test_a_title_is_cut_after_masking_and_never_through_a_placeholder():
    payload = built({"goal": "x" * 66 + " sk-" + noise(30) + " and more"})
    assert payload.title == "x" * 66 + " ..."


def test_secrets_masked_at_different_times_get_different_numbers(handoffs):
    handoffs.checkpoint(scope=SHOP, goal=f"Drop token={noise(16)}")
    capsule = handoffs.create(f"Use token={noise(16)}", scope=SHOP).capsule
    assert capsule.objective == "Use token=[REDACTED:api_key:1]"
    assert capsule.core_content == ["Goal: Drop token=[REDACTED:api_key:2]"]


def test_a_cut_keeps_blockers_and_next_steps():
    payload = built(
        {"goal": "g", "completed": ["c"] * 150, "blockers": ["b"] * 2, "nextSteps": ["n"]}
    )
    assert payload.core_content[-5:] == [
        *("Completed: c", "Blocker: b", "Blocker: b", "Next: n"),
        "Left out: 55 Completed entries, cut to fit",
    ]
    crowded = built({"goal": "g", "blockers": ["b"] * 150, "nextSteps": ["n"]})
    assert "Next: n" in crowded.core_content and len(crowded.core_content) == 100


def test_sizes_at_the_limits_load_back_and_one_byte_more_leaves_no_file(handoffs, tmp_path):
    def export(name, padding, extra=""):
        attached = [{"name": "a", "content": "迁" * 87381 + "a" + extra}]
        attached += [{"name": "b" + "·" * 200_000 + "b" * padding, "content": "`" * 2**18}]
        path = tmp_path / "out" / f"{name}.capsule.md"
        return handoffs.export(None, path, scope=SHOP, verbatim_payloads=attached)

    handoffs.checkpoint(scope=SHOP, goal="g")
    room = 2**20 - Path(export("small", 0).path).stat().st_size
    full = export("full", room)
    assert Path(full.path).stat().st_size == 2**20
    assert handoffs.load(full.path).capsule == full.capsule
    with refused("capsule_too_large"):
        export("over", room + 1)
    with refused("invalid_capsule"):
        export("long", 0, extra="a")
    assert len(list((tmp_path / "out").iterdir())) == 2


def test_a_refusal_leaves_nothing_behind(handoffs, tmp_path):
    handoffs.checkpoint(scope=SHOP, goal="g")
    out = tmp_path / "out"
    with refused("invalid_destination"):
        handoffs.export(None, out / "a.md", scope=SHOP)
    for options in ({"tier": "deep"}, {"tier": "banana"}, {"objective": " "}):
        with refused("invalid_capsule"):
            handoffs.export(None, out / "a.capsule.md", scope=SHOP, **options)
    for options in ({"objective": "\udc80"}, {"integration_plan": [{"title": "t", "action": []}]}):
        with refused("INVALID_ENVELOPE"):
            handoffs.export(None, out / "a.capsule.md", scope=SHOP, **options)
    assert not out.exists()


def fail(*arguments):
    raise OSError(28, "No space left on device")


def test_a_failed_write_leaves_no_file(handoffs, tmp_path, monkeypatch):
    handoffs.checkpoint(scope=SHOP, goal="g")
    monkeypatch.setattr(os, "fsync", fail)
    with refused("invalid_destination"):
        handoffs.create(scope=SHOP, directory=tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_is_never_overwritten(handoffs, tmp_path, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", fail)
    handoffs.checkpoint(scope=SHOP, goal="g")
    path = tmp_path / "out/a.capsule.md"
    handoffs.export(None, path, scope=SHOP)
    with refused("destination_exists"):
        handoffs.export(None, path, scope=SHOP, objective="other")
    assert handoffs.load(path).capsule.objective == "g"
    assert list(path.parent.iterdir()) == [path]


def test_a_read_only_caller_writes_nothing(memory, handoffs, tmp_path):
    handoffs.checkpoint(scope=SHOP, goal="g")
    reader = memory.acting_as(capsa.Authority(profile="read-only"))
    with refused("WRITE_AUTHORIZATION_DENIED"):
        reader.handoffs.create(scope=SHOP)
    assert not (tmp_path / ".capsa").exists()


def test_stored_files_are_listed_newest_first(handoffs, clock, tmp_path):
    handoffs.checkpoint(scope=SHOP, goal="g")
    for objective in ("b", "a", "?"):
        clock.advance(hours=1)
        last = handoffs.create(objective, scope=SHOP)
    assert last.path.endswith("_capsule.capsule.md")
    (tmp_path / ".capsa/capsules/broken.capsule.md").write_text("no")
    assert [file.title for file in handoffs.list_files()] == ["?", "a", "b"]
