"""A model with CLS pooling, run by torch from the same files and tokens as the fast path."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from capsa.core.progress import Progress
from capsa.retrieval.encoder.base import Floats, unit_rows
from capsa.retrieval.encoder.catalog import PinnedModel
from capsa.retrieval.encoder.download import download

# Padding included. It bounds the memory that a batch takes.
_BATCH_TOKENS = 16_384


class TorchModel:
    def __init__(self, folder: Path, device: torch.device) -> None:
        # Imported only now, as it takes seconds more that a machine without a GPU should not pay.
        from transformers import AutoModel

        model = AutoModel.from_pretrained(folder, dtype=torch.float32, local_files_only=True)
        self._model, self._device = model.to(device).eval(), device

    def run(self, sequences: Sequence[Sequence[int]]) -> Floats:
        vectors = np.empty((len(sequences), self._model.config.hidden_size), np.float32)
        for batch in _batches([len(sequence) for sequence in sequences]):
            lengths = np.array([len(sequences[position]) for position in batch])
            is_token = np.arange(lengths.max()) < lengths[:, None]
            ids = np.full(is_token.shape, self._model.config.pad_token_id)
            ids[is_token] = np.concatenate([sequences[position] for position in batch])
            with torch.inference_mode():
                output = self._model(
                    input_ids=torch.as_tensor(ids, device=self._device),
                    attention_mask=torch.as_tensor(is_token, dtype=torch.long, device=self._device),
                )
            vectors[batch] = output.last_hidden_state[:, 0].cpu().numpy()
        return unit_rows(vectors)


def on_gpu(model: PinnedModel, progress: Progress) -> TorchModel | None:
    """None when torch sees no GPU."""
    device = torch.accelerator.current_accelerator(check_available=True)
    return TorchModel(download(model, progress), device) if device else None


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """Positions, longest first, so that the sequences of a batch need little padding."""
    order = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True)
    start = 0
    while start < len(order):
        end = start + max(_BATCH_TOKENS // lengths[order[start]], 1)
        yield order[start:end]
        start = end
