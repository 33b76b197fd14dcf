"""Links between capsules, and what follows from them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from capsa.core.errors import CapsaError, Code
from capsa.records.capsules import lifecycle
from capsa.records.capsules.model import Clash
from capsa.records.capsules.requests import LinkRequest
from capsa.store.backend import Transaction
from capsa.store.tables import capsules
from capsa.store.tables.capsules import CapsuleRow, LinkRow

if TYPE_CHECKING:
    from capsa.records.capsules.writer import CapsuleWriter

ACYCLIC = ("supersedes", "derived_from")


def connect(
    book: "CapsuleWriter", row: CapsuleRow, target: CapsuleRow, request: LinkRequest
) -> CapsuleRow:
    relation = request.relation
    if relation == "supersedes":
        book.context.authority.require_owner("supersede a capsule")
    if row.status == target.status == "active":
        # Such a link changes searches, the brief and skill files at once.
        book.context.authority.require_trusted("link two active capsules")
    if request.resolution:
        book.context.authority.require_owner("resolve a conflict")
        if relation != "conflict":
            raise CapsaError(Code.INVALID_RELATION, "resolution: goes only with a conflict.")
    if row.id == target.id:
        raise CapsaError(Code.INVALID_RELATION, "A capsule cannot be linked to itself.")
    if relation in ACYCLIC and capsules.leads_to(
        book.tx, row.scope_id, relation, target.id, row.id
    ):
        raise CapsaError(
            Code.INVALID_RELATION,
            f"That would make a cycle: {relation} links already lead from {target.id} to {row.id}.",
        )
    resolution = request.resolution or None
    capsules.save_link(
        book.tx,
        LinkRow(row.scope_id, row.id, target.id, relation, request.notes, book.now, resolution),
    )
    if relation == "supersedes" and target.status in lifecycle.LIVE:
        book.append(
            target,
            "deprecation",
            result=f"superseded by {row.id}{f': {request.notes}' if request.notes else ''}",
            source=request.source or "user-confirmed",
            other_id=row.id,
        )
    return book.append(
        row,
        "link",
        context=relation,
        result=target.id,
        source=request.source,
        other_id=target.id,
        detail=request.model_dump(include={"notes", "resolution"}, exclude_defaults=True),
        supersedes=target.id if relation == "supersedes" else row.supersedes,
    )


def clashes(capsule_id: str, links: Iterable[LinkRow]) -> list[Clash]:
    """A capsule's conflicts and tensions. They have no direction, so each is given once."""
    resolutions: dict[tuple[str, str], str | None] = {}
    for link in links:
        if link.relation in ("conflict", "tension"):
            key = link.other(capsule_id), link.relation
            resolutions[key] = link.resolution or resolutions.get(key)
    return [
        Clash.model_validate({"id": other, "relation": relation, "resolution": resolution})
        for (other, relation), resolution in resolutions.items()
    ]


def open_conflicts(tx: Transaction, row: CapsuleRow) -> list[CapsuleRow]:
    """The capsules still in use with which `row` has a conflict that nothing resolves."""
    others = (
        capsules.find(tx, row.scope_id, clash.id)
        for clash in clashes(row.id, capsules.links_of(tx, row.scope_id, row.id))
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
