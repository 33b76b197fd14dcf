"""Capsules as the shared search returns them."""

from collections.abc import Sequence

from capsa.context import Context
from capsa.core.scope import Scope
from capsa.records.capsules import relations
from capsa.records.capsules.records import CapsuleHit, to_hit
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, documents


def load(
    context: Context, tx: Transaction, scope: Scope, ids: Sequence[int]
) -> dict[int, CapsuleHit]:
    compacted = {item.id for item in documents.standings(tx, ids) if item.is_historical}
    hits = {}
    for row in capsules.by_documents(tx, ids):
        hit = hits[row.document_id] = to_hit(row, scope, row.document_id in compacted)
        hit.clashes = relations.clashes(row.id, capsules.links_of(tx, row.scope_id, row.id))
    return hits
