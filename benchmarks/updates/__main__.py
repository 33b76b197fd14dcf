"""Fit the weights that guess updates and repeats, and measure the guesses.

    python -m benchmarks.updates DATA_FOLDER fit
    python -m benchmarks.updates DATA_FOLDER measure [dev|test]

DATA_FOLDER holds the public sets in the BEIR layout, and memora-pairs. Every set has a half for
tuning and a half for reporting. No weight is fitted on beam-facts, whose terms do not allow it.
"""

import json
import sys
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np

from capsa.core.progress import no_progress
from capsa.eval.runner import read_set
from capsa.eval.scratch import scope_named, scratch_store
from capsa.eval.updates import measure_updates
from capsa.recall.outdated import COMPARED
from capsa.recall.related import related
from capsa.retrieval.updates import Pair, near_enough
from capsa.store.tables import facts

HERE = Path(__file__).parent
UPDATES = ("number", "name", "negation")
# Sets full of records that resemble each other and all hold.
CROWDED = ("nl2bash-facts", "tldr-en", "xquad-sent-en", "xquad-sent-zh")
CROWDED_QUERIES = 400
# What an example counts for, against one update of this folder's set.
LOOKALIKE, CROWD, CROWD_UNASKED, CHAT = 1.5, 0.5, 0.1, 0.05
# How far a weight may stray from 0, and one kind's weight from that of all kinds.
SPREAD, SPREAD_OF_A_KIND = 1.4, 0.85
# Features whose values vary little need larger weights.
SCALES = {"bias": 10, "cosine": 3, "behind": 5, "same meaning": 5, "long": 3}


def memora(data, split):
    lines = (data / "memora-pairs" / "pairs.jsonl").read_text("utf-8").splitlines()
    half = split == "test"
    return [p for p in map(json.loads, lines) if zlib.crc32(p["old"].encode()) % 2 == half]


def beam(data, split):
    labelled = read_set(data / "beam-facts")
    remainder = 0 if split == "test" else 2
    labelled.questions = [
        q for q in labelled.questions if int(q.scope.split("-")[1]) % 4 == remainder
    ]
    scopes = {q.scope for q in labelled.questions}
    labelled.passages = [p for p in labelled.passages if p.scope in scopes]
    return labelled


def own(split):
    labelled = read_set(HERE, split=split)
    labelled.passages = [p for p in labelled.passages if p.scope.endswith(split)]
    return labelled


def kinds_of(labelled):
    """For each pair of this folder's set, such as "p12", its category."""
    return {q.id.split("q")[0]: q.category for q in labelled.questions if q.category != "past"}


def directions(scratch, texts):
    vectors = scratch.encoder.encode(texts) - scratch.encoder.centre()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def pairs_among(scratch, passages):
    """As a search would judge them. Sorting is stable, so equal dates keep the order of writing."""
    passages = sorted(passages, key=lambda p: p.timestamp.timestamp() if p.timestamp else 0)
    vectors = directions(scratch, [p.text for p in passages])
    for at, later in enumerate(passages):
        cosines = dict(enumerate((vectors[:at] @ vectors[at]).tolist()))
        for i, cosine, behind in near_enough(later.text, cosines):
            yield passages[i].id, later.id, Pair(passages[i].text, later.text, cosine, behind)


def pairs_in_hits(scratch, labelled, questions):
    for question in questions:
        # A search of the history is ranked alike, and guesses nothing.
        ids = scratch.ids_in(scratch.search(question, history=True, limit=COMPARED))
        hits = [p for p in labelled.passages if p.id in ids]
        for earlier, later, pair in pairs_among(scratch, hits):
            yield question, ids.index(earlier), earlier, later, pair


def examples(data):
    """Yields a pair, its question if any, its label and its weight."""
    labelled = own("dev")
    kinds = kinds_of(labelled)

    def label(earlier, later):
        kind = kinds[later[:-1]] if earlier[:-1] == later[:-1] else None
        name = "update" if kind in UPDATES else "duplicate" if kind == "rewording" else "compatible"
        return name, LOOKALIKE if kind == "lookalike" else 1

    with scratch_store(None, no_progress) as scratch:
        scratch.load(labelled.passages)
        for scope in sorted({p.scope for p in labelled.passages}):
            passages = [p for p in labelled.passages if p.scope == scope]
            for earlier, later, pair in pairs_among(scratch, passages):
                yield pair, None, *label(earlier, later)
        asked = [q for q in labelled.questions if q.category != "past"]
        for question, rank, earlier, later, pair in pairs_in_hits(scratch, labelled, asked):
            is_strangers = earlier[:-1] != later[:-1]
            if question.id.startswith(f"{earlier[:-1]}q") or (is_strangers and rank < 3):
                yield pair, question.text, *label(earlier, later)
        for chat, cosine in chats(scratch, memora(data, "dev")):
            yield Pair(chat["old"], chat["new"], cosine), None, chat["label"], CHAT
    for name in CROWDED:
        labelled = read_set(data / name)
        with scratch_store(None, no_progress) as scratch:
            scratch.load(labelled.passages)
            asked = labelled.questions[::2][:CROWDED_QUERIES]
            for question, _, earlier, later, pair in pairs_in_hits(scratch, labelled, asked):
                answers = labelled.judgements[question.id]
                if (earlier in answers) != (later in answers):
                    yield pair, question.text, "compatible", CROWD
                    # Many commands there do the same thing, which only the question tells apart.
                    if name != "nl2bash-facts":
                        yield pair, None, "compatible", CROWD_UNASKED


