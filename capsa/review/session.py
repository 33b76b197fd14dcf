"""A pass through the inbox: a place in the queue, and decisions that can be taken back in turn."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from capsa.context import Context
from capsa.core.errors import CapsaError, Code
from capsa.core.progress import Progress
from capsa.records.facts.recheck import Explainer
from capsa.review import bulk, capsules, decisions, inbox, queue
from capsa.review.model import InboxItem, ReviewAction, SkippedFact
from capsa.review.queue import InboxFilter, QueueEntry
from capsa.store.tables import facts

_DONE: dict[ReviewAction, str] = {
    "approve": "approved",
    "edit": "edited",
    "replace": "accepted as replacement",
    "reject": "rejected",
}
_DONE_IF_STALE: dict[ReviewAction, str] = {
    "approve": "confirmed",
    "edit": "edited",
    "reject": "retired",
}


@dataclass
class ReviewStep:
    """One decision."""

    # What was done, such as "approved".
    done: str
    position: int
    entry: QueueEntry
    # The records that it wrote to, and the entries that it closed.
    written: list[str] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    left: list[SkippedFact] = field(default_factory=list)


class ReviewSession:
    """Each decision is committed at once, so leaving at any moment loses nothing.

    What arrives after the session began waits for the next one: no bulk decision covers it unseen.
    """

    def __init__(self, context: Context, wanted: InboxFilter) -> None:
        self._context = context
        self._queue = queue.waiting(context, wanted)
        self._explain = Explainer(context)
        self._closed: set[str] = set()
        self._steps: list[ReviewStep] = []
        self._final: list[ReviewStep] = []
        # The revisions that this session wrote last. An undo never reverses another's decision.
        self._revisions: dict[str, int] = {}
        self.position = 0
        self.item: InboxItem | None = None
        self._settle()

    def report_to(self, progress: Progress) -> None:
        """Tell `progress`, instead of the store's listener, how a bulk decision is going."""
        self._context = replace(self._context, progress=progress)

    @property
    def total(self) -> int:
        return len(self._queue)

    @property
    def remaining(self) -> int:
        return sum(entry.id not in self._closed for entry in self._queue)

    @property
    def tally(self) -> Counter[str]:
        """How many records each kind of decision has covered."""
        tally: Counter[str] = Counter()
        for step in [*self._final, *self._steps]:
            tally[step.done] += len(step.written)
        return +tally

    def skip(self) -> None:
        self.position = min(self.position + 1, self.total)
        self._settle()

    def back(self) -> None:
        """Go to the nearest earlier item that is still open."""
        for position in reversed(range(self.position)):
            if self._queue[position].id not in self._closed:
                self.position = position
                break
        self._settle()

    def refresh(self) -> None:
        """Load the item in view again, or the next one if it has been decided elsewhere."""
        self._settle()

    def decide(
        self, action: ReviewAction, *, text: str | None = None, replaces: str | None = None
    ) -> ReviewStep:
        """Act on the item in view. An edited candidate stays in view, in its new words."""
        item, entry = self._in_view()
        if action not in item.actions:
            choices = ", ".join(item.actions.values())
            raise CapsaError(Code.INVALID_OPERATION, f"For this item, choose from: {choices}.")
        if entry.kind == "capsule":
            return self._decide_capsule(item, entry, action, text)
        step = ReviewStep(
            (_DONE if entry.is_candidate else _DONE_IF_STALE)[action], self.position, entry
        )
        try:
            row = decisions.decide_fact(self._context, entry, action, text, replaces)
        except CapsaError:
            self._settle()
            raise
        step.written = [row.memory_id]
        self._revisions[row.memory_id] = row.revision
        step.closed = [entry.id, *([row.supersedes] if row.supersedes else [])]
        if action == "edit" and entry.is_candidate:
            self._queue[self.position] = entry._replace(id=row.memory_id)
        else:
            step.closed.append(row.memory_id)
        return self._took(step)

    def same_source(self) -> list[QueueEntry]:
        """The open candidates that share the source and proposer of the one in view."""
        _, entry = self._in_view()
        if not entry.is_candidate:
            raise CapsaError(Code.INVALID_OPERATION, "Only candidates are decided in bulk.")
        alike = (t for t in self._queue if t.is_candidate and t.group == entry.group)
        return [other for other in alike if other.id not in self._closed]

    def decide_source(self, action: Literal["approve", "reject"]) -> ReviewStep:
        step = ReviewStep(_DONE[action], self.position, self._in_view()[1])
        try:
            for outcome in bulk.decide(self._context, action, self.same_source()):
                if isinstance(outcome, SkippedFact):
                    step.left.append(outcome)
                else:
                    step.written.append(outcome.memory_id)
                    self._revisions[outcome.memory_id] = outcome.revision
        finally:
            # Batches that were committed before a failure can still be undone.
            step.closed = step.written
            if step.written:
                self._took(step)
        return step

    def undo(self) -> ReviewStep:
        """Take back the latest decision of this session, and return to its item."""
        if not self._steps:
            raise CapsaError(Code.INVALID_OPERATION, "Nothing to undo in this session.")
        step = self._steps[-1]
        if step.entry.kind == "capsule":
            self._final.append(self._steps.pop())
            raise CapsaError(
                Code.ILLEGAL_TRANSITION,
                "A decision on a capsule stands. Undo again to reach the one before it.",
            )
        written = [step.entry._replace(id=i, revision=self._revisions[i]) for i in step.written]
        step.left = []
        for outcome in bulk.decide(self._context, "undo", written):
            if isinstance(outcome, SkippedFact):
                step.left.append(outcome)
            else:
                self._revisions[outcome.memory_id] = outcome.revision
        self._steps.pop()
        if len(step.left) == len(written):
            raise CapsaError(Code.VERSION_CONFLICT, f"It cannot be undone. {step.left[0].reason}")
        with self._context.database.read() as tx:
            for restored in set(step.closed) - set(step.written):
                for row in facts.revisions(tx, restored, limit=1):
                    self._revisions[restored] = row.revision
        self._closed -= set(step.closed)
        self.position = step.position
        self._queue[step.position] = step.entry
        self._settle()
        return step

    def _decide_capsule(
        self, item: InboxItem, entry: QueueEntry, action: ReviewAction, text: str | None
    ) -> ReviewStep:
        """The capsule stays in view if the decision leads to another."""
        try:
            done = capsules.decide(self._context, item, action, text)
        finally:
            self._settle()
        self._steps.append(ReviewStep(done, self.position, entry, [item.id]))
        return self._steps[-1]

    def _in_view(self) -> tuple[InboxItem, QueueEntry]:
        if self.item is None:
            raise CapsaError(Code.INVALID_OPERATION, "There is no item in view.")
        return self.item, self._queue[self.position]._replace(revision=self.item.revision)

    def _took(self, step: ReviewStep) -> ReviewStep:
        self._steps.append(step)
        self._closed.update(step.closed)
        self._settle()
        return step

    def _settle(self) -> None:
        """Load the first item from here on that still waits."""
        self.item = None
        while self.position < self.total:
            entry = self._queue[self.position]
            if entry.id not in self._closed:
                entry = inbox.explained(self._context, entry, self._explain)
                self._queue[self.position] = entry
                if item := inbox.load(self._context, entry):
                    self.item = item
                    return
                self._closed.add(entry.id)
            self.position += 1
