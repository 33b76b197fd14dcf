"""Idempotency keys: what a key was first used for, in each scope."""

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
        "idempotency_key: already used for a different request in this scope; use a new key.",
    )
