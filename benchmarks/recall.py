"""How often recall holds the labelled record, and how often it is silent when it should be.

    python -m benchmarks.recall DATA_FOLDER

The bar was chosen on prefeval. The small talk is model-written.
"""

import random
import sys
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from capsa.core.progress import no_progress
from capsa.eval.runner import read_set
from capsa.eval.scratch import scope_named, scratch_store
from capsa.recall import recall

BARS = (0.33, 0.37, recall._BAR, 0.45, 0.49)
OTHER_TOPICS = ("xquad-sent-en", "xquad-sent-zh", "cosqa-dev", "nl2bash-facts")


def measure(scratch, labelled, strays):
    asked = [question for question in labelled.questions if not question.stale]
    scopes, rng = sorted({question.scope for question in asked}), random.Random(1)

    def recalled(text, scope):
        return {e.id for e in scratch.memory.recall(text, scope=scope_named(scope)).results}

    answers = [recalled(question.text, question.scope) for question in asked]
    wanted = [{scratch.memory_ids[i] for i in labelled.judgements[q.id]} for q in asked]
    return [
        mean(bool(answer & ids) for answer, ids in zip(answers, wanted, strict=True)),
        mean(map(len, answers)),
        *(mean(not recalled(text, rng.choice(scopes)) for text in texts) for texts in strays),
    ]


def main():
    data = Path(sys.argv[1])
    talk = Path(__file__).with_name("small-talk.txt").read_text("utf-8").splitlines()
    others = [read_set(data / name).questions for name in OTHER_TOPICS]
    other = [q.text for questions in others for q in random.Random(1).sample(questions, 100)]
    print("| Set | Bar | Holds the record | Records | Silent: small talk | Silent: other topics |")
    print("|---" * 6 + "|")
    for name in ("prefeval", "beam-facts"):
        labelled = read_set(data / name)
        with scratch_store(None, no_progress) as scratch:
            scratch.load(labelled.passages)
            for bar in BARS:
                with patch.object(recall, "_BAR", bar):
                    held, count, *silent = measure(scratch, labelled, (talk * 3, other))
                cells = [name, bar, f"{held:.1%}", f"{count:.1f}", *(f"{s:.1%}" for s in silent)]
                print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
