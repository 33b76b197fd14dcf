"""Start workers, and use their stores from here."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from huggingface_hub.constants import HF_HOME

from benchmarks.speed.workspace import ROOT, Unavailable, Workspace
from capsa.retrieval.encoder.models import GRANITE

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MEM0_TELEMETRY": "False",
    "ORT_DISABLE_TELEMETRY": "1",
}
# Settings of the user's own installations, which could point a peer at real data or a service.
_FOREIGN_SETTINGS = ("MCP_", "MEM0_", "OPENAI_", "OPENROUTER_", "LANCE")


def install(space: Workspace, system: str, python: str) -> None:
    """Give a peer an environment of its own, unless it has one."""
    folder = space.folder / "envs" / system
    if system == "capsa" or (folder / ".installed").exists():
        return
    print(f"Installing {system}", flush=True)
    requirements = ROOT / "benchmarks" / f"requirements-{system}.txt"
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin" / "python"]
    try:
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        subprocess.run([*pip, "install", "--quiet", "-r", requirements], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unavailable("not installed") from error
    (folder / ".installed").touch()


class Worker:
    def __init__(self, space: Workspace, system: str, *, may_download: bool = False) -> None:
        self._log = space.path("logs", f"{system}.log")
        python, environment = sys.executable, os.environ | _NO_TELEMETRY
        if system != "capsa":
            folder = space.folder / "envs" / system
            if not (folder / ".installed").exists():
                raise Unavailable("not installed")
            python, environment = folder / "bin" / "python", _peer_environment(space, may_download)
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [python, "-m", "benchmarks.speed.worker", system],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=ROOT,
                env=environment,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # Its stores are closed by now, and some libraries take seconds to unload.
        self.process.kill()
        self.process.communicate()

    def call(self, method: str, **arguments: Any) -> Any:
        with suppress(BrokenPipeError):
            print(json.dumps([method, arguments], default=str), file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline() or '{"error": "exited"}')
        if "error" in answer:
            print(f"{method} failed; see {self._log}", file=sys.stderr)
            raise Unavailable(f"failed ({answer['error']})")
        return answer["value"]

    def open(self, folder: Path, **options: Any) -> "OpenStore":
        folder.mkdir(parents=True, exist_ok=True)
        self.call("open", store=folder, **options)
        return OpenStore(self, folder)


class OpenStore:
    def __init__(self, worker: Worker, folder: Path) -> None:
        self.worker = worker
        self._folder = folder

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(Unavailable):
            self.call("close")

    def call(self, method: str, **arguments: Any) -> Any:
        return self.worker.call(method, store=self._folder, **arguments)

    def turn(self, method: str, **arguments: Any) -> Any:
        """A call after which the worker has left the CPU to the next system."""
        value = self.call(method, **arguments)
        self.worker.call("settle")
        return value

    def search(self, queries: list[str]) -> list[float]:
        return self.turn("search", queries=queries)

    def add(self, texts: list[str]) -> list[float]:
        return self.turn("add", texts=texts)

    def check(self, count: int, text: str) -> None:
        """No figure counts unless every text was stored, and `text` can be found."""
        if (held := self.call("count")) != count:
            raise Unavailable(f"stored {held:,} of {count:,}")
        if not self.turn("finds", text=text):
            raise Unavailable("did not find a stored text")


def dtype_file(space: Workspace) -> Path:
    return space.path("dtype.txt")


def _peer_environment(space: Workspace, may_download: bool) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(_FOREIGN_SETTINGS)}
    chosen = dtype_file(space)
    return {
        **inherited,
        **_NO_TELEMETRY,
        # Peers write settings and caches under the home folder.
        "HOME": str(space.path("home", ".keep").parent),
        "HF_HOME": HF_HOME,
        # No start should wait for the hub to say that a cached model is current.
        "HF_HUB_OFFLINE": "0" if may_download else "1",
        # Otherwise LanceDB logs a deprecation warning with every search.
        "LANCEDB_LOG": "error",
        "BENCH_MODEL": GRANITE.name,
        "BENCH_REVISION": GRANITE.revision,
        "BENCH_DTYPE": chosen.read_text() if chosen.exists() else "float32",
    }
