"""`capsa` with a quick, noisy model, steered by files in the folder that TEST_SWITCHES names.

While `loading` exists the model does not finish loading, and while `broken` exists it fails.
"""

import os
import sqlite3
import time
from pathlib import Path

from capsa.cli import main
from capsa.retrieval.encoder import embedder
from capsa.server import backend
from capsa.store import backend as store
from tests.support import WordEncoder

SWITCHES = Path(os.environ["TEST_SWITCHES"])


class NoisyEncoder(WordEncoder):
    def __init__(self, name, revision, progress):
        super().__init__(name)
        self.make_noise()
        (SWITCHES / "began").touch()
        while (SWITCHES / "loading").exists():
            time.sleep(0.05)

    def encode(self, texts):
        self.make_noise()
        self.is_broken = (SWITCHES / "broken").exists()
        return super().encode(texts)

    def make_noise(self):
        print("noise from print")
        os.write(1, b"noise on descriptor 1\n")


if __name__ == "__main__":
    embedder.load_encoder = NoisyEncoder
    if (SWITCHES / "loading").exists():
        backend.LOAD_TIMEOUT_SECONDS = 0.1
    if (SWITCHES / "impatient").exists():
        store.BUSY_SECONDS = 0.05
    # Many Pythons cannot load extensions into their own sqlite3, so nothing may rely on it.
    sqlite3.connect = None
    main()