def chats(scratch, pairs):
    old, new = (directions(scratch, [pair[side] for pair in pairs]) for side in ("old", "new"))
    return zip(pairs, (old * new).sum(axis=1).tolist(), strict=True)


def logistic(rows):
    """Weights by kind: a part that all kinds share, plus a smaller one of each kind's own."""
    own_parts = sorted({(kind, name) for kind, features, *_ in rows for name in features})
    columns = [*sorted({(None, name) for _, name in own_parts}), *own_parts]
    x = np.array(
        [[f.get(name, 0) * (of in (None, kind)) for of, name in columns] for kind, f, *_ in rows],
        float,
    )
    y, weight = np.array([row[2:] for row in rows], float).T
    spreads = [SCALES.get(name, 1) * (SPREAD_OF_A_KIND if of else SPREAD) for of, name in columns]
    penalty, w = np.diag(np.array(spreads) ** -2), np.zeros(len(columns))
    for _ in range(50):
        p = (1 + np.tanh(x @ w / 2)) / 2
        slope = x.T @ (weight * (p - y)) + penalty @ w
        w -= np.linalg.solve((x.T * (weight * p * (1 - p))) @ x + penalty, slope) / 2
    part, fitted = dict(zip(columns, w.tolist(), strict=True)), defaultdict(dict)
    for kind, name in own_parts:
        fitted[kind][name] = round(part[None, name] + part[kind, name], 1)
    return fitted


def fit(data):
    updates, repeats = [], []
    for pair, question, label, weight in examples(data):
        if found := pair.update_features(question):
            updates.append((*found, label == "update", weight))
        if question is None and (features := pair.repeat_features()):
            repeats.append(("repeat", features, label == "duplicate", weight))
    print(json.dumps(logistic(updates) | logistic(repeats)))


def write_all(scratch, labelled):
    """Store the documents one by one. Gives, for each, the documents that its write names."""
    context, named = scratch.memory.context, {}
    for passage in labelled.passages:
        scratch.load([passage])
        with context.database.read() as tx:
            rows = facts.revisions(tx, scratch.memory_ids[passage.id], limit=1)
        found = related(context, scope_named(passage.scope), rows)
        named[passage.id] = {other.id for new in found for other in new.related}
    passage_ids = {memory_id: d for d, memory_id in scratch.memory_ids.items()}
    return {d: {passage_ids[memory_id] for memory_id in ids} for d, ids in named.items()}


def share(flags):
    flags = list(flags)
    return f"{sum(flags) / len(flags):.2f} of {len(flags)}"


def measure(data, split="test"):
    for labelled in (own(split), beam(data, split)):
        with scratch_store(None, no_progress) as scratch:
            named = write_all(scratch, labelled)
            print(f"{labelled.name}: {measure_updates(scratch, labelled)}")
            updates = [
                q.stale[0] in named[next(iter(labelled.judgements[q.id]))]
                for q in labelled.questions
                if q.stale
            ]
            print(f"  the write names the fact that it updates: {share(updates)}")
            print(f"  writes that name any: {share(bool(named[p.id]) for p in labelled.passages)}")
            if labelled.name == HERE.name:
                measure_own(scratch, labelled, named)
    with scratch_store(None, no_progress) as scratch:
        verdicts = defaultdict(list)
        for chat, cosine in chats(scratch, memora(data, split)):
            pair = Pair(chat["old"], chat["new"], cosine)
            guess = pair.guess()
            verdicts[chat["label"]].append((guess and guess.relation, pair.outdates(None) > 0))
    for label, found in verdicts.items():
        print(
            f"memora-pairs, {label}: named as an update {share(r == 'updates' for r, _ in found)}, "
            f"as a repeat {share(r == 'repeats' for r, _ in found)}, "
            f"marked {share(marked for _, marked in found)}"
        )


def measure_own(scratch, labelled, named):
    kinds, marks = kinds_of(labelled), {}
    for scope in {p.scope for p in labelled.passages}:
        brief = scratch.memory.brief(scope=scope_named(scope), max_tokens=50_000)
        marks |= {entry.id: entry.outdated_by for entry in brief.results}
    for kind in sorted(set(kinds.values())):
        pairs = [(f"{p}a", f"{p}b") for p in kinds if kinds[p] == kind]
        marked = (marks[scratch.memory_ids[a]] == scratch.memory_ids[b] for a, b in pairs)
        print(
            f"  {kind}: named on writing {share(a in named[b] for a, b in pairs)}, "
            f"marked in the brief {share(marked)}"
        )

    def first(category):
        asked = [q for q in labelled.questions if q.category == category]
        for question in asked:
            response = scratch.search(question)
            yield (
                scratch.ids_in(response)[0] in labelled.judgements[question.id],
                response.results[0],
            )

    print(f"  the past comes first when asked for: {share(is_it for is_it, _ in first('past'))}")
    folded = (is_it and bool(hit.repeats) for is_it, hit in first("rewording"))
    print(f"  rewordings take one place: {share(folded)}")


if __name__ == "__main__":
    folder, command, *rest = sys.argv[1:]
    {"fit": fit, "measure": measure}[command](Path(folder), *rest)
