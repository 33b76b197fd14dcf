"""Idempotency keys: what a key was first used for, in each scope."""

from collections.abc import Iterable

from capsa.core.errors import CapsaError, Code
from capsa.store.backend import Transaction, insertion

INSERT = insertion("idempotency_keys", ("scope_id", "key", "payload_digest", "document_id"))


def replayed(tx: Transaction, scope_id: int, key: str | None, payload_digest: str) -> int | None:
    """The document that this same request wrote before, if any."""
    if key is None:
        return None
    rows = tx.rows(
        "SELECT payload_digest, document_id FROM idempotency_keys WHERE scope_id = ? AND key = ?",
        (scope_id, key),
    )
    if rows and rows[0][0] != payload_digest:
        raise conflict()
    return int(rows[0][1]) if rows else None


def remember(
    tx: Transaction, scope_id: int, key: str | None, payload_digest: str, document_id: int
) -> None:
    if key is not None:
        tx.rows(INSERT, (scope_id, key, payload_digest, document_id))


def conflict() -> CapsaError:
    return CapsaError(
        Code.IDEMPOTENCY_CONFLICT,
        "already used for a different request in this scope; use a new key.",
        field="idempotency_key",
    )


def by_document(tx: Transaction, scope_id: int) -> dict[int, dict[str, str]]:
    """For each document, the keys that wrote it, with their payloads' digests."""
    keys: dict[int, dict[str, str]] = {}
    for document_id, key, payload_digest in tx.rows(
        "SELECT document_id, key, payload_digest FROM idempotency_keys WHERE scope_id = ? "
        "ORDER BY key",
        (scope_id,),
    ):
        keys.setdefault(document_id, {})[key] = payload_digest
    return keys


def restore(tx: Transaction, scope_id: int, keys: Iterable[tuple[str, str, int]]) -> None:
    """Save (key, payload digest, document id) triples. A key in use keeps its first meaning."""
    tx.run_many(f"{INSERT} ON CONFLICT DO NOTHING", ((scope_id, *key) for key in keys))
