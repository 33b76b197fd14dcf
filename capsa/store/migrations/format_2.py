"""Format 2.

- `documents.vector_checksum` lets the doctor find a changed vector.
- `staged_vectors` holds the next model's vectors, side by side, until a switch is complete. Its
  `digest` is that of the model and the text.
- `facts.origin` is the file that a fact was imported from.
- `sequence` orders spores and case cards without a clock.
"""

from collections import Counter
from contextlib import suppress

from capsa.store.backend import PASSAGE_BITS, Transaction, vector_checksum


def sqlite(tx: Transaction) -> None:
    tx.run_script("""
        ALTER TABLE documents ADD COLUMN vector_checksum INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE facts ADD COLUMN origin TEXT;
        CREATE TABLE staged_vectors (
            document_id INTEGER PRIMARY KEY, scope_id INTEGER NOT NULL, digest INTEGER NOT NULL,
            vectors BLOB NOT NULL, tokens BLOB
        ) STRICT;
        DROP INDEX checkpoints_by_time;
        CREATE INDEX checkpoints_in_order ON checkpoints (scope_id, sequence, taken_at);
    """)
    _order_observations(tx, "INTEGER")
    _backfill(tx)


def postgres(tx: Transaction) -> None:
    tx.run_script("""
        ALTER TABLE documents ADD COLUMN vector_checksum BIGINT NOT NULL DEFAULT 0;
        ALTER TABLE facts ADD COLUMN origin TEXT COLLATE "C";
        CREATE TABLE staged_vectors (
            document_id BIGINT PRIMARY KEY, scope_id BIGINT NOT NULL, digest BIGINT NOT NULL,
            vectors BYTEA NOT NULL, tokens BYTEA
        );
        DROP INDEX checkpoints_by_time;
        CREATE INDEX checkpoints_in_order ON checkpoints (scope_id, sequence, taken_at);
    """)
    _order_observations(tx, "BIGINT")
    _backfill(tx)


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
