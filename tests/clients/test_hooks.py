"""Each client's hook input, replayed through the commands that `capsa setup --hook` wrote."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import jsonschema
import pytest

import capsa
from capsa.clients.events import Event
from capsa.clients.hook import LocalServer
from tests.clients.test_setup import CONFIGS, HOOKS, servers, write
from tests.http.serving import serving
from tests.server.clients import LAUNCHER, Pipes, eventually
from tests.support import make_repository

RULE = "Never push to main"
PATH_RULE = "Migrations are never edited after a release"
PROMPT = "Invoices are rounded half to even"
ERROR = "ModuleNotFoundError: No module named yaml"
FILE = "db/migrations/0002.sql"
PATCH = f"*** Begin Patch\n*** Add File: {FILE}\n+select 1\n*** End Patch"
TRACE = f"Traceback (most recent call last):\n  import yaml\n{ERROR}\n"


def tool(event, name, arguments, **rest):
    return {"hook_event_name": event, "tool_name": name, "tool_input": arguments, **rest}


def moments(client, root):
    """What each client sends at each moment that it offers, after its docs and source."""
    file, run = str(root / FILE), {"command": "pytest"}
    common = {
        "start": {"hook_event_name": "SessionStart", "source": "startup"},
        "compaction": {"hook_event_name": "SessionStart", "source": "compact"},
        "prompt": {"hook_event_name": "UserPromptSubmit", "prompt": PROMPT},
    }
    return {
        "claude-code": common
        | {
            "file": tool("PreToolUse", "Write", {"file_path": file, "content": "x"}),
            "error": tool("PostToolUseFailure", "Bash", run, error=f"Exit code 1\n{TRACE}"),
        },
        "codex": common
        | {
            "file": tool("PostToolUse", "apply_patch", {"command": PATCH}, tool_response="Done"),
            "error": tool("PostToolUse", "Bash", run, tool_response=TRACE),
        },
        "gemini": common
        | {
            "compaction": {"hook_event_name": "PreCompress", "trigger": "manual"},
            "prompt": {"hook_event_name": "BeforeAgent", "prompt": PROMPT},
            "file": tool("AfterTool", "write_file", {"file_path": FILE}, tool_response={}),
            "error": tool(
                *("AfterTool", "run_shell_command", run),
                tool_response={"llmContent": f"Output: {TRACE}\nExit Code: 1"},
            ),
        },
        "cursor": {
            "start": {"hook_event_name": "sessionStart", "composer_mode": "agent"},
            "compaction": {"hook_event_name": "preCompact", "trigger": "auto"},
            "file": tool("postToolUse", "Write", {"file_path": file}, tool_output="{}"),
            "error": tool(
                "postToolUse",
                "Shell",
                run,
                tool_output=json.dumps({"exitCode": 1, "output": TRACE}),
            ),
        },
        "vscode": common
        | {
            "start": {"hook_event_name": "SessionStart", "source": "new"},
            "compaction": {"hook_event_name": "PreCompact", "trigger": "auto"},
            "file": tool("PostToolUse", "create_file", {"filePath": file}, tool_response="Done"),
            "error": tool(
                *("PostToolUse", "run_in_terminal", run),
                tool_response=f"{TRACE}\nCommand exited with code 1",
            ),
        },
    }[client]


# The events after which each client takes added context. After any other, only `{}` is right.
TAKES_CONTEXT = {
    "claude-code": ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUseFailure"],
    "codex": ["SessionStart", "UserPromptSubmit", "PostToolUse"],
    "cursor": ["sessionStart", "postToolUse"],
    "gemini": ["SessionStart", "BeforeAgent", "AfterTool"],
    "vscode": ["SessionStart", "UserPromptSubmit", "PostToolUse"],
}


def output_schema(client, event):
    """The client's schema, less every field that would decide, stop or show something."""

    def only(**properties):
        return {"type": "object", "properties": properties, "additionalProperties": False}

    text = {"type": "string", "minLength": 1, "maxLength": 10_000}
    if event not in TAKES_CONTEXT[client]:
        return only()
    if client == "cursor":
        return only(additional_context=text)
    specific = only(hookEventName={"const": event}, additionalContext=text)
    return only(hookSpecificOutput=specific | {"required": ["hookEventName", "additionalContext"]})


