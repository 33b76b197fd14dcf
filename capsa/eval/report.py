"""What an evaluation found, as data and as tables."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import Field

from capsa.core.fields import Model, omitted_when_none

MEASURES = ("nDCG@10", "R@1", "R@5", "R@10", "RR@10")
BASELINE = "rank-bm25"

Metrics = dict[str, float]
# For each query id, document ids from best to worst.
Rankings = dict[str, list[str]]


class Latency(Model):
    """Warm searches with query encoding included."""

    p50_ms: float
    p95_ms: float
    queries: int


class Category(Model):
    queries: int
    metrics: Metrics


class RunResult(Model):
    metrics: Metrics
    categories: dict[str, Category]
    latency: Latency
    # The share of queries whose match was strong; the baseline has no such signal.
    strong: float | None = omitted_when_none()
    per_query: dict[str, Metrics] = Field(exclude=True)
    rankings: Rankings = Field(exclude=True)


class WorstQuery(Model):
    id: str
    text: str
    ndcg: float
    expected: list[str]
    found: list[str]


class Trust(Model):
    """What rank metrics do not show, measured on a sample of the queries."""

    queries: int
    max_tokens: int
    recall_within_budget: float
    history_recall_before_compaction: float
    history_recall_after_compaction: float
    off_topic_queries: int
    off_topic_strong: float
    wrong_scope_results: int
    wrong_state_results: int


class Updated(Model):
    """Shares of the queries that name a stale document."""

    queries: int
    # The answer is above the stale document.
    later_leads: float
    # The stale document is a hit, and its `outdated_by` is the answer.
    marked: float
    later_first: float


class Compatible(Model):
    """Shares of the queries whose answer nothing updates. Each is a mistake."""

    queries: int
    marked: float
    outranked: float
    marked_or_outranked: float
    # One of the two is missing, and the other counts a repeat.
    hidden: float


class Updates(Model):
    # For "all", and for each category.
    updated: dict[str, Updated]
    compatible: Compatible | None = omitted_when_none()


class Difference(Model):
    """This run minus the other, with a 95% interval from resampling the queries in pairs."""

    other: float
    mean: float
    low: float
    high: float


class Report(Model):
    status: str = "OK"
    name: str
    model: str
    documents: int
    queries: int
    # The first mode, which `metrics`, `worst_queries` and `comparison` are about.
    mode: str
    metrics: Metrics
    runs: dict[str, RunResult]
    worst_queries: list[WorstQuery]
    updates: Updates | None = omitted_when_none()
    trust: Trust | None = omitted_when_none()
    compared_with: str | None = omitted_when_none()
    comparison: dict[str, Difference] | None = omitted_when_none()


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def tables(report: Report) -> Iterator[Table]:
    yield Table(
        "Results",
        ["Run", *MEASURES, "Strong", "p50 ms", "p95 ms"],
        [
            [
                name,
                *(f"{run.metrics[measure]:.3f}" for measure in MEASURES),
                "-" if run.strong is None else f"{run.strong:.1%}",
                f"{run.latency.p50_ms:.1f}",
                f"{run.latency.p95_ms:.1f}",
            ]
            for name, run in report.runs.items()
        ],
    )
    if categories := report.runs[report.mode].categories:
        rows = [
            [category, name, str(part.queries), *(f"{part.metrics[m]:.3f}" for m in MEASURES)]
            for category in categories
            for name, run in report.runs.items()
            for part in [run.categories[category]]
        ]
        yield Table("By category", ["Category", "Run", "Queries", *MEASURES], rows)
    if report.comparison:
        rows = [
            [name, f"{gap.other:.3f}", f"{gap.mean:+.3f}", f"{gap.low:+.3f} to {gap.high:+.3f}"]
            for name, gap in report.comparison.items()
        ]
        title = f"{report.mode} against {report.compared_with}"
        yield Table(title, ["Metric", "Other", "Difference", "95% interval"], rows)
    if report.updates:
        yield from _update_tables(report.updates)
    if report.trust:
        yield _trust_table(report.trust)
    if report.worst_queries:
        rows = [
            [
                query.id,
                f"{query.ndcg:.2f}",
                query.text,
                *query.expected[:1],
                *(query.found or ["-"])[:1],
            ]
            for query in report.worst_queries
        ]
        yield Table("Worst queries", ["Id", "nDCG@10", "Query", "Expected", "Found first"], rows)


def _update_tables(updates: Updates) -> Iterator[Table]:
    def cells(shares: Updated | Compatible) -> list[str]:
        return [
            f"{n:.3f}" if isinstance(n, float) else str(n) for n in shares.model_dump().values()
        ]

    headings = ["Category", "Queries", "Later fact leads", "Earlier marked", "Later fact first"]
    rows = [[name, *cells(shares)] for name, shares in updates.updated.items()]
    yield Table("Updates", headings, rows)
    if updates.compatible:
        headings = ["Queries", "Wrongly marked", "Outranked", "Either", "Hidden as a repeat"]
        yield Table("Facts that still hold", headings, [cells(updates.compatible)])


def _trust_table(trust: Trust) -> Table:
    rows = {
        f"R@10 within {trust.max_tokens:,} tokens": f"{trust.recall_within_budget:.3f}",
        "History R@10 before compaction": f"{trust.history_recall_before_compaction:.3f}",
        "History R@10 after compaction": f"{trust.history_recall_after_compaction:.3f}",
        f"Off-topic queries marked strong, of {trust.off_topic_queries:,}": (
            f"{trust.off_topic_strong:.1%}"
        ),
        "Results from a wrong scope": str(trust.wrong_scope_results),
        "Results in a wrong state": str(trust.wrong_state_results),
    }
    title = f"Trust, on {trust.queries} queries"
    return Table(title, ["Measure", "Value"], [list(row) for row in rows.items()])
