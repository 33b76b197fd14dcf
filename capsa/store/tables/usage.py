"""How much each agent has written, and how much of that nobody has reviewed."""

from typing import Literal, NamedTuple

from capsa.store.backend import Transaction

Kind = Literal["facts", "lessons", "checkpoints"]


class Usage(NamedTuple):
    records: int
    bytes: int


def _measure(columns: str, rows: str) -> str:
    size = " + ".join(f"coalesce(octet_length({name}), 0)" for name in columns.split())
    return f"SELECT count(*), coalesce(sum({size}), 0) FROM {rows}"


def _undecided(capsule_id: str, is_later: str) -> str:
    """`r` is an agent's, and no decision on its capsule has followed."""
    return (
        "r.actor = 'DELEGATED_AGENT' AND NOT EXISTS (SELECT 1 FROM capsule_events d "
        f"WHERE d.scope_id = r.scope_id AND d.capsule_id = {capsule_id} AND {is_later} "
        "AND d.event_type IN ('confirmation', 'acknowledgement', 'dismissal', 'activation', "
        "'deprecation', 'archival'))"
    )


# The `+ 0` keeps SQLite to the index of each capsule's events.
_OPEN_EVENT = _undecided("r.capsule_id", "d.id + 0 > r.id")
# An agent can consume its own observations, so that alone is no review.
_OPEN_OBSERVATION = "r.status <> 'rejected' AND " + _undecided(
    "r.consumed_by", "d.created_at >= r.consumed_at"
)
_BY_AGENT = "contributor_class = 'DELEGATED_AGENT' AND contributor_ref = ?"
# A withdrawn candidate still takes up room, so it counts until it is compacted.
_FACTS = _measure(
    "text subject tags freshness source_class source_ref source_hash extraction_method review_ref",
    f"facts f JOIN documents d ON d.id = f.document_id WHERE {_BY_AGENT} AND superseded_at IS NULL "
    "AND (state = 'CANDIDATE' OR ({mode} = 'WITHDRAW' AND is_historical = 0))",
)
_FLAGS = _measure(
    "reason", f"flags JOIN documents d ON d.id = document_id WHERE {_BY_AGENT} AND is_current = 1"
)
# These rows do not say which agent wrote them, and a checkpoint not even that an agent did.
_SHARED = {
    "lessons": (
        _measure(
            "name summary what_worked when_to_apply why_it_works failure_conditions "
            "bound_scenarios tags source_refs",
            "capsules c JOIN capsule_events r ON r.scope_id = c.scope_id AND r.capsule_id = c.id "
            f"WHERE r.event_type = 'capture' AND {_OPEN_EVENT}",
        ),
        _measure(
            "context_key context_fold context result source detail",
            f"capsule_events r WHERE {_OPEN_EVENT}",
        ),
        _measure("statement context source tags", f"capsule_spores r WHERE {_OPEN_OBSERVATION}"),
        _measure(
            "inputs output result change context_key source",
            f"capsule_cases r WHERE {_OPEN_OBSERVATION}",
        ),
    ),
    "checkpoints": (_measure("body", "checkpoints"),),
}


def add(tx: Transaction, agent: str, kind: Kind, amount: Usage) -> Usage:
    """Add to the agent's running total, over all scopes, and return it."""
    # One statement, since PostgreSQL lets the writers of different scopes run together.
    sql = (
        "INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = "
        "CAST(CAST(settings.value AS BIGINT) + CAST(excluded.value AS BIGINT) AS TEXT) "
        "RETURNING value"
    )
    totals = (
        tx.value(sql, (f"usage/{agent}/{kind}/{unit}", str(number)))
        for unit, number in amount._asdict().items()
    )
    return Usage(*map(int, totals))


def unreviewed(tx: Transaction, agent: str, kind: Kind) -> Usage:
    """The most that can be the agent's. It reads every such row of the store."""
    if kind == "facts":
        own = _FACTS.format(mode=tx.json_text("decision", "mode")), _FLAGS
        parts = [tx.rows(sql, (agent,))[0] for sql in own]
    else:
        parts = [tx.rows(sql)[0] for sql in _SHARED[kind]]
    return Usage(*(int(sum(column)) for column in zip(*parts, strict=True)))