class Conversation:
    """Stands in for a client: finds the hook for an event in its settings, and runs it."""

    def __init__(self, home, client, root):
        self.home, self.client, self.root, self.id = home, client, root, str(uuid.uuid4())
        self.moments = moments(client, root)

    def command(self, event):
        hooks = json.loads((self.home / HOOKS[self.client]).read_bytes())["hooks"]
        (item,) = hooks[event["hook_event_name"]]
        assert re.search(item.get("matcher", ""), event.get("tool_name", event.get("trigger", "")))
        return item.get("hooks", [item])[0]["command"]

    def run(self, event, message, **variables):
        return subprocess.run(
            ["sh", "-c", self.command(event).removesuffix(" || true")],
            input=message,
            cwd=self.home if self.client == "cursor" else self.root,
            env={name: os.environ[name] for name in ("PATH", "HOME", "CAPSA_CACHE")} | variables,
            capture_output=True,
            check=True,
        )

    def message(self, event):
        common = {"session_id": self.id, "cwd": str(self.root)}
        if self.client == "cursor":
            common = {"conversation_id": self.id, "workspace_roots": [str(self.root)], "cwd": ""}
        return json.dumps(common | event).encode()

    def __call__(self, moment, **changed):
        event = self.moments[moment] | changed
        done = self.run(event, self.message(event))
        self.errors, output = done.stderr.decode(), json.loads(done.stdout)
        jsonschema.validate(output, output_schema(self.client, event["hook_event_name"]))
        specific = output.get("hookSpecificOutput", {})
        return output.get("additional_context") or specific.get("additionalContext", "")


def learn(memory, **scope):
    memory.add(PATH_RULE, paths=["db/migrations/**"], **scope)
    memory.add(PROMPT, **scope)
    memory.add(f"{ERROR} means the venv is off", **scope)


@pytest.fixture
def store(home, repository, encoder):
    with capsa.open(model=encoder) as memory:
        memory.add(RULE, memory_type="WORKFLOW_RULE")
        yield memory


def sockets(arguments, folder):
    own = LocalServer(arguments, folder).new_socket()
    return list(own.parent.glob(own.name.replace(f"-{os.getpid()}.", "-*.")))


