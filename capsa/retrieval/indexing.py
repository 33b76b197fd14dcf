"""Write a document with its terms, labels and vectors, inside the caller's transaction."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from capsa.core.envelope import RecordKind
from capsa.core.text import fold, lookup_key
from capsa.retrieval.analyzer import document_terms
from capsa.retrieval.code import looks_like_code
from capsa.retrieval.embedder import Embedding
from capsa.retrieval.space import stored_space
from capsa.store.backend import Transaction, vector_checksum, vector_ids
from capsa.store.tables import documents, scopes
from capsa.store.tables.documents import KIND_CODES
from capsa.store.tables.scopes import ScopeRow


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


def text_key(text: str) -> int:
    return lookup_key(fold(text))


def add_documents(tx: Transaction, scope: ScopeRow, batch: Sequence[Document]) -> list[int]:
    embeddings = _usable(tx, [document.embedding for document in batch])
    analysed = [document_terms(document.text) for document in batch]
    ids = [
        documents.insert(
            tx,
            scope,
            documents.DocumentRow(
                kind=KIND_CODES[document.kind],
                is_current=int(document.is_current),
                expires_at=document.expires_at,
                retired_at=document.retired_at,
                dated_at=document.dated_at,
                source_key=lookup_key(document.source) if document.source else 0,
                is_code=int(looks_like_code(document.text)),
                term_count=len(its_terms),
                vector_count=len(embedding.vectors) if embedding else 0,
                vector_checksum=vector_checksum(embedding.vectors if embedding else ()),
                text_key=text_key(document.text),
                tokens=embedding.tokens if embedding else None,
                text=document.text,
            ),
        )
        for document, its_terms, embedding in zip(batch, analysed, embeddings, strict=True)
    ]
    labelled = zip(ids, batch, strict=True)
    documents.add_labels(tx, scope.id, ((label, i) for i, d in labelled for label in d.labels))
    _insert_vectors(tx, scope.id, ids, embeddings)
    # Last, because FTS5 writes a new segment whenever another table's statement follows it.
    tx.keywords.insert(scope.id, zip(ids, analysed, strict=True))
    return ids


def rewrite_text(
    tx: Transaction, scope: ScopeRow, document_id: int, text: str, embedding: Embedding | None
) -> None:
    """Change a document's text in place. Every process reloads the scope, so keep it rare."""
    drop_vectors(tx, scope, documents.standings(tx, [document_id]))
    analysed = document_terms(text)
    documents.update(
        tx,
        scope,
        [document_id],
        text=text,
        text_key=text_key(text),
        term_count=len(analysed),
        is_code=int(looks_like_code(text)),
    )
    attach_vectors(tx, scope, [document_id], [embedding])
    tx.keywords.delete([document_id])
    tx.keywords.insert(scope.id, [(document_id, analysed)])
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
    stored, tokens = tx.vectors.read(chain(*held.values())), documents.tokens(tx, held)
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
