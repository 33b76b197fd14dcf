"""BM25 over postings read from the store, with statistics from the selection alone."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from itertools import compress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from capsa.retrieval.arrays import Positions, Scores, among_highest, best_first, counted, distinct
from capsa.retrieval.index.columns import Columns, Selection
from capsa.retrieval.query import Query
from capsa.retrieval.text.analyzer import is_unspaced, query_terms, term_weight
from capsa.retrieval.text.forms import LANGUAGE_MARKS, Form, query_forms
from capsa.store.backend import LAST_CHARACTER, Transaction
from capsa.store.tables import documents

# Lower than the usual 1.2 and 0.75: in a short record, repeats and length say little.
K1 = 0.6
B = 0.4
# What another form of a word counts for in a document, where the word itself counts 1.
_FORM_COUNT = 0.3
# A document with less than this share of a compound's pieces has them by accident.
_LEAST_SHARE = 0.35

# A letter of an unspaced script that a scope has more often than this says little beside the pairs,
# and reading its postings would be most of the search.
_COMMON_LETTER = 1500

_CACHED_TERMS = 20_000
# Past this many new documents, reading postings again is cheaper than patching them.
_PATCH_LIMIT = 1000


class Postings(NamedTuple):
    positions: NDArray[np.int32]
    # Under 1 where a document has only another form of the word.
    counts: NDArray[Any]


class Matches(NamedTuple):
    """The postings of a query's terms in one scope, one term after another."""

    columns: Columns
    positions: NDArray[np.int32]
    counts: NDArray[Any]
    # By term, how many postings it has, and how many visible documents hold it.
    sizes: list[int]
    frequency: Scores


class KeywordScores:
    def __init__(
        self,
        query: Query,
        terms: Sequence[str],
        matches: Matches,
        idf: Scores,
        known: NDArray[np.bool_],
        mean_length: float,
    ) -> None:
        columns, positions, counts, sizes, _ = self._matches = matches
        self.terms, self.idf = terms, idf
        self._total_idf = max(float(idf.sum()), 1e-9)
        self._shares = self._typed_shares = idf / self._total_idf
        if query.alternatives:
            self._typed_shares = self._shares * [term not in query.alternatives for term in terms]
        # The share of the query that any document has.
        self.known = float(self._shares[known].sum())
        self.unknown = set(compress(terms, (~known).tolist()))
        lengths = columns["term_count"].take(positions)
        damping = K1 * (1 - B) + lengths * (K1 * B / mean_length)
        gains = (idf * (K1 + 1)).repeat(sizes) * counts / (counts + damping)
        # By position.
        self.bm25: Scores = np.bincount(positions, gains, len(columns)).astype(float, copy=False)
        # In order, since each term's positions are. The last is above any that is looked for.
        self._offsets = np.arange(len(terms) + 1) * len(columns)
        self._keys = self._offsets.repeat([*sizes, 1])
        self._keys[:-1] += positions

    def strength(self, positions: Positions) -> Scores:
        """BM25 against that of an average document with each term once, so about 0 to 1.

        A query whose words the scope lacks gives every document a low strength, which is what
        leaves such a query to its meaning.
        """
        return self.bm25[positions] / self._total_idf

    def best(self, group: Selection, count: int) -> Positions:
        """The best `count` of `group`, best first."""
        matches: NDArray[Any] = self._matches.positions
        if group.size < len(matches):
            matches = group.positions[self.bm25[group.positions] > 0]
        elif not group.is_everything:
            matches = matches[group.mask.take(matches)]
        near_top = among_highest(self.bm25.take(matches), count * len(self.terms))
        positions = distinct(matches[near_top])
        return positions[best_first(self.bm25[positions], positions, count)]

    def held(self, positions: Positions) -> Scores:
        """A row for each document and a column for each term: 1, 0, or a share of a compound."""
        wanted = positions[:, None] + self._offsets[:-1]
        at = self._keys.searchsorted(wanted)
        held: Scores = (self._keys[at] == wanted).astype(float)
        if (counts := self._matches.counts).dtype.kind == "f" and len(counts):
            held *= np.minimum(counts.take(at, mode="clip") / _FORM_COUNT, 1)
        return held

    def coverage(self, held: Scores) -> Scores:
        """The share of the query that each document holds, counting rare terms for more."""
        coverage: Scores = np.add.reduce(held * self._shares, axis=1)
        return coverage

    def typed_coverage(self, held: Scores) -> Scores:
        """The same, where a guess at what a word meant counts as missing."""
        coverage: Scores = np.add.reduce(held * self._typed_shares, axis=1)
        return coverage


