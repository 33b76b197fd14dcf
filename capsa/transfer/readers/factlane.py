"""A FactLane database: every record, with its id, scope, state and lineage."""

import json
from typing import Any

from capsa.core.errors import bad_file
from capsa.core.scope import IDENTIFIER_KEYS
from capsa.core.text import digest
from capsa.records.facts.model import CANDIDATE, CURRENT, subject_of
from capsa.records.facts.provenance import complete
from capsa.store.sqlite.foreign import Tables
from capsa.transfer.facts import FactRecord
from capsa.transfer.items import Item, Reading, attempt

TABLES = ("adapter_records", "adapter_meta")
# Since version 3.
EVENTS = "lifecycle_events"
_HOLDS = ("CHANGED", "UNAVAILABLE", "INDETERMINATE")
_SAME_NAME = (
    *("memory_id", "revision", "record_id", "parent_record_id", "memory_type", "confidence"),
    *("source_timestamp", "created_at", "last_verified_at", "verified_by", "contradiction_state"),
)


def read_factlane(tables: Tables) -> Reading:
    settings = {row.get("key"): row.get("value") for row in tables["adapter_meta"]}
    version = str(settings.get("contract_version"))
    if version not in ("1", "2", "3"):
        raise bad_file("is a FactLane database of a storage version other than 1, 2 or 3.")
    if version == "3" and EVENTS not in tables:
        raise bad_file(f"lacks FactLane's table {EVENTS}, which says what is held back.")
    rows, events = tables["adapter_records"], tables.get(EVENTS, [])
    by_id = {row.get("record_id"): row for row in rows}
    # Of the loser of a contradiction, only an event says what took its place.
    children = {
        event.get("record_id"): by_id.get(event.get("related_record_id"))
        for event in events
        if event.get("action") == "RESOLVE_SUPERSEDE_CURRENT"
    } | {row.get("parent_record_id"): row for row in rows}
    # The last recheck of a revision counts. FactLane numbers them, since clocks can step back.
    rechecks = [event for event in events if isinstance(event.get("freshness_generation"), int)]
    outcomes = {
        event.get("target_record_id"): event.get("freshness_outcome")
        for event in sorted(rechecks, key=lambda event: event["freshness_generation"])
    }
    reading, held = Reading("FactLane", []), 0
    for number, row in enumerate(rows, 1):
        its_id = row.get("record_id")
        is_held = row.get("lifecycle_state") == CURRENT and outcomes.get(its_id) in _HOLDS
        record = attempt(_record, row, children.get(its_id), is_held)
        reading.items.append(Item(number, record, TABLES[0]))
        held += is_held
    if held:
        reading.notes.append(f"facts that a recheck holds back, and that await review: {held:,}.")
    return reading


def _record(row: dict[str, Any], child: dict[str, Any] | None, is_held: bool) -> FactRecord:
    try:
        fields = {
            **{name: row[name] for name in _SAME_NAME},
            **_standing(row, child, is_held),
            "scope": {key: row[key] or None for key in ("scope", *IDENTIFIER_KEYS)},
            "text": row["fact"],
            "tags": json.loads(row["tags"]),
            "provenance": json.loads(row["source_provenance"]),
            "freshness": json.loads(row["freshness_policy"]),
            "supersedes": next(iter(json.loads(row["supersedes"])), None),
            "contributor": json.loads(row.get("contribution_origin") or "null")
            or {"contributor_class": "LEGACY_UNKNOWN"},
        }
    except (KeyError, TypeError, ValueError, RecursionError):
        raise bad_file("lacks a column, or has one that is not valid JSON.") from None
    record = FactRecord.parse(fields)
    source = complete(None, record.text, record.provenance, record.freshness)
    record.watched_path = source.watched_path
    subject = subject_of(None, record.tags, record.text)
    key = digest({"scope": fields["scope"], "memory_type": record.memory_type, "subject": subject})
    # FactLane keeps only a digest of a stated subject. Facts that shared one still do.
    if (stored_key := row.get("contradiction_key")) not in (None, key):
        record.subject = f"factlane {digest(str(stored_key))[:32]}"
    return record


def _standing(row: dict[str, Any], child: dict[str, Any] | None, is_held: bool) -> dict[str, Any]:
    state = row["lifecycle_state"]
    if state == "STALE" or is_held:
        # Here staleness is worked out, not stored, so the fact waits for a decision instead.
        unverified = {"verified_by": "UNVERIFIED", "last_verified_at": None}
        return {"state": CANDIDATE, **unverified, "is_withdrawn": True}
    is_past = state in ("SUPERSEDED", "HISTORICAL")
    # A revoked record keeps that state when its fact is readmitted.
    if not is_past and not (child and state == "REVOKED"):
        return {"state": state, "is_withdrawn": state not in (CURRENT, CANDIDATE)}
    if is_past:
        state = CANDIDATE if row["verified_by"] == "UNVERIFIED" else CURRENT
    successor = child or row
    next_id = successor["memory_id"]
    return {
        "state": state,
        "superseded_at": successor["created_at"],
        "replaced_by": None if next_id == row["memory_id"] else next_id,
        "is_historical": row["lifecycle_state"] == "HISTORICAL",
    }
