"""`memory.capsules`: everything that a caller can do with capsules."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, TypeVar, Unpack

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.recall.capsules import search_capsules
from capsa.recall.request import SearchRequest, SearchResponse
from capsa.records.capsules import (
    bundles,
    checks,
    decisions,
    drafts,
    lookup,
    relations,
    skills,
    writer,
)
from capsa.records.capsules import requests as asks
from capsa.records.capsules.model import Capsule, CapsuleHit, CaseCard, Spore, to_capsule
from capsa.records.capsules.observations import CASES, SPORES, Item, ObservationTable, consume_case
from capsa.records.capsules.writer import CapsuleWriter
from capsa.store.tables.capsules import CapsuleRow

Request = TypeVar("Request", bound=asks.CapsuleDecision)


class CapsuleFilters(TypedDict, total=False):
    scenarios: Sequence[str] | None
    tags: Sequence[str] | None
    skills: Sequence[str] | None
    status: Sequence[str] | None


class DecisionOptions(TypedDict, total=False):
    scope: Scope | None
    source: str
    # Refuse if events were added since the capsule was read at this revision.
    expected_revision: int | None


class Capsules:
    """Where a method takes an id and no `scope`, the record is found in any scope."""

    def __init__(self, context: Context) -> None:
        self.context = context

    # Spores and case cards

    def spore(
        self, kind: str, statement: str, *, scope: Scope | None = None, **fields: Any
    ) -> Spore:
        """Capture one observation. `fields` are those of `SporeDraft`."""
        scope = self.context.resolve(scope, writing=True)
        draft = asks.SporeDraft.parse({"kind": kind, "statement": statement, **fields})
        drafts.check_evidence(self.context, draft.evidence_confidence)
        with writer.writing(self.context, scope) as book:
            return SPORES.capture(book, draft)

    def case(self, *, scope: Scope | None = None, **fields: Any) -> CaseCard:
        """Capture one experiment. `fields` are those of `CaseDraft`."""
        self.context.authority.require_writer()
        draft = asks.CaseDraft.parse(fields)
        if draft.spore_id:
            scope = writer.locate(self.context, draft.spore_id, scope, SPORES.table)
        with writer.writing(self.context, self.context.resolve(scope)) as book:
            return CASES.capture(book, draft)

    def spores(
        self, *, scope: Scope | None = None, status: str | None = None, limit: int | None = 20
    ) -> list[Spore]:
        return self._observations(SPORES, scope, status, limit)

    def cases(
        self, *, scope: Scope | None = None, status: str | None = None, limit: int | None = 20
    ) -> list[CaseCard]:
        return self._observations(CASES, scope, status, limit)

    def consume_spore(self, spore_id: str, capsule_id: str, *, scope: Scope | None = None) -> Spore:
        with self._writing(capsule_id, scope, beside=(spore_id, SPORES.table)) as book:
            return SPORES.consume(book, spore_id, capsule_id)

    def consume_case(self, case_id: str, capsule_id: str, *, scope: Scope | None = None) -> Capsule:
        """Record the card's outcome on the capsule."""
        with self._writing(capsule_id, scope, beside=(case_id, CASES.table)) as book:
            return consume_case(book, case_id, capsule_id)

    def reject_spore(self, spore_id: str, reason: str = "", *, scope: Scope | None = None) -> Spore:
        return self._reject(SPORES, spore_id, reason, scope)

    def reject_case(
        self, case_id: str, reason: str = "", *, scope: Scope | None = None
    ) -> CaseCard:
        return self._reject(CASES, case_id, reason, scope)

    # Writing capsules

    def create(self, *, scope: Scope | None = None, **fields: Any) -> drafts.CreatedCapsule:
        """A new candidate, with the similar capsules. `fields` are those of `CapsuleDraft`."""
        scope = self.context.resolve(scope, writing=True)
        return drafts.create(self.context, scope, asks.CapsuleDraft.parse(fields))

    def synthesize(
        self, sources: Sequence[str], *, scope: Scope | None = None, **fields: Any
    ) -> drafts.CreatedCapsule:
        """A new candidate that derives from two or more capsules, and inherits no evidence."""
        self.context.authority.require_writer()
        draft = asks.CapsuleDraft.parse({"capsule_class": "synthesis", **fields})
        if isinstance(sources, str) or len(ids := list(dict.fromkeys(sources))) < 2:
            raise CapsaError(Code.INVALID_RELATION, "A synthesis needs two or more capsules.")
        home = writer.locate(self.context, ids[0], scope)
        for source in ids[1:]:
            writer.require_beside(self.context, home, source)
        return drafts.create(self.context, home, draft, ids)

    def record(
        self,
        capsule_id: str,
        outcome: str,
        result: str,
        *,
        scope: Scope | None = None,
        **fields: Any,
    ) -> Capsule:
        """Record what came of applying a capsule. `fields` are those of `Application`."""
        self.context.authority.require_writer()
        request = asks.Application.parse({"outcome": outcome, "result": result, **fields})
        with self._writing(capsule_id, scope) as book:
            return decisions.record(book, book.get(capsule_id), request)

    def link(
        self, from_id: str, to_id: str, relation: str, *, scope: Scope | None = None, **fields: Any
    ) -> Capsule:
        """Relate two capsules of one scope. `fields` are those of `LinkRequest`."""
        request = asks.LinkRequest.parse({"relation": relation, **fields})
        with self._writing(from_id, scope, beside=(to_id, writer.CAPSULES)) as book:
            return book.present(
                relations.connect(book, book.get(from_id), book.get(to_id), request)
            )

    def narrow(
        self, capsule_id: str, reason: str, *, scope: Scope | None = None, **fields: Any
    ) -> Capsule:
        """Add to `when_to_apply`, `failure_conditions` or both."""
        self.context.authority.require_owner("narrow a capsule")
        request = asks.Narrowing.parse({"reason": reason, **fields})
        scope = writer.locate(self.context, capsule_id, scope)
        return drafts.narrow(self.context, scope, capsule_id, request)

    # Decisions

    def activate(
        self,
        capsule_id: str,
        reason: str | None = None,
        *,
        target_skills: Sequence[str] | None = None,
        policy_decision: bool = False,
        **options: Unpack[DecisionOptions],
    ) -> Capsule:
        self.context.authority.require_owner("activate a capsule")
        fields = {"target_skills": target_skills, "policy_decision": policy_decision, **options}
        return self._decide(capsule_id, decisions.activate, asks.Activation, reason, fields)

    def deprecate(
        self, capsule_id: str, reason: str, **options: Unpack[DecisionOptions]
    ) -> Capsule:
        self.context.authority.require_owner("deprecate a capsule")
        act = partial(decisions.decide, event_type="deprecation")
        return self._decide(capsule_id, act, asks.ReasonedDecision, reason, options)

    def archive(self, capsule_id: str, reason: str, **options: Unpack[DecisionOptions]) -> Capsule:
        self.context.authority.require_owner("archive a capsule")
        act = partial(decisions.decide, event_type="archival")
        return self._decide(capsule_id, act, asks.ReasonedDecision, reason, options)

    def reject(
        self, capsule_id: str, reason: str | None = None, **options: Unpack[DecisionOptions]
    ) -> Capsule:
        """Turn a proposed capsule down. It is archived, so the same text cannot come back."""
        return self.archive(capsule_id, reason or "rejected by the owner", **options)

    def confirm(
        self, capsule_id: str, reason: str | None = None, **options: Unpack[DecisionOptions]
    ) -> Capsule:
        """Let the successes that agents recorded count, so a validated capsule is current."""
        self.context.authority.require_trusted("confirm successes")
        return self._decide(capsule_id, decisions.confirm, asks.CapsuleDecision, reason, options)

    def acknowledge(
        self, capsule_id: str, reason: str | None = None, **options: Unpack[DecisionOptions]
    ) -> Capsule:
        """Let the counterexamples and failures that others recorded count."""
        self.context.authority.require_owner("acknowledge a counterexample")
        return self._decide(
            capsule_id, decisions.acknowledge, asks.CapsuleDecision, reason, options
        )

    def dismiss(
        self, capsule_id: str, reason: str | None = None, **options: Unpack[DecisionOptions]
    ) -> Capsule:
        """Set those aside, and give back what they took; if there are none, reported successes."""
        self.context.authority.require_owner("dismiss a counterexample")
        return self._decide(capsule_id, decisions.dismiss, asks.CapsuleDecision, reason, options)

    # Reading

    def get(self, capsule_id: str, *, scope: Scope | None = None) -> Capsule:
        scope = writer.locate(self.context, capsule_id, scope)
        with self.context.database.read() as tx:
            row = writer.get(tx, writer.scope_id(tx, scope), capsule_id)
        return to_capsule(row, scope, self.context.now())

    def show(self, capsule_id: str, *, scope: Scope | None = None) -> lookup.CapsuleCard:
        return lookup.card(self.context, writer.locate(self.context, capsule_id, scope), capsule_id)

    def search(
        self,
        query: str,
        *,
        scope: Scope | None = None,
        with_user: bool = False,
        limit: int = 10,
        current: bool = False,
        strict: bool = False,
        max_tokens: int | None = None,
        **filters: Unpack[CapsuleFilters],
    ) -> SearchResponse[CapsuleHit]:
        """Search every capsule that is not archived, or with `current` only those in force."""
        selector = asks.CapsuleSelector.parse({"limit": limit, **filters})
        request = SearchRequest.parse(
            {
                "query": query,
                "retrieval_mode": "CURRENT" if current else "REVIEW_HISTORY",
                "strict": strict,
                "max_tokens": max_tokens,
            }
        )
        searched = self.context.read_scopes(scope, with_user)
        return search_capsules(self.context, searched, request, selector)

    def list_capsules(
        self,
        *,
        scope: Scope | None = None,
        with_user: bool = False,
        limit: int | None = 20,
        **filters: Unpack[CapsuleFilters],
    ) -> list[Capsule]:
        """Latest update first. `status="active", limit=None` gives every active capsule."""
        selector = asks.CapsuleSelector.parse({"limit": limit, **filters})
        searched = self.context.read_scopes(scope, with_user)
        return lookup.list_capsules(self.context, searched, selector)

    def pending(self, *, scope: Scope | None = None) -> list[lookup.PendingCapsule]:
        """What awaits the owner's decision."""
        return lookup.pending(self.context, self.context.resolve(scope))

    def stats(self, *, scope: Scope | None = None) -> lookup.CapsuleStats:
        return lookup.stats(self.context, self.context.resolve(scope))

    # Upkeep

    def audit(self, *, scope: Scope | None = None) -> checks.CapsuleAudit:
        """Stale, conflicting, duplicated and unproven capsules. It changes nothing."""
        return checks.audit(self.context, self.context.resolve(scope))

    def validate(self, *, scope: Scope | None = None) -> checks.CapsuleValidation:
        """Check stored capsules against the rules and their events: by default in every scope."""
        return checks.validate(self.context, scope and self.context.resolve(scope))

    def propagate(
        self,
        path: str | PathLike[str],
        *,
        skill: str | None = None,
        scope: Scope | None = None,
        with_user: bool = False,
        write: bool = False,
        expected_diff: str | None = None,
    ) -> skills.Propagation:
        """The diff that brings a skill file's controls up to date; applied only with `write`.

        The skill is by default the folder of a SKILL.md, else the file's name. `expected_diff`
        refuses to write anything but the diff that was shown.
        """
        if write:
            self.context.authority.require_owner("change a skill file")
        searched = self.context.read_scopes(scope, with_user)
        return skills.propagate(self.context, searched, Path(path), skill, write, expected_diff)

    # Moving between stores

    def dump(self, *, scope: Scope | None = None) -> bundles.CapsuleBundle:
        scope = self.context.resolve(scope)
        with self.context.database.read() as tx:
            return bundles.dump(tx, scope)

    def insert(
        self,
        bundle: bundles.CapsuleBundle | Mapping[str, Any],
        *,
        scope: Scope | None = None,
        confirmed: bool = False,
        dry_run: bool = False,
    ) -> bundles.InsertedCapsules:
        """Add whole capsules from a `dump` or from capsule-engine's tables, as they stand.

        Without `confirmed`, the successes of capsule-engine's validated capsules await review.
        """
        return bundles.insert(
            self.context,
            self.context.resolve(scope),
            bundles.CapsuleBundle.parse(bundle),
            confirmed=confirmed,
            dry_run=dry_run,
        )

    def _writing(
        self, capsule_id: str, scope: Scope | None, beside: tuple[str, str] | None = None
    ) -> AbstractContextManager[CapsuleWriter]:
        self.context.authority.require_writer()
        home = writer.locate(self.context, capsule_id, scope)
        if beside:
            writer.require_beside(self.context, home, *beside)
        return writer.writing(self.context, home)

    def _decide(
        self,
        capsule_id: str,
        act: Callable[[CapsuleWriter, CapsuleRow, Request], CapsuleRow],
        request_type: type[Request],
        reason: str | None,
        options: Mapping[str, Any],
    ) -> Capsule:
        fields = {"reason": reason, **options}
        scope = fields.pop("scope", None)
        request = request_type.parse(fields)
        with self._writing(capsule_id, scope) as book:
            return book.present(act(book, book.get(capsule_id, request.expected_revision), request))

    def _observations(
        self,
        layer: ObservationTable[Item],
        scope: Scope | None,
        status: str | None,
        limit: int | None,
    ) -> list[Item]:
        wanted = asks.ObservationSelector.parse({"status": status, "limit": limit})
        scope = self.context.resolve(scope)
        with self.context.database.read() as tx:
            return layer.select(
                tx, writer.scope_id(tx, scope), **wanted.model_dump(exclude_none=True)
            )

    def _reject(
        self, layer: ObservationTable[Item], identifier: str, reason: str, scope: Scope | None
    ) -> Item:
        self.context.authority.require_owner("reject an observation")
        decision = asks.CapsuleDecision.parse({"reason": reason})
        scope = writer.locate(self.context, identifier, scope, layer.table)
        with writer.writing(self.context, scope) as book:
            return layer.reject(book, identifier, decision.reason)
