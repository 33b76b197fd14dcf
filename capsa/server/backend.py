"""The store behind a server. It opens late, so that a handshake imports none of the engine."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import capsa
from capsa.core.authority import Authority
from capsa.core.errors import CapsaError, Code
from capsa.server import hooks
from capsa.server.binding import Caller

logger = logging.getLogger(__name__)

# Long enough to load a cached model. A load that outlasts it is a download, and nobody waits.
LOAD_TIMEOUT_SECONDS = 6.0
# Importing and loading hold the interpreter's lock, so they let the handshake go first.
_HANDSHAKE_SECONDS = 1.0
# Two threads that import the same packages in different orders can be handed half of one.
_importing = threading.Lock()


@dataclass(frozen=True)
class ServerSettings:
    db: str | None = None
    tokenizer_path: Path | None = None
    # The `detail` of a search or a store that does not choose one.
    detail: str = "full"
    compact_every: timedelta | None = None


class Backend:
    """One open store and one loaded model, for any number of callers and threads."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._resources = ExitStack()
        self._memory: capsa.Memory | None = None
        self._is_closed = False
        self._vectors_wanted = threading.Event()
        # Why the store could not be opened, while it cannot.
        self.failure: CapsaError | None = None

    @property
    def is_in_file(self) -> bool:
        """False while the store is not open, too."""
        return bool(self._memory and isinstance(self._memory.location, Path))

    def start(self) -> None:
        threading.Thread(target=self._backfill_vectors, name="capsa-vectors", daemon=True).start()

    def tools(self, about_launch: str, authority: Authority) -> list[dict[str, Any]]:
        with _importing:
            from capsa.server.schemas import listing
        return listing(about_launch, authority)

    def call(self, caller: Caller, tool: str, arguments: object) -> dict[str, Any]:
        with _importing:
            from capsa.contract.tools import blocked
        try:
            memory = self.open()
        except CapsaError as error:
            return blocked(error, caller.authority, arguments)
        acting = memory.acting_as(caller.authority, worktree=lambda: caller.tree)
        answer = acting.call(tool, arguments, defaults={"detail": self._settings.detail})
        if "SEMANTIC_PARTIAL" in (answer.get("degradation"), *answer.get("degradations", ())):
            self._vectors_wanted.set()
        return answer

    def hook(self, caller: Caller, request: object) -> dict[str, Any]:
        return hooks.answer(self.open(), caller, request)

    def open(self) -> "capsa.Memory":
        """The store, with its owner's authority. After a failure, the next use tries again."""
        with self._lock:
            if self._memory is None:
                try:
                    self._memory, self.failure = self._open(), None
                except CapsaError as error:
                    if self.failure is None:
                        logger.error("%s [%s]", error.message, error.code)
                    self.failure = error
                    raise
            return self._memory

    def close(self) -> None:
        self._is_closed = True
        self._vectors_wanted.set()
        with self._lock:
            self._resources.close()

    def end_process(self) -> NoReturn:
        """With status 1 if the store could not be opened, else 0."""
        self.close()
        logging.shutdown()
        # An ordinary exit would wait for a download's threads, or unload the model under a loader.
        os._exit(1 if self.failure else 0)

    def _open(self) -> "capsa.Memory":
        with _importing:
            # `Memory` would import these at their first use, on whichever threads get there.
            import_module("capsa.contract.tools")
            import_module("capsa.recall.brief")
            import_module("capsa.recall.recall")
            from capsa import open
        path = self._settings.tokenizer_path
        counter: dict[str, Any] = {"count_tokens": _token_counter(path)} if path else {}
        memory = open(self._settings.db, load_timeout=LOAD_TIMEOUT_SECONDS, **counter)
        self._resources.enter_context(memory)
        if self._settings.compact_every:
            self._resources.enter_context(memory.compacting_every(self._settings.compact_every))
        return memory

    def _backfill_vectors(self) -> None:
        """Load the model and encode what lacks vectors: once, then when a search finds a gap."""
        self._vectors_wanted.wait(_HANDSHAKE_SECONDS)
        reported = None
        while not self._is_closed:
            self._vectors_wanted.clear()
            try:
                self.open().load_model(backfill=True)
            except CapsaError as error:
                if not (self._is_closed or self.failure or error.message == reported):
                    logger.warning(reported := error.message)
            self._vectors_wanted.wait()


def _token_counter(path: Path) -> Callable[[str], int]:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing narrower.
        raise CapsaError(
            Code.SCHEMA_MISMATCH,
            "--tokenizer-path does not name a tokenizer.json file. Correct it or leave it out.",
        ) from error
    # A file may ask for either, and both would falsify a count.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))
