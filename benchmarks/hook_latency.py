"""How long a prompt waits for its hook, beside a cold `capsa search` on the same store.

python -m benchmarks.hook_latency [RUNS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from subprocess import PIPE

import capsa
from capsa.clients.launch import program
from capsa.core.locations import cache_directory

PROMPT = "Which port does the billing service listen on?"


def timed(command: list[str], message: str = "") -> float:
    started = time.perf_counter()
    done = subprocess.run(command, input=message, capture_output=True, text=True, check=True)
    assert "8443" in done.stdout, done.stderr
    return time.perf_counter() - started


def measure(home: Path, setup: list[str], runs: int) -> None:
    subprocess.run([*program(), "setup", "claude-code", "--hook", *setup], stdout=PIPE)
    hooks = json.loads((home / ".claude/settings.json").read_bytes())["hooks"]
    hook = ["sh", "-c", hooks["UserPromptSubmit"][0]["hooks"][0]["command"]]

    def prompt(run: int) -> float:
        # A new conversation, so that the answer is not left out as a repeat. Its first event
        # does what a start would have done, and is not timed.
        event = {"hook_event_name": "UserPromptSubmit", "session_id": str(run)}
        subprocess.run(hook, input=json.dumps(event | {"prompt": "Hi"}).encode(), stdout=PIPE)
        return timed(hook, json.dumps(event | {"prompt": PROMPT}))

    pairs = [(prompt(run), timed([*program(), "search", PROMPT])) for run in range(runs)]
    warm, cold = (median(times) for times in zip(*pairs, strict=True))
    where = "shared" if setup else "local"
    print(f"{where}: hook {warm * 1000:.0f} ms, search {cold * 1000:.0f} ms, {warm / cold:.2f}")


def main(runs: int = 21) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        os.environ |= {"CAPSA_CACHE": str(cache_directory()), "HOME": folder}
        os.environ |= {"CAPSA_DB": str(home / "memory.db"), "CLAUDE_CONFIG_DIR": ""}
        os.chdir(home)
        subprocess.run(["git", "init", "-q"], check=True)
        with capsa.open() as memory:
            memory.add("The billing service listens on port 8443")
            memory.add_many(f"Job {n} of the night batch writes table t{n}" for n in range(999))
            token = memory.create_token(projects=memory.default_scope().project_id).token
        serve = [*program(), "serve"]
        local = [*serve, "--bind-git", "--host-id", "claude-code"]
        with subprocess.Popen(local, stdin=PIPE, stdout=PIPE):
            measure(home, [], runs)
        with subprocess.Popen([*serve, "--http", "--port", "0", "--json"], stdout=PIPE) as server:
            try:
                url = json.loads(b"".join(iter(server.stdout.readline, b"}\n")) + b"}")["url"]
                measure(home, ["--url", url, "--token", token], runs)
            finally:
                server.terminate()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
