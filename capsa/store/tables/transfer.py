"""Queries for import and export."""

from collections.abc import Iterable

from capsa.store.backend import Transaction
from capsa.store.tables import idempotency
from capsa.store.tables.facts import IN_STORED_ORDER


def fact_documents(tx: Transaction, scope_id: int) -> list[int]:
    """The document of every revision in the scope, in insertion order."""
    rows = tx.rows(
        "SELECT d.id FROM documents d CROSS JOIN facts f WHERE f.document_id = d.id "
        "AND d.scope_id = ? ORDER BY d.id",
        (scope_id,),
    )
    return [document_id for (document_id,) in rows]


def documents_of_memories(tx: Transaction, memory_ids: Iterable[str]) -> list[int]:
    rows = tx.rows_in("SELECT document_id FROM facts WHERE memory_id {in_list}", memory_ids)
    return [document_id for (document_id,) in rows]


def retired_with_text(tx: Transaction, scope_id: int, text_keys: Iterable[int]) -> list[int]:
    sql = (
        "SELECT id FROM documents WHERE scope_id = ? AND retired_at IS NOT NULL "
        "AND text_key {in_list}"
    )
    return [document_id for (document_id,) in tx.rows_in(sql, text_keys, scope_id)]


def latest_sources(tx: Transaction, scope_id: int, method: str) -> list[tuple[str, str]]:
    """The source and memory id of each unsuperseded revision that came in this way."""
    return tx.rows(
        f"SELECT source_ref, memory_id FROM facts WHERE {IN_STORED_ORDER} "
        "AND superseded_at IS NULL AND extraction_method = ?",
        (scope_id, method),
    )


def idempotency_keys(tx: Transaction, scope_id: int) -> dict[int, dict[str, str]]:
    """For each document, the keys that wrote it, with their payloads' digests."""
    keys: dict[int, dict[str, str]] = {}
    for document_id, key, payload_digest in tx.rows(
        "SELECT document_id, key, payload_digest FROM idempotency_keys WHERE scope_id = ? "
        "ORDER BY key",
        (scope_id,),
    ):
        keys.setdefault(document_id, {})[key] = payload_digest
    return keys


def restore_keys(tx: Transaction, scope_id: int, keys: Iterable[tuple[str, str, int]]) -> None:
    """Save (key, payload digest, document id) triples. A key in use keeps its first meaning."""
    tx.run_many(
        f"{idempotency.INSERT} ON CONFLICT DO NOTHING",
        ((scope_id, *key) for key in keys),
    )