def score(
    tx: Transaction, query: Query, scopes: Sequence[tuple["KeywordIndex", Selection]]
) -> list[KeywordScores]:
    """Score each scope's documents by the statistics of all the selections together."""
    terms = [*dict.fromkeys([*query_terms(query.text), *query.other_terms])]
    if common := {term for index, _ in scopes for term in index.common_letters(tx, terms)}:
        kept = [term for term in terms if term not in common]
        if any(Vocabulary(tx, index, selection).among(kept) for index, selection in scopes):
            terms = kept
    matches = [index.match(tx, query, terms, selection) for index, selection in scopes]
    size = sum(selection.size for _, selection in scopes)
    mean_length = max(sum(selection.term_count for _, selection in scopes), 1) / max(size, 1)
    frequency = reduce(np.add, (own.frequency for own in matches))
    idf = np.log1p((size - frequency + 0.5) / (frequency + 0.5))
    idf *= [term_weight(term) * query.weights.get(term, 1) for term in terms]
    return [KeywordScores(query, terms, own, idf, frequency > 0, mean_length) for own in matches]


def _frequency(postings: Postings, selection: Selection) -> float:
    positions, counts = postings
    if counts.dtype.kind == "f":
        return float(np.minimum(counts[selection.mask.take(positions)], 1).sum())
    if selection.is_everything or len(positions) == 0:
        return len(positions)
    return int(np.count_nonzero(selection.mask.take(positions)))


def _is_held(postings: Postings, selection: Selection) -> bool:
    positions, mask = postings.positions, selection.mask
    return bool(len(positions) and (mask[positions[-1]] or mask[positions].any()))


def _shares(pieces: Sequence[Postings]) -> Postings:
    """How much of a form each document has. Inside a compound, a word lacks one of its ends."""
    positions, held = counted(np.sort(np.concatenate([piece.positions for piece in pieces])))
    shares = np.minimum(held / max(len(pieces) - 1, 1), 1)
    kept = shares >= _LEAST_SHARE
    return Postings(positions[kept], _FORM_COUNT * shares[kept])


def _highest(postings: Sequence[Postings]) -> Postings:
    positions, counts = map(np.concatenate, zip(*postings, strict=True))
    order = positions.argsort(kind="stable")
    positions, repeats = counted(positions[order])
    return Postings(positions, np.maximum.reduceat(counts[order], repeats.cumsum() - repeats))


