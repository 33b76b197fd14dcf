"""The reranker's model: it reads a query and a text together, and knows only English."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from capsa.core.progress import Progress
from capsa.retrieval.arrays import Scores
from capsa.retrieval.encoder import cache
from capsa.retrieval.encoder.models import RERANKER, Floats
from capsa.retrieval.encoder.runner import Runner
from capsa.retrieval.text.languages import is_english

_MAX_TOKENS = 512
# Logits lie within about this far of zero.
_LOGIT_REACH = 12.0


class CrossEncoder:
    def __init__(self, progress: Progress) -> None:
        folder = cache.prepared(RERANKER, _build, progress)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._words, self._places, self._segments = (
            np.load(folder / f"{name}.npy", mmap_mode="r")
            for name in ("word", "position", "token_type")
        )
        self._runner = Runner(folder / "graph.onnx")

    def scores(self, query: str, texts: Sequence[str]) -> Scores | None:
        """From 0 to 1 for each of `texts`, which come best first. None leaves them alone."""
        if not is_english(query, self._knows_word):
            return None
        readable = np.array([is_english(text, self._knows_word) for text in texts], bool)
        if readable.sum() < 2:
            return None
        logits = self.logits(query, [text for text, ok in zip(texts, readable, strict=True) if ok])
        scores = np.zeros(len(texts))
        scores[readable] = np.clip(0.5 + logits / (2 * _LOGIT_REACH), 0, 1)
        # A text that the model cannot read keeps its place, with the score that goes with its rank.
        by_rank = np.sort(scores[readable])[::-1]
        scores[~readable] = by_rank.take(np.cumsum(readable)[~readable], mode="clip")
        return scores

    def logits(self, query: str, texts: Sequence[str]) -> Floats:
        pairs = [self._tokenizer.encode(query, text) for text in texts]

        def feed(positions: list[int]) -> dict[str, Floats]:
            ids = np.array([pairs[position].ids for position in positions])
            segments = np.array([pairs[position].type_ids for position in positions])
            summed = self._words[ids] + self._segments[segments] + self._places[: ids.shape[1]]
            return {"tokens": np.asarray(summed)}

        return self._runner.run([len(pair) for pair in pairs], feed)[:, 0]

    def _knows_word(self, word: str) -> bool:
        return self._tokenizer.token_to_id(word) is not None


def _build(source: Path) -> Iterator[tuple[str, bytes]]:
    from capsa.retrieval.encoder.builders import reranker_files

    return reranker_files(source)
