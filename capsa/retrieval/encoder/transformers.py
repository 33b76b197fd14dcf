"""Any sentence-transformers model, from the hub or a folder, on a GPU when there is one."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from huggingface_hub import try_to_load_from_cache
from sentence_transformers import SentenceTransformer

from capsa.retrieval.encoder.models import Encoder, Floats, unit_rows


class TransformersEncoder(Encoder):
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        folder = Path(name)
        is_local = folder.is_dir()
        pinned = None if is_local else revision
        self._model = SentenceTransformer(
            name,
            revision=pinned,
            # Once the model is cached, nothing touches the network.
            local_files_only=is_local or _is_cached(name, pinned),
            # Half precision is slower on most CPUs, and makes a vector depend on its batch.
            model_kwargs={"dtype": "float32"},
        )
        self.revision = _folder_digest(folder) if is_local else str(_cached_revision(name, pinned))

    def encode(self, texts: Sequence[str]) -> Floats:
        vectors = self._model.encode_document(list(texts), show_progress_bar=False)
        return unit_rows(np.asarray(vectors, np.float32))

    def encode_query(self, query: str) -> Floats:
        vector = self._model.encode_query(query, show_progress_bar=False)
        return unit_rows(np.asarray(vector, np.float32))


def _is_cached(name: str, revision: str | None) -> bool:
    """Another program may have fetched the weights alone. The pooling would then be a guess."""
    # Not None either when the hub has said that the model has no such file.
    modules = try_to_load_from_cache(_repository(name), "modules.json", revision=revision)
    return modules is not None and _cached_revision(name, revision) is not None


def _repository(name: str) -> str:
    return name if "/" in name else f"sentence-transformers/{name}"


def _cached_revision(name: str, revision: str | None) -> str | None:
    """The commit of the cached copy, if its weights are there."""
    repository = _repository(name)
    for weights in ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"):
        if isinstance(path := try_to_load_from_cache(repository, weights, revision=revision), str):
            return Path(path).parent.name
    return None


def _folder_digest(folder: Path) -> str:
    """A folder has no commit, so its weights and settings are its identity."""
    combined = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.suffix in (".safetensors", ".bin", ".json"):
            with path.open("rb") as file:
                combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()
