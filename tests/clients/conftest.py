import shlex
import sys
from types import SimpleNamespace

import pytest

from capsa.clients import install, launch
from capsa.clients.handshake import Handshake
from tests.support import ROOT


@pytest.fixture(autouse=True)
def home(isolated, tmp_path, monkeypatch):
    """A home whose name needs quoting everywhere, with the store and the command inside it."""
    folder = tmp_path / "Ana María #1"
    script = folder / "bin" / "capsa"
    script.parent.mkdir(parents=True)
    python = shlex.join(["env", f"PYTHONPATH={ROOT}", sys.executable])
    script.write_text(f'#!/bin/sh\nexec {python} -m capsa "$@"\n')
    script.chmod(0o755)
    monkeypatch.setattr(launch, "sysconfig", SimpleNamespace(get_path=lambda name: script.parent))
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("CAPSA_DB", str(folder / "Ana's memory.db"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    return folder


@pytest.fixture
def setup(cli, monkeypatch):
    """Runs `capsa setup` without starting a server, for tests of the files that it writes."""
    answer = Handshake(tools=["memory_search"], project_id=None)
    monkeypatch.setattr(install, "shake_hands", lambda *arguments: answer)
    return lambda *words, exit_code=0: cli.json("setup", *words, "--no-model", exit_code=exit_code)
