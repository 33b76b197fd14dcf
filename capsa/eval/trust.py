"""Measure budgets, history, off-topic queries and isolation. It changes the scratch store."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from capsa.eval.datasets import CorpusDocument, LabelledSet, Question
from capsa.eval.metrics import mean, score
from capsa.eval.report import Trust
from capsa.eval.scratch import Scratch

SAMPLE = 100


def spread(questions: Sequence[Question], count: int) -> list[Question]:
    """Up to `count` questions, taken evenly."""
    step = max(len(questions) / count, 1)
    return [questions[int(index * step)] for index in range(min(count, len(questions)))]


def everyday_questions() -> list[Question]:
    """Questions that few sets can answer, for when no other set is given."""
    lines = Path(__file__).with_name("off_topic.txt").read_text("utf-8").splitlines()
    return [Question(str(number), text) for number, text in enumerate(lines)]


def measure_trust(
    scratch: Scratch,
    labelled: LabelledSet,
    off_topic: Sequence[Question],
    mode: str,
    max_tokens: int,
) -> Trust:
    sample = spread(labelled.questions, SAMPLE)

    def recall(**options: Any) -> float:
        rankings = {
            q.id: scratch.ids_in(scratch.search(q, mode=mode, **options))[:10] for q in sample
        }
        return mean(score(rankings, labelled.judgements).values())["R@10"]

    within_budget = recall(max_tokens=max_tokens)
    strays = [
        question._replace(scope=sample[index % len(sample)].scope)
        for index, question in enumerate(off_topic)
    ]
    strong = sum(scratch.search(question, mode=mode).match == "strong" for question in strays)

    # Every answer is retired, and each question's own words are planted where they must not show.
    answers = {d for q in sample for d, grade in labelled.judgements[q.id].items() if grade > 0}
    for passage_id in sorted(answers & scratch.memory_ids.keys()):
        scratch.memory.retire(scratch.memory_ids[passage_id])
    # Each retired passage is there twice, so twenty hits are needed for ten passages.
    before = recall(history=True, limit=20)
    scratch.memory.compact(older_than="0d")
    after = recall(history=True, limit=20)
    scratch.load([CorpusDocument(f"decoy {q.id}", q.text, f"{q.scope} decoy") for q in sample])
    scratch.load([CorpusDocument(f"draft {q.id}", q.text, q.scope) for q in sample], candidate=True)
    wrong_scope = wrong_state = 0
    scope_of = {passage.id: passage.scope for passage in labelled.passages}
    for question in sample:
        response = scratch.search(question, mode=mode)
        for passage_id in scratch.ids_in(response):
            is_draft = passage_id.startswith("draft ") and passage_id not in scope_of
            wrong_state += is_draft or passage_id in answers
            wrong_scope += not is_draft and scope_of.get(passage_id) != question.scope
    return Trust(
        queries=len(sample),
        max_tokens=max_tokens,
        recall_within_budget=within_budget,
        history_recall_before_compaction=before,
        history_recall_after_compaction=after,
        off_topic_queries=len(strays),
        off_topic_strong=round(strong / max(len(strays), 1), 4),
        wrong_scope_results=wrong_scope,
        wrong_state_results=wrong_state,
    )
