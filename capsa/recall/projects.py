"""The projects that a store knows, and the one that the working tree is."""

from collections import Counter

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model
from capsa.store.tables import scopes


class ProjectReport(Model):
    status: str = "OK"
    # None outside a repository.
    project_id: str | None
    id_source: str | None
    # How many records each project holds, over all its scopes.
    projects: dict[str, int]


def projects(context: Context) -> ProjectReport:
    counts: Counter[str] = Counter()
    with context.database.read() as tx:
        for scope_id, scope in scopes.all_scopes(tx).items():
            if scope.project_id and context.authority.permits(scope):
                counts[scope.project_id] += scopes.count_rows(tx, "documents", scope_id)
    tree = context.worktree()
    return ProjectReport(
        project_id=tree.project_id if tree else None,
        id_source=tree.id_source if tree else None,
        projects=dict(counts),
    )


def link(context: Context, project_id: str) -> None:
    context.require_upkeep("link a repository in", None)
    tree = context.worktree()
    if tree is None:
        raise CapsaError(Code.UNKNOWN_PROJECT_ID, "Run this inside the git repository to link.")
    # A mistyped id would quietly hide the repository's memory.
    if project_id not in projects(context).projects:
        raise CapsaError(
            Code.UNKNOWN_PROJECT_ID,
            "The store has no such project; `capsa project` lists them. To name a new one, run "
            "`git config capsa.project ID`.",
        )
    tree.link(project_id)
