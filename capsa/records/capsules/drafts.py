"""Write a capsule's text: create it, synthesize it from others, or narrow it."""

from collections.abc import Sequence
from typing import Any

from capsa.context import Context
from capsa.core.authority import Authority
from capsa.core.errors import CapsaError, Code, bad_request
from capsa.core.scope import Scope
from capsa.core.text import canonical_json, digest, fold
from capsa.records.capsules import checks, evidence, lifecycle, relations
from capsa.records.capsules.model import TEXT_COLUMNS, Capsule, list_column
from capsa.records.capsules.reader import reading
from capsa.records.capsules.requests import (
    DEFAULT_EVIDENCE,
    MAX_TEXT_BYTES,
    CapsuleDraft,
    LinkRequest,
    Narrowing,
)
from capsa.records.capsules.writer import document_text, keyed, new_id, writing
from capsa.store.backend import Transaction
from capsa.store.tables import capsules, idempotency
from capsa.store.tables.capsules import CapsuleRow


class CreatedCapsule(Capsule):
    """A new capsule, with those that say nearly the same."""

    similar: list[checks.SimilarCapsule]


def check_evidence(authority: Authority, confidence: float) -> None:
    if confidence > DEFAULT_EVIDENCE:
        authority.require_owner(f"set evidence_confidence above {DEFAULT_EVIDENCE}")


def create(
    context: Context, scope: Scope, draft: CapsuleDraft, sources: Sequence[str] = ()
) -> CreatedCapsule:
    """A new candidate. With `sources`, it is their synthesis."""
    check_evidence(context.authority, draft.evidence_confidence)
    row = _new_row(draft, context.now())
    payload = digest(["create", draft.to_json(), list(sources)])
    (embedding,) = context.embedder.try_embed([document_text(row)])
    similar = checks.similar(context, scope, row)
    with writing(context, scope) as writer:
        tx, scope_id = writer.tx, writer.scope_id
        replayed = idempotency.replayed(tx, scope_id, draft.idempotency_key, payload)
        if replayed is not None:
            (row,) = capsules.by_documents(tx, [replayed])
            return CreatedCapsule(
                **dict(writer.present(row)) | {"idempotent_replay": True}, similar=[]
            )
        _refuse_duplicate(tx, scope_id, row)
        row = writer.append(
            writer.add(row, embedding),
            "capture",
            context=draft.when_to_apply,
            result=draft.summary,
            source=", ".join(draft.source_refs),
        )
        if sources:
            row = writer.append(row, "synthesis", result=f"synthesis of {len(sources)} capsules")
        for source in sources:
            row = relations.connect(writer, row, source, LinkRequest(relation="derived_from"))
        idempotency.remember(tx, scope_id, draft.idempotency_key, payload, row.document_id)
    context.backfill()
    return CreatedCapsule(**dict(writer.present(row)), similar=similar)


def narrow(context: Context, scope: Scope, capsule_id: str, request: Narrowing) -> Capsule:
    with reading(context, scope) as reader:
        seen = reader.get(capsule_id)
    expected_text = document_text(seen._replace(**_narrowed(seen, request)))
    (embedding,) = context.embedder.try_embed([expected_text])
    with writing(context, scope) as writer:
        old = writer.get(capsule_id, request.expected_revision)
        texts = _narrowed(old, request)
        row = writer.append(
            old,
            "narrowing",
            context="\n".join(getattr(request, name) for name in texts),
            result=request.reason,
            source=request.source,
            detail={"before": {name: getattr(old, name) for name in texts}},
            **texts,
        )
        # Another narrowing may have come between; then the vector is left to the backfill.
        row = writer.reindex(row, embedding if document_text(row) == expected_text else None)
    context.backfill()
    return writer.present(row)


def _narrowed(row: CapsuleRow, request: Narrowing) -> dict[str, Any]:
    if row.status not in lifecycle.LIVE:
        raise CapsaError(
            Code.ILLEGAL_TRANSITION, f"The capsule is {row.status}; create a new one instead."
        )
    texts = {}
    for name in ("when_to_apply", "failure_conditions"):
        before, added = getattr(row, name), getattr(request, name)
        if added and fold(added) not in map(fold, before.splitlines()):
            texts[name] = f"{before}\n{added}".strip()
            if len(texts[name].encode()) > MAX_TEXT_BYTES:
                raise bad_request(f"would grow past {MAX_TEXT_BYTES} bytes.", field=name)
    if not texts:
        raise CapsaError(Code.ALREADY_EXISTS, "The capsule already says that.")
    return texts


def _new_row(draft: CapsuleDraft, now: int) -> CapsuleRow:
    row = CapsuleRow(
        document_id=0,
        scope_id=0,
        id=draft.id or new_id("capsule", draft.name),
        bound_scenarios=list_column(draft.scenarios),
        tags=list_column(draft.tags),
        source_refs=list_column(draft.source_refs),
        target_skills="[]",
        supersedes=None,
        content_key=0,
        baseline=canonical_json(draft.model_dump(include=set(evidence.METRICS))),
        created_at=now,
        updated_at=now,
        **draft.model_dump(include={*TEXT_COLUMNS, "capsule_class", "knowledge_kind"}),
    )
    return keyed(evidence.at_start(row))


def _refuse_duplicate(tx: Transaction, scope_id: int, row: CapsuleRow) -> None:
    if capsules.find(tx, scope_id, row.id):
        raise CapsaError(
            Code.ALREADY_EXISTS, "a capsule has it already; choose another.", field="id"
        )
    if twin := capsules.with_content_key(tx, scope_id, row.content_key):
        raise CapsaError(
            Code.ALREADY_EXISTS,
            f"The {twin.status} capsule {twin.id} says exactly this; record outcomes on that one.",
            {"duplicate_of": twin.id},
        )
