"""What is latest follows the store's own order, when the clock steps back."""

import os

import pytest

import capsa
from tests.support import SHOP, texts


@pytest.mark.both_stores
@pytest.mark.parametrize("second_scope", [SHOP, capsa.Scope.project("api")])
def test_undo_takes_back_the_decision_that_was_made_last(memory, clock, second_scope):
    first = memory.add("First", scope=SHOP, candidate=True).record.id
    memory.add_many(["Second", "Third"], scope=second_scope, candidate=True)
    clock.advance(minutes=5)
    memory.approve(first)
    clock.advance(seconds=-30)
    memory.approve_all(scope=second_scope)
    assert memory.undo_all(last=True, all_scopes=True).decided == 2
    assert texts(memory.list_facts(scope=SHOP, states=["VALIDATED_CURRENT"])) == ["First"]


@pytest.mark.both_stores
def test_the_inbox_is_in_the_order_of_arrival(memory, clock):
    for text in ("First", "Second"):
        memory.add(text, scope=SHOP, candidate=True)
        clock.advance(seconds=-30)
    assert [item.text for item in memory.inbox(scope=SHOP).items] == ["First", "Second"]


def test_the_page_s_timeline_has_the_replacement_first(memory, clock):
    old = memory.add("We use npm", scope=SHOP).record.id
    clock.advance(seconds=-30)
    memory.replace(old, "We use pnpm")
    timeline = memory.timeline(old)
    assert [revision.text for revision in timeline] == ["We use pnpm", "We use npm"]


def test_a_revocation_holds(memory, clock):
    token = memory.create_token(projects=["shop"])
    memory.revoke_token(token.id)
    clock.advance(seconds=-30)
    with pytest.raises(capsa.CapsaError):
        memory.authenticate(token.token)


def test_backups_are_listed_in_the_order_in_which_they_were_made(memory, tmp_path):
    made = [memory.backup().path, memory.backup(tmp_path / "away.db").path, memory.backup().path]
    for steps, path in enumerate(made):
        os.utime(path, (0, 1_800_000_000 - 30 * steps))
    assert [backup.path for backup in memory.backups().backups] == made
