"""Put an export's facts back, whole, beside whatever the store holds of them already."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.core.text import fold
from capsa.records.facts import revisions, rules
from capsa.records.facts.additions import demoted, embed
from capsa.records.facts.model import CANDIDATE, CURRENT, is_current
from capsa.retrieval.index.writer import text_key
from capsa.store.backend import Transaction
from capsa.store.tables import documents, facts, scopes, transfer
from capsa.store.tables.facts import FactRow
from capsa.transfer.fact_records import FactRecord
from capsa.transfer.items import Verdict


@dataclass
class _History:
    """The revisions of one fact that the store holds, or is about to."""

    scope_id: int
    by_record: dict[str, FactRow] = field(default_factory=dict)
    numbers: set[int] = field(default_factory=set)
    # One of them is not in the file, or was replaced by another fact there.
    has_diverged: bool = False

    def add(self, row: FactRow, in_file: FactRecord | None) -> None:
        self.by_record[row.record_id] = row
        self.numbers.add(row.revision)
        self.has_diverged |= not (in_file and row.replaced_by in (None, in_file.replaced_by))


class FactRestorer:
    """Merges one file's revisions into the store, which may hold some, or later ones, already."""

    def __init__(self, context: Context, records: Sequence[FactRecord], approve: bool) -> None:
        self.context = context
        self.by_record = {record.record_id: record for record in records}
        by_age = sorted(records, key=lambda record: record.revision)
        self.heads = {record.memory_id: record for record in by_age}

    def __call__(self, scope: Scope, batch: Sequence[FactRecord], dry_run: bool) -> list[Verdict]:
        rows = [record.to_row() for record in batch]
        with self.context.database.read() as tx:
            verdicts, new, outlived = self._decide(tx, scope, rows)
        if dry_run or not (new or outlived):
            return verdicts
        texts = list(dict.fromkeys(row.text for row in new if not row.is_historical))
        embeddings = embed(self.context, texts)
        with self.context.database.write() as tx:
            scope_row = scopes.advance(tx, scope)
            verdicts, new, outlived = self._decide(tx, scope, rows)
            for row in outlived:
                revisions.supersede(tx, scope_row, row, row.superseded_at or 0, row.replaced_by)
            written: list[FactRow] = []
            for is_historical, run in groupby(new, key=lambda row: row.is_historical):
                vectors = {} if is_historical else embeddings
                written += revisions.append(tx, scope_row, list(run), vectors)
            compacted = [row.document_id for row in written if row.is_historical]
            documents.update(tx, scope_row, compacted, is_historical=1)
            keys = (
                (key, payload, row.document_id)
                for row in written
                if row.record_id in self.by_record
                for key, payload in self.by_record[row.record_id].idempotency_keys.items()
            )
            transfer.restore_keys(tx, scope_row.id, keys)
            subjects = (row.subject_key for row in (*new, *outlived))
            revisions.settle_contradictions(tx, scope_row.id, subjects)
        return verdicts

    def _decide(
        self, tx: Transaction, scope: Scope, rows: list[FactRow]
    ) -> tuple[list[Verdict], list[FactRow], list[FactRow]]:
        """The verdicts, the rows to append, and stored rows that the file shows superseded."""
        scope_id = known.id if (known := scopes.find(tx, scope)) else 0
        histories: dict[str, _History] = {}
        ids = transfer.documents_of_memories(tx, {row.memory_id for row in rows})
        for stored in facts.by_documents(tx, ids):
            history = histories.setdefault(stored.memory_id, _History(stored.scope_id))
            history.add(stored, self.by_record.get(stored.record_id))
        # The file's records have stood together already; only the store's others can be in the way.
        same_text = defaultdict(list)
        for other in facts.latest_with_text(tx, scope_id, {text_key(row.text) for row in rows}):
            if other.record_id not in self.by_record:
                same_text[fold(other.text)].append(other)
        rivals = {
            other.subject_key: other
            for other in facts.current_on_subjects(tx, scope_id, {row.subject_key for row in rows})
            if other.record_id not in self.by_record
        }
        verdicts: list[Verdict] = []
        new, outlived = [], []
        for row in rows:
            earlier = histories.setdefault(row.memory_id, _History(scope_id))
            twin = earlier.by_record.get(row.record_id)
            verdict: Verdict = "stored"
            if earlier.scope_id != scope_id:
                verdict = CapsaError(
                    Code.ALREADY_EXISTS,
                    "its id is in use in another scope. To copy facts, import a CSV export of "
                    "their scope into the new one.",
                )
            elif twin:
                verdict = "duplicate"
                if row.superseded_at is not None and twin.superseded_at is None:
                    outlived.append(row._replace(document_id=twin.document_id))
                elif withdrawal := self._withdrawal(row, twin):
                    verdict = "stored"
                    outlived.append(twin._replace(superseded_at=withdrawal.created_at))
                    new.append(withdrawal)
            elif refusal := self._refusal(scope, row, earlier):
                verdict = refusal
            elif not earlier.numbers and self._is_held(row, same_text[fold(row.text)]):
                verdict = "duplicate"
            else:
                rival = rivals.get(row.subject_key)
                if rival and is_current(row) and revisions.clashes(row, rival):
                    verdict, row = "contradiction", demoted(row)
                new.append(row)
                earlier.add(row, self.by_record[row.record_id])
            verdicts.append(verdict)
        return verdicts, new, outlived

    def _withdrawal(self, row: FactRow, twin: FactRow) -> FactRow | None:
        """The revision that takes `twin` out of use, if its source has done so since."""
        is_in_use = twin.superseded_at is None and twin.state in (CURRENT, CANDIDATE)
        if (
            not (self.by_record[row.record_id].is_withdrawn and is_in_use)
            or row.state == twin.state
        ):
            return None
        return revisions.next_revision(
            twin,
            self.context.now(),
            state=row.state,
            verified_by=row.verified_by,
            last_verified_at=row.last_verified_at,
        )

    def _refusal(self, scope: Scope, row: FactRow, earlier: _History) -> CapsaError | None:
        if row.superseded_at is None and row.revision < self.heads[row.memory_id].revision:
            return CapsaError(Code.INVALID_FILE, "has a later revision, yet is not superseded.")
        if earlier.has_diverged or row.revision in earlier.numbers:
            return CapsaError(
                Code.VERSION_CONFLICT,
                f"the fact {row.memory_id} has changed in another way in this store, whose "
                "version stays.",
            )
        if scope.scope == "CROSS_PROJECT_WORKFLOW":
            try:
                rules.check_cross_project({"memory_type": row.memory_type})
            except CapsaError as error:
                return error
        return None

    def _is_held(self, row: FactRow, same_text: list[FactRow]) -> bool:
        """Whether the store has this fact under another id."""
        head = self.heads[row.memory_id]
        rivals = {CURRENT: (CURRENT, "REJECTED"), CANDIDATE: (CURRENT, CANDIDATE, "REJECTED")}
        states = () if head.superseded_at else rivals.get(head.state, ())
        return any(other.state in states for other in same_text)
