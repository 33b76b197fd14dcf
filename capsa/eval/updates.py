"""Measure whether the later of two facts wins, and whether two that both hold are left alone."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from capsa.eval.datasets import LabelledSet
from capsa.eval.report import Compatible, Updated, Updates
from capsa.eval.scratch import Scratch


def measure_updates(scratch: Scratch, labelled: LabelledSet, **options: object) -> Updates | None:
    """None unless some query names a stale document. `options` are those of each search."""
    stale = {passage for question in labelled.questions for passage in question.stale}
    if not stale:
        return None
    # Where a set names no look-alikes, each answer that nothing updates stands in for one.
    names_compatible = any(question.compatible for question in labelled.questions)
    updated: dict[str, list[tuple[bool, bool, bool]]] = defaultdict(list)
    compatible = []
    for question in labelled.questions:
        answers = [d for d, grade in labelled.judgements[question.id].items() if grade > 0]
        stands_in = not names_compatible and stale.isdisjoint(answers)
        if not (question.stale or question.compatible or stands_in):
            continue
        response = scratch.search(question, **options)
        hits = dict(zip(scratch.ids_in(response), response.results, strict=True))
        named = (*answers, *question.stale, *question.compatible)
        ranks = dict.fromkeys(named, len(hits)) | {d: rank for rank, d in enumerate(hits)}
        best = min(ranks[d] for d in answers)
        if question.stale:
            later = {scratch.memory_ids.get(d) for d in answers} - {None}
            outcome = (
                all(best < ranks[d] for d in question.stale),
                all(d in hits and hits[d].outdated_by in later for d in question.stale),
                best == 0 and bool(hits),
            )
            for name in ("all", *filter(None, [question.category])):
                updated[name].append(outcome)
        else:
            both = [*answers, *question.compatible]
            found = [hits[d] for d in both if d in hits]
            marked = any(hit.outdated_by for hit in found)
            outranked = any(ranks[d] < best for d in question.compatible)
            hidden = len(found) < len(both) and any(hit.repeats for hit in found)
            compatible.append((marked, outranked, marked or outranked, hidden))
    return Updates(
        updated={
            name: Updated(
                queries=len(rows), **_shares(rows, "later_leads", "marked", "later_first")
            )
            for name, rows in sorted(updated.items(), key=lambda item: (item[0] != "all", item[0]))
        },
        compatible=Compatible(
            queries=len(compatible),
            **_shares(compatible, "marked", "outranked", "marked_or_outranked", "hidden"),
        )
        if compatible
        else None,
    )


def _shares(rows: Sequence[tuple[bool, ...]], *names: str) -> dict[str, float]:
    columns = zip(*rows, strict=True)
    return {name: round(fmean(column), 4) for name, column in zip(names, columns, strict=True)}
