"""One decision on one item. It holds only if the item is still as the owner saw it."""

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.records.facts import lookup, updates
from capsa.records.facts.drafts import Change, Draft
from capsa.records.facts.model import CANDIDATE, Outcome, UpdateMode
from capsa.retrieval.index.writer import text_key
from capsa.review.inbox import passage_to_watch, require_as_shown
from capsa.review.model import ReviewAction
from capsa.review.queue import QueueEntry
from capsa.store.tables import facts
from capsa.store.tables.facts import FactRow


def decide_fact(
    context: Context,
    entry: QueueEntry,
    action: ReviewAction,
    text: str | None,
    replaces: str | None,
) -> FactRow:
    """Returns the revision that was written."""
    scope, row = lookup.locate(context, entry.id)
    if action != "reject":
        require_as_shown(context, entry, row)
    quote = passage_to_watch(context, entry)
    draft = Draft.parse({"text": (text or "") if action == "edit" else None, "quote": quote})
    is_edit = action == "edit" and not entry.is_candidate
    if (
        is_edit
        and not entry.is_pair
        and (successor := _imported_successor(context, row, draft.required_text()))
    ):
        accepted = entry._replace(kind="candidate", id=successor.memory_id, change=None)
        accepted = accepted._replace(revision=successor.revision)
        return decide_fact(context, accepted, "replace", None, row.memory_id)
    modes: dict[ReviewAction, UpdateMode] = {
        "approve": "REVERIFY",
        "replace": "ACCEPT",
        "edit": "REJECT" if entry.is_candidate else "REPLACE",
        "reject": "REJECT" if entry.is_candidate else "REVOKE",
    }
    change = Change.of(
        row,
        modes[action],
        draft,
        expected_revision=entry.revision,
        replaces=replaces if action == "replace" or (is_edit and entry.is_pair) else None,
    )
    return _written(updates.update(context, scope, change), row)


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
