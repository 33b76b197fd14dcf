"""Keep the model busy while other batches of facts are checked and written."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from capsa.context import Context
from capsa.core.progress import batched
from capsa.core.scope import Scope
from capsa.facts.records import Outcome
from capsa.facts.storing import BATCH, Embeddings, Submission, embed, new_texts, store
from capsa.retrieval.index.writer import merge_after_bulk_write

Batch = TypeVar("Batch")
Checked = TypeVar("Checked")
Result = TypeVar("Result")


def store_all(
    context: Context, scope: Scope, submissions: Sequence[Submission]
) -> Iterator[list[Outcome]]:
    """Yields the outcomes of each batch, once it has committed."""
    yield from in_batches(
        context,
        list(batched(submissions, BATCH)),
        lambda batch: (batch, new_texts(context, scope, batch)),
        partial(store, context, scope),
    )
    merge_after_bulk_write(context.database, len(submissions))


def in_batches(
    context: Context,
    batches: Sequence[Batch],
    check: Callable[[Batch], tuple[Checked, list[str]]],
    write: Callable[[Checked, Embeddings], Result],
) -> Iterator[Result]:
    """`check` also names the texts to encode. It runs before the previous batch is written.

    The model stays on the caller's thread, so an interrupt waits for one commit at most. `check`
    and `write` never run at the same time, and a failure stops every later write.
    """
    if not batches:
        return
    checked, texts = check(batches[0])
    writing: Future[Result] | None = None
    with ThreadPoolExecutor(1, "capsa-write") as beside:
        for upcoming in batches[1:]:
            checking = beside.submit(check, upcoming)
            embeddings = embed(context, texts)
            if writing:
                yield writing.result()
            writing = beside.submit(write, checked, embeddings)
            checked, texts = checking.result()
        embeddings = embed(context, texts)
    if writing:
        yield writing.result()
    yield write(checked, embeddings)
