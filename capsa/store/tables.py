"""What can be asked of any table that is keyed by scope."""

from capsa.store.database import Transaction, value

# For a question about a scope's facts that no index answers. Going by their documents reads the
# table in its stored order, where `scope_id = ?` would jump about in the order of their subjects.
IN_STORED_ORDER = "document_id IN (SELECT id FROM documents WHERE scope_id = ?)"


def count(tx: Transaction, table: str, scope_id: int) -> int:
    return int(value(tx, f"SELECT count(*) FROM {table} WHERE scope_id = ?", (scope_id,)))
