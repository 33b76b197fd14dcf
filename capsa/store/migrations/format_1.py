"""Format 1: the first tables."""

from pathlib import Path

from capsa.store.backend import Transaction

# The quoted name of pgvector's schema. No row unless it is a release that has half precision.
PGVECTOR_SCHEMA = (
    "SELECT CAST(CAST(extnamespace AS regnamespace) AS text) FROM pg_extension "
    "JOIN pg_type ON typnamespace = extnamespace WHERE extname = 'vector' AND typname = 'halfvec'"
)


def sqlite(tx: Transaction) -> None:
    tx.run_script(_script("sqlite"))


def postgres(tx: Transaction) -> None:
    tx.run_script(_script("postgres").format(pgvector=tx.value(PGVECTOR_SCHEMA)))


def _script(database: str) -> str:
    return Path(__file__).with_suffix(f".{database}.sql").read_text(encoding="utf-8")
