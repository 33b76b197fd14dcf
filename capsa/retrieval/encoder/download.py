"""Fetch a pinned model's files into the hub's cache, and check them. Imported only to build."""

import errno
import hashlib
from pathlib import Path
from urllib.request import getproxies

from huggingface_hub import (
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.utils.tqdm import tqdm

from capsa.core.errors import CapsaError, Code
from capsa.core.progress import Progress
from capsa.retrieval.encoder.models import SOURCE_FILES, PinnedModel

# The client reports the network's failures as OSError too.
_OF_THE_DISK = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.ENOTDIR)


def download(model: PinnedModel, progress: Progress) -> Path:
    """The folder that holds the files. Raises OSError when they cannot be saved."""
    paths = [
        _verified(model, name, checksum, progress) for name, checksum in SOURCE_FILES[model].items()
    ]
    return paths[0].parent


def _verified(model: PinnedModel, name: str, checksum: str, progress: Progress) -> Path:
    cached = try_to_load_from_cache(model.name, name, revision=model.revision)
    if isinstance(cached, str) and _sha256(Path(cached)) == checksum:
        return Path(cached)
    path = _fetch(model, name, progress)
    if _sha256(path) != checksum:
        raise CapsaError(
            Code.EMBEDDING_UNAVAILABLE,
            f"The download of {model.name} is damaged: {name} is not the published file. Check "
            "any proxy or mirror, and run `capsa reindex`.",
        )
    return path


def _fetch(model: PinnedModel, name: str, progress: Progress) -> Path:
    class Reporter(tqdm):
        received = 0

        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(*arguments, **{**options, "disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.received += int(n or 0)
            progress("Downloading the model", self.received, self.total)

    try:
        # This asks once. Without a network, the download would hold each command up with retries.
        get_hf_file_metadata(hf_hub_url(model.name, name, revision=model.revision))
        return Path(
            hf_hub_download(
                model.name, name, revision=model.revision, force_download=True, tqdm_class=Reporter
            )
        )
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _OF_THE_DISK:
            raise
        advice = "Connect once"
        # Only the names: an address may hold a password.
        if proxies := [
            f"{name}_proxy" for name in ("all", "https", "http") if name in getproxies()
        ]:
            advice = (
                f"Check the proxy in {' and '.join(proxies)} (an http://, https://, socks5:// or "
                "socks5h:// address)"
            )
        raise CapsaError(
            Code.EMBEDDING_UNAVAILABLE,
            f"The model {model.name} is not cached and could not be downloaded "
            f"({type(error).__name__}). {advice} and run `capsa reindex`.",
        ) from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
