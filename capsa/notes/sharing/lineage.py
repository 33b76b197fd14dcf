"""Find a store's own records by the keys that shared files know them by."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from capsa.notes.sharing.records import capsule_key, fact_key, text_key_of
from capsa.records.capsules.lifecycle import LIVE
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    SHARED,
    WITHDRAWN,
    is_current,
    is_withdrawn,
    paths_of,
)
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, facts
from capsa.store.tables.capsules import CapsuleRow
from capsa.store.tables.facts import FactRow

# The source of the events that a sync adds to a capsule.
BY_SYNC = "capsa sync"


def key_of(row: FactRow) -> str:
    return fact_key(row.text, paths_of(row))


def is_copy(row: FactRow) -> bool:
    """Whether it follows a shared file. An agent can name any method, but no origin."""
    return row.extraction_method == SHARED and row.origin is not None


def is_live(row: FactRow) -> bool:
    return row.superseded_at is None and row.state in (CURRENT, CANDIDATE)


def by_key(tx: Transaction, scope_id: int, keys: Iterable[str]) -> dict[str, list[FactRow]]:
    """The last revision of each fact that has one of these keys, replaced or not."""
    found = defaultdict(list)
    for row in facts.last_with_text(tx, scope_id, set(map(text_key_of, keys))):
        found[key_of(row)].append(row)
    return found


def successor(tx: Transaction, row: FactRow) -> FactRow:
    """The last of the facts that took its place one after another, or else itself."""
    seen = set()
    while (later := row.replaced_by) and later not in seen:
        seen.add(later)
        row = next(iter(facts.revisions(tx, later, limit=1)), row)
    return row


def predecessors(tx: Transaction, row: FactRow) -> Iterator[FactRow]:
    """The last revision of each fact that it took the place of, the latest first."""
    seen, history = {None, row.memory_id}, facts.revisions(tx, row.memory_id)
    while earlier := next((r.supersedes for r in history if r.supersedes not in seen), None):
        seen.add(earlier)
        history = facts.revisions(tx, earlier)
        yield from history[:1]


def changed_here(tx: Transaction, twins: list[FactRow]) -> FactRow | None:
    """What the owner made of a shared fact that they no longer hold, if the files do not know."""
    if any(map(is_current, twins)):
        return None
    for row in reversed(twins):
        last = successor(tx, row)
        if last.source_hash == WITHDRAWN or is_live(row) or is_withdrawn(row):
            continue
        if is_live(last):
            if not is_copy(last) or last.origin == row.origin:
                return last
        elif last.replaced_by or not json.loads(last.decision or "{}").get("by_sync"):
            return last
    return None


def capsule_keys(tx: Transaction, row: CapsuleRow) -> list[str]:
    """Its key, then those that it had before each narrowing."""
    keys = [capsule_key(row)]
    for event in reversed(capsules.latest_events(tx, row.scope_id, row.id, "narrowing")):
        row = row._replace(**json.loads(event.detail or "{}").get("before", {}))
        keys.append(capsule_key(row))
    return keys


def was_withdrawn_here(tx: Transaction, row: CapsuleRow) -> bool:
    """Whether the owner took it out of use, and no sync did."""
    events = capsules.latest_events(tx, row.scope_id, row.id, "deprecation", 1)
    return row.status not in LIVE and not any(event.source == BY_SYNC for event in events)
