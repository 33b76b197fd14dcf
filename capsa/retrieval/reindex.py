"""Fill in missing vectors, and switch a store to another model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from capsa.core.progress import Progress, batched, no_progress
from capsa.core.text import lookup_key
from capsa.retrieval.embedder import Embedder, Embedding
from capsa.retrieval.encoder.base import Encoder
from capsa.retrieval.indexing import attach_vectors
from capsa.retrieval.space import VectorSpace, start_space, stored_space
from capsa.store.backend import MAX_LIST, Database, Transaction
from capsa.store.tables import documents, scopes, staging
from capsa.store.tables.staging import StagedRow

# Each batch commits by itself, which is all that resuming needs.
BATCH = 256


def switch_model(
    database: Database, embedder: Embedder, model: str | Encoder, progress: Progress
) -> int | None:
    """Make `model` the store's. Returns how many records it encoded, or None if it already was.

    The new vectors are kept aside and put in use in one step, so the old model serves until then.
    """
    encoder = embedder.load(model)
    space = embedder.new_space(encoder)
    with database.read() as tx:
        previous, pending = stored_space(tx), documents.uncompacted(tx)
    is_new = previous is None or previous.identity != space.identity
    # Another model's embedder, whose failures are not those of the one that serves.
    on_trial, encoded = Embedder(database, encoder, no_progress), 0
    for done, batch in enumerate(batched(pending if is_new else (), BATCH)):
        progress("Encoding", done * BATCH, len(pending))
        encoded += _stage(database, on_trial, space, batch)
    with database.write() as tx:
        if is_new:
            _put_in_use(tx, space)
        staging.clear(tx)
    progress("Encoding", len(pending), len(pending))
    embedder.adopt(encoder)
    return encoded if is_new else None


def fill_vectors(
    database: Database,
    embedder: Embedder,
    *,
    history: bool = False,
    scope_id: int | None = None,
    limit: int = documents.NEVER,
    progress: Progress = no_progress,
) -> int:
    """Encode records that have no vectors; compacted ones too with `history`. Returns how many."""
    with database.read() as tx:
        pending = documents.without_vectors(tx, historical=False, scope_id=scope_id, limit=limit)
        if history:
            pending += documents.without_vectors(tx, historical=True, scope_id=scope_id)
    filled = 0
    for batch in batched(pending, BATCH):
        progress("Encoding", filled, len(pending))
        with database.read() as tx:
            texts = documents.texts(tx, batch)
        embeddings = dict(zip(texts, embedder.embed(list(texts.values())), strict=True))
        with database.write() as tx:
            filled += _attach(tx, {i: embeddings[i] for i in _unchanged(tx, texts)}, history)
    if pending:
        progress("Encoding", len(pending), len(pending))
    return filled


def _stage(database: Database, embedder: Embedder, space: VectorSpace, ids: list[int]) -> int:
    with database.read() as tx:
        texts = documents.texts(tx, set(ids) - set(_staged(tx, space, ids)))
    if not texts:
        return 0
    embeddings = dict(zip(texts, embedder.embed(list(texts.values()), space), strict=True))
    with database.write() as tx:
        rows = [
            StagedRow(i, scope_id, _digest(space, texts[i]), b"".join(item.vectors), item.tokens)
            for i, scope_id, *_ in documents.standings(tx, _unchanged(tx, texts))
            if (item := embeddings[i])
        ]
        staging.save(tx, rows)
    return len(rows)


def _put_in_use(tx: Transaction, space: VectorSpace) -> None:
    """Records that were written meanwhile are left for `fill_vectors`."""
    start_space(tx, space)
    documents.forget_vector_counts(tx)
    for batch in batched(documents.uncompacted(tx), MAX_LIST):
        _attach(tx, _staged(tx, space, batch), history=False)
    scopes.start_epoch(tx)


def _staged(tx: Transaction, space: VectorSpace, ids: Iterable[int]) -> dict[int, Embedding]:
    rows, size = staging.of_documents(tx, ids), len(space.centre)
    texts = documents.texts(tx, (row.document_id for row in rows))
    return {
        i: Embedding(
            space.identity, [joined[at : at + size] for at in range(0, len(joined), size)], tokens
        )
        for i, _, digest, joined, tokens in rows
        if i in texts and digest == _digest(space, texts[i])
    }


def _digest(space: VectorSpace, text: str) -> int:
    return lookup_key(f"{space.identity} {text}")


def _unchanged(tx: Transaction, texts: Mapping[int, str]) -> list[int]:
    """Others may have rewritten or erased these documents while they were being encoded."""
    return [i for i, text in documents.texts(tx, texts).items() if text == texts[i]]


def _attach(tx: Transaction, embeddings: Mapping[int, Embedding], history: bool) -> int:
    by_scope = defaultdict(list)
    for row in documents.standings(tx, embeddings):
        if not row.vector_count and (history or not row.is_historical):
            by_scope[row.scope_id].append(row.id)
    return sum(
        attach_vectors(
            tx,
            scopes.advance(tx, scopes.by_id(tx, scope_id), upkeep=True),
            ids,
            [embeddings[i] for i in ids],
        )
        for scope_id, ids in by_scope.items()
    )
