"""Save a report as JSON, HTML and TREC runs, and hold it to thresholds."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from capsa.core.errors import CapsaError, Code
from capsa.eval.datasets import lines_of
from capsa.eval.report import MEASURES, Rankings, Report, tables


def save(report: Report, folder: Path) -> None:
    """Write report.json, report.html and one TREC run for each mode and the baseline."""

    files = {
        "report.json": report.model_dump_json(indent=2) + "\n",
        "report.html": render(report),
        **{f"{name}.trec": format_run(run.rankings, name) for name, run in report.runs.items()},
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(content, "utf-8")
    except OSError as error:
        raise CapsaError(
            Code.INVALID_FILE, f"Cannot write in {folder}: {error.strerror}."
        ) from error


def parse_thresholds(settings: Sequence[str]) -> dict[str, float]:
    """Each setting is `MEASURE=VALUE`, or a bare value for nDCG@10."""
    names = {name.lower(): name for name in MEASURES}
    thresholds = {}
    for setting in settings:
        name, _, number = setting.rpartition("=")
        try:
            measure, value = names[name.strip().lower() or "ndcg@10"], float(number)
        except (KeyError, ValueError):
            value = -1
        if not value >= 0:
            raise CapsaError(
                Code.INVALID_ENVELOPE,
                f"A threshold is a number, or MEASURE=number with one of {', '.join(MEASURES)}.",
            )
        thresholds[measure] = value
    return thresholds


def failures(report: Report, thresholds: Mapping[str, float]) -> list[str]:
    """Why this report should fail a build. A leak always does."""
    reasons = [
        f"{name} is {report.metrics[name]:.4f}, under {floor}."
        for name, floor in thresholds.items()
        if report.metrics[name] < floor
    ]
    if report.trust and (report.trust.wrong_scope_results or report.trust.wrong_state_results):
        reasons.append("Some results came from a wrong scope or state.")
    return reasons


_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } img { max-width: 100% }
th, td { padding: .25rem .75rem; border-bottom: 1px solid #ddd }
th, td { text-align: start; vertical-align: top }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def render(report: Report) -> str:
    title = escape(f"Capsa evaluation: {report.name}")
    sections = "".join(_table(*table) for table in tables(report))
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}"><style>{_STYLE}</style>'
        f"<h1>{title}</h1><p>{report.documents:,} documents, {report.queries:,} queries, "
        f"{escape(report.model)}.</p>{_plots(report)}{sections}</html>\n"
    )


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} dir="auto">{escape(c)}</{tag}>' for c in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<h2>{escape(title)}</h2><table>{line('th', headings)}{body}</table>"


def _plots(report: Report) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.8), layout="constrained")
    means, spread = figure.subplots(1, 2)
    width = 0.8 / len(report.runs)
    for index, (name, run) in enumerate(report.runs.items()):
        places = np.arange(len(MEASURES)) + (index + 0.5) * width - 0.4
        means.bar(places, [run.metrics[measure] for measure in MEASURES], width, label=name)
        scores = sorted((metrics["nDCG@10"] for metrics in run.per_query.values()), reverse=True)
        spread.plot(np.linspace(0, 100, len(scores)), scores)
    means.set(xticks=range(len(MEASURES)), xticklabels=MEASURES, ylim=(0, 1), title="Means")
    spread.set(xlabel="% of queries, best first", ylim=(-0.02, 1.02), title="nDCG@10 by query")
    figure.legend(loc="outside lower center", ncols=len(report.runs), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    data = base64.b64encode(image.getvalue()).decode()
    return f'<img alt="The metrics of each run" src="data:image/png;base64,{data}">'


def format_run(rankings: Rankings, tag: str) -> str:
    return "".join(
        f"{_cell(query)} Q0 {_cell(document)} {rank} {1 / rank:.6f} {tag}\n"
        for query, documents in rankings.items()
        for rank, document in enumerate(documents, 1)
    )


def read_run(path: Path) -> Rankings:
    scored = defaultdict(list)
    for line in lines_of(path):
        try:
            query, _, document, _, score, _ = line.text.split()
            scored[unquote(query)].append((-float(score), unquote(document)))
        except ValueError:
            raise line.error("a TREC run needs: query, Q0, document, rank, score, tag.") from None
    return {query: [document for _, document in sorted(hits)] for query, hits in scored.items()}


def _cell(identifier: str) -> str:
    return identifier.replace("%", "%25").replace(" ", "%20")