@contextmanager
def started(home, client, folder):
    """The server that the client's settings name, with the quick model."""
    arguments = servers(home, client)["capsa"]["args"]
    arguments = [word.replace("${workspaceFolder}", str(folder)) for word in arguments]
    with (
        (home / "log").open("a") as log,
        subprocess.Popen(
            [*LAUNCHER, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=folder,
            env=os.environ | {"TEST_SWITCHES": str(home)},
        ) as process,
    ):
        Pipes(process).greet()
        eventually((home / "began").exists)
        process.sockets = lambda: sockets(arguments, folder)
        yield process


def converse(talk, learn_more):
    assert RULE in talk("start")
    learn_more()
    expected = {"prompt": PROMPT, "file": PATH_RULE, "error": "the venv is off"}
    for moment in expected.keys() & talk.moments.keys():
        assert expected[moment] in talk(moment), talk.errors
        assert talk(moment) == talk.errors == ""
    if "prompt" in talk.moments:
        assert talk("prompt", prompt=RULE) == talk("prompt", prompt="thanks, zebrafish") == ""
    again = talk("compaction") + talk("file")
    assert (again.count(RULE), again.count(PATH_RULE)) == (1, 1)


@pytest.mark.parametrize("client", HOOKS)
def test_a_conversation_with_a_local_server(home, repository, store, setup, client):
    setup(client, "--hook")
    talk = Conversation(home, client, repository)
    with started(home, client, repository) as server:
        converse(talk, lambda: learn(store))
        (path,) = server.sockets()
        assert path.parent.stat().st_mode & 0o777 == 0o700
    assert (server.returncode, server.sockets()) == (0, [])
    for file in [*home.rglob("*"), *path.parent.glob("*.json")]:
        if file.is_file() and not file.name.endswith(("-shm", ".db")):
            assert b"zebrafish" not in file.read_bytes()


@pytest.mark.parametrize("client", HOOKS)
def test_a_conversation_with_a_shared_server(
    home, repository, memory, db, setup, monkeypatch, client
):
    shop = capsa.Scope.project("shop")
    memory.add(RULE, scope=shop)
    memory.link_project("shop")
    token = memory.create_token(projects=["other", "shop"]).token
    with serving(db, monkeypatch) as site:
        report = setup(client, "--url", site.url, "--token", token, "--hook")
        assert "send prompts" in report["notes"][-1]
        assert token not in (home / HOOKS[client]).read_text() or client == "gemini"
        talk = Conversation(home, client, repository)
        converse(talk, lambda: learn(memory, scope=shop))
    late = Conversation(home, client, repository)
    assert late("start") == "" and "refused" in late.errors


def test_a_token_s_hook_sees_only_what_the_token_opens(memory, db, monkeypatch):
    for scope in (capsa.Scope.project("shop"), capsa.Scope.project("bank"), capsa.Scope.user()):
        memory.add(f"A secret of the {scope.project_id or 'user'}", scope=scope)
    with serving(db, monkeypatch) as site:

        def seen(**grants):
            token = memory.create_token(**grants).token
            body = {"brief": "start", "text": "A secret of the bank", "project_id": "bank"}
            return re.findall(r"secret of the (\w+)", site.send("POST", "/hook", token, body).text)

        assert seen(projects="shop") == ["shop"]
        assert seen(projects=["shop", "third"]) == []
        assert seen(projects=["shop", "third"], user=True) == ["user"]
        assert site.send("POST", "/hook", None, {"brief": "start"}).status == 401
        token = memory.create_token(user=True).token
        for body in ("{", "[]", {"text": 3}, {"prompt": "x"}):
            assert site.send("POST", "/hook", token, body).status == 400


def test_the_brief_of_a_cold_start_is_not_repeated_by_the_server(home, repository, store, setup):
    setup("claude-code", "--hook")
    talk, other = (Conversation(home, "claude-code", repository) for _ in range(2))
    assert RULE in talk("start")
    learn(store)
    # With no server, a path's rules still come, but no model is loaded for a prompt.
    assert PATH_RULE in talk("file") and talk("prompt") == ""
    with started(home, "claude-code", repository) as server:
        assert talk("prompt", prompt=RULE) == talk("file") == ""
        assert PATH_RULE in talk("file", agent_id="helper")
        assert RULE in other("prompt", prompt=RULE)
        with ThreadPoolExecutor(3) as pool:
            assert sum(PATH_RULE in text for text in pool.map(other, ["file"] * 3)) == 1
        assert RULE in talk("start", source="resume") and talk("file") == ""
        assert (talk("start", source="clear") + talk("file")).count(PATH_RULE) == 1
        event = talk.moments["prompt"]
        imports = talk.run(event, talk.message(event), PYTHONPROFILEIMPORTTIME="1").stderr.decode()
        assert "json" in imports and not re.search(r"\| +(typer|pydantic|apsw|numpy)\b", imports)
        server.kill()
    assert talk("prompt") == "" and server.sockets() == []


def test_a_hook_keeps_to_its_repository_and_its_binding(home, repository, store, setup):
    store.add("Banks close at five", scope=capsa.Scope.project("bank"))
    setup("claude-code", "--hook")
    elsewhere = Conversation(home, "claude-code", make_repository(home / "other"))
    with started(home, "claude-code", repository):
        assert RULE not in elsewhere("start") + elsewhere("prompt", prompt=RULE)
        path = home / CONFIGS["claude-code"]
        write(path, path.read_text().replace('"--bind-git"', '"--project-id=bank"'))
        talk = Conversation(home, "claude-code", repository)
        said = talk("start") + talk("prompt", prompt=RULE)
        assert "Banks close" in said and RULE not in said


def test_hooks_leave_out_the_notes_that_the_client_loads(home, repository, store, setup):
    write(repository / "CLAUDE.md", "- Always run the linter on 0002.sql\n")
    store.sync(approve=True)
    for client, is_given in (("claude-code", False), ("gemini", True)):
        setup(client, "--hook")
        for moment in ("start", "file"):
            assert ("linter" in Conversation(home, client, repository)(moment)) == is_given


def test_vs_code_gets_one_brief_though_it_runs_claude_s_hooks_too(home, repository, store, setup):
    talks = [Conversation(home, client, repository) for client in ("vscode", "claude-code")]
    for talk in talks:
        setup(talk.client, "--hook")
        talk.id = talks[0].id
    assert [RULE in talk("start", source="new") for talk in talks] == [True, False]


def test_nothing_that_is_wrong_reaches_the_client(home, repository, setup):
    setup("codex", "--hook")
    talk, db = Conversation(home, "codex", repository), Path(os.environ["CAPSA_DB"])
    assert talk("start") == talk("file") == talk.errors == "" and not db.exists()
    db.write_text("not a database")
    assert talk("start") == "" and "not a Capsa store" in talk.errors
    for message in (b"", b"\xff{", b"[]", b"[" * 100_000, b'{"hook_event_name": 3}'):
        assert talk.run(talk.moments["start"], message).stdout == b"{}\n"
    assert talk("prompt", prompt={"a": 1}, session_id=[], tool_input=3) == ""
    (home / CONFIGS["codex"]).unlink()
    assert talk("start") == ""
    (home / "bin/capsa").unlink()
    command = ["sh", "-c", talk.command(talk.moments["start"])]
    assert subprocess.run(command, input=b"", capture_output=True, check=True).stdout == b""


def test_a_broken_model_or_a_project_that_is_off_stops_nothing(home, repository, store, setup):
    learn(store)
    store.switch_project(on=False)
    setup("codex", "--hook")
    (home / "broken").touch()
    talk = Conversation(home, "codex", repository)
    with started(home, "codex", repository):
        assert talk("prompt", prompt="thanks \ud800\0" * 100_000) == talk.errors == ""
        assert PATH_RULE in talk("file")


def test_a_server_that_does_not_answer_is_given_up_on(home, repository, setup):
    setup("codex", "--hook")
    path = LocalServer(servers(home, "codex")["capsa"]["args"], repository).new_socket()
    server = socket.create_server(str(path), family=socket.AF_UNIX)
    with server, ThreadPoolExecutor() as pool:
        said = pool.submit(Conversation(home, "codex", repository), "prompt")
        with server.accept()[0] as connection:
            connection.sendall(b"\n")
            assert said.result() == ""
    path.unlink()


def test_a_suspended_client_s_server_holds_up_no_other(home, repository, store, setup):
    learn(store)
    setup("codex", "--hook")

    def said(moment):
        return Conversation(home, "codex", repository)(moment)

    @contextmanager
    def suspended(server):
        server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            server.send_signal(signal.SIGCONT)

    with started(home, "codex", repository) as first:
        with suspended(first):
            assert RULE in said("start")
        with started(home, "codex", repository) as second:
            for server in (first, second):
                with suspended(server):
                    assert PROMPT in said("prompt")
    assert "hook" not in (home / "log").read_text()


def test_the_command_explains_itself_without_the_status_that_blocks():
    done = subprocess.run([sys.executable, "-m", "capsa", "hook"], capture_output=True, text=True)
    assert done.returncode == 1 and "capsa setup --hook" in done.stderr


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"tool_response": "3 passed, 0 failed"}, ""),
        ({"tool_response": f"Process exited with code 0\n{ERROR}"}, ""),
        ({"tool_response": "Exit code: 2\nno rule to make it"}, "no rule to make it"),
        (
            {"tool_response": "ok\n\x1b[31merror[E0432]\x1b[0m: no import"},
            "error[E0432]: no import",
        ),
        ({"tool_response": {"llmContent": f"Output: {ERROR}"}}, ""),
        ({"tool_output": json.dumps({"exitCode": 0, "stdout": ERROR})}, ""),
        ({"tool_name": "read_file", "tool_response": ERROR}, ""),
        ({"tool_name": "replace", "tool_response": {"error": {"message": "No match"}}}, "No match"),
        ({"error": "Interrupted", "is_interrupt": True}, ""),
    ],
)
def test_only_a_failure_s_output_is_asked_about(fields, text):
    assert Event(json.dumps({"tool_name": "Bash"} | fields).encode()).text == text


def test_paths_are_given_from_the_root_and_only_inside_it(repository):
    (repository.parent / "link").symlink_to(repository)
    patch = "*** Update File: a b.py\r\n*** Move to: ../c.py\r\n*** Delete File: ../../out.py"
    arguments = {"command": patch, "replacements": [{"filePath": f"{repository.parent}/link/d"}]}
    event = Event(json.dumps({"cwd": f"{repository}/src", "tool_input": arguments}).encode())
    assert event.paths(repository) == ["d", "src/a b.py", "c.py"]
