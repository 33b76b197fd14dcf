"""Score rankings with ir-measures, compare two runs, and run the BM25 baseline."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from capsa.core.errors import CapsaError, Code
from capsa.eval.datasets import Judgements, LabelledSet, Question
from capsa.eval.report import MEASURES, Category, Difference, Latency, Metrics, Rankings, RunResult
from capsa.retrieval.text.analyzer import document_terms, query_terms

try:
    import ir_measures
    from rank_bm25 import BM25Okapi
except ImportError as error:
    raise CapsaError(
        Code.SETUP_FAILED, "Evaluation needs Capsa's `eval` extra: pip install 'capsa[eval]'."
    ) from error

_RESAMPLES = 2000


def score(rankings: Rankings, judgements: Judgements) -> dict[str, Metrics]:
    """Each query's metrics. One without results scores 0."""
    scores = {query: dict.fromkeys(MEASURES, 0.0) for query in rankings}
    # Scores fall with the rank, because the scorer would break ties its own way.
    run = {q: {d: float(-rank) for rank, d in enumerate(ids)} for q, ids in rankings.items() if ids}
    measures = [ir_measures.parse_measure(name) for name in MEASURES]
    for result in ir_measures.iter_calc(measures, {q: judgements[q] for q in rankings}, run):
        scores[result.query_id][str(result.measure)] = float(result.value)
    return scores


def mean(per_query: Iterable[Metrics]) -> Metrics:
    means = np.mean([[metrics[name] for name in MEASURES] for metrics in per_query], axis=0)
    return {name: round(float(value), 4) for name, value in zip(MEASURES, means, strict=True)}


def summarise(
    rankings: Rankings,
    questions: Sequence[Question],
    judgements: Judgements,
    seconds: Sequence[float],
    strong: float | None = None,
) -> RunResult:
    per_query = score(rankings, judgements)
    by_category = defaultdict(list)
    for question in questions:
        if question.category:
            by_category[question.category].append(per_query[question.id])
    p50, p95 = np.round(np.percentile(seconds, [50, 95]) * 1000, 2)
    return RunResult(
        metrics=mean(per_query.values()),
        categories={
            name: Category(queries=len(scores), metrics=mean(scores))
            for name, scores in sorted(by_category.items())
        },
        latency=Latency(p50_ms=p50, p95_ms=p95, queries=len(seconds)),
        strong=strong,
        per_query=per_query,
        rankings=rankings,
    )


def compare(ours: dict[str, Metrics], theirs: dict[str, Metrics]) -> dict[str, Difference]:
    """A paired bootstrap over the queries, seeded so that a report can be repeated."""
    gaps = np.array([[ours[q][name] - theirs[q][name] for name in MEASURES] for q in ours])
    random = np.random.default_rng(0)
    means = [gaps[random.integers(len(gaps), size=len(gaps))].mean(0) for _ in range(_RESAMPLES)]
    low, high = np.round(np.percentile(means, [2.5, 97.5], axis=0), 4)
    other, gap = mean(theirs.values()), np.round(gaps.mean(0), 4)
    return {
        name: Difference(other=other[name], mean=gap[index], low=low[index], high=high[index])
        for index, name in enumerate(MEASURES)
    }


def run_baseline(labelled: LabelledSet, depth: int) -> RunResult:
    """rank-bm25 with its default constants, on the analyzer's terms."""
    by_scope = defaultdict(list)
    for passage in labelled.passages:
        by_scope[passage.scope].append(passage)
    indexes = {
        # rank-bm25 divides by the number of terms, so no document goes without one.
        scope: BM25Okapi(document_terms(passage.text) or [""] for passage in passages)
        for scope, passages in by_scope.items()
    }
    rankings, seconds = {}, []
    for question in labelled.questions:
        start = time.perf_counter()
        scores = indexes[question.scope].get_scores(query_terms(question.text))
        best = np.argsort(-scores, kind="stable")[:depth]
        seconds.append(time.perf_counter() - start)
        rankings[question.id] = [by_scope[question.scope][i].id for i in best if scores[i] != 0]
    return summarise(rankings, labelled.questions, labelled.judgements, seconds)
