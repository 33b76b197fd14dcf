"""Keep the memories of different people, as a `user_id` tells them apart, in different scopes."""

from collections.abc import Set

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import is_identifier, safe_name
from capsa.core.scope import Scope
from capsa.core.text import sha256, slug
from capsa.records.facts.model import tags_of
from capsa.store.tables import scopes
from capsa.transfer.fact_records import fact_rows

# The tag is how a later import knows whose facts a scope holds.
_TAG = "user_id:"
_MAX_NAME = 40


def person_tag(person: str) -> str:
    return _TAG + _name(person)


def scopes_of(
    context: Context, people: Set[str], target: Scope, *, is_named: bool
) -> dict[str, Scope]:
    """`target` takes one person. Where there are more, each new one gets a scope of their own."""
    if not people:
        return {}
    with context.database.read() as tx:
        known = {scope: scope_id for scope_id, scope in scopes.all_scopes(tx).items()}
        rows = fact_rows(tx, known[target]) if target in known else ()
        tags = (tag for row in rows if _TAG in row.tags for tag in tags_of(row))
        present = {tag for tag in tags if tag.startswith(_TAG)}
    everyone = present | set(map(person_tag, people))
    if is_named and len(everyone) > 1 and everyone != present:
        raise CapsaError(
            Code.CROSS_SCOPE_DENIED,
            f"That would put the memories of {len(everyone):,} people (by user_id) into {target}, "
            "so nothing was imported. Name another scope for each person's file, or leave the "
            "scope out to give each their own.",
        )
    placed = {}
    for person in people:
        own = Scope.user(agent=_name(person))
        is_alone = len(everyone) == 1 and own not in known
        placed[person] = target if is_named or is_alone or person_tag(person) in present else own
    return placed


def _name(person: str) -> str:
    """An identifier that fits into a tag, and differs wherever the user ids do."""
    shown = safe_name(person)
    if shown == person and is_identifier(person) and len(person) <= _MAX_NAME:
        return person
    return f"{slug(shown, 24) or 'user'}-{sha256(ascii(person))[:12]}"
