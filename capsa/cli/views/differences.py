"""Mark the words in which two texts differ."""

import re
from difflib import SequenceMatcher
from itertools import groupby

# A run of text, and whether the other text lacks it.
Piece = tuple[str, bool]

# A word, an indent, or one character of anything else, as in a script without spaces.
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\s+|.")
_BRACKETS = ("[-{}-]", "{{+{}+}}")


def differences(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    blocks = SequenceMatcher(" ".__eq__, old, new, autojunk=False).get_matching_blocks()
    kept_old = {block.a + step for block in blocks for step in range(block.size)}
    kept_new = {block.b + step for block in blocks for step in range(block.size)}
    return _pieces(old, kept_old), _pieces(new, kept_new)


def bracketed(before: str, after: str) -> tuple[str, str]:
    """Both texts, marked as `git diff --word-diff` does."""
    old, new = (
        "".join(brackets.format(text) if differs else text for text, differs in side)
        for side, brackets in zip(differences(before, after), _BRACKETS, strict=True)
    )
    return old, new


def _pieces(tokens: list[str], kept: set[int]) -> list[Piece]:
    def differs(index: int) -> bool:
        if tokens[index] == " ":
            return 0 < index < len(tokens) - 1 and kept.isdisjoint((index - 1, index + 1))
        return index not in kept

    runs = groupby(range(len(tokens)), differs)
    return [("".join(tokens[index] for index in run), is_marked) for is_marked, run in runs]
