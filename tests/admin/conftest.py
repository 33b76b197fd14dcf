import pytest

from capsa.admin import forgetting


@pytest.fixture(autouse=True)
def quick(monkeypatch, encoder):
    """Commands load the quick model too, and an erasure does not wait for readers."""
    monkeypatch.setattr("capsa.retrieval.encoder.embedder.load_encoder", lambda *_: encoder)
    for module in (forgetting,):
        monkeypatch.setattr(module, "PATIENCE_SECONDS", 0)
