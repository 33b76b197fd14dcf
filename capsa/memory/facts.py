"""Store, change and read facts."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack

from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.memory.base import Methods
from capsa.records.facts import lookup
from capsa.records.facts.model import (
    CURRENT,
    LIVE_STATES,
    Fact,
    FactResponse,
    MemoryType,
    Outcome,
    UpdateMode,
)
from capsa.store.tables.facts import FactRow


class FactOptions(TypedDict, total=False):
    memory_type: MemoryType | None
    tags: Sequence[str] | None
    subject: str | None
    confidence: float | None
    source: str | Path | None
    quote: str | None
    watch: bool
    source_time: str | date | None
    ttl: str | timedelta | None
    idempotency_key: str | None


class Added(NamedTuple):
    status: str
    memory_id: str


class FactMethods(Methods):
    def add(
        self,
        text: str,
        *,
        scope: Scope | None = None,
        candidate: bool = False,
        **options: Unpack[FactOptions],
    ) -> FactResponse:
        """Store a fact: current, unless `candidate` is set or the caller only proposes."""
        from capsa.records.facts import additions, drafts

        context = self.context
        scope = context.resolve(scope, writing=True)
        draft = drafts.Draft.parse({"text": text, **options})
        submission = drafts.submit_draft(context, scope, draft, candidate=candidate)
        (outcome,) = additions.store(context, scope, [submission])
        return lookup.write_response(context, "memory_store", scope, outcome)

    def add_many(
        self,
        items: Iterable[str | Mapping[str, Any]],
        *,
        scope: Scope | None = None,
        candidate: bool = False,
        **options: Unpack[FactOptions],
    ) -> list[Added]:
        """Store texts, or mappings of `text` and options. One bad item refuses them all."""
        from capsa.records.facts import additions, drafts

        context = self.context
        scope = context.resolve(scope, writing=True)
        if isinstance(items, str):
            raise CapsaError(Code.INVALID_ENVELOPE, "add_many takes a list; use add for one text.")
        submissions = []
        for index, item in enumerate(items):
            try:
                fields = item if isinstance(item, Mapping) else {"text": item}
                draft = drafts.Draft.parse({**options, **fields})
                submissions.append(drafts.submit_draft(context, scope, draft, candidate=candidate))
            except CapsaError as error:
                raise CapsaError(error.code, f"Item {index}: {error.message}") from None
        if len(submissions) > additions.BATCH and any(item.idempotency_key for item in submissions):
            # A conflicting key must be found before the first batch commits.
            additions.store(context, scope, submissions, dry_run=True)
        added: list[Added] = []
        for outcomes in additions.store_all(context, scope, submissions):
            added += [Added(outcome.status, outcome.row.memory_id) for outcome in outcomes]
            context.progress("Storing", len(added), len(submissions))
        return added

    def replace(
        self,
        memory_id: str,
        text: str,
        *,
        expected_revision: int | None = None,
        reason: str | None = None,
        **options: Unpack[FactOptions],
    ) -> FactResponse:
        """Supersede a current fact with a new one, which gets a new id."""
        from capsa.records.facts import drafts

        scope, row = lookup.locate(self.context, memory_id)
        fields = drafts.replacement(
            self.context, scope, row, drafts.Draft.parse({"text": text, **options})
        )
        return self._update(
            scope, row, "REPLACE", expected_revision, reason=reason, replacement=fields
        )

    def reverify(
        self,
        memory_id: str,
        *,
        expected_revision: int | None = None,
        **options: Unpack[FactOptions],
    ) -> FactResponse:
        """Confirm that a fact holds today, which makes a stale one fresh."""
        from capsa.records.facts import drafts

        scope, row = lookup.locate(self.context, memory_id)
        draft = drafts.Draft.parse({"text": row.text, **options})
        fields = drafts.verification(self.context, scope, row, draft)
        return self._update(scope, row, "REVERIFY", expected_revision, verification=fields)

    def approve(
        self, memory_id: str, *, replaces: str | bool = False, expected_revision: int | None = None
    ) -> FactResponse:
        """Make a candidate current.

        `replaces` supersedes a current fact in the same step: the one with that id, or with True,
        the one that the candidate contradicts.
        """
        from capsa.records.facts import drafts

        scope, row = lookup.locate(self.context, memory_id)
        if row.state == CURRENT and row.superseded_at is None:
            outcome = Outcome("ALREADY_CURRENT", row)
            return lookup.write_response(self.context, "memory_update", scope, outcome)
        fields = drafts.verification(
            self.context, scope, row, drafts.Draft.parse({"text": row.text})
        )
        old = lookup.locate(self.context, replaces)[1] if isinstance(replaces, str) else None
        return self._update(
            scope,
            row,
            "ACCEPT" if replaces else "REVERIFY",
            expected_revision,
            verification=fields,
            replaces=old.memory_id if old else None,
        )

    def reject(
        self, memory_id: str, *, reason: str | None = None, expected_revision: int | None = None
    ) -> FactResponse:
        """Turn a candidate down. The same text proposed again is a duplicate."""
        scope, row = lookup.locate(self.context, memory_id)
        return self._update(scope, row, "REJECT", expected_revision, reason=reason)

    def retire(
        self, memory_id: str, *, reason: str | None = None, expected_revision: int | None = None
    ) -> FactResponse:
        """Take a current fact out of use. It stays in the history."""
        scope, row = lookup.locate(self.context, memory_id)
        return self._update(scope, row, "REVOKE", expected_revision, reason=reason)

    def undo(
        self, memory_id: str, *, reason: str | None = None, expected_revision: int | None = None
    ) -> FactResponse:
        """Reverse the latest approval, rejection, retirement or replacement of a fact."""
        scope, row = lookup.locate(self.context, memory_id)
        return self._update(scope, row, "UNDO", expected_revision, reason=reason)

    def find(self, memory_id: str, *, scope: Scope | None = None) -> Fact:
        """The latest revision of a fact: in `scope`, or by default in any."""
        found_in, row = lookup.locate(self.context, memory_id)
        if scope is not None and self.context.resolve(scope) != found_in:
            raise lookup.not_found()
        return lookup.present(self.context, found_in, [row])[0]

    def show(self, memory_id: str) -> FactResponse:
        """Every revision of a fact, newest first, whatever its state."""
        from capsa.records.facts.requests import GetRequest

        scope, row = lookup.locate(self.context, memory_id)
        request = GetRequest(memory_id=row.memory_id, retrieval_mode="REVIEW_HISTORY")
        return lookup.get(self.context, scope, request, page=row.revision)

    def list_facts(
        self,
        *,
        scope: Scope | None = None,
        with_user: bool = False,
        states: Sequence[str] = LIVE_STATES,
        limit: int | None = 50,
        offset: int = 0,
    ) -> FactResponse:
        """Facts in these lifecycle states, newest first."""
        scopes = self.context.read_scopes(scope, with_user)
        return lookup.list_facts(self.context, scopes, states, limit, offset)

    def _update(
        self, scope: Scope, row: FactRow, mode: UpdateMode, expected: int | None, **fields: Any
    ) -> FactResponse:
        from capsa.records.facts import drafts, updates

        request = drafts.update_request(row, mode, expected, **fields)
        outcome = updates.update(self.context, scope, request)
        return lookup.write_response(self.context, "memory_update", scope, outcome)
