"""Slips of the hand get a clear refusal, and leave nothing behind."""

import shlex
import subprocess
import sys

import pytest

from capsa.core.locations import locate_store
from capsa.store import store_exists
from tests.support import CAPSA, SHOP, refused

READERS = """search x; list; show abcd; status; brief; recheck; review; export; doctor; project; ui
backup; backup --list; token list; capsule list; capsule search x; capsule stats; handoff list
compact --dry-run; forget --all --yes; approve --all; undo --last; schedule install --dry-run"""


@pytest.mark.parametrize("command", READERS.replace("\n", "; ").split("; "))
def test_a_mistyped_store_is_refused_and_not_created(cli, tmp_path, command):
    before = set(tmp_path.rglob("*"))
    refusal = cli.json("--db", tmp_path / "typo/memory.db", *command.split(), exit_code=1)
    assert refusal["error_code"] == "NOT_FOUND" and "--db" in refusal["message"]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.both_stores
def test_a_named_store_is_started_only_by_a_command_that_stores(cli, db):
    assert cli("--db", db, "list").exit_code == 1
    assert not store_exists(locate_store(db))
    cli.json("--db", db, "token", "create", "--user")
    assert cli.json("--db", db, "list")["results"] == []


def test_a_first_run_and_a_hook_stay_friendly(cli, tmp_path):
    hook = cli("--db", tmp_path / "later.db", "brief", "--hook", "claude-code")
    assert (hook.exit_code, hook.stdout.strip()) == (0, "{}")
    assert not (tmp_path / "later.db").exists()
    assert cli.json("list")["results"] == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("list >&-", 1, "Standard output is closed"),
        ("review <&-", 0, ""),
        ("handoff checkpoint - <&-", 1, ""),
        ("show abcd 2>&-", 1, ""),
        ("compact <&- >&- 2>&-", 0, ""),
    ],
)
def test_a_closed_stream_gives_no_traceback(words, status, said):
    line = f"{shlex.join(CAPSA)} {words}"
    done = subprocess.run(["sh", "-c", line], capture_output=True, text=True)
    assert "Traceback" not in done.stderr + done.stdout and said in done.stderr
    assert done.returncode == status


@pytest.mark.parametrize("scope", ["shop", "", {"scope": "GLOBAL_USER"}])
def test_a_scope_must_be_a_scope(memory, scope):
    fact = memory.add("We use npm", scope=SHOP).record
    calls = [
        lambda: memory.add("We use pnpm", scope=scope),
        lambda: memory.search("npm", scope=scope),
        lambda: memory.find(fact.id, scope=scope),
        lambda: memory.list_facts(scope=scope),
        lambda: memory.brief(scope=scope),
        lambda: memory.status(scope=scope),
        lambda: memory.inbox(scope=scope),
        lambda: memory.compact(scope=scope),
        lambda: memory.capsules.search("npm", scope=scope),
        lambda: memory.handoffs.list_checkpoints(scope=scope),
    ]
    for call in calls:
        with refused("UNKNOWN_SCOPE") as refusal:
            call()
        assert "Scope.project" in refusal.value.message


def test_a_misspelt_keyword_is_named_with_the_right_one(memory):
    calls = {
        "tag: unknown key. Did you mean tags?": lambda: memory.add("x", tag=["a"]),
        "txt: unknown key. Did you mean text?": lambda: memory.add_many([{"txt": "x"}]),
        "zzz: unknown key. Allowed here: ": lambda: memory.add("x", zzz="red"),
    }
    for message, call in calls.items():
        with refused("INVALID_ENVELOPE") as refusal:
            call()
        assert message in refusal.value.message
