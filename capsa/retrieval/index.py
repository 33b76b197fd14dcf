"""The searchable side of a store, as one process holds it."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.retrieval.embedder import Embedder, StillLoading
from capsa.retrieval.fusion import Weights
from capsa.retrieval.query import Query
from capsa.retrieval.ranker import Ranker
from capsa.retrieval.space import VectorSpace, stored_space
from capsa.store.backend import Database, Transaction
from capsa.store.tables import scopes

MAX_RESIDENT_SCOPES = 256


class Index:
    def __init__(self, database: Database, embedder: Embedder) -> None:
        self._database = database
        self._embedder = embedder
        self._lock = threading.RLock()
        self._rankers: OrderedDict[int, Ranker] = OrderedDict()
        self._space: VectorSpace | None = None
        self.weights = Weights()

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """A snapshot in which `ranker` may be called.

        The lock is taken first, so no thread can move a ranker past another's snapshot.
        """
        with self._lock, self._database.read() as tx:
            yield tx

    @contextmanager
    def searching(self, query: Query) -> Iterator[tuple[Transaction, CapsaError | None]]:
        """Encode `query` for the store's model, then read. Also gives why it has no vector."""
        if query.rerank and query.mode != "EXACT":
            query.reranker = self._embedder.reranker
        while True:
            failure = self._encode(query) if query.is_semantic else None
            with self.reading() as tx:
                space = stored_space(tx) if query.is_semantic else self._space
                expected = query.encoded.space if query.encoded else _identity(self._space)
                if _identity(space) == expected:
                    yield tx, failure
                    return
                self._space = space

    def ranker(self, tx: Transaction, scope: Scope) -> Ranker | None:
        """The scope's ranker, current as of `tx`. None for a scope that was never written."""
        row = scopes.find(tx, scope)
        if row is None:
            return None
        # Taken out meanwhile: one that is interrupted while catching up must not be used again.
        ranker = self._rankers.pop(row.id, None)
        known = ranker.catalog.scope if ranker else row
        if ranker is None or known.epoch != row.epoch or known.sequence > row.sequence:
            ranker = Ranker(row)
        ranker.weights = self.weights
        ranker.catch_up(tx, row)
        self._rankers[row.id] = ranker
        if len(self._rankers) > MAX_RESIDENT_SCOPES:
            self._rankers.popitem(last=False)
        return ranker

    def _encode(self, query: Query) -> CapsaError | None:
        query.encoded = None
        space = self._space = self._space or self._embedder.space()
        if space is None:
            return None
        try:
            query.encoded = self._embedder.encode_query(query.text, space)
        except CapsaError as error:
            self._space = self._embedder.space()
            if _identity(self._space) != space.identity:
                return self._encode(query)
            can_go_on = isinstance(error, StillLoading) or (
                error.code == Code.EMBEDDING_UNAVAILABLE and query.mode == "HYBRID"
            )
            if not can_go_on:
                raise
            return error
        return None


def _identity(space: VectorSpace | None) -> tuple[str, str] | None:
    return space.identity if space else None
