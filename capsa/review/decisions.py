"""One decision on one item. It holds only if the item is still as the owner saw it."""

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.records.facts import drafts, lookup, updates
from capsa.records.facts.drafts import Draft
from capsa.records.facts.model import CANDIDATE, Outcome, UpdateMode
from capsa.retrieval.index.writer import text_key
from capsa.review.inbox import passage_to_watch
from capsa.review.model import ReviewAction
from capsa.review.queue import QueueEntry
from capsa.store.tables import facts
from capsa.store.tables.facts import FactRow


def reword(
    context: Context, scope: Scope, row: FactRow, text: str, expected_revision: int | None
) -> Outcome:
    request = drafts.update_request(row, "REJECT", expected_revision, reason="Reworded.")
    return updates.update(context, scope, request, rewording=Draft.parse({"text": text}).text)


def decide_fact(
    context: Context,
    entry: QueueEntry,
    action: ReviewAction,
    text: str | None,
    replaces: str | None,
) -> FactRow:
    """Returns the revision that was written."""
    scope, row = lookup.locate(context, entry.id)
    mode: UpdateMode
    fields: dict[str, object] = {}
    quote = passage_to_watch(context, entry)
    text = Draft.parse({"text": text}).text if action == "edit" else ""
    if action == "edit" and entry.is_candidate:
        return _written(reword(context, scope, row, text, entry.revision), row)
    if action == "edit" and (successor := _imported_successor(context, row, text)):
        accepted = entry._replace(kind="candidate", id=successor.memory_id, change=None)
        accepted = accepted._replace(revision=successor.revision)
        return decide_fact(context, accepted, "replace", None, row.memory_id)
    if action == "edit":
        draft = Draft.parse({"text": text, "quote": quote})
        mode, fields = "REPLACE", {"replacement": drafts.replacement(context, scope, row, draft)}
    elif action == "reject":
        mode = "REJECT" if entry.is_candidate else "REVOKE"
    else:
        draft = Draft.parse({"text": row.text, "quote": quote})
        verification = drafts.verification(context, scope, row, draft)
        mode = "ACCEPT" if action == "replace" else "REVERIFY"
        fields = {"verification": verification, "replaces": replaces}
    request = drafts.update_request(row, mode, entry.revision, **fields)
    return _written(updates.update(context, scope, request), row)


def _imported_successor(context: Context, stale: FactRow, text: str) -> FactRow | None:
    """A candidate from the same file that says `text`, as a second import of the file leaves."""
    with context.database.read() as tx:
        same = facts.latest_with_text(tx, stale.scope_id, [text_key(text)])
    waiting = (row for row in same if row.state == CANDIDATE and row.text == text)
    path = stale.watched_path
    return next((row for row in waiting if path and row.watched_path == path), None)


def _written(outcome: Outcome, target: FactRow) -> FactRow:
    if outcome.status == "OK":
        return outcome.row
    if outcome.row.memory_id == target.memory_id:
        raise CapsaError(Code.ALREADY_EXISTS, "The text is the same, so nothing changed.")
    raise CapsaError(
        Code.ALREADY_EXISTS,
        f"The fact {outcome.row.memory_id[:8]} already says that, so this one can go.",
    )
