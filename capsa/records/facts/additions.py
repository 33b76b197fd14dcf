"""Store new facts: replay, duplicate, contradiction or a first revision."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.core.text import digest
from capsa.core.time import to_micros
from capsa.records.facts import lookup, revisions, rules
from capsa.records.facts.drafts import Draft, source_of
from capsa.records.facts.duplicates import adds_nothing, identity, stored_twins
from capsa.records.facts.model import (
    CANDIDATE,
    CURRENT,
    Added,
    MemoryType,
    Outcome,
    context_kept,
    is_current,
    paths_of,
    stated_subject,
    tags_of,
)
from capsa.records.facts.paths import from_root
from capsa.retrieval.encoder.embedder import Embedding
from capsa.retrieval.index.writer import tidy_after_bulk_write
from capsa.store.backend import Transaction
from capsa.store.tables import facts, idempotency, scopes
from capsa.store.tables.facts import FactRow
from capsa.store.tables.scopes import ScopeRow

# Facts per transaction in bulk work: enough for the encoder to find texts of equal length.
BATCH = 512

# By text; None where the model was missing.
Embeddings = dict[str, Embedding | None]


DEFAULT_TYPES: dict[str, MemoryType] = {
    "GLOBAL_USER": "USER_FACT",
    "PROJECT": "PROJECT_LEARNED_FACT",
    "WORKFLOW": "WORKFLOW_RULE",
    "TOOL_ENVIRONMENT": "TOOL_ENVIRONMENT_FACT",
    "CROSS_PROJECT_WORKFLOW": "WORKFLOW_RULE",
}


class Submission(NamedTuple):
    """A checked fact, ready to be compared with what the scope holds."""

    row: FactRow
    idempotency_key: str | None = None
    payload_digest: str = ""


def submit(context: Context, scope: Scope, draft: Draft, *, candidate: bool = False) -> Submission:
    """Apply every rule that does not depend on the scope's other facts."""
    authority, now, text = context.authority, context.now(), draft.required_text()
    source_time = draft.source_time and to_micros(draft.source_time)
    if declared := draft.declared:
        state: str = CANDIDATE if candidate else CURRENT
    else:
        state = CURRENT if authority.is_trusted and not candidate else CANDIDATE
        source_time = now if source_time is None else source_time
    verified_by = rules.store_verifier(authority, state, declared and declared.verified_by)
    verified_at = rules.verification_time(declared.verified_at if declared else None, now)
    if state == CURRENT:
        rules.require_source_time(source_time)
        if declared and declared.verified_at is None:
            problem = "a current fact needs this time."
            raise CapsaError(Code.UNVERIFIED_CURRENT, problem, field="verified_at")
    old = _to_replace(context, scope, draft, state)
    source = source_of(context, scope, draft, text)
    rules.check_scope(scope, draft.memory_type, source)
    contributor = authority.contributor
    row = revisions.new_memory(
        now,
        contributor,
        text=text,
        state=state,
        memory_type=draft.memory_type or DEFAULT_TYPES[scope.scope],
        subject=draft.subject,
        source_timestamp=source_time,
        last_verified_at=verified_at if state == CURRENT else None,
        verified_by=verified_by,
        confidence=0.5 if draft.confidence is None else draft.confidence,
        tags=revisions.list_column(draft.tags or []),
        paths=revisions.list_column(from_root(context, scope, draft.paths) if draft.paths else []),
        metadata=draft.metadata_over(old.metadata if old else "{}"),
        **source.columns(),
    )
    if old:
        row = _in_place_of(old, row, scope)
    if draft.idempotency_key is None:
        return Submission(row)
    request = (declared.request if declared else draft.to_json()) | {"verified_by": verified_by}
    return Submission(row, draft.idempotency_key, digest([request, contributor.to_json()]))


def _to_replace(context: Context, scope: Scope, draft: Draft, state: str) -> FactRow | None:
    if draft.replaces is None:
        return None
    if state == CURRENT:
        problem = "goes only with a candidate. To make the change at once, replace that fact."
        raise CapsaError(Code.INVALID_ENVELOPE, problem, field="replaces")
    try:
        return lookup.locate(context, draft.replaces, scope)[1]
    except CapsaError as error:
        error.field = "replaces"
        raise


