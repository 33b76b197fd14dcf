"""Memory: the one facade that every interface calls."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from capsa.admin.tokens import TokenMethods
from capsa.context import Context
from capsa.core.authority import Authority, WriteProfile
from capsa.core.errors import CapsaError, Code
from capsa.core.files import expanded
from capsa.core.progress import Progress, no_progress
from capsa.core.time import Clock, system_clock
from capsa.core.worktree import WorkTree, find_worktree
from capsa.memory.base import StrPath
from capsa.memory.briefing import BriefingMethods
from capsa.memory.facts import FactMethods
from capsa.memory.recall import RecallMethods
from capsa.memory.review import ReviewMethods
from capsa.memory.safekeeping import SafekeepingMethods
from capsa.memory.transfer import TransferMethods
from capsa.memory.upkeep import UpkeepMethods
from capsa.retrieval.ranking.budget import TokenCounter, estimate_tokens
from capsa.retrieval.searcher import Searcher
from capsa.store import open_database

if TYPE_CHECKING:
    from capsa.capsules import Capsules
    from capsa.handoff.api import Handoffs
    from capsa.retrieval.encoder.models import Encoder


class Memory(
    FactMethods,
    RecallMethods,
    BriefingMethods,
    ReviewMethods,
    TransferMethods,
    UpkeepMethods,
    SafekeepingMethods,
    TokenMethods,
):
    """An open store. Threads may share it. A refusal raises `CapsaError` and changes nothing.

    Where a method takes a `scope`, the default is the working tree's project, else the user.
    Where it takes an id, a unique prefix will do, and the fact is found in any scope.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.context.database.close()

    def acting_as(self, authority: Authority) -> "Memory":
        """The same open store and loaded model, for a caller with other rights."""
        self.context.authority.require_owner("act as another caller")
        return Memory(replace(self.context, authority=authority))

    def call(self, tool: str, request: object) -> dict[str, Any]:
        """Run an agent tool on its JSON request. A refusal comes back as a BLOCKED envelope."""
        from capsa.contract.tools import call

        return call(self.context, tool, request)

    @property
    def capsules(self) -> "Capsules":
        from capsa.capsules import Capsules

        return Capsules(self.context)

    @property
    def handoffs(self) -> "Handoffs":
        from capsa.handoff.api import Handoffs

        return Handoffs(self.context)


def open(
    path: StrPath | None = None,
    *,
    profile: WriteProfile = "owner-current",
    authority: Authority | None = None,
    model: "str | Encoder | None" = None,
    root: StrPath | None = None,
    count_tokens: TokenCounter = estimate_tokens,
    progress: Progress = no_progress,
    clock: Clock = system_clock,
) -> Memory:
    """Open a store, creating it if needed. The default is `CAPSA_DB`, else the user's own.

    `path` is a file, or a postgresql:// address.
    `authority` is the long form of `profile`, with a binding. `model` insists on one model, where
    the default follows the store's. `root` is the working tree whose files facts depend on.
    """
    authority = authority or Authority.parse({"profile": profile})
    worktree = _worktree_finder(root, authority.project_id)
    database = open_database(path)
    return Memory(
        Context(
            database=database,
            searcher=Searcher(database, model, progress),
            authority=authority,
            clock=clock,
            progress=progress,
            count_tokens=count_tokens,
            worktree=worktree,
        )
    )


def _worktree_finder(root: StrPath | None, project: str | None) -> Callable[[], WorkTree | None]:
    start = expanded(root or ".").resolve()
    # Taking it for no repository would put a project's facts in the user's scope.
    if root and not start.is_dir():
        raise CapsaError(Code.INVALID_ENVELOPE, f"root: {start} is not a folder.")
    if root and project:
        return cache(lambda: WorkTree(start, project))
    return cache(lambda: find_worktree(start))
