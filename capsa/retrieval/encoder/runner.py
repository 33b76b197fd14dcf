"""Run an ONNX graph over many token sequences, using every core and no padding."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsa.core import forks
from capsa.core.progress import batched
from capsa.retrieval.encoder.models import Floats

# Larger batches push activations out of the core's cache, and gain nothing.
_BATCH_TOKENS = 256
# Past this, one short text has too little work to share out.
_MAX_SHARED_THREADS = 4
# Runs stay on one thread for this long before sharing is tried again.
_BACK_OFF_SECONDS = 2.0
# Sharing is judged on this much of its own time, since CPU clocks can tick as slowly as 16 ms.
_SAMPLE_SECONDS = 0.2
# A run that had its cores kept them nearly all busy.
_LEAST_CPU_SHARE = 0.65

# Makes the graph's inputs for the sequences at these positions, which are equally long.
Feed = Callable[[list[int]], dict[str, Floats]]


class Runner(forks.Aware):
    def __init__(self, graph: Path) -> None:
        super().__init__()
        self._graph = graph
        self._cores = usable_cores()
        self._threads = min(self._cores, _MAX_SHARED_THREADS)
        self._shared: Any = self._session(self._threads)
        self._load = LoadMonitor(self._threads)

    def after_fork(self) -> None:
        # Its threads stayed in the parent.
        forks.abandon(self._shared)
        self._shared = None

    def run(self, lengths: Sequence[int], feed: Feed) -> Floats:
        """The graph's output for each sequence, in the order given."""
        by_length = defaultdict(list)
        for position, length in enumerate(lengths):
            by_length[length].append(position)
        batches = [
            batch
            for length in sorted(by_length, reverse=True)
            for batch in batched(by_length[length], max(1, _BATCH_TOKENS // length))
        ]
        if len(batches) < 2 * self._cores:
            self._shared = self._shared or self._session(self._threads)
            with self._load.run() as may_share:
                session = self._shared if may_share else self._single_threaded
                outputs = [session.run(None, feed(batch))[0] for batch in batches]
        else:
            # Whole batches side by side beat threads that meet after every operator.
            session = self._single_threaded
            with ThreadPoolExecutor(self._cores) as pool:
                outputs = list(pool.map(lambda batch: session.run(None, feed(batch))[0], batches))
        rows = np.empty((len(lengths), outputs[0].shape[-1]), np.float32)
        for batch, output in zip(batches, outputs, strict=True):
            rows[batch] = output[:, 0]
        return rows

    @cached_property
    def _single_threaded(self) -> Any:
        return self._session(1)

    def _session(self, threads: int) -> Any:
        # Nothing leaves the machine. The runtime reads this as it loads, before any call could ask.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # The graph is written with fused operators already; optimising it only slows the start.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Otherwise threads keep spinning after a run, and starve other processes.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Memory plans are kept per input shape, and the shapes here rarely repeat.
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        onnxruntime.disable_telemetry_events()
        # Its fallback would only try the same provider again, after printing to standard output.
        return onnxruntime.InferenceSession(
            self._graph, options, ["CPUExecutionProvider"], enable_fallback=False
        )


class LoadMonitor:
    """Whether one run may spread over several cores, or the machine is too busy for that.

    Threads that share a run wait for each other after every operator. When one of them loses its
    core, the others spin, and the run takes longer than it would have on a single thread.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._running = 0
        self._busy_until = 0.0
        self._wall = self._cpu = 0.0

    @contextmanager
    def run(self) -> Iterator[bool]:
        """Yields whether this run may use all its threads."""
        wall, cpu = time.perf_counter(), time.process_time()
        with self._lock:
            self._running += 1
            if self._running > 1:
                self._busy_until = wall + _BACK_OFF_SECONDS
            may_share = self._threads == 1 or wall >= self._busy_until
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
                self._busy_until = time.perf_counter() + _BACK_OFF_SECONDS
            self._wall = self._cpu = 0.0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
