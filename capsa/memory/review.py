"""The owner's inbox."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict, Unpack

from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.memory.base import Methods
from capsa.records.facts import lookup
from capsa.records.facts.model import FactResponse

if TYPE_CHECKING:
    from capsa.review.model import BulkReport, Inbox
    from capsa.review.queue import InboxFilter
    from capsa.review.session import ReviewSession


class Filters(TypedDict, total=False):
    scope: Scope | None
    all_scopes: bool
    # A source as the inbox names it, or the path of a file or folder.
    source: str | None
    # "owner", "agent", "automation", or a host id.
    by: str | None


class ReviewMethods(Methods):
    def inbox(
        self,
        *,
        kinds: Sequence[str] | None = None,
        limit: int = 20,
        offset: int = 0,
        **filters: Unpack[Filters],
    ) -> "Inbox":
        """A page of what awaits the owner, each item with its most similar current facts."""
        from capsa.review.inbox import inbox

        return inbox(self.context, self._wanted(filters, kinds), limit, offset)

    def review(
        self, *, kinds: Sequence[str] | None = None, **filters: Unpack[Filters]
    ) -> "ReviewSession":
        """Go through the inbox item by item."""
        from capsa.review.session import ReviewSession

        return ReviewSession(self.context, self._wanted(filters, kinds))

    def edit_candidate(
        self, memory_id: str, text: str, *, expected_revision: int | None = None
    ) -> FactResponse:
        """Reword a candidate. It gets a new id, and the first wording is kept as rejected."""
        from capsa.review.decisions import reword

        scope, row = lookup.locate(self.context, memory_id)
        outcome = reword(self.context, scope, row, text, expected_revision)
        return lookup.write_response(self.context, "memory_update", scope, outcome)

    def approve_all(
        self, *, any_proposer: bool = False, dry_run: bool = False, **filters: Unpack[Filters]
    ) -> "BulkReport":
        """Approve the matching candidates, except those that contradict a current fact.

        They must have one proposer, unless `by` or `any_proposer` is given.
        """
        from capsa.review.bulk import decide_all

        any_proposer = any_proposer or filters.get("by") is not None
        wanted = self._wanted(filters)
        return decide_all(
            self.context, "approve", wanted, any_proposer=any_proposer, dry_run=dry_run
        )

    def reject_all(
        self, *, reason: str | None = None, dry_run: bool = False, **filters: Unpack[Filters]
    ) -> "BulkReport":
        from capsa.review.bulk import decide_all

        wanted = self._wanted(filters)
        return decide_all(self.context, "reject", wanted, reason=reason, dry_run=dry_run)

    def undo_all(
        self,
        *,
        last: bool = False,
        reason: str | None = None,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> "BulkReport":
        """Send approved and rejected candidates back to the inbox.

        With `last`, undo only the latest decision, of any kind, on however many facts.
        """
        from capsa.review.bulk import decide_all

        wanted = self._wanted(filters)
        return decide_all(self.context, "undo", wanted, last=last, reason=reason, dry_run=dry_run)

    def _wanted(self, filters: Filters, kinds: Sequence[str] | None = None) -> "InboxFilter":
        from capsa.recall.status import known_scopes
        from capsa.review.queue import KINDS, InboxFilter

        context, scope = self.context, filters.get("scope")
        # A misspelt filter must not widen a bulk decision.
        if unknown := filters.keys() - Filters.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        context.authority.require_owner("review")
        if not filters.get("all_scopes"):
            scopes = [context.resolve(scope)]
        elif scope:
            raise CapsaError(Code.CROSS_SCOPE_DENIED, "Choose one scope or all of them, not both.")
        else:
            with context.database.read() as tx:
                scopes = known_scopes(context, tx)
        return InboxFilter(scopes, kinds or KINDS, filters.get("source"), filters.get("by"))
