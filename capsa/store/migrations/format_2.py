"""Format 2.

- `documents.vector_checksum` lets the doctor find a changed vector.
- `staged_vectors` holds the next model's vectors, side by side, until a switch is complete. Its
  `digest` is that of the model and the text.
- `facts.origin` is the file that a fact was imported from, and `note` its place in a note.
- `facts.context_length` is how much of the text is context, which the statement follows.
- `facts.paths` lists the globs that a fact applies to.
- `facts.replaces` is the current fact that a candidate would take the place of.
- `sequence` orders spores and case cards without a clock.
"""

import json
from collections import Counter
from contextlib import suppress

from capsa.store.backend import PASSAGE_BITS, Transaction, vector_checksum


def sqlite(tx: Transaction) -> None:
    tx.run_script("""
        ALTER TABLE documents ADD COLUMN vector_checksum INTEGER NOT NULL DEFAULT 0;
        CREATE TABLE staged_vectors (
            document_id INTEGER PRIMARY KEY, scope_id INTEGER NOT NULL, digest INTEGER NOT NULL,
            vectors BLOB NOT NULL, tokens BLOB
        ) STRICT;
        DROP INDEX checkpoints_by_time;
        CREATE INDEX checkpoints_in_order ON checkpoints (scope_id, sequence, taken_at);
    """)
    _extend_facts(tx, "INTEGER", "TEXT")
    _order_observations(tx, "INTEGER")
    _backfill(tx)


def postgres(tx: Transaction) -> None:
    tx.run_script("""
        ALTER TABLE documents ADD COLUMN vector_checksum BIGINT NOT NULL DEFAULT 0;
        CREATE TABLE staged_vectors (
            document_id BIGINT PRIMARY KEY, scope_id BIGINT NOT NULL, digest BIGINT NOT NULL,
            vectors BYTEA NOT NULL, tokens BYTEA
        );
        DROP INDEX checkpoints_by_time;
        CREATE INDEX checkpoints_in_order ON checkpoints (scope_id, sequence, taken_at);
    """)
    _extend_facts(tx, "BIGINT", 'TEXT COLLATE "C"')
    _order_observations(tx, "BIGINT")
    _backfill(tx)


def _extend_facts(tx: Transaction, integer: str, text: str) -> None:
    tx.run_script(f"""
        ALTER TABLE facts ADD COLUMN origin {text};
        ALTER TABLE facts ADD COLUMN note {text};
        ALTER TABLE facts ADD COLUMN context_length {integer} NOT NULL DEFAULT 0;
        ALTER TABLE facts ADD COLUMN paths {text} NOT NULL DEFAULT '[]';
        ALTER TABLE facts ADD COLUMN replaces {text};
    """)
    # Format 1 told what an import had retired from what the owner had by this reason alone.
    reason = tx.json_text("decision", "reason")
    rows = tx.rows(
        f"SELECT decision, document_id FROM facts WHERE state = 'REVOKED' AND {reason} = ?",
        ("Its passage is no longer in the imported file.",),
    )
    tx.run_many(
        "UPDATE facts SET decision = ? WHERE document_id = ?",
        ((json.dumps(json.loads(decision) | {"by_sync": True}), i) for decision, i in rows),
    )


def _order_observations(tx: Transaction, integer: str) -> None:
    for table in ("capsule_spores", "capsule_cases"):
        tx.run_script(f"""
            ALTER TABLE {table} ADD COLUMN sequence {integer} NOT NULL DEFAULT 0;
            CREATE INDEX {table}_in_order ON {table} (scope_id, sequence);
        """)


def _backfill(tx: Transaction) -> None:
    for (scope_id,) in tx.rows("SELECT id FROM scopes"):
        _add_checksums(tx, scope_id)


def _add_checksums(tx: Transaction, scope_id: int) -> None:
    sums: Counter[int] = Counter()
    # A damaged chunk must not keep the store closed. The doctor names what it held.
    with suppress(ValueError, IndexError):
        for ids, block in tx.vectors.scan(scope_id) if tx.vectors.exists() else ():
            for vector_id, vector in zip(ids.tolist(), block, strict=True):
                sums[vector_id >> PASSAGE_BITS] += vector_checksum([vector.tobytes()])
    sql = "UPDATE documents SET vector_checksum = ? WHERE id = ?"
    tx.run_many(sql, ((checksum, document_id) for document_id, checksum in sums.items()))
