"""Whether one run may spread over several cores, or the machine is too busy for that.

Threads that share a run wait for each other after every operator. When one of them loses its core,
the others spin, and the run takes longer than it would have on a single thread.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Runs stay on one thread for this long before sharing is tried again.
_BACK_OFF_SECONDS = 2.0
# Sharing is judged on this much of its own time, since CPU clocks can tick as slowly as 16 ms.
_SAMPLE_SECONDS = 0.2
# A run that had its cores kept them nearly all busy.
_LEAST_CPU_SHARE = 0.65


class Crowding:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._running = 0
        self._crowded_until = 0.0
        self._wall = self._cpu = 0.0

    @contextmanager
    def run(self) -> Iterator[bool]:
        """Yields whether this run may use all its threads."""
        wall, cpu = time.perf_counter(), time.process_time()
        with self._lock:
            self._running += 1
            if self._running > 1:
                self._crowded_until = wall + _BACK_OFF_SECONDS
            may_share = self._threads == 1 or wall >= self._crowded_until
        try:
            yield may_share
        finally:
            with self._lock:
                self._running -= 1
                if may_share:
                    self._observe(time.perf_counter() - wall, time.process_time() - cpu)

    def _observe(self, wall: float, cpu: float) -> None:
        self._wall += wall
        self._cpu += cpu
        if self._wall >= _SAMPLE_SECONDS:
            if self._cpu < _LEAST_CPU_SHARE * self._threads * self._wall:
                self._crowded_until = time.perf_counter() + _BACK_OFF_SECONDS
            self._wall = self._cpu = 0.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
