"""A project that is switched off takes no write, and an empty one names its likely relative."""

import json

import pytest

import capsa
from tests.server.clients import valid_request
from tests.support import SHOP, git, make_repository, refused, texts

MARK = "zebrafish"
ACME = "https://example.test/acme/shop"
ADVICE = "capsa project link example.test/acme/shop"
STORING = {"fact": MARK, "scope": "PROJECT", "project_id": "shop"}


def writes(memory, tmp_path):
    """Stores a little, and returns every kind of write that could follow."""
    fact = memory.add("We use npm", scope=SHOP).record.id
    candidate = memory.add("We use yarn", scope=SHOP, candidate=True).record.id
    (notes := tmp_path / "home/notes.md").write_text(f"- Feed the {MARK}")
    return [
        lambda: memory.add(MARK, scope=SHOP),
        lambda: memory.add(MARK, scope=capsa.Scope.workflow("shop", "release")),
        lambda: memory.add(MARK, scope=capsa.Scope.agent("codex", project="shop")),
        lambda: memory.add_many([MARK], scope=SHOP),
        lambda: memory.replace(fact, MARK),
        lambda: memory.retire(fact, reason=MARK),
        lambda: memory.approve(candidate),
        lambda: memory.edit_candidate(candidate, MARK),
        lambda: memory.import_files(notes, scope=SHOP),
        lambda: memory.capsules.spore("gotcha", MARK, scope=SHOP),
        lambda: memory.handoffs.checkpoint(goal=MARK, scope=SHOP),
    ]


@pytest.mark.both_stores
def test_every_write_is_refused_until_the_project_is_on_again(memory, db, encoder, tmp_path):
    attempts = writes(memory, tmp_path)
    with capsa.open(db, model=encoder) as other:
        other.switch_project("shop", on=False)
    before = memory.projects()
    for attempt in attempts:
        with refused("PROJECT_OFF"):
            attempt()
    answer = memory.call("memory_store", valid_request("memory_store", **STORING))
    assert answer["error_code"] == "PROJECT_OFF"
    assert memory.projects() == before and before.switched_off == ["shop"]
    assert not any(MARK.encode() in p.read_bytes() for p in tmp_path.iterdir() if p.is_file())
    assert texts(memory.search("npm", scope=SHOP)) == ["We use npm"]
    assert memory.add("Mine", scope=capsa.Scope.project("shop-2")).status == "OK"
    memory.switch_project("shop", on=True)
    assert memory.add(MARK, scope=SHOP).status == "OK"


@pytest.mark.both_stores
def test_upkeep_and_forgetting_go_on(memory):
    memory.replace(memory.add("We use npm", scope=SHOP).record.id, "We use pnpm")
    memory.capsules.spore("gotcha", "Installs are slow", scope=SHOP)
    memory.switch_project("shop", on=False)
    assert memory.compact(older_than="0d").compacted == 1
    memory.reindex(history=True)
    assert memory.search("npm", scope=SHOP, history=True).status == "OK"
    assert memory.doctor(repair=True).faults == []
    assert memory.forget(scope=SHOP).status == "OK"
    assert not memory.projects().projects.get("shop")
    with refused("PROJECT_OFF"):
        memory.add(MARK, scope=SHOP)


def test_a_restore_leaves_the_switch_as_it_is(memory):
    backup = memory.backup().path
    memory.switch_project("shop", on=False)
    memory.restore(backup)
    with refused("PROJECT_OFF"):
        memory.add(MARK, scope=SHOP)


def test_a_bulk_decision_passes_over_it(memory):
    for scope in (SHOP, capsa.Scope.project("zoo")):
        memory.add("We use npm", scope=scope, candidate=True)
    memory.switch_project("shop", on=False)
    report = memory.approve_all(all_scopes=True)
    assert report.decided == 1 and "switched off" in report.left[0].reason


def test_an_import_that_includes_it_stores_nothing(memory, encoder, tmp_path):
    for scope in (capsa.Scope.project("api"), SHOP):
        memory.add("We use npm", scope=scope)
    memory.export(tmp_path / "all.jsonl")
    with capsa.open(tmp_path / "other.db", model=encoder) as other:
        other.switch_project("shop", on=False)
        with refused("PROJECT_OFF"):
            other.import_files(tmp_path / "all.jsonl")
        assert other.projects().projects == {}


def test_only_the_owner_switches(memory):
    for rights in ({"profile": "repo-verifier"}, {"project_id": "shop"}):
        with refused("WRITE_AUTHORIZATION_DENIED"):
            memory.acting_as(capsa.Authority(**rights)).switch_project("shop", on=True)


def test_the_command_switches_the_repository_whatever_its_origin_becomes(
    cli, repository, tmp_path, monkeypatch
):
    assert "switched off" in cli("project", "off").stdout
    git(repository, "remote", "add", "origin", ACME)
    assert cli.json("add", MARK, exit_code=1)["error_code"] == "PROJECT_OFF"
    assert cli.json("project", "on")["switched_off"] == []
    monkeypatch.chdir(tmp_path)
    assert cli.json("project", "off", exit_code=1)["error_code"] == "UNKNOWN_PROJECT_ID"
    assert cli.json("project", "off", "shop")["switched_off"] == ["shop"]


@pytest.fixture
def acme(tmp_path, db, encoder):
    folder = make_repository(tmp_path / "acme", ACME)
    with capsa.open(db, model=encoder, root=folder) as memory:
        memory.add("We use npm")
    return folder


def advised(memory):
    """Whether search, a search with the user's scope, the brief and the tool name the project."""
    project = memory.default_scope().project_id
    request = valid_request("memory_search", scope="PROJECT", project_id=project)
    brief = memory.brief()
    answers = [
        memory.search("npm").notes,
        memory.search("npm", with_user=True).notes,
        "" if brief.is_empty else brief.text,
        memory.call("memory_search", request),
    ]
    (verdict,) = {ADVICE in json.dumps(answer) for answer in answers}
    return verdict


@pytest.mark.parametrize("kind", ["fork", "renamed fork", "submodule"])
def test_an_empty_relative_names_the_project_until_it_is_linked(acme, db, encoder, tmp_path, kind):
    origin = "https://example.test/ana/" + ("shop" if kind == "fork" else "other")
    folder = make_repository(acme / "lib" if kind == "submodule" else tmp_path / "fork", origin)
    if kind == "submodule":
        git(acme, "submodule", "--quiet", "add", origin, "lib")
    elif kind == "renamed fork":
        git(folder, "remote", "add", "upstream", ACME)
    with capsa.open(db, model=encoder, root=folder) as memory:
        memory.add("I like npm", scope=capsa.Scope.user())
        own = memory.default_scope().project_id
        assert advised(memory)
        assert not advised(memory.acting_as(capsa.Authority(granted={"project_id": (own,)})))
        memory.link_project("example.test/acme/shop")
        assert not advised(memory)


def test_a_stranger_or_an_unreviewed_project_is_not_named(acme, db, encoder, tmp_path):
    folder = make_repository(acme / "nested", "https://example.test/acme/blog")
    with capsa.open(db, model=encoder, root=folder) as memory:
        memory.add("Hello", scope=capsa.Scope.project("made-up/blog"), candidate=True)
        assert memory.search("npm").notes == [] and memory.brief().is_empty
