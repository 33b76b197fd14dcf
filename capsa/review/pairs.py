"""Find the updates and repeats that a scope holds already, and remember pairs that both stand."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.recall.related import NEIGHBOURS, related
from capsa.records.facts import lookup, revisions
from capsa.records.facts.model import CURRENT, Outcome, is_current
from capsa.retrieval.updates import Cosines
from capsa.store.tables import facts, lifecycle, pairs, scopes
from capsa.store.tables.documents import NEVER

_BATCH = 2048
# Facts are compared within groups of at most this many, over several different groupings.
_GROUP, _GROUPINGS = 2048, 8


def scan(context: Context, scope: Scope) -> int:
    """Put the scope's probable pairs in the inbox. Returns how many facts were compared."""
    with context.database.read() as tx:
        known = scopes.find(tx, scope)
        states = (CURRENT, "STALE")
        ids = sorted(lifecycle.newest(tx, known.id, states, context.now(), NEVER)) if known else []
        if known:
            scopes.require_on(tx, scope)
    vectors: dict[int, bytes] = {}
    for batch in batched(ids, _BATCH):
        with context.searcher.read(scope) as reader:
            held = reader and facts.by_documents(reader.tx, batch)
            vectors |= (
                reader.vectors_of([row.document_id for row in held]) if reader and held else {}
            )
    nearest = _nearest(vectors) if vectors else {}
    for number, batch in enumerate(batched(ids, _BATCH)):
        with context.database.read() as tx:
            rows = facts.by_documents(tx, batch)
        related(context, scope, rows, nearest)
        context.progress("Comparing", number * _BATCH + len(batch), len(ids))
    return len(ids)


def keep_both(context: Context, first: str, second: str, *, is_undone: bool = False) -> Outcome:
    context.authority.require_owner("keep two facts side by side")
    scope, row = lookup.locate(context, first)
    _, other = lookup.locate(context, second, scope)
    if not is_undone and not (is_current(row) and is_current(other) and row != other):
        raise CapsaError(Code.INVALID_ENVELOPE, "Only two current facts can be kept side by side.")
    with revisions.writing(context, scope) as writer:
        pair = row.memory_id, other.memory_id
        if is_undone:
            pairs.reopen(writer.tx, writer.scope.id, pair)
        elif len(facts.by_documents(writer.tx, [row.document_id, other.document_id])) < 2:
            raise lookup.not_found()
        else:
            pairs.keep(writer.tx, writer.scope.id, [pair])
    return Outcome("OK", row)


def _nearest(vectors: dict[int, bytes]) -> dict[int, Cosines]:
    """Each document's nearest others: exactly if they fit in one group, and else nearly always.

    Comparing each with all the rest would take four times as long for twice as many.
    """
    ids = np.array(list(vectors))
    matrix = np.frombuffer(b"".join(vectors.values()), np.int8).reshape(len(ids), -1)
    dice = np.random.default_rng(0)
    best = np.zeros((len(ids), NEIGHBOURS), np.intp)
    cosines = np.full(best.shape, -np.inf, np.float32)
    for _ in range(_GROUPINGS if len(ids) > _GROUP else 1):
        for group in _groups(matrix, np.arange(len(ids)), dice):
            unit = matrix[group].astype(np.float32)
            unit /= np.maximum(np.linalg.norm(unit, axis=1, keepdims=True), 1)
            found = unit @ unit.T
            np.fill_diagonal(found, -np.inf)
            # One that an earlier grouping found is not taken twice.
            places = np.minimum(group.searchsorted(best[group]), len(group) - 1)
            again, column = np.nonzero((group[places] == best[group]) & (cosines[group] > -np.inf))
            found[again, places[again, column]] = -np.inf
            found = np.hstack([cosines[group], found])
            top = np.argpartition(found, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:]
            before = np.take_along_axis(best[group], np.minimum(top, NEIGHBOURS - 1), 1)
            best[group] = np.where(top < NEIGHBOURS, before, group[np.maximum(top - NEIGHBOURS, 0)])
            cosines[group] = np.take_along_axis(found, top, 1)
    return {
        own: {other: cosine for other, cosine in zip(others, row, strict=True) if cosine >= -1}
        for own, others, row in zip(ids.tolist(), ids[best].tolist(), cosines.tolist(), strict=True)
    }


def _groups(
    matrix: NDArray[np.int8], members: NDArray[np.intp], dice: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Halve them along the line between two taken at random, which seldom parts neighbours."""
    if len(members) <= _GROUP:
        yield np.sort(members)
        return
    one, other = matrix[dice.choice(members, 2, replace=False)].astype(np.float32)
    order = np.einsum("ij,j->i", matrix[members], one - other).argsort()
    for half in np.array_split(members[order], 2):
        yield from _groups(matrix, half, dice)
