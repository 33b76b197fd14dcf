"""Pairs of facts: those that may update or repeat each other, and those that the owner keeps."""

from collections.abc import Iterable
from typing import NamedTuple

from capsa.store.backend import Transaction, insertion

_IS_CURRENT = "superseded_at IS NULL AND {0}.state = 'VALIDATED_CURRENT'"


class PairRow(NamedTuple):
    # The documents of the two facts.
    later: int
    earlier: int
    relation: str
    # From 0 to 100.
    chance: int


def note(tx: Transaction, pairs: Iterable[PairRow]) -> None:
    """Record guesses. A fact that was erased meanwhile leaves none."""
    tx.run_many(
        "INSERT INTO probable_pairs (scope_id, later_id, earlier_id, relation, chance) "
        "SELECT l.scope_id, l.memory_id, e.memory_id, ?, ? FROM facts l CROSS JOIN facts e "
        "WHERE l.document_id = ? AND e.document_id = ? ON CONFLICT DO NOTHING",
        ((relation, chance, later, earlier) for later, earlier, relation, chance in pairs),
    )


def unsettled(tx: Transaction, scope_id: int) -> dict[int, tuple[str, str]]:
    """By the document of a current fact: the likeliest earlier current one's id, and the relation.

    Its other pairs come up once that one is settled.
    """
    rows = tx.rows(
        "SELECT l.document_id, p.earlier_id, p.relation "
        "FROM probable_pairs p CROSS JOIN facts l CROSS JOIN facts e WHERE p.scope_id = ? "
        f"AND l.memory_id = p.later_id AND l.{_IS_CURRENT.format('l')} "
        f"AND e.memory_id = p.earlier_id AND e.{_IS_CURRENT.format('e')} "
        "AND NOT EXISTS (SELECT 1 FROM kept_pairs k WHERE k.scope_id = p.scope_id "
        "AND k.memory_id = p.later_id AND k.other_id = p.earlier_id) "
        "ORDER BY p.chance, e.document_id",
        (scope_id,),
    )
    return {later: (earlier_id, relation) for later, earlier_id, relation in rows}


def keep(tx: Transaction, scope_id: int, pairs: Iterable[tuple[str, str]]) -> None:
    """Each pair of memory ids is stored both ways round."""
    tx.run_many(
        f"{insertion('kept_pairs', ('scope_id', 'memory_id', 'other_id'))} ON CONFLICT DO NOTHING",
        ((scope_id, *ids) for pair in pairs for ids in (pair, pair[::-1])),
    )


def reopen(tx: Transaction, scope_id: int, pair: tuple[str, str]) -> None:
    sql = "DELETE FROM kept_pairs WHERE scope_id = ? AND memory_id = ? AND other_id = ?"
    tx.run_many(sql, [(scope_id, *pair), (scope_id, *pair[::-1])])


def kept_in(tx: Transaction, scope_id: int) -> list[tuple[str, str]]:
    sql = "SELECT memory_id, other_id FROM kept_pairs WHERE scope_id = ? ORDER BY 1, 2"
    return tx.rows(sql, (scope_id,))


def kept_with(tx: Transaction, ids: Iterable[int]) -> set[tuple[int, int]]:
    """Each of these documents, with every document of a fact that it is kept beside."""
    sql = (
        "SELECT f.document_id, o.document_id FROM facts f CROSS JOIN kept_pairs k "
        "CROSS JOIN facts o WHERE k.scope_id = f.scope_id AND k.memory_id = f.memory_id "
        "AND o.memory_id = k.other_id AND f.document_id {in_list}"
    )
    return {(own, other) for own, other in tx.rows_in(sql, ids)}
