"""What an agent should know, and what has gone stale."""

from typing import TYPE_CHECKING

from capsa.core.scope import Scope
from capsa.memory.base import Methods

if TYPE_CHECKING:
    from capsa.recall.brief import BriefResponse
    from capsa.records.facts.recheck import RecheckResponse


class BriefingMethods(Methods):
    def brief(
        self, *, scope: Scope | None = None, with_user: bool = False, max_tokens: int = 1500
    ) -> "BriefResponse":
        """Current facts and active capsules, as a `text` to put before an agent."""
        from capsa.recall.brief import brief

        return brief(self.context, self.context.read_scopes(scope, with_user), max_tokens)

    def recheck(
        self, *, scope: Scope | None = None, with_user: bool = False, record: bool = False
    ) -> "RecheckResponse":
        """Stale facts with what changed: in `scope`, or by default in every scope of the project.

        `record` saves the result for processes that cannot see the project's files.
        """
        from capsa.records.facts.recheck import recheck, sibling_scopes

        named, *extra = self.context.read_scopes(scope, with_user)
        searched = [named] if scope else sibling_scopes(self.context, named)
        return recheck(self.context, [*searched, *extra], record=record)
