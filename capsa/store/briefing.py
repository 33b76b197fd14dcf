"""Queries for the brief. Neither reads all the facts of a scope."""

from capsa.store.database import Transaction


def newest_unexpired(tx: Transaction, scope_id: int, label: str, now: int, limit: int) -> list[int]:
    rows = tx.rows(
        "SELECT d.id FROM labels l CROSS JOIN documents d WHERE d.id = l.document_id "
        "AND l.scope_id = ? AND l.label = ? AND d.is_current = 1 "
        "AND (d.expires_at IS NULL OR d.expires_at >= ?) ORDER BY l.document_id DESC LIMIT ?",
        (scope_id, label, now, limit),
    )
    return [document_id for (document_id,) in rows]


def best_active_capsules(tx: Transaction, scope_id: int, limit: int) -> list[int]:
    rows = tx.rows(
        "SELECT document_id FROM capsules WHERE scope_id = ? AND status = 'active' "
        "ORDER BY utility_score DESC, evidence_confidence DESC, document_id DESC LIMIT ?",
        (scope_id, limit),
    )
    return [document_id for (document_id,) in rows]
