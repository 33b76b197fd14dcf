"""A FactLane database: every record, with its id, scope, state and lineage."""

import json
from typing import Any

from capsa.core.scope import IDENTIFIER_KEYS
from capsa.core.text import digest
from capsa.facts.grounds import complete_grounds
from capsa.facts.records import CANDIDATE, CURRENT, subject_of
from capsa.store.foreign import Tables
from capsa.transfer.fact_records import FactRecord
from capsa.transfer.items import Item, Reading, attempt, invalid

TABLES = ("adapter_records", "adapter_meta")
_SAME_NAME = (
    *("memory_id", "revision", "record_id", "parent_record_id", "memory_type", "confidence"),
    *("source_timestamp", "created_at", "last_verified_at", "verified_by", "contradiction_state"),
)


def read_factlane(tables: Tables) -> Reading:
    settings = {row.get("key"): row.get("value") for row in tables["adapter_meta"]}
    if str(settings.get("contract_version")) not in ("1", "2"):
        raise invalid("is a FactLane database of a contract version other than 1 or 2.")
    rows = tables["adapter_records"]
    children = {row.get("parent_record_id"): row for row in rows}
    items = [
        Item(number, attempt(_record, row, children.get(row.get("record_id"))), TABLES[0])
        for number, row in enumerate(rows, 1)
    ]
    return Reading("FactLane", items)


def _record(row: dict[str, Any], child: dict[str, Any] | None) -> FactRecord:
    try:
        fields = {
            **{name: row[name] for name in _SAME_NAME},
            **_standing(row, child),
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
        raise invalid("lacks a column, or has one that is not valid JSON.") from None
    record = FactRecord.parse(fields)
    grounds = complete_grounds(None, record.text, record.provenance, record.freshness)
    record.watched_path = grounds.watched_path
    subject = subject_of(None, record.tags, record.text)
    key = digest({"scope": fields["scope"], "memory_type": record.memory_type, "subject": subject})
    # FactLane keeps only a digest of a stated subject. Facts that shared one still do.
    if (stored_key := row.get("contradiction_key")) not in (None, key):
        record.subject = f"factlane {digest(str(stored_key))[:32]}"
    return record


def _standing(row: dict[str, Any], child: dict[str, Any] | None) -> dict[str, Any]:
    state = row["lifecycle_state"]
    if state == "STALE":
        # Here staleness is worked out, not stored, so the fact waits for a decision instead.
        return {"state": CANDIDATE, "verified_by": "UNVERIFIED", "last_verified_at": None}
    if state not in ("SUPERSEDED", "HISTORICAL"):
        return {"state": state}
    successor = child or row
    return {
        "state": CANDIDATE if row["verified_by"] == "UNVERIFIED" else CURRENT,
        "superseded_at": successor["created_at"],
        "replaced_by": None
        if successor["memory_id"] == row["memory_id"]
        else successor["memory_id"],
        "is_historical": state == "HISTORICAL",
    }
