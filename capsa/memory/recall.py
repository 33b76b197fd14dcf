"""Search, and ask what the store holds."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING

from capsa.core.envelope import Record, RecordKind
from capsa.core.scope import Scope
from capsa.memory.base import Methods
from capsa.records.facts.model import MemoryType

if TYPE_CHECKING:
    from capsa.recall.projects import ProjectReport
    from capsa.recall.request import SearchResponse
    from capsa.recall.status import StatusResponse


class RecallMethods(Methods):
    def search(
        self,
        query: str,
        *,
        scope: Scope | None = None,
        mode: str = "hybrid",
        limit: int = 10,
        history: bool = False,
        with_user: bool = False,
        kinds: Sequence[RecordKind] | None = None,
        tags: Sequence[str] | None = None,
        memory_type: MemoryType | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        max_bytes: int | None = None,
        max_tokens: int | None = None,
        strict: bool = False,
        explain: bool = False,
        rerank: bool = False,
    ) -> "SearchResponse[Record]":
        """Search one scope, and the user's too when `with_user` is set."""
        from capsa.recall.projects import link_advice
        from capsa.recall.request import SearchRequest
        from capsa.recall.search import search

        request = SearchRequest.parse(
            {
                "query": query,
                "retrieval_mode": "REVIEW_HISTORY" if history else "CURRENT",
                "retrieval_mode_kind": str(mode).upper(),
                "max_memories": limit,
                "kinds": kinds,
                "tags": tags,
                "memory_type": memory_type,
                "since": since,
                "until": until,
                "max_bytes": max_bytes,
                "max_tokens": max_tokens,
                "strict": strict,
                "explain": explain,
            }
        )
        scopes = self.context.read_scopes(scope, with_user)
        response = search(self.context, scopes, request, rerank=rerank)
        if (with_user or not response.results) and (note := link_advice(self.context, scopes[0])):
            response.notes.append(note)
        return response

    def default_scope(self) -> Scope:
        return self.context.resolve(None)

    def projects(self) -> "ProjectReport":
        """The working tree's project, and how many records each project of the store holds."""
        from capsa.recall.projects import projects

        return projects(self.context)

    def link_project(self, project_id: str) -> None:
        """Make the enclosing repository use an existing project's memory."""
        from capsa.recall.projects import link

        link(self.context, project_id)

    def switch_project(self, project_id: str | None = None, *, on: bool) -> None:
        """Refuse every write to a project, or allow writes again. What it holds stays readable."""
        from capsa.recall.projects import switch

        switch(self.context, project_id, on=on)

    def scopes(self) -> list[Scope]:
        """Every scope of the store that this caller may use."""
        from capsa.recall.status import known_scopes

        with self.context.database.read() as tx:
            return known_scopes(self.context, tx)

    def status(self, *, scope: Scope | None = None) -> "StatusResponse":
        """Counts, vector coverage, the model and disk use: for one scope, or by default for all."""
        from capsa.recall.status import status

        listed = [scope] if scope else self.scopes()
        return status(self.context, self.context.resolve(scope), listed=listed)
