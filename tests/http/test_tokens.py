import pytest

import capsa
from tests.admin.support import on_disk
from tests.support import SHOP, refused


def test_the_commands_make_list_and_revoke(cli, memory, db):
    made = cli.json("token", "create", "--project", "shop", "--write-profile", "repo-verifier")
    assert memory.authenticate(made["token"]).write_profile == "repo-verifier"
    assert made["token"].removeprefix("capsa_").encode() not in on_disk(db)
    (listed,) = cli.json("token", "list")["tokens"]
    assert listed == {key: made[key] for key in made.keys() - {"token", "status", "notes"}}
    assert made["id"] in cli("token", "list").stdout

    assert "is revoked" in cli("token", "revoke", made["id"]).stdout
    with refused("UNAUTHENTICATED"):
        memory.authenticate(made["token"])
    first = cli.json("token", "list")["tokens"]
    assert cli.json("token", "revoke", made["id"])["tokens"] == first
    assert first[0]["state"] == "revoked"


def test_standard_output_holds_only_the_token_which_is_read_only_by_default(cli, memory):
    result = cli("token", "create", "--project", "shopp")
    assert memory.authenticate(result.stdout).write_profile == "read-only"
    assert "Project shopp holds nothing yet" in result.stderr


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "opens only what it names"),
        (["--project", "my shop"], "projects.0"),
        (["--project", ""], "projects.0"),
        (["--user", "--write-profile", "admin"], "owner-current"),
        (["--user", "--name", "a/b"], "name: cannot hold a slash"),
        (["--user", "--expires-in", "soon"], "30d"),
        (["--user", "--expires-in", "0s"], "1 second"),
        (["--user", "--expires-in", "9999999w"], "100 years"),
    ],
)
def test_a_bad_request_makes_no_token(cli, repository, words, named):
    assert named in cli.json("token", "create", *words, exit_code=1)["message"]
    assert cli.json("token", "list")["tokens"] == []


def test_a_token_is_revoked_by_itself_or_by_a_name_that_only_it_has(memory):
    old, new = (memory.create_token(user=True, name="ci") for _ in range(2))
    with refused("INVALID_ENVELOPE"):
        memory.revoke_token("ci")
    with refused("NOT_FOUND"):
        memory.revoke_token("")
    assert memory.revoke_token(old.token).tokens[0].id == old.id
    assert memory.authenticate(new.token).id == new.id
    assert memory.revoke_token("ci").tokens[0].id == new.id


def test_a_token_expires(db, clock):
    with capsa.open(db, clock=clock) as memory:
        made = memory.create_token(user=True, expires_in="1h")
        clock.advance(minutes=59)
        assert memory.authenticate(made.token).state == "active"
        clock.advance(minutes=1)
        with refused("UNAUTHENTICATED"):
            memory.authenticate(made.token)
        assert memory.tokens().tokens[0].state == "expired"


def test_no_holder_of_a_token_manages_tokens(memory):
    made = memory.create_token(
        projects=["a", "b"],
        agents=["c", "d"],
        user=True,
        cross_project=True,
        write_profile="owner-current",
    )
    holder = memory.acting_as(made.authority)
    acts = (
        holder.tokens,
        lambda: holder.create_token(projects="shop"),
        lambda: holder.revoke_token(made.id),
    )
    for act in acts:
        with refused("WRITE_AUTHORIZATION_DENIED"):
            act()


def test_an_export_holds_no_token(cli, memory):
    made = memory.create_token(projects=SHOP.project_id)
    exported = cli("export").stdout
    assert "release branch" in exported and made.id not in exported
