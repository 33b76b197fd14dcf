"""An encoder that remembers its vectors between runs. It keeps hashes of texts, never texts."""

import hashlib
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from capsa.core.text import sha256
from capsa.retrieval.encoder.models import Encoder, Floats

_KEY_BYTES = 16


class CachedEncoder(Encoder):
    def __init__(self, inner: Encoder, folder: Path) -> None:
        self.name, self.revision, self.token_table = inner.name, inner.revision, inner.token_table
        self._inner = inner
        # Set while latency is measured, which must include encoding.
        self.is_bypassed = False
        self._centre = inner.centre()
        self._record = np.dtype([("key", f"V{_KEY_BYTES}"), ("vector", "<f4", self._centre.shape)])
        # A release may run the same model in another way.
        self._folder = folder / sha256(f"{self.name} {self.revision} {version('capsa')}")[:16]
        self._vectors: dict[bytes, Floats] = {}
        self._unsaved: list[bytes] = []
        for shard in self._folder.glob("*.vectors"):
            records = np.fromfile(shard, self._record)
            self._vectors.update(zip(records["key"].tolist(), records["vector"], strict=True))

    def encode(self, texts: Sequence[str]) -> Floats:
        vectors = self._cached("text", texts, self._inner.encode)
        self.save()
        return vectors

    def encode_query(self, query: str) -> Floats:
        if self.is_bypassed:
            return self._inner.encode_query(query)
        vector: Floats = self._cached(
            "query", [query], lambda queries: self._inner.encode_query(queries[0])[None]
        )[0]
        return vector

    def centre(self) -> Floats:
        return self._centre

    def save(self) -> None:
        """Each save is a new file, so runs side by side cannot damage each other's."""
        if not self._unsaved:
            return
        content = np.array([(k, self._vectors[k]) for k in self._unsaved], self._record).tobytes()
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        scratch = self._folder / sha256(content)[:16]
        scratch.write_bytes(content)
        scratch.replace(scratch.with_suffix(".vectors"))
        self._unsaved.clear()

    def _cached(
        self, role: str, texts: Sequence[str], encode: Callable[[Sequence[str]], Floats]
    ) -> Floats:
        keys = [cache_key(role, text) for text in texts]
        missing = {k: text for k, text in zip(keys, texts, strict=True) if k not in self._vectors}
        if missing:
            self._vectors.update(zip(missing, encode(list(missing.values())), strict=True))
            self._unsaved += missing
        return np.array([self._vectors[key] for key in keys])


def cache_key(role: str, text: str) -> bytes:
    return hashlib.sha256(f"{role} {text}".encode()).digest()[:_KEY_BYTES]