def _in_place_of(old: FactRow, row: FactRow, scope: Scope) -> FactRow:
    """What the proposal leaves at its default stays as the old fact has it."""
    has_type = row.memory_type != DEFAULT_TYPES[scope.scope]
    return revisions.next_revision(
        row,
        row.created_at,
        revision=1,
        parent_record_id=None,
        replaces=old.memory_id,
        memory_type=row.memory_type if has_type else old.memory_type,
        subject=row.subject if stated_subject(row.subject, tags_of(row)) else old.subject,
        tags=row.tags if tags_of(row) else old.tags,
        paths=row.paths if paths_of(row) else old.paths,
        context_length=context_kept(old, row.text),
    )


def add_many(
    context: Context,
    scope: Scope,
    items: Iterable[str | Mapping[str, object]],
    shared: Mapping[str, object],
    *,
    candidate: bool,
) -> list[Added]:
    if isinstance(items, str):
        raise CapsaError(Code.INVALID_ENVELOPE, "add_many takes a list; use add for one text.")
    submissions = []
    for index, item in enumerate(items):
        try:
            draft = Draft.parse(
                {**shared, **(item if isinstance(item, Mapping) else {"text": item})}
            )
            submissions.append(submit(context, scope, draft, candidate=candidate))
        except CapsaError as error:
            error.field = ": ".join(filter(None, [f"Item {index}", error.field]))
            raise
    if len(submissions) > BATCH and any(item.idempotency_key for item in submissions):
        # A conflicting key must be found before the first batch commits.
        store(context, scope, submissions, dry_run=True)
    added: list[Added] = []
    for outcomes in store_all(context, scope, submissions):
        added += [Added(outcome.status, outcome.row.memory_id) for outcome in outcomes]
        context.progress("Storing", len(added), len(submissions))
    return added


def new_texts(context: Context, scope: Scope, batch: Sequence[Submission]) -> list[str]:
    """The texts that storing `batch` now would have to encode."""
    return _written_texts(_preview(context, scope, batch)[1])


def embed(context: Context, texts: Sequence[str]) -> Embeddings:
    return dict(zip(texts, context.embedder.try_embed(texts), strict=True))


def store(
    context: Context,
    scope: Scope,
    batch: Sequence[Submission],
    embedded: Embeddings | None = None,
    *,
    dry_run: bool = False,
) -> list[Outcome]:
    """Store `batch` in one transaction. Texts that are not `embedded` already are encoded."""
    # Deciding first, on a snapshot, keeps the model out of the write lock and off duplicates.
    known, outcomes = _preview(context, scope, batch)
    texts = _written_texts(outcomes)
    if dry_run or not texts:
        return outcomes
    embeddings = dict(embedded or {})
    embeddings |= embed(context, [text for text in texts if text not in embeddings])
    with revisions.writing(context, scope) as writer:
        tx, row = writer.tx, writer.scope
        if known is None or row != known._replace(sequence=known.sequence + 1):
            outcomes = _decide(context, tx, row.id, batch)
        new = [outcome.row for outcome in outcomes if outcome.is_written]
        for own in filter(None, (outcome.withdrawn for outcome in outcomes)):
            writer.supersede(own, None)
            new.append(revisions.withdrawal(own, context.now(), context.authority.contributor))
        written = {row.record_id: row for row in writer.append(new, embeddings, are_compared=True)}
        outcomes = [o._replace(row=written.get(o.row.record_id, o.row)) for o in outcomes]
        for (_, key, payload), outcome in zip(batch, outcomes, strict=True):
            if outcome.is_written:
                idempotency.remember(tx, row.id, key, payload, outcome.row.document_id)
    context.backfill()
    return outcomes


def already_stored(context: Context, scope: Scope, draft: Draft, old: FactRow) -> FactRow | None:
    """The fact or own candidate that says `draft` already, beside the one that it is to replace.

    A writer often learns what a fact replaces only from the answer to storing it.
    """
    alone = Draft.parse({"text": draft.text, "paths": draft.paths, "metadata": draft.metadata})
    [outcome] = store(context, scope, [submit(context, scope, alone)], dry_run=True)
    same = outcome.row
    if outcome.status != "DUPLICATE" or same.memory_id == old.memory_id:
        return None
    # With other metadata, the same text is another fact.
    if not (draft.metadata or adds_nothing(same, old)):
        return None
    is_own = revisions.is_own_candidate(same, context.authority.contributor)
    return same if is_current(same) or is_own else None


def _preview(
    context: Context, scope: Scope, batch: Sequence[Submission]
) -> tuple[ScopeRow | None, list[Outcome]]:
    with context.database.read() as tx:
        known = scopes.find(tx, scope)
        return known, _decide(context, tx, known.id if known else 0, batch)


