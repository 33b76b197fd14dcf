"""A scope's documents as columns in memory, and which of them a search may see.

A document's position in the columns is its place in insertion order.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsa.core.metadata import Span, Value, equal_to, sort_key
from capsa.retrieval.arrays import GrowingArray, Positions, Scores, counted
from capsa.retrieval.index.values import ValueColumn
from capsa.retrieval.query import Filter
from capsa.store.backend import Transaction
from capsa.store.tables import columns, facts, lifecycle
from capsa.store.tables.documents import KIND_CODES, NEVER
from capsa.store.tables.scopes import ScopeRow

_NARROW_TYPES = {
    "kind": np.int8,
    "is_current": np.bool_,
    "is_historical": np.bool_,
    "is_code": np.bool_,
    "term_count": np.int32,
    "vector_count": np.int32,
}
_CURRENT = "VALIDATED_CURRENT"
_CACHED_SELECTIONS = 8
_CACHED_LABELS = 16
_CACHED_VALUES = 40
# Past this many changed documents, reading a label again is cheaper than patching it.
_PATCH_LIMIT = 1000

# Given a scope's id, a sequence and any further arguments, the values that have changed since.
_Reader = Callable[..., Iterable[tuple[int, Value]]]


class Selections(NamedTuple):
    visible: "Selection"
    # Empty unless the filter asks for them: those left out only for being stale, and the
    # candidates that contradict a current fact.
    stale: "Selection"
    disputed: "Selection"


class Columns:
    def __init__(self, scope: ScopeRow) -> None:
        self.scope = scope._replace(sequence=0)
        self.vector_count = self.term_count = 0
        # The ids of the candidates in contradiction, once a search has asked for them.
        self.disputed: list[int] | None = None
        self._columns = {
            name: GrowingArray(_NARROW_TYPES.get(name, np.int64))
            for name in columns.CATALOG_COLUMNS
        }
        # Pairs of an id and its position. Between two of them, a position rises by ones or stays.
        self._runs = GrowingArray(np.float64, 2, order="F")
        self._runs.append(np.zeros((1, 2)))
        self._selections: dict[Filter, tuple[range, Selections]] = {}
        # The sequence at which a search of the history last asked, with the answer.
        self._revised: tuple[int, NDArray[np.bool_]] = 0, np.zeros(0, bool)
        self._labelled: dict[tuple[str, ...], NDArray[np.bool_]] = {}
        # The least recently used first.
        self._values: dict[tuple[object, ...], ValueColumn] = {}

    def __len__(self) -> int:
        return len(self["id"])

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column].values

    @property
    def size_in_bytes(self) -> int:
        # The cost of the objects themselves, and for each document.
        selections, labels = len(self._selections), len(self._labelled)
        fixed = 10_000 + 3000 * selections + 300 * labels + self._runs.values.nbytes
        values = sum(column.size_in_bytes for column in self._values.values())
        return fixed + len(self) * (80 + 30 * selections + labels) + values

    def positions_of(self, ids: Sequence[int] | NDArray[np.int64]) -> Positions:
        """What a binary search of the ids would give. Their runs are far fewer to search."""
        known_ids, positions = self._runs.values.T
        return np.interp(ids, known_ids, positions).astype(np.intp)

    def catch_up(self, tx: Transaction, scope: ScopeRow) -> tuple[Positions, Positions]:
        """Gives the documents that were added, and those whose vectors are new or gone."""
        changed = columns.changed_since(tx, scope.id, self.scope.sequence)
        size = len(self)
        positions = self.positions_of(changed["id"])
        known = positions[positions < size]
        revectored = known[self["vector_count"][known] != changed["vector_count"][: len(known)]]
        for name, column in self._columns.items():
            column.values[known] = changed[name][: len(known)]
            column.append(changed[name][len(known) :])
        self.scope, self.disputed = scope, None
        self._runs.append(_run_ends(self["id"][size:], size))
        self.vector_count = int(self["vector_count"].sum())
        self.term_count = int(self["term_count"].sum())
        self._selections.clear()
        self._patch_labels(tx, changed["id"])
        added = np.arange(size, len(self))
        return added, np.concatenate([revectored, added])

    def select(self, tx: Transaction, wanted: Filter, now: int) -> Selections:
        return self._cached(tx, wanted, now)[1]

    def _cached(self, tx: Transaction, wanted: Filter, now: int) -> tuple[range, Selections]:
        """With the times for which it holds."""
        cached = self._selections.pop(wanted, None)
        if cached is None or now not in cached[0]:
            is_narrowed = wanted.where or wanted.sources is not None
            cached = (self._narrow if is_narrowed else self._select)(tx, wanted, now)
        self._selections[wanted] = cached
        if len(self._selections) > _CACHED_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return cached

    def _narrow(self, tx: Transaction, wanted: Filter, now: int) -> tuple[range, Selections]:
        """Values may change with each search, so the rest of the filter is cached without them."""
        times, groups = self._cached(tx, wanted._replace(where=(), sources=None), now)
        mask = np.ones(len(self), bool)
        for key, spans, is_negated in wanted.where:
            within = self._within(tx, spans, columns.metadata_since, key)
            mask &= ~within if is_negated else within
        if wanted.sources is not None:
            mask &= self._within(tx, wanted.sources, columns.sources_since)
        narrowed = (Selection(self, g.mask & mask, g.priors, g) if g.size else g for g in groups)
        return times, Selections(*narrowed)

    def _within(
        self, tx: Transaction, spans: Sequence[Span], read: _Reader, *arguments: str
    ) -> NDArray[np.bool_]:
        # Taken out meanwhile: one that is interrupted while catching up must not be used again.
        column = self._values.pop((read, *arguments), None) or ValueColumn()
        if column.sequence != self.scope.sequence:
            changed = dict(read(tx, self.scope.id, column.sequence, *arguments))
            keys = list(map(sort_key, changed.values()))
            column.update(len(self), self.positions_of(list(changed)), keys)
            column.sequence = self.scope.sequence
        self._values[read, *arguments] = column
        if len(self._values) > _CACHED_VALUES:
            del self._values[next(iter(self._values))]
        return column.within(spans)

    def _in_states(
        self, tx: Transaction, states: tuple[str, ...], is_stale: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        is_current: NDArray[np.bool_] = self["is_current"]
        mask = is_current & (is_stale & ("STALE" in states) | ~is_stale & (_CURRENT in states))
        if others := set(states) - {"STALE", _CURRENT}:
            spans = list(map(equal_to, others))
            mask |= ~is_current & self._within(tx, spans, lifecycle.out_of_use_since)
        if others & {"SUPERSEDED", "HISTORICAL"}:
            mask &= ~self._earlier_revisions(tx)
        return mask

    def _mask_of(self, ids: Sequence[int] | NDArray[np.int64]) -> NDArray[np.bool_]:
        mask = np.zeros(len(self), bool)
        mask[self.positions_of(ids)] = True
        return mask

    def _earlier_revisions(self, tx: Transaction) -> NDArray[np.bool_]:
        """The history has each fact once, as its latest revision."""
        sequence, known = self._revised
        if sequence != self.scope.sequence:
            known = np.append(known, np.zeros(len(self) - len(known), bool))
            known |= self._mask_of(lifecycle.revised_since(tx, self.scope.id, sequence))
            self._revised = self.scope.sequence, known
        return known

    def _with_any(self, tx: Transaction, labels: tuple[str, ...]) -> NDArray[np.bool_]:
        if labels not in self._labelled:
            if len(self._labelled) >= _CACHED_LABELS:
                self._labelled.clear()
            self._labelled[labels] = self._mask_of(columns.labelled(tx, self.scope.id, labels))
        return self._labelled[labels]

    def _patch_labels(self, tx: Transaction, changed: NDArray[np.int64]) -> None:
        if len(changed) > _PATCH_LIMIT:
            self._labelled.clear()
        for labels, earlier in self._labelled.items():
            mask = np.append(earlier, np.zeros(len(self) - len(earlier), bool))
            mask[self.positions_of(changed)] = False
            held = columns.labelled_among(tx, self.scope.id, labels, changed.tolist())
            self._labelled[labels] = mask | self._mask_of(held)

    def _select(self, tx: Transaction, wanted: Filter, now: int) -> tuple[range, Selections]:
        mask = np.ones(len(self), bool)
        if wanted.kinds is not None:
            mask &= np.isin(self["kind"], [KIND_CODES[kind] for kind in wanted.kinds])
        if wanted.since is not None:
            mask &= wanted.since.distance(self["dated_at"]) >= 0
        if wanted.until is not None:
            mask &= wanted.until.distance(self["dated_at"]) <= 0
        for group in wanted.labels:
            mask &= self._with_any(tx, group)
        if wanted.excluded is not None:
            mask &= self["id"] != wanted.excluded
        if wanted.only_without_vectors:
            mask &= self["vector_count"] == 0
        priors = None
        if wanted.priors:
            priors = np.full(len(self), wanted.priors.others)
            for ids, factor in wanted.priors.groups:
                priors[self.positions_of(list(ids))] = factor
            mask &= priors > 0
        expiry = self["expires_at"]
        is_stale = (expiry < now) | self._mask_of(list(wanted.stale))
        if wanted.states is not None:
            visible = mask & self._in_states(tx, wanted.states, is_stale)
        elif wanted.as_of is not None:
            visible = mask & self._mask_of(lifecycle.current_at(tx, self.scope.id, wanted.as_of))
        else:
            visible = mask & (
                ~self._earlier_revisions(tx) if wanted.history else self["is_current"]
            )
        stale = disputed = np.zeros(len(self), bool)
        if not (wanted.history or wanted.admits_stale or wanted.states) and wanted.as_of is None:
            outdated = visible & is_stale
            visible = visible & ~outdated
            stale = outdated if wanted.reports_withheld else stale
        if wanted.reports_withheld:
            if self.disputed is None:
                self.disputed = facts.in_contradiction(tx, self.scope.id)
            disputed = mask & self._mask_of(self.disputed)
        # The answer holds until the next expiry, unless the clock goes back.
        next_expiry = int(expiry.min(where=expiry >= now, initial=NEVER))
        groups = (Selection(self, group, priors) for group in (visible, stale, disputed))
        return range(now, next_expiry), Selections(*groups)


def _run_ends(ids: NDArray[np.int64], first_position: int) -> NDArray[np.int64]:
    """The id and the position at the start of each run of consecutive ids, and just past it."""
    offsets, lengths = counted(ids - np.arange(first_position, first_position + len(ids)))
    ends = first_position + lengths.cumsum()
    positions = np.column_stack([ends - lengths, ends]).ravel()
    return np.column_stack([positions + offsets.repeat(2), positions])


@dataclass(eq=False)
class Selection:
    """Some of a scope's documents, with the statistics of those alone."""

    columns: Columns
    mask: NDArray[np.bool_]
    # By position, what a score is multiplied by.
    priors: Scores | None = None
    # The selection that this one is a part of, if metadata or a source has narrowed it.
    whole: "Selection | None" = None

    @cached_property
    def favoured(self) -> "Selection | None":
        """Those that the priors prefer to others."""
        if self.priors is None:
            return None
        mask = self.mask & (self.priors > self.priors.min(where=self.mask, initial=1))
        return Selection(self.columns, mask) if mask.any() else None

    @cached_property
    def size(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def positions(self) -> Positions:
        return np.flatnonzero(self.mask)

    @cached_property
    def is_everything(self) -> bool:
        return self.size == len(self.mask)

    @cached_property
    def term_count(self) -> int:
        return self._total("term_count")

    @cached_property
    def vector_count(self) -> int:
        return self._total("vector_count")

    @cached_property
    def with_vectors(self) -> Positions:
        return np.flatnonzero(self.mask & (self.columns["vector_count"] > 0))

    @cached_property
    def without_vectors(self) -> Positions:
        return np.flatnonzero(self.mask & (self.columns["vector_count"] == 0))

    def _total(self, column: str) -> int:
        # Many times quicker than a sum with `where`, unless the mask is all of one kind.
        return int((self.columns[column] * self.mask).sum(dtype=np.int64))
