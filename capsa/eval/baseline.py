"""The baseline: rank-bm25 with its default constants, on the analyzer's terms."""

import time
from collections import defaultdict

import numpy as np
from rank_bm25 import BM25Okapi

from capsa.eval.labelled import LabelledSet
from capsa.eval.metrics import summarise
from capsa.eval.report import Run
from capsa.retrieval.text.analyzer import document_terms, query_terms


def run_baseline(labelled: LabelledSet, depth: int) -> Run:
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
