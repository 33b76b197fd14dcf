import pytest

from tests.support import WordEncoder


@pytest.fixture(autouse=True)
def quick_commands(monkeypatch):
    monkeypatch.setattr(
        "capsa.retrieval.encoder.embedder.load_encoder", lambda name, *_: WordEncoder(name)
    )
