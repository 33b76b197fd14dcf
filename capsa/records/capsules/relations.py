"""Links between capsules, and what follows from them."""

from capsa.core.errors import CapsaError, Code
from capsa.records.capsules import lifecycle
from capsa.records.capsules.model import Clash
from capsa.records.capsules.requests import LinkRequest
from capsa.records.capsules.writer import CapsuleWriter
from capsa.store.backend import Transaction
from capsa.store.tables import capsules
from capsa.store.tables.capsules import CapsuleRow, LinkRow

ACYCLIC = ("supersedes", "derived_from")


def connect(writer: CapsuleWriter, row: CapsuleRow, to_id: str, request: LinkRequest) -> CapsuleRow:
    relation, target = request.relation, writer.get(to_id)
    if relation == "supersedes":
        writer.authority.require_owner("supersede a capsule")
    if row.status == target.status == "active":
        # Such a link changes searches, the brief and skill files at once.
        writer.authority.require_trusted("link two active capsules")
    if request.resolution:
        writer.authority.require_owner("resolve a conflict")
        if relation != "conflict":
            raise CapsaError(
                Code.INVALID_RELATION, "goes only with a conflict.", field="resolution"
            )
    if row.id == to_id:
        raise CapsaError(Code.INVALID_RELATION, "A capsule cannot be linked to itself.")
    if relation in ACYCLIC and capsules.leads_to(writer.tx, row.scope_id, relation, to_id, row.id):
        raise CapsaError(
            Code.INVALID_RELATION,
            f"That would make a cycle: {relation} links already lead from {to_id} to {row.id}.",
        )
    notes, resolution = request.notes, request.resolution or None
    link = LinkRow(row.scope_id, row.id, to_id, relation, notes, writer.now, resolution)
    capsules.save_link(writer.tx, link)
    if relation == "supersedes" and target.status in lifecycle.LIVE:
        writer.append(
            target,
            "deprecation",
            result=f"superseded by {row.id}{f': {notes}' if notes else ''}",
            source=request.source or "user-confirmed",
            other_id=row.id,
        )
    return writer.append(
        row,
        "link",
        context=relation,
        result=to_id,
        source=request.source,
        other_id=to_id,
        detail=request.model_dump(include={"notes", "resolution"}, exclude_defaults=True),
        supersedes=to_id if relation == "supersedes" else row.supersedes,
    )


def clashes(tx: Transaction, row: CapsuleRow) -> list[Clash]:
    """A capsule's conflicts and tensions. They have no direction, so each is given once."""
    resolutions: dict[tuple[str, str], str | None] = {}
    for link in capsules.links_of(tx, row.scope_id, row.id):
        if link.relation in ("conflict", "tension"):
            key = link.other(row.id), link.relation
            resolutions[key] = link.resolution or resolutions.get(key)
    return [
        Clash.model_validate({"id": other, "relation": relation, "resolution": resolution})
        for (other, relation), resolution in resolutions.items()
    ]


def open_conflicts(tx: Transaction, row: CapsuleRow) -> list[CapsuleRow]:
    """The capsules still in use with which `row` has a conflict that nothing resolves."""
    others = (
        capsules.find(tx, row.scope_id, clash.id)
        for clash in clashes(tx, row)
        if clash.relation == "conflict" and not clash.resolution
    )
    return [other for other in others if other and other.status in lifecycle.LIVE]


def blockers(tx: Transaction, row: CapsuleRow) -> list[str]:
    """What conflicts leave missing for activation."""
    return [
        f"a resolution of its conflict with the active capsule {other.id} "
        "(link them again with --resolution, or deprecate that one)"
        for other in open_conflicts(tx, row)
        if other.status == "active"
    ]
