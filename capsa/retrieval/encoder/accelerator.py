"""The default model on a GPU, for bulk work, when the `transformers` extra is installed."""

import logging
import threading
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from capsa.core.progress import Progress
from capsa.retrieval.encoder.base import Floats
from capsa.retrieval.encoder.catalog import GRANITE

if TYPE_CHECKING:
    from capsa.retrieval.encoder.torch_model import TorchModel

Tokens = Sequence[Sequence[int]]

logger = logging.getLogger(__name__)

# Smaller calls are searches and single writes, which a GPU would not make quicker.
BULK_SEQUENCES = 64
# Loading torch takes about as long as the CPU needs for this many, so a short job never pays it.
WORTHWHILE_TOKENS = 100_000
# The two ways to run the model differ only by rounding. Under this cosine, the GPU is wrong.
_LEAST_AGREEMENT = 0.98


class Accelerator:
    """Runs token sequences on the CPU, or on a GPU once there have been enough of them."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._lock = threading.Lock()
        self._tokens = 0
        self._has_looked = False
        self._model: TorchModel | None = None

    def run(self, sequences: Tokens, on_cpu: Callable[[Tokens], Floats]) -> Floats:
        if len(sequences) >= BULK_SEQUENCES:
            with self._lock:
                try:
                    if model := self._model_for(sequences):
                        return _checked(model.run(sequences), on_cpu(sequences[:1])[0])
                # A GPU that is full or misconfigured must not fail work that the CPU can do.
                except Exception as error:
                    self._model = None
                    logger.warning("The GPU failed (%s), so the CPU goes on.", type(error).__name__)
        return on_cpu(sequences)

    def _model_for(self, sequences: Tokens) -> "TorchModel | None":
        self._tokens += sum(map(len, sequences))
        if self._tokens >= WORTHWHILE_TOKENS and not self._has_looked:
            self._has_looked = True
            if find_spec("sentence_transformers"):
                from capsa.retrieval.encoder import torch_model

                self._model = torch_model.on_gpu(GRANITE, self._progress)
        return self._model


def _checked(vectors: Floats, first_on_cpu: Floats) -> Floats:
    """A stored vector outlives its GPU, so each batch is sampled against the CPU."""
    if not (np.isfinite(vectors).all() and vectors[0] @ first_on_cpu >= _LEAST_AGREEMENT):
        raise ArithmeticError
    return vectors
