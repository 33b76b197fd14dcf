"""Measure retrieval."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation
from capsa.cli.options import argument, flag, option
from capsa.cli.output import say, table, warn

if TYPE_CHECKING:
    from capsa.eval.report import Report

commands = Commands()


@commands.add("eval")
def evaluate(
    run: Invocation,
    path: Annotated[Path, argument("DIR", "A BEIR folder, locomo10.json, or with --store a file.")],
    modes: Annotated[
        list[options.SearchMode] | None,
        typer.Option("--mode", case_sensitive=False, help="Default: hybrid, keyword and semantic."),
    ] = None,
    queries: Annotated[Path | None, option("FILE", "Take the queries from another set.")] = None,
    split: Annotated[str, typer.Option(help="Which file of qrels/ to use.")] = "test",
    store: Annotated[
        bool, flag("--store", "Ask your own store: lines of {query, expected}.")
    ] = False,
    model: Annotated[str | None, option("NAME", "Try another model.")] = None,
    rerank: options.Rerank = False,
    trust: Annotated[bool, typer.Option(help="Measure budgets, history and isolation.")] = True,
    off_topic: Annotated[
        Path | None, option("FILE", "Queries that this set cannot answer.")
    ] = None,
    max_tokens: Annotated[int, option("N", "The budget to measure.")] = 2000,
    out: Annotated[Path | None, option("DIR", "Write TREC runs, JSON and HTML here.")] = None,
    compare: Annotated[Path | None, option("RUN", "A TREC run to compare with.")] = None,
    fail_under: Annotated[
        list[str] | None, option("[MEASURE=]N", "Exit 1 below this; nDCG@10 unless named.")
    ] = None,
) -> None:
    """Score search on a labelled set, or on your own store."""
    from capsa.eval import outputs, runner

    if store and (queries or model or off_topic):
        raise typer.BadParameter("--queries, --model and --off-topic do not go with --store.")
    thresholds = outputs.parse_thresholds(fail_under or [])
    if store:
        chosen = run.options("store", "split", "trust", "max_tokens", "out", "fail_under")
        report = runner.evaluate_store(run.memory, **chosen)
    else:
        chosen = run.options("scope", "store", "out", "fail_under")
        report = runner.evaluate(**chosen, progress=run.progress)
    run.emit(report, _describe)
    if out:
        outputs.save(report, out)
    if reasons := outputs.failures(report, thresholds):
        warn(" ".join(reasons))
        raise typer.Exit(1)


def _describe(report: "Report") -> None:
    from capsa.eval.report import tables

    say(f"{report.name}: {report.documents:,} documents, {report.queries:,} queries.")
    for title, headings, rows in tables(report):
        say()
        say(title)
        # The page and the JSON have room for what was expected and found; a terminal does not.
        shown = 3 if "Expected" in headings else len(headings)
        table(headings[:shown], (row[:shown] for row in rows))
