"""Review sessions, kept between the page's requests: one for each tab."""

import threading
import uuid
from dataclasses import dataclass, field
from typing import Any, Literal

from capsa import Memory, ReviewSession, ReviewStep
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model
from capsa.review.model import InboxKind, ReviewAction
from capsa.server.ui.store_api import InScope

_SESSIONS_KEPT = 16


class InboxPart(InScope):
    """A part of the inbox."""

    all_scopes: bool = False
    kind: InboxKind | None = None
    source: str | None = None

    @property
    def filters(self) -> dict[str, Any]:
        return {"scope": self.scope, "all_scopes": self.all_scopes, "source": self.source}


class OpenReview(InboxPart):
    # The tab's last session.
    resume: str | None = None


class InReview(Model):
    session: str


class ReviewCommand(InReview):
    # The turn that the owner saw. A key pressed twice must not decide on the next item.
    turn: int
    command: ReviewAction | Literal["approve-source", "reject-source", "skip", "back", "undo"]
    text: str | None = None
    replaces: str | None = None


@dataclass
class _Tab:
    session: ReviewSession
    opening: OpenReview
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    turn: int = 0


class ReviewApi:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._lock = threading.Lock()
        self._tabs: dict[str, _Tab] = {}

    def inbox(self, request: InboxPart) -> object:
        return self._memory.inbox(limit=0, **request.filters)

    def open(self, request: OpenReview) -> object:
        """Go on with the tab's last session if it has a place or decisions worth keeping."""
        opening = request.model_copy(update={"resume": None})
        fresh = self._memory.review(kinds=request.kind and [request.kind], **request.filters)
        with self._lock:
            tab = self._tabs.pop(request.resume or "", None)
            if tab and tab.opening == opening and _is_worth_resuming(tab.session, fresh):
                tab.session.refresh()
                tab.turn += 1
            else:
                tab = _Tab(fresh, opening)
            self._tabs[tab.id] = tab
            if len(self._tabs) > _SESSIONS_KEPT:
                del self._tabs[next(iter(self._tabs))]
            return _state(tab)

    def look(self, request: InReview) -> object:
        with self._lock:
            return _state(self._tab(request))

    def act(self, request: ReviewCommand) -> object:
        with self._lock:
            tab = self._tab(request)
            if request.turn != tab.turn:
                raise CapsaError(
                    Code.VERSION_CONFLICT, "Another item is in view now. Look at it first."
                )
            seen = _state(tab)
            try:
                step = _run(tab.session, request)
            except Exception:
                tab.turn += _state(tab) != seen
                raise
            tab.turn += 1
            done = step and {"done": step.done, "count": len(step.written), "left": step.left}
            return {**_state(tab), "step": done}

    def _tab(self, request: InReview) -> _Tab:
        if tab := self._tabs.get(request.session):
            return tab
        raise CapsaError(Code.NOT_FOUND, "This session has ended. Press n to start another.")


def _is_worth_resuming(last: ReviewSession, fresh: ReviewSession) -> bool:
    if last.item is None and fresh.total > last.remaining:
        return False
    return bool(last.position or last.tally)


def _run(session: ReviewSession, request: ReviewCommand) -> ReviewStep | None:
    match request.command:
        case "skip":
            session.skip()
        case "back":
            session.back()
        case "undo":
            return session.undo()
        case "approve-source":
            return session.decide_source("approve")
        case "reject-source":
            return session.decide_source("reject")
        case action:
            return session.decide(action, text=request.text, replaces=request.replaces)
    return None


def _state(tab: _Tab) -> dict[str, object]:
    session, item = tab.session, tab.session.item
    is_candidate = item and item.kind in ("candidate", "contradiction")
    return {
        "session": tab.id,
        "turn": tab.turn,
        "item": item,
        "position": session.position,
        "total": session.total,
        "remaining": session.remaining,
        "tally": session.tally,
        "same_source": session.same_source() if is_candidate else None,
    }