class KeywordIndex:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._postings: dict[str, Postings] = {}
        self._with_forms: dict[tuple[str, tuple[Form, ...]], Postings] = {}
        # By prefix, the scope's terms in order, whichever documents hold them.
        self._starting: dict[str, list[str]] = {}
        self._common_letters: set[str] = set()
        self._languages: WeakKeyDictionary[Selection, dict[str, float]] = WeakKeyDictionary()

    @property
    def size_in_bytes(self) -> int:
        # Beside each term's objects, at most a position and a count for each word of the scope.
        terms = len(self._postings) + len(self._with_forms)
        listed = 70 * sum(map(len, self._starting.values())) + 150 * len(self._starting)
        return listed + 400 * terms + 8 * min(self._columns.term_count, terms * len(self._columns))

    def catch_up(self, tx: Transaction, added: Positions) -> None:
        self._with_forms.clear()
        if len(added) > _PATCH_LIMIT:
            self._postings.clear()
            self._starting.clear()
        if not (self._postings or self._starting):
            return
        ids = self._columns["id"][added].tolist()
        stored = tx.keywords.of_documents(self._columns.scope.id, ids)
        additions = defaultdict(list)
        for position, document_id in zip(added.tolist(), ids, strict=True):
            for term, count in Counter(stored.get(document_id, ())).items():
                if term in self._postings:
                    additions[term].append((position, count))
        for term in {term for terms in stored.values() for term in terms if self._starting}:
            for end in range(len(term)):
                if (listed := self._starting.get(term[: end + 1])) is not None:
                    at = bisect_left(listed, term)
                    listed[at : at + (listed[at : at + 1] == [term])] = [term]
        for term, entries in additions.items():
            pairs = zip(self._postings[term], np.array(entries, np.int32).T, strict=True)
            self._postings[term] = Postings(*map(np.concatenate, pairs))

    def match(
        self, tx: Transaction, query: Query, terms: Sequence[str], selection: Selection
    ) -> Matches:
        """A term's alternatives count as one term, so that the rarest does not lead."""
        postings = self.of_words(tx, terms, selection, query.text)
        for at, term in enumerate(terms if query.alternatives else ()):
            if others := query.alternatives.get(term):
                postings[at] = _highest([postings[at], *self.postings(tx, others)])
        empty = np.empty(0, np.int32)
        return Matches(
            self._columns,
            np.concatenate([empty, *(entry.positions for entry in postings)]),
            np.concatenate([empty, *(entry.counts for entry in postings)]),
            [len(entry.positions) for entry in postings],
            np.array([_frequency(entry, selection) for entry in postings], float),
        )

    def common_letters(self, tx: Transaction, terms: Sequence[str]) -> set[str]:
        letters = {term for term in terms if len(term) == 1 and is_unspaced(term)}
        common = self._common_letters
        if unread := [term for term in letters - common if term not in self._postings]:
            common |= tx.keywords.frequent(self._columns.scope.id, unread, _COMMON_LETTER)
        cached = (letters - common) & self._postings.keys()
        common |= {term for term in cached if self._postings[term].counts.sum() > _COMMON_LETTER}
        return letters & common

    def of_words(
        self, tx: Transaction, terms: Sequence[str], selection: Selection, text: str
    ) -> list[Postings]:
        """The postings of the terms of `text`, with those of its words' other forms."""
        found = dict(zip(terms, self.postings(tx, terms), strict=True))
        forms = query_forms(
            text,
            self._language_shares(tx, selection),
            lambda term: term not in found or _is_held(found[term], selection),
        )
        if len(self._with_forms) >= _CACHED_TERMS:
            self._with_forms.clear()
        for term in forms.keys() & found.keys():
            if (key := (term, forms[term])) not in self._with_forms:
                others = (_shares(self.postings(tx, form)) for form in forms[term])
                self._with_forms[key] = _highest([found[term], *others])
            found[term] = self._with_forms[key]
        return [*found.values()]

    def _language_shares(self, tx: Transaction, selection: Selection) -> dict[str, float]:
        if (shares := self._languages.get(selection)) is None:
            marks = self.postings(tx, [*LANGUAGE_MARKS.values()])
            counts = zip(LANGUAGE_MARKS, (_frequency(m, selection) for m in marks), strict=True)
            shares = self._languages[selection] = {c: n / selection.size for c, n in counts if n}
        return shares

    def starting(self, tx: Transaction, prefix: str) -> list[str]:
        if (listed := self._starting.get(prefix[0])) is not None:
            return listed[
                bisect_left(listed, prefix) : bisect_left(listed, prefix + LAST_CHARACTER)
            ]
        if prefix not in self._starting:
            if len(self._starting) >= _CACHED_TERMS:
                self._starting.clear()
            self._starting[prefix] = tx.keywords.starting(self._columns.scope.id, prefix)
        return self._starting[prefix]

    def postings(self, tx: Transaction, terms: Sequence[str]) -> list[Postings]:
        if len(self._postings) >= _CACHED_TERMS:
            self._postings.clear()
        if unread := [term for term in terms if term not in self._postings]:
            found = tx.keywords.occurrences(self._columns.scope.id, unread)
            for term, occurrences in zip(unread, found, strict=True):
                ids, counts = counted(occurrences)
                positions = self._columns.positions_of(ids).astype(np.int32)
                self._postings[term] = Postings(positions, counts)
        return [self._postings[term] for term in terms]


class Vocabulary(NamedTuple):
    """The terms of the documents that one search may see."""

    tx: Transaction
    keywords: KeywordIndex
    visible: Selection

    def has(self, term: str) -> bool:
        return bool(self.among([term]))

    def among(self, terms: Collection[str]) -> set[str]:
        postings = zip(terms, self.keywords.postings(self.tx, [*terms]), strict=True)
        return {term for term, own in postings if _is_held(own, self.visible)}

    def in_other_forms(self, terms: Collection[str], text: str) -> set[str]:
        """Those of these terms of `text` whose word some document has in another form."""
        postings = self.keywords.of_words(self.tx, [*terms], self.visible, text)
        return {
            term
            for term, (held, counts) in zip(terms, postings, strict=True)
            if self.visible.mask[held[counts >= _FORM_COUNT]].any()
        }

    def holders(self, terms: Sequence[str]) -> list[NDArray[np.int32]]:
        """For each term, the positions of the documents that have it."""
        return [held[self.visible.mask[held]] for held, _ in self.keywords.postings(self.tx, terms)]

    def starting(self, prefix: str) -> list[str]:
        """Among these are terms of documents that the search may not see: ask `has` of each."""
        return self.keywords.starting(self.tx, prefix)

    def texts(self, terms: Sequence[str], each: int) -> Iterable[str]:
        """Those of the first few documents that have each term."""
        positions = distinct(*(held[:each] for held in self.holders(terms)))
        return documents.texts(self.tx, self.visible.columns["id"][positions].tolist()).values()
