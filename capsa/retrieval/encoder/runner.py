"""Run an ONNX graph over many token sequences, using every core and no padding."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsa.core import forks
from capsa.core.progress import batched
from capsa.retrieval.encoder.base import Floats
from capsa.retrieval.encoder.crowding import Crowding, usable_cores

# Larger batches push activations out of the core's cache, and gain nothing.
_BATCH_TOKENS = 256
# Past this, one short text has too little work to share out.
_MAX_SHARED_THREADS = 4

# Makes the graph's inputs for the sequences at these positions, which are equally long.
Feed = Callable[[list[int]], dict[str, Floats]]


class Runner(forks.Aware):
    def __init__(self, graph: Path) -> None:
        super().__init__()
        self._graph = graph
        self._cores = usable_cores()
        self._threads = min(self._cores, _MAX_SHARED_THREADS)
        self._shared: Any = self._session(self._threads)
        self._crowding = Crowding(self._threads)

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
            with self._crowding.run() as may_share:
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