def _written_texts(outcomes: Sequence[Outcome]) -> list[str]:
    return [outcome.row.text for outcome in outcomes if outcome.is_written]


def _decide(
    context: Context, tx: Transaction, scope_id: int, batch: Sequence[Submission]
) -> list[Outcome]:
    twins = stored_twins(tx, scope_id, (item.row for item in batch))
    current = defaultdict(list)
    for row in facts.current_on_subjects(tx, scope_id, {item.row.subject_key for item in batch}):
        current[row.subject_key].append(row)
    used_keys: dict[str, Submission] = {}
    outcomes = []
    for submission in batch:
        row, key, payload = submission
        same = twins[identity(row)]
        if (replayed := idempotency.replayed(tx, scope_id, key, payload)) is not None:
            outcome = Outcome("OK", facts.by_documents(tx, [replayed])[0], is_replay=True)
        elif key in used_keys:
            if used_keys[key].payload_digest != payload:
                raise idempotency.conflict()
            outcome = Outcome("OK", used_keys[key].row, is_replay=True)
        else:
            _require_replaceable(tx, row)
            outcome = _compared(context, row, same, current[row.subject_key])
        if outcome.is_written:
            same[:] = [*(twin for twin in same if twin != outcome.withdrawn), outcome.row]
            if outcome.row.state == CURRENT:
                current[row.subject_key].append(row)
            if key:
                used_keys[key] = submission._replace(row=outcome.row)
        outcomes.append(outcome)
    return outcomes


def _require_replaceable(tx: Transaction, row: FactRow) -> None:
    if row.replaces and not any(map(is_current, facts.revisions(tx, row.replaces, limit=1))):
        problem = "only a current fact can be replaced. Search for the one that stands now."
        raise CapsaError(Code.VERSION_CONFLICT, problem, field="replaces")


def _compared(
    context: Context, row: FactRow, twins: list[FactRow], on_subject: list[FactRow]
) -> Outcome:
    # Retired text may be stored again. Where several hold it, the current one answers.
    held = (other for other in twins if other.state != "REVOKED" and adds_nothing(row, other))
    twin = max(held, key=lambda other: other.state == CURRENT, default=None)
    # A writer learns what its candidate may update only by storing it, and can then say so.
    if twin and not (
        row.replaces not in (None, twin.replaces)
        and twin.document_id
        and revisions.is_own_candidate(twin, context.authority.contributor)
    ):
        return Outcome("DUPLICATE", twin)
    if any(revisions.clashes(row, other) for other in on_subject):
        return Outcome("CONTRADICTION", demoted(row), withdrawn=twin)
    return Outcome("OK", row, withdrawn=twin)


def demoted(row: FactRow) -> FactRow:
    return row._replace(
        state=CANDIDATE,
        contradiction_state="UNRESOLVED",
        verified_by="UNVERIFIED",
        last_verified_at=None,
        expires_at=None,
    )


Batch = TypeVar("Batch")
Checked = TypeVar("Checked")
Result = TypeVar("Result")


def store_all(
    context: Context, scope: Scope, submissions: Sequence[Submission]
) -> Iterator[list[Outcome]]:
    """Yields the outcomes of each batch, once it has committed."""
    yield from in_batches(
        context,
        list(batched(submissions, BATCH)),
        lambda batch: (batch, new_texts(context, scope, batch)),
        partial(store, context, scope),
    )
    tidy_after_bulk_write(context.database, len(submissions))


def in_batches(
    context: Context,
    batches: Sequence[Batch],
    check: Callable[[Batch], tuple[Checked, list[str]]],
    write: Callable[[Checked, Embeddings], Result],
) -> Iterator[Result]:
    """`check` also names the texts to encode. It runs before the previous batch is written.

    The model stays on the caller's thread, so an interrupt waits for one commit at most. `check`
    and `write` never run at the same time, and a failure stops every later write.
    """
    if not batches:
        return
    checked, texts = check(batches[0])
    writing: Future[Result] | None = None
    with ThreadPoolExecutor(1, "capsa-write") as beside:
        for upcoming in batches[1:]:
            checking = beside.submit(check, upcoming)
            embeddings = embed(context, texts)
            if writing:
                yield writing.result()
            writing = beside.submit(write, checked, embeddings)
            checked, texts = checking.result()
        embeddings = embed(context, texts)
    if writing:
        yield writing.result()
    yield write(checked, embeddings)
