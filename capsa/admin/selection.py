"""Decide which records a request to forget covers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from capsa.admin.sources import from_source
from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, Since, Until
from capsa.core.scope import Scope
from capsa.core.text import UNSTORABLE
from capsa.core.time import to_micros
from capsa.records.facts.lookup import MIN_ID_PREFIX
from capsa.store.backend import Transaction
from capsa.store.tables import erasure, scopes
from capsa.store.tables.erasure import Key, Version

Reason = Literal["selected", "earlier", "later", "consumed"]


class Selector(Model):
    """A record must meet every condition that is given."""

    ids: list[str] | None = None
    scope: Scope | None = None
    source: str | None = None
    since: Since | None = None
    until: Until | None = None
    with_replacements: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if all(
            part is None for part in (self.ids, self.scope, self.source, self.since, self.until)
        ):
            raise ValueError(
                "Name what to forget: ids, --source, --since, --until, or --all for a whole scope"
            )
        # An unset shell variable must not widen an erasure.
        given = [*(self.ids or ()), *([] if self.source is None else [self.source])]
        if any(not text.strip() or UNSTORABLE.search(text) for text in given):
            raise ValueError("An id or a source is blank, or is not valid text")
        if self.since and self.until and self.since > self.until:
            raise ValueError("The range ends before it starts; swap since and until")
        return self


class Selected(NamedTuple):
    scope: Scope
    reason: Reason
    # Oldest first.
    versions: list[Version]


def select(
    context: Context, tx: Transaction, selector: Selector
) -> tuple[dict[Key, Selected], list[str]]:
    """Each record with all its revisions, and notes. Without ids, `selector` must have a scope."""
    visible = {
        scope_id: scope
        for scope_id, scope in scopes.all_scopes(tx).items()
        if selector.scope in (None, scope) and context.authority.permits(scope)
    }
    if selector.ids is None:
        found = [version for scope_id in visible for version in erasure.in_scope(tx, scope_id)]
    else:
        found = _named(tx, selector.ids, visible)
    matching = _in_range(selector, found)
    keys, notes = {version.key for version in matching}, list[str]()
    if selector.source:
        keys, notes = from_source(context, tx, selector.scope, selector.source, matching)
    reasons: dict[Key, Reason] = dict.fromkeys(keys, "selected")
    _add_related(tx, reasons, selector)
    known = {version.key for version in found}
    related = erasure.with_ids(tx, {key.id for key in reasons.keys() - known})
    selected: dict[Key, Selected] = {}
    for version in sorted([*found, *(v for v in related if v.key not in known)], key=_age):
        if (key := version.key) in reasons:
            entry = selected.setdefault(key, Selected(visible[key.scope_id], reasons[key], []))
            entry.versions.append(version)
    return selected, notes


def _named(tx: Transaction, ids: Sequence[str], visible: dict[int, Scope]) -> list[Version]:
    names = [name.strip() for name in ids]
    exact = defaultdict(list)
    for version in erasure.with_ids(tx, set(names)):
        exact[version.key.id].append(version)
    found: dict[Key, list[Version]] = {}
    for position, name in enumerate(names, 1):
        versions = [v for v in exact[name] if v.key.scope_id in visible]
        if not versions and len(name) >= MIN_ID_PREFIX:
            versions = [
                v for v in erasure.starting_with(tx, name.lower()) if v.key.scope_id in visible
            ]
        keys = {version.key for version in versions}
        # By position, since what was typed may be the very text that is to be forgotten.
        which = f"Id {position} of {len(names)}" if len(names) > 1 else "That id"
        if not keys:
            raise CapsaError(
                Code.NOT_FOUND,
                f"{which} names no record here, so nothing was erased. Give an id, or at least "
                f"{MIN_ID_PREFIX} characters of a fact's; `capsa search --history` finds one.",
            )
        if len(keys) > 1:
            raise CapsaError(
                Code.INVALID_ENVELOPE,
                f"{which} fits several records, so nothing was erased. Give more of it, or name "
                "its scope.",
            )
        found[keys.pop()] = versions
    return [version for versions in found.values() for version in versions]


def _in_range(selector: Selector, versions: Iterable[Version]) -> list[Version]:
    if selector.since:
        since = to_micros(selector.since)
        versions = (version for version in versions if version.dated_at >= since)
    if selector.until:
        until = to_micros(selector.until)
        versions = (version for version in versions if version.dated_at <= until)
    return list(versions)


def _add_related(tx: Transaction, reasons: dict[Key, Reason], selector: Selector) -> None:
    scope_ids = {key.scope_id for key in reasons}
    replaced = [pair for scope_id in scope_ids for pair in erasure.replacements(tx, scope_id)]
    if selector.with_replacements:
        _follow(reasons, replaced, "later")
    # What a file's fact replaced goes only if it is from that file too.
    if not selector.source:
        _follow(reasons, ((new, old) for old, new in replaced), "earlier")
    for scope_id in scope_ids:
        for item, capsule in erasure.consumed(tx, scope_id):
            if capsule in reasons:
                reasons.setdefault(item, "consumed")
            elif item in reasons and item.kind == "case card":
                raise CapsaError(
                    Code.INVALID_OPERATION,
                    f"The text of the case card {item.id} is part of the history of the capsule "
                    f"{capsule.id}, so nothing was erased. Forget that capsule first.",
                )


def _follow(reasons: dict[Key, Reason], pairs: Iterable[tuple[Key, Key]], reason: Reason) -> None:
    links = defaultdict(list)
    for start, end in pairs:
        links[start].append(end)
    waiting = list(reasons)
    while waiting:
        for key in links.get(waiting.pop(), ()):
            if key not in reasons:
                reasons[key] = reason
                waiting.append(key)


def _age(version: Version) -> tuple[int, int, Key]:
    return version.number, version.document_id or 0, version.key
