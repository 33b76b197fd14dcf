"""Update a fact by compare-and-swap. Every mode appends revisions and supersedes their parents."""

from collections.abc import Sequence

from capsa.context import Context
from capsa.core.errors import CapsaError
from capsa.core.scope import Scope
from capsa.core.text import digest
from capsa.facts import revisions
from capsa.facts.planning import Plan, Planner
from capsa.facts.records import CANDIDATE, CURRENT, Outcome
from capsa.facts.requests import UpdateRequest
from capsa.facts.storing import Embeddings, embed
from capsa.retrieval.index.writer import stored_embeddings
from capsa.store.backend import Transaction
from capsa.store.tables import facts, idempotency, scopes
from capsa.store.tables.facts import FactRow
from capsa.store.tables.scopes import ScopeRow


def update(
    context: Context, scope: Scope, request: UpdateRequest, *, rewording: str | None = None
) -> Outcome:
    """With `rewording`, a REJECT puts a candidate with that text in the rejected one's place."""
    planner = Planner(context, scope, request, rewording)
    payload = digest([request.to_json(), context.authority.contributor.to_json()])

    def plan(tx: Transaction, scope_id: int) -> Plan:
        replayed = idempotency.replayed(tx, scope_id, request.idempotency_key, payload)
        if replayed is not None:
            return Plan(Outcome("OK", facts.by_documents(tx, [replayed])[0], is_replay=True))
        return planner.plan(tx, scope_id)

    with context.database.read() as tx:
        known = scopes.find(tx, scope)
        decided = plan(tx, known.id if known else 0)
    if not decided.appended:
        return decided.outcome
    texts = [row.text for row, twin in decided.appended if twin is None or twin.is_historical]
    embeddings = embed(context, texts)
    with context.database.write(scope) as tx:
        scope_row = scopes.advance(tx, scope)
        decided = plan(tx, scope_row.id)
        if not decided.appended:
            return decided.outcome
        document_id = _write(context, tx, scope_row, [decided], embeddings)[0].document_id
        idempotency.remember(tx, scope_row.id, request.idempotency_key, payload, document_id)
        return Outcome("OK", facts.by_documents(tx, [document_id])[0])


def update_many(
    context: Context, scope: Scope, batch: Sequence[tuple[FactRow, UpdateRequest]]
) -> list[Outcome | CapsaError]:
    """Apply requests, each with the revision that it expects, in order and in one transaction.

    One that is refused leaves the others standing. New revisions copy their parents' vectors, so
    only a compacted parent needs the model.
    """
    planners = [Planner(context, scope, request) for _, request in batch]
    parents = [row for row, _ in batch]
    with context.database.read() as tx:
        for row, request in batch:
            if request.mode == "UNDO" and row.supersedes:
                parents += facts.revisions(tx, row.supersedes, limit=1)
    embeddings = embed(context, [row.text for row in parents if row.is_historical])
    outcomes: list[Outcome | CapsaError] = []
    pending: list[Plan] = []
    claimed: set[object] = set()
    with context.database.write(scope) as tx:
        scope_row = scopes.advance(tx, scope)
        while len(outcomes) < len(planners):
            try:
                plan = planners[len(outcomes)].plan(tx, scope_row.id)
            except CapsaError as error:
                outcomes.append(error)
                continue
            if not claimed.isdisjoint(plan.claims):
                # An earlier request bears on this one: write it, then plan again.
                _write(context, tx, scope_row, pending, embeddings)
                pending, claimed = [], set()
                continue
            outcomes.append(plan.outcome)
            pending.append(plan)
            claimed |= plan.claims
        _write(context, tx, scope_row, pending, embeddings)
    return outcomes


def _write(
    context: Context,
    tx: Transaction,
    scope: ScopeRow,
    plans: Sequence[Plan],
    embeddings: Embeddings,
) -> list[FactRow]:
    appended = [pair for plan in plans for pair in plan.appended]
    twins = {
        row.text: twin.document_id for row, twin in appended if twin and row.text not in embeddings
    }
    copied = stored_embeddings(tx, list(twins.values()))
    embeddings |= {text: copied.get(document_id) for text, document_id in twins.items()}
    for plan in plans:
        for row, replaced_by in plan.superseded:
            revisions.supersede(tx, scope, row, context.now(), replaced_by)
    written = revisions.append(tx, scope, [row for row, _ in appended], embeddings)
    # A candidate that leaves settles nothing for the others on its subject.
    subjects = {row.subject_key for plan in plans for row in plan.rows if row.state == CURRENT}
    subjects |= {row.subject_key for row in written if row.state == CANDIDATE}
    revisions.settle_contradictions(tx, scope.id, subjects)
    return written
