"""Write documents with their terms, labels and vectors, and keep those indexes complete."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from capsa.core.envelope import RecordKind
from capsa.core.errors import CapsaError
from capsa.core.progress import Progress, batched, no_progress
from capsa.core.text import letters_of, lookup_key
from capsa.retrieval.encoder.embedder import Embedder, Embedding
from capsa.retrieval.encoder.models import Encoder
from capsa.retrieval.encoder.space import VectorSpace, start_space, stored_space
from capsa.retrieval.text.forms import index_entry
from capsa.retrieval.text.languages import looks_like_code
from capsa.store.backend import (
    MAX_LIST,
    Database,
    Transaction,
    vector_checksum,
    vector_ids,
)
from capsa.store.tables import documents, scopes, staging
from capsa.store.tables.documents import KIND_CODES
from capsa.store.tables.scopes import ScopeRow
from capsa.store.tables.staging import StagedRow

# Each batch of missing vectors commits by itself, which is all that resuming needs.
BATCH = 256
# Merging rewrites the whole index, so it follows only work that is a fair share of the store.
_FEWEST_WRITTEN, _LEAST_SHARE = 1000, 0.1


class Document(NamedTuple):
    kind: RecordKind
    text: str
    is_current: bool
    # The time that date filters and periods in queries are compared with.
    dated_at: int
    expires_at: int | None = None
    # Set for a record that is written already out of use, and so can be compacted.
    retired_at: int | None = None
    # Records written one after another from the same source lend each other relevance.
    source: str | None = None
    labels: Sequence[str] = ()
    # None leaves the vectors to be filled in later.
    embedding: Embedding | None = None


# One write asks for it several times.
@lru_cache(maxsize=2048)
def text_key(text: str) -> int:
    return lookup_key(letters_of(text))


def add_documents(tx: Transaction, scope: ScopeRow, batch: Sequence[Document]) -> list[int]:
    embeddings = _usable(tx, [document.embedding for document in batch])
    entries = [index_entry(document.text) for document in batch]
    rows = [
        documents.DocumentRow(
            kind=KIND_CODES[document.kind],
            is_current=int(document.is_current),
            expires_at=document.expires_at,
            retired_at=document.retired_at,
            dated_at=document.dated_at,
            source_key=lookup_key(document.source) if document.source else 0,
            is_code=int(looks_like_code(document.text)),
            term_count=entry.length,
            vector_count=len(embedding.vectors) if embedding else 0,
            vector_checksum=vector_checksum(embedding.vectors if embedding else ()),
            text_key=text_key(document.text),
            tokens=embedding.tokens if embedding else None,
            text=document.text,
        )
        for document, entry, embedding in zip(batch, entries, embeddings, strict=True)
    ]
    ids = documents.insert(tx, scope, rows)
    labelled = zip(ids, batch, strict=True)
    documents.add_labels(tx, scope.id, ((label, i) for i, d in labelled for label in d.labels))
    _insert_vectors(tx, scope.id, ids, embeddings)
    # Last, because FTS5 writes a new segment whenever another table's statement follows it.
    tx.keywords.insert(scope.id, zip(ids, (entry.terms for entry in entries), strict=True))
    return ids


def rewrite_text(
    tx: Transaction, scope: ScopeRow, document_id: int, text: str, embedding: Embedding | None
) -> None:
    """Change a document's text in place. Every process reloads the scope, so keep it rare."""
    drop_vectors(tx, scope, documents.standings(tx, [document_id]))
    staging.delete(tx, [document_id])
    entry = index_entry(text)
    documents.update(
        tx,
        scope,
        [document_id],
        text=text,
        text_key=text_key(text),
        term_count=entry.length,
        is_code=int(looks_like_code(text)),
    )
    attach_vectors(tx, scope, [document_id], [embedding])
    tx.keywords.delete([document_id])
    tx.keywords.insert(scope.id, [(document_id, entry.terms)])
    scopes.start_epoch(tx, scope.id)


def stored_embeddings(tx: Transaction, ids: Sequence[int]) -> dict[int, Embedding]:
    """Of those documents that have vectors, so that a new revision of a text needs no model."""
    held = {
        standing.id: vector_ids(standing.id, standing.vector_count)
        for standing in documents.standings(tx, ids)
        if standing.vector_count
    }
    if not held or (space := stored_space(tx)) is None:
        return {}
    stored, tokens = tx.vectors.read(itertools.chain(*held.values())), documents.tokens(tx, held)
    return {
        document_id: Embedding(
            space.identity, [stored[i] for i in its_ids if i in stored], tokens[document_id]
        )
        for document_id, its_ids in held.items()
    }


