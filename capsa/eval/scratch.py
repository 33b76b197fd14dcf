"""A labelled set in a throw-away store, searched exactly as users search."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import capsa
from capsa.core.envelope import Record
from capsa.core.locations import cache_directory
from capsa.core.progress import Progress, batched
from capsa.core.scope import Scope
from capsa.core.text import sha256
from capsa.eval.cached_encoder import CachedEncoder
from capsa.eval.labelled import Passage, Question
from capsa.memory import Memory
from capsa.recall.request import SearchResponse
from capsa.records.facts import revisions
from capsa.records.facts.additions import BATCH
from capsa.records.facts.drafts import Draft, submit_draft
from capsa.retrieval.encoder.models import DEFAULT_MODEL, Encoder
from capsa.store.tables import scopes


class Scratch:
    def __init__(self, memory: Memory, encoder: CachedEncoder) -> None:
        self.memory = memory
        self.encoder = encoder
        self._passage_ids: dict[str, str] = {}
        self.memory_ids: dict[str, str] = {}

    def load(self, passages: Sequence[Passage], *, candidate: bool = False) -> None:
        """Store `passages` as `add` would, but whatever their size, secrets or repeats."""
        context = self.memory.context
        by_scope = defaultdict(list)
        for passage in passages:
            if passage.text:
                by_scope[scope_named(passage.scope)].append(passage)
        done = 0
        for scope, its_passages in by_scope.items():
            for batch in batched(its_passages, BATCH):
                context.progress("Indexing", done, len(passages))
                rows = [
                    submit_draft(context, scope, _draft(passage), candidate=candidate).row._replace(
                        text=passage.text
                    )
                    for passage in batch
                ]
                texts = [passage.text for passage in batch]
                embeddings = dict(zip(texts, context.embedder.embed(texts), strict=True))
                with context.database.write(scope) as tx:
                    revisions.append(tx, scopes.advance(tx, scope), rows, embeddings)
                for passage, row in zip(batch, rows, strict=True):
                    self._passage_ids[row.memory_id] = passage.id
                    self.memory_ids[passage.id] = row.memory_id
                done += len(batch)
        context.progress("Indexing", len(passages), len(passages))

    def search(self, question: Question, **options: Any) -> SearchResponse[Record]:
        return self.memory.search(question.text, scope=scope_named(question.scope), **options)

    def ids_in(self, response: SearchResponse[Record]) -> list[str]:
        found = (self._passage_ids[hit.brief().id] for hit in response.results)
        # A history holds several revisions of one passage.
        return list(dict.fromkeys(found))


@contextmanager
def scratch_store(model: str | Encoder | None, progress: Progress) -> Iterator[Scratch]:
    with (
        tempfile.TemporaryDirectory(prefix="capsa-eval-") as folder,
        capsa.open(Path(folder) / "eval.db", root=folder, progress=progress) as memory,
    ):
        embedder = memory.context.embedder
        encoder = CachedEncoder(embedder.load(model or DEFAULT_MODEL), cache_directory() / "eval")
        embedder.choose(encoder)
        try:
            yield Scratch(memory, encoder)
        finally:
            encoder.save()


def scope_named(name: str) -> Scope:
    return Scope.project(f"set-{sha256(name)[:16]}")


def _draft(passage: Passage) -> Draft:
    # The id stands in for the text until the rules have been applied.
    return Draft(
        text=sha256(passage.id),
        source=passage.session and f"session-{sha256(passage.session)[:16]}",
        source_time=passage.timestamp,
    )
