"""Turn tickets into items, with everything that the owner needs to decide."""

import re
from collections import Counter

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.records.facts.freshness import freshness_of, has_changed
from capsa.records.facts.model import CANDIDATE, parse_policy, to_fact
from capsa.records.facts.recheck import Explainer
from capsa.records.facts.sources import read_source
from capsa.review import capsules, tickets
from capsa.review.items import Action, Inbox, Item
from capsa.review.similar import similar_facts
from capsa.review.tickets import Ticket, Wanted
from capsa.store.tables import facts
from capsa.store.tables.facts import FactRow

_LIST_MARKER = re.compile(r"^(?:[-*+>]|\d+[.)]) ")
_STALE_ACTIONS: dict[Action, str] = {"approve": "still true", "edit": "edit", "reject": "retire"}


def inbox(context: Context, wanted: Wanted, limit: int, offset: int) -> Inbox:
    if limit < 0 or offset < 0:
        raise CapsaError(Code.INVALID_ENVELOPE, "limit and offset must be 0 or more.")
    waiting = tickets.waiting(context, wanted)
    counts = Counter(ticket.kind for ticket in waiting)
    explain = Explainer(context)
    page = (explained(context, ticket, explain) for ticket in waiting[offset:][:limit])
    return Inbox(
        scopes=list(wanted.scopes),
        total=len(waiting),
        counts={kind: counts[kind] for kind in tickets.KINDS},
        sources=tickets.groups(waiting),
        items=[item for ticket in page if (item := load(context, ticket))],
        elsewhere=tickets.elsewhere(context, wanted.scopes),
    )


def explained(context: Context, ticket: Ticket, explain: Explainer) -> Ticket:
    """With what changed, which takes too long to work out for every stale fact in the inbox."""
    if ticket.kind != "stale" or ticket.change:
        return ticket
    with context.database.read() as tx:
        rows = facts.revisions(tx, ticket.id, limit=1)
    if rows and _is_waiting(context, ticket, rows[0]):
        return ticket._replace(change=explain(ticket.scope, rows[0]))
    return ticket


def load(context: Context, ticket: Ticket) -> Item | None:
    """The item of an `explained` ticket, as it stands now. None if it no longer waits."""
    if ticket.kind == "capsule":
        return capsules.load(context, ticket)
    if ticket.kind == "stale" and ticket.change is None:
        return None
    with context.searcher.read(ticket.scope) as reader:
        if reader is None:
            return None
        row = next(iter(facts.revisions(reader.tx, ticket.id, limit=1)), None)
        if row is None or not _is_waiting(context, ticket, row):
            return None
        similar = similar_facts(context, reader, ticket.scope, row)
    fact = to_fact(row, ticket.scope, None)
    item = Item(
        kind=ticket.kind,
        id=fact.id,
        revision=fact.revision,
        scope=ticket.scope,
        text=fact.text,
        source=row.source_ref,
        proposed_by=ticket.proposed_by,
        date=fact.source_timestamp or fact.created_at,
        similar=similar,
        actions=_STALE_ACTIONS,
    )
    if change := ticket.change:
        item.remarks.append(f"Stale: {change.summary}.")
        item.new_passage = change.new_passage
        if change.old_passage and (quote := passage_to_watch(context, ticket)):
            suggestion = row.text.replace(_LIST_MARKER.sub("", change.old_passage), quote)
            item.suggestion = suggestion if suggestion != row.text else None
        return item
    clashes = row.contradiction_state == "UNRESOLVED"
    item.kind = "contradiction" if clashes else "candidate"
    allowed: dict[Action, object] = {
        "approve": not clashes,
        "edit": True,
        "replace": similar,
        "reject": True,
    }
    item.actions = {action: action for action, applies in allowed.items() if applies}
    remarks = {
        f'A current fact says otherwise on the subject "{fact.subject}".': clashes,
        "Its source has changed since, so it would be stale at once.": _is_outdated(
            context, ticket, row
        ),
    }
    item.remarks = [remark for remark, applies in remarks.items() if applies]
    return item


def passage_to_watch(context: Context, ticket: Ticket) -> str | None:
    """The passage that took the place of a stale fact's own, if the file still holds it."""
    change, tree = ticket.change, context.tree_of(ticket.scope)
    if not (change and change.new_passage and change.path and tree):
        return None
    source = read_source(tree, change.path)
    passage = _LIST_MARKER.sub("", change.new_passage)
    return passage if source and source.holds(passage) else None


def _is_waiting(context: Context, ticket: Ticket, row: FactRow) -> bool:
    if ticket.is_candidate:
        return row.state == CANDIDATE
    return freshness_of(context, ticket.scope, row, context.now()) == "stale"


def _is_outdated(context: Context, ticket: Ticket, row: FactRow) -> bool:
    if row.watched_path is None or (tree := context.tree_of(ticket.scope)) is None:
        return False
    return has_changed(parse_policy(row.freshness), read_source(tree, row.watched_path))
