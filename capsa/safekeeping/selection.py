"""Decide which records a request to forget covers."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import model_validator

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, Since, Until
from capsa.core.scope import Scope
from capsa.core.text import UNSTORABLE, collapse
from capsa.core.time import to_micros
from capsa.facts.reading import MIN_ID_PREFIX
from capsa.facts.sources import without_line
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


def select(context: Context, tx: Transaction, selector: Selector) -> dict[Key, Selected]:
    """Each record with all its revisions. Without ids, `selector` must name its scope."""
    visible = {
        scope_id: scope
        for scope_id, scope in scopes.all_scopes(tx).items()
        if selector.scope in (None, scope) and context.authority.permits(scope)
    }
    if selector.ids is None:
        found = [version for scope_id in visible for version in erasure.in_scope(tx, scope_id)]
    else:
        found = _named(tx, selector.ids, visible)
    reasons: dict[Key, Reason] = dict.fromkeys(_matching(context, selector, found), "selected")
    _add_related(tx, reasons, selector.with_replacements)
    known = {version.key for version in found}
    related = erasure.with_ids(tx, {key.id for key in reasons.keys() - known})
    selected: dict[Key, Selected] = {}
    for version in sorted([*found, *(v for v in related if v.key not in known)], key=_age):
        if (key := version.key) in reasons:
            entry = selected.setdefault(key, Selected(visible[key.scope_id], reasons[key], []))
            entry.versions.append(version)
    return selected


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


def _matching(context: Context, selector: Selector, versions: Iterable[Version]) -> set[Key]:
    """The records of which any revision meets the conditions."""
    if selector.since:
        since = to_micros(selector.since)
        versions = (version for version in versions if version.dated_at >= since)
    if selector.until:
        until = to_micros(selector.until)
        versions = (version for version in versions if version.dated_at <= until)
    if selector.source:
        names = _spellings(context, selector.scope, selector.source)
        versions = (
            version
            for version in versions
            if any(source in names or without_line(source) in names for source in version.sources)
        )
    return {version.key for version in versions}


def _spellings(context: Context, scope: Scope | None, source: str) -> set[str]:
    """A file is stored by its path from the project's root, or in full. It may be gone by now."""
    full = Path(os.path.abspath(source))  # noqa: PTH100
    paths = {full, Path(os.path.realpath(source))}
    names = {collapse(source), *map(str, paths), *(p.as_posix() for p in (Path(source), *paths))}
    if scope and (tree := context.tree_of(scope)):
        inside = (path for path in paths if path.is_relative_to(tree.root))
        names |= {path.relative_to(tree.root).as_posix() for path in inside}
    return names | {f"./{name}" for name in names}


def _add_related(tx: Transaction, reasons: dict[Key, Reason], with_replacements: bool) -> None:
    scope_ids = {key.scope_id for key in reasons}
    replaced = [pair for scope_id in scope_ids for pair in erasure.replacements(tx, scope_id)]
    if with_replacements:
        _follow(reasons, replaced, "later")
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
