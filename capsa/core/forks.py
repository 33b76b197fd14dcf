"""Keep a forked child sound: it inherits locks and connections, but not the threads that use them.

A fork waits until no other thread is in a `deferred` block, such as a transaction or a run of the
model. Then each `Aware` object gives up what must not cross.
"""

import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

# A fork must not hang on a thread that never finishes.
_LONGEST_WAIT_SECONDS = 60.0


class Aware:
    def __init__(self) -> None:
        with _state.changed:
            _aware.add(self)

    def before_fork(self) -> None:
        """Called in the parent."""

    def after_fork(self) -> None:
        """Called in the child."""


class _State:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        # How many blocks each thread is inside.
        self.depths: Counter[int] = Counter()
        self.waiting_forks = 0


_state = _State()
_aware: WeakSet[Aware] = WeakSet()


@contextmanager
def deferred() -> Iterator[None]:
    state, thread = _state, threading.get_ident()
    with state.changed:
        while state.waiting_forks and thread not in state.depths:
            state.changed.wait()
        state.depths[thread] += 1
    try:
        yield
    finally:
        with state.changed:
            state.depths[thread] -= 1
            if not state.depths[thread]:
                del state.depths[thread]
                state.changed.notify_all()


def abandon(inherited: object) -> None:
    """Never free it, even at exit: that would wait for the parent's threads, or undo its work."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _before() -> None:
    own = {threading.get_ident()}
    # Held across the fork, so that no block starts meanwhile.
    _state.changed.acquire()
    _state.waiting_forks += 1
    _state.changed.wait_for(lambda: _state.depths.keys() <= own, _LONGEST_WAIT_SECONDS)
    for each in list(_aware):
        each.before_fork()


def _in_parent() -> None:
    _state.waiting_forks -= 1
    _state.changed.notify_all()
    _state.changed.release()


def _in_child() -> None:
    global _state
    _state = _State()
    for each in list(_aware):
        each.after_fork()


if hasattr(os, "register_at_fork"):
    # Handlers run last to first. These two hold locks across a fork that a block may need to end.
    import logging  # noqa: F401

    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
