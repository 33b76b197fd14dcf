"""Run a labelled set, or a user's questions against their own store."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from capsa.core.envelope import Record
from capsa.core.errors import CapsaError, Code
from capsa.core.progress import Progress, no_progress
from capsa.core.scope import Scope
from capsa.eval import metrics, outputs
from capsa.eval.datasets import (
    CorpusDocument,
    LabelledSet,
    Question,
    read_beir,
    read_locomo,
    read_own_questions,
    read_questions,
)
from capsa.eval.metrics import run_baseline
from capsa.eval.report import BASELINE, Rankings, Report, RunResult, WorstQuery
from capsa.eval.scratch import scratch_store
from capsa.eval.trust import everyday_questions, measure_trust, spread
from capsa.eval.updates import measure_updates
from capsa.memory import Memory, StrPath
from capsa.recall.request import SearchResponse
from capsa.retrieval.encoder.models import Encoder

MODES = ("hybrid", "keyword", "semantic")
DEPTH = 10
_TIMED_QUERIES = 50
_WORST_QUERIES = 10

Search = Callable[[Question], SearchResponse[Record]]


def read_set(path: Path, queries: Path | None = None, split: str = "test") -> LabelledSet:
    if path.is_dir():
        return read_beir(path, queries, split)
    if path.suffix.lower() == ".json" and queries is None:
        return read_locomo(path)
    raise CapsaError(
        Code.INVALID_FILE,
        f"{path} is neither a folder in the BEIR layout nor LoCoMo's .json file (which takes no "
        "--queries). For questions about your own store, add --store.",
    )


def evaluate(
    path: StrPath,
    *,
    modes: Sequence[str] = MODES,
    queries: StrPath | None = None,
    split: str = "test",
    model: str | Encoder | None = None,
    rerank: bool = False,
    trust: bool = True,
    off_topic: StrPath | None = None,
    max_tokens: int = 2000,
    compare: StrPath | None = None,
    progress: Progress = no_progress,
) -> Report:
    """Index the set at `path` in a scratch store, and score each mode beside the baseline."""
    labelled = read_set(Path(path), Path(queries) if queries else None, split)
    strays = read_questions(Path(off_topic)) if off_topic else everyday_questions()
    other = _other_run(labelled, compare)
    with scratch_store(model, progress) as scratch:
        scratch.load(labelled.passages)

        def timed(search: Search, question: Question) -> SearchResponse[Record]:
            scratch.encoder.is_bypassed = True
            try:
                return search(question)
            finally:
                scratch.encoder.is_bypassed = False

        runs = {}
        for mode in modes:
            search = partial(scratch.search, mode=mode, limit=DEPTH, rerank=rerank)
            runs[mode] = _run(
                labelled, mode, search, partial(timed, search), scratch.ids_in, progress
            )
        report = _report(labelled, runs, scratch.encoder.name, compare, other)
        options = {"mode": modes[0], "limit": DEPTH, "rerank": rerank}
        report.updates = measure_updates(scratch, labelled, **options)
        if trust:
            report.trust = measure_trust(scratch, labelled, strays, modes[0], max_tokens)
    return report


def evaluate_store(
    memory: Memory,
    path: StrPath,
    *,
    scope: Scope | None = None,
    modes: Sequence[str] = MODES,
    rerank: bool = False,
    compare: StrPath | None = None,
) -> Report:
    """Score a file of questions and expected ids against `memory`, which is only read."""
    scope = scope or memory.default_scope()
    labelled = read_own_questions(memory, scope, Path(path))
    other = _other_run(labelled, compare)

    def ids_in(response: SearchResponse[Record]) -> list[str]:
        return [hit.brief().id for hit in response.results]

    def search_in(mode: Any) -> Search:
        return lambda q: memory.search(q.text, scope=scope, mode=mode, limit=DEPTH, rerank=rerank)

    progress = memory.context.progress
    runs = {m: _run(labelled, m, search_in(m), search_in(m), ids_in, progress) for m in modes}
    model = memory.status(scope=scope).provider_status["model"]
    return _report(labelled, runs, model, compare, other)


def _run(
    labelled: LabelledSet,
    mode: str,
    search: Search,
    timed_search: Search,
    ids_in: Callable[[SearchResponse[Record]], list[str]],
    progress: Progress,
) -> RunResult:
    questions = labelled.questions
    rankings, strong = {}, 0
    for done, question in enumerate(questions, 1):
        response = search(question)
        if response.degradation == "SEMANTIC_PARTIAL":
            # Figures for half an index would pass for the real ones.
            raise CapsaError(Code.EMBEDDING_UNAVAILABLE, " ".join(response.notes))
        rankings[question.id] = ids_in(response)
        strong += response.match == "strong"
        progress(f"Searching ({mode})", done, len(questions))
    seconds = []
    for question in spread(questions, _TIMED_QUERIES):
        start = time.perf_counter()
        timed_search(question)
        seconds.append(time.perf_counter() - start)
    share = round(strong / len(questions), 4)
    return metrics.summarise(rankings, questions, labelled.judgements, seconds, share)


def _other_run(labelled: LabelledSet, path: StrPath | None) -> Rankings | None:
    if path is None:
        return None
    run = outputs.read_run(Path(path))
    if not any(question.id in run for question in labelled.questions):
        raise CapsaError(Code.INVALID_FILE, f"{path} ranks none of this set's queries.")
    return {question.id: run.get(question.id, []) for question in labelled.questions}


def _report(
    labelled: LabelledSet,
    runs: dict[str, RunResult],
    model: str,
    compare: StrPath | None,
    other: Rankings | None,
) -> Report:
    mode, first = next(iter(runs.items()))
    baseline = run_baseline(labelled, DEPTH)
    theirs = metrics.score(other, labelled.judgements) if other else baseline.per_query
    return Report(
        name=labelled.name,
        model=model,
        documents=len(labelled.passages),
        queries=len(labelled.questions),
        mode=mode,
        metrics=first.metrics,
        runs={**runs, BASELINE: baseline},
        worst_queries=_worst(labelled, first),
        compared_with=Path(compare).name if compare else BASELINE,
        comparison=metrics.compare(first.per_query, theirs),
    )


def _worst(labelled: LabelledSet, run: RunResult) -> list[WorstQuery]:
    passages: dict[str, CorpusDocument] = {passage.id: passage for passage in labelled.passages}

    def described(ids: Sequence[str]) -> list[str]:
        return [f"{i}: {passages[i].text[:200]}" if i in passages else i for i in ids[:3]]

    ordered = sorted(labelled.questions, key=lambda q: run.per_query[q.id]["nDCG@10"])
    return [
        WorstQuery(
            id=question.id,
            text=question.text,
            ndcg=round(ndcg, 4),
            expected=described(
                [d for d, grade in labelled.judgements[question.id].items() if grade > 0]
            ),
            found=described(run.rankings[question.id]),
        )
        for question in ordered[:_WORST_QUERIES]
        if (ndcg := run.per_query[question.id]["nDCG@10"]) < 1
    ]
