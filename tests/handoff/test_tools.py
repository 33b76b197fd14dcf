import json
import os

import pytest

import capsa
from tests.support import SHOP, refused


@pytest.fixture
def root(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.fixture
def agent(db, encoder, root):
    def call(action, profile="delegated-candidate", **request):
        authority = capsa.Authority(profile=profile, project_id="shop")
        with capsa.open(db, model=encoder, authority=authority, root=root) as memory:
            return memory.call("handoff", {"scope": "PROJECT", "action": action, **request})

    return call


def test_work_goes_from_one_agent_to_another(agent, memory):
    decisions = ["Use tags", {"decision": "Sign them", "rationale": "audit"}]
    saved = agent("checkpoint", goal="Ship", decisions=decisions, pending='["Tag"]')
    checkpoint_id = saved["results"][0]["checkpointId"]
    created = agent("create", objective="Finish the release")
    assert created["path"].startswith(".capsa/capsules/")

    listed = agent("list", "read-only")
    assert [found["checkpointId"] for found in listed["results"]] == [checkpoint_id]
    assert [file["path"] for file in listed["capsule_files"]] == [created["path"]]
    assert agent("show", "read-only", checkpoint_id=checkpoint_id)["results"] == saved["results"]
    loaded = agent("load", "read-only", path=created["path"])
    assert "- Pending: Tag" in loaded["briefing"] and not loaded["budget"]["truncated"]

    assert agent("propose", path=created["path"])["status"] == "OK"
    facts = memory.list_facts(scope=SHOP).results
    assert [fact.lifecycle_state for fact in facts] == ["CANDIDATE"] * 2
    assert facts[0].source_provenance.source_ref == created["path"]


def test_a_long_briefing_is_cut_and_says_so(agent):
    agent("checkpoint", goal="Ship", constraints=["word " * 500, "Be brief"])
    path = agent("create")["path"]
    assert agent("load", path=path, max_bytes=1000)["budget"]["truncated"]
    loaded = agent("load", path=path, max_tokens=200)
    assert (loaded["budget"]["truncated"], loaded["budget"]["dropped"]) == (True, 1)
    assert "Be brief" in loaded["briefing"] and loaded["briefing"].endswith("ends >>>")


def test_a_read_only_profile_writes_nothing(agent, root):
    agent("checkpoint", goal="Ship")
    for action in ("checkpoint", "create", "propose"):
        assert agent(action, "read-only")["error_code"] == "WRITE_AUTHORIZATION_DENIED"
    assert list(root.iterdir()) == []


def test_callers_stay_inside_the_project(agent, root, written):
    outside = written.parent
    (root / "link").symlink_to(outside)
    (root / ".capsa").symlink_to(outside)
    (root / "in.capsule.md").symlink_to(written)
    before = sorted(outside.rglob("*.capsule.md"))
    for path in ("../x.capsule.md", "link/x.capsule.md", ".git/x.capsule.md", str(written), "\0"):
        assert agent("create", path=path)["error_code"] == "invalid_destination"
    assert agent("create")["error_code"] == "invalid_destination"
    for path in (str(written), "../work.capsule.md", "link/work.capsule.md", "in.capsule.md"):
        assert agent("load", path=path)["error_code"] == "invalid_destination"
        assert agent("propose", path=path)["error_code"] == "invalid_destination"
    assert agent("list", directory=".")["capsule_files"] == []
    assert agent("load", scope="GLOBAL_USER", path="a")["error_code"] == "invalid_destination"
    assert sorted(outside.rglob("*.capsule.md")) == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_not_opened(agent, root):
    os.mkfifo(root / "a.capsule.md")
    assert agent("load", path="a.capsule.md")["error_code"] == "INVALID_FILE"


def test_a_key_of_another_action_is_refused_not_ignored(agent):
    answer = agent("list", goal="Ship")
    assert answer["message"] == "goal: not used by the action list."


@pytest.mark.parametrize("profile", ["delegated-candidate", "owner-current"])
def test_files_are_written_only_in_the_handoffs_folder(agent, root, profile):
    rules, folder = root / ".claude/rules", root / ".capsa/capsules"
    rules.mkdir(parents=True)
    folder.mkdir(parents=True)
    (folder / "link").symlink_to(rules)
    (folder / "dangling.capsule.md").symlink_to(rules / "x.capsule.md")
    agent("checkpoint", goal="Ship")
    inside = [
        ".capsa/capsules/" + name for name in ("../../.claude/rules", "link", ".claude/rules")
    ]
    places = [".claude/rules", str(rules), ".", ".capsa", ".capsa/capsules2", *inside]
    for place in places:
        for request in ({"directory": place}, {"path": f"{place}/x.capsule.md"}):
            assert agent("create", profile, **request)["error_code"] == "invalid_destination"
    for path in ("dangling.capsule.md", str(rules / "x.capsule.md")):
        answer = agent("create", profile, directory=".capsa/capsules", path=path)
        assert answer["error_code"] == "invalid_destination"
    assert [path for path in root.rglob("*") if path.is_file()] == []
    named = agent("create", profile, directory=".capsa/capsules/login", path="a.capsule.md")
    assert named["path"] == ".capsa/capsules/login/a.capsule.md"


def test_the_folder_itself_may_not_lead_elsewhere(agent, root):
    (root / ".claude/rules").mkdir(parents=True)
    (root / ".capsa").mkdir()
    (root / ".capsa/capsules").symlink_to(root / ".claude/rules")
    agent("checkpoint", goal="Ship")
    assert agent("create")["error_code"] == "invalid_destination"


def test_the_library_confines_an_agent_too(memory, tmp_path):
    handoffs = memory.acting_as(capsa.Authority(profile="delegated-candidate")).handoffs
    handoffs.checkpoint(scope=SHOP, goal="Ship")
    with refused("invalid_destination"):
        handoffs.export(None, ".claude/rules/x.capsule.md", scope=SHOP)
    assert not (tmp_path / ".claude").exists()
    assert handoffs.create(scope=SHOP).path == handoffs.list_files()[0].path


@pytest.mark.parametrize("action", ["show", "list"])
def test_a_long_checkpoint_keeps_within_the_budget(agent, action):
    saved = agent("checkpoint", goal="word " * 20_000, decisions=["Use tags"] * 500)
    request = {"checkpoint_id": saved["results"][0]["checkpointId"]} if action == "show" else {}
    for budget, most in (({"max_bytes": 2000}, 2000), ({}, 50_000)):
        answer = agent(action, **request, **budget)
        text = json.dumps(answer["results"], ensure_ascii=False, separators=(",", ":"))
        assert 1000 < len(text.encode()) <= most
        assert answer["budget"]["truncated"] and answer["notes"]
