import pytest


@pytest.fixture(autouse=True)
def quick(monkeypatch, encoder):
    """Commands load the quick model too, and an erasure does not wait for readers."""
    monkeypatch.setattr("capsa.retrieval.encoder.embedder.load_encoder", lambda *_: encoder)
    monkeypatch.setattr("capsa.admin.forget.READER_TIMEOUT_SECONDS", 0)