def attach_vectors(
    tx: Transaction, scope: ScopeRow, ids: Sequence[int], embeddings: Sequence[Embedding | None]
) -> int:
    """Give vectors to documents that have none. Returns how many got them."""
    embeddings = _usable(tx, embeddings)
    _insert_vectors(tx, scope.id, ids, embeddings)
    for document_id, embedding in zip(ids, embeddings, strict=True):
        if embedding:
            documents.update(
                tx,
                scope,
                [document_id],
                vector_count=len(embedding.vectors),
                vector_checksum=vector_checksum(embedding.vectors),
                tokens=embedding.tokens,
            )
    return sum(embedding is not None for embedding in embeddings)


def drop_vectors(tx: Transaction, scope: ScopeRow, standings: Sequence[documents.Standing]) -> None:
    held = [standing for standing in standings if standing.vector_count]
    if held:
        tx.vectors.delete(i for s in held for i in vector_ids(s.id, s.vector_count))
        ids = (standing.id for standing in held)
        documents.update(tx, scope, ids, vector_count=0, vector_checksum=0, tokens=None)


def _usable(tx: Transaction, embeddings: Sequence[Embedding | None]) -> list[Embedding | None]:
    """Leave out vectors made before another process switched the store's model."""
    space = stored_space(tx)
    identity = space.identity if space else None
    return [item if item and item.space == identity else None for item in embeddings]


def _insert_vectors(
    tx: Transaction, scope_id: int, ids: Sequence[int], embeddings: Sequence[Embedding | None]
) -> None:
    entries = [
        entry
        for document_id, item in zip(ids, embeddings, strict=True)
        if item
        for entry in zip(vector_ids(document_id, len(item.vectors)), item.vectors, strict=True)
    ]
    if entries:
        tx.vectors.insert(scope_id, entries)


def switch_model(
    database: Database, embedder: Embedder, model: str | Encoder, progress: Progress
) -> int | None:
    """Make `model` the store's. Returns how many records it encoded, or None if it already was.

    The new vectors are kept aside and put in use in one step, so the old model serves until then.
    """
    encoder = embedder.load(model)
    space = embedder.new_space(encoder)
    with database.read() as tx:
        is_new = not _is_in_use(tx, space)
        wanted = documents.uncompacted(tx) if is_new else []
        pending = sorted(set(wanted).difference(staging.documents_in(tx, _key(space))))
    # Another model's embedder, whose failures are not those of the one that serves.
    on_trial, encoded = Embedder(database, encoder, no_progress), 0
    for done, batch in enumerate(batched(pending, BATCH)):
        progress("Encoding", done * BATCH, len(pending))
        encoded += _stage(database, on_trial, space, batch)
    if is_new:
        _put_in_use(database, space)
    embedder.adopt(encoder)
    _clear_staged(database)
    progress("Encoding", len(pending), len(pending))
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
        texts = documents.texts(tx, ids)
    if not texts:
        return 0
    embeddings = dict(zip(texts, embedder.embed(list(texts.values()), space), strict=True))
    key = _key(space)
    with database.write() as tx:
        rows = []
        for i, scope_id, *_ in documents.standings(tx, _unchanged(tx, texts)):
            _, vectors, tokens = embeddings[i]
            count, checksum = len(vectors), vector_checksum(vectors)
            rows.append(StagedRow(i, scope_id, key, count, checksum, tokens, b"".join(vectors)))
        staging.save(tx, rows)
    return len(rows)


def _put_in_use(database: Database, space: VectorSpace) -> None:
    """Records that were written meanwhile are left for `fill_vectors`."""
    with database.write() as tx:
        # Another process may have made the same switch, and begun to clear what was staged.
        if not _is_in_use(tx, space):
            start_space(tx, space)
            staging.put_in_use(tx, _key(space), len(space.centre))
            scopes.start_epoch(tx)


def _clear_staged(database: Database) -> None:
    with database.read() as tx:
        staged = staging.documents_in(tx)
    for batch in batched(staged, MAX_LIST):
        with database.write() as tx:
            staging.delete(tx, batch)


def _is_in_use(tx: Transaction, space: VectorSpace) -> bool:
    stored = stored_space(tx)
    return stored is not None and stored.identity == space.identity


def _key(space: VectorSpace) -> int:
    return lookup_key(repr(space.identity))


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


def tidy_after_bulk_write(database: Database, written: int) -> None:
    """SQLite's keyword index has gained many segments, and PostgreSQL's statistics are outdated.

    The records have committed, so a failure here is not theirs to report.
    """
    if written < _FEWEST_WRITTEN:
        return
    with suppress(CapsaError):
        with database.read() as tx:
            is_worthwhile = written >= _LEAST_SHARE * documents.last_id(tx)
        if is_worthwhile:
            _merge(database)
            database.release_free_pages()


def _merge(database: Database) -> None:
    """In steps that let other writers pass."""
    for step in itertools.count():
        with database.write() as tx:
            if not tx.keywords.merge_some(is_first=step == 0):
                return
