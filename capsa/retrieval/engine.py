"""A store's embedder and index, made on first use: importing numpy is a third of a command."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from capsa.core import forks
from capsa.core.progress import Progress
from capsa.store.backend import Database

if TYPE_CHECKING:
    from capsa.retrieval.embedder import Embedder
    from capsa.retrieval.encoder.base import Encoder
    from capsa.retrieval.index import Index


class _Parts(NamedTuple):
    embedder: "Embedder"
    ranking: "Index"


class Engine(forks.Aware):
    def __init__(
        self, database: Database, model: "str | Encoder | None", progress: Progress
    ) -> None:
        super().__init__()
        self._database, self._progress = database, progress
        self._lock = threading.Lock()
        # A model's folder is named from the directory that is current now.
        self._parts = self._start(model) if model else None

    def after_fork(self) -> None:
        """The model is kept. Another thread may have been halfway through changing the index."""
        self._lock = threading.Lock()
        if parts := self._parts:
            self._parts = parts._replace(
                ranking=type(parts.ranking)(self._database, parts.embedder)
            )

    @property
    def embedder(self) -> "Embedder":
        return self._started().embedder

    @property
    def index(self) -> "Index":
        return self._started().ranking

    @property
    def calls(self) -> int:
        """How often the model has run."""
        return self._parts.embedder.calls if self._parts else 0

    def _started(self) -> _Parts:
        with self._lock:
            self._parts = self._parts or self._start(None)
            return self._parts

    def _start(self, model: "str | Encoder | None") -> _Parts:
        from capsa.retrieval.embedder import Embedder
        from capsa.retrieval.index import Index

        embedder = Embedder(self._database, model, self._progress)
        return _Parts(embedder, Index(self._database, embedder))
