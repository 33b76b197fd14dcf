"""Replace secrets with placeholders, numbered as SOBA's schema v1 numbers them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from capsa.core.secrets.detector import PLACEHOLDER, RULES, WORD_START, Finding, Rule, find_secrets

# White space as JavaScript, and so a schema v1 reader, counts it.
SPACES = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)
SPACE = f"[{SPACES}]"
V1_NAME = rf"{WORD_START}(?ai:api[_-]?key|token|secret|password)"
V1_SIGN = rf"""{SPACE}*+[:=]{SPACE}*+(?P<quote>["'])?"""
_V1_ASSIGNMENT = re.compile(rf"(?P<name>{V1_NAME}){V1_SIGN}\Z")
_LONGEST_ASSIGNMENT = 64


class Masker:
    """The same secret gets the same number in everything that one masker sees."""

    def __init__(self, rules: Sequence[Rule] = RULES) -> None:
        self.rules = rules
        # Secrets masked, by category. Placeholders that were there already do not count.
        self.counts: Counter[str] = Counter()
        self._numbers: dict[str, dict[str, int]] = {}

    def mask_all(self, value: Any, *, verbatim: bool = False) -> Any:
        """Mask every string value in a JSON value."""
        if isinstance(value, dict):
            return {key: self.mask_all(item, verbatim=verbatim) for key, item in value.items()}
        if isinstance(value, list):
            return [self.mask_all(item, verbatim=verbatim) for item in value]
        return self.mask(value, verbatim=verbatim) if isinstance(value, str) else value

    def mask(self, text: str, *, verbatim: bool = False) -> str:
        """Unless `verbatim`, earlier placeholders are renumbered, so none shares a new number."""
        found = merged(list(find_secrets(text, self.rules)))
        self.counts.update(finding.category for finding in found)
        if not verbatim:
            earlier = [Finding(match[1], *match.span()) for match in PLACEHOLDER.finditer(text)]
            found = merged(found + earlier)
        pieces, done = [], 0
        for category, start, end in found:
            before, done = text[done:start], end
            named = _V1_ASSIGNMENT.search(before, max(len(before) - _LONGEST_ASSIGNMENT, 0))
            if named and category == "api_key" and not PLACEHOLDER.fullmatch(text, start, end):
                before = f"{before[: named.start()]}{named['name']}="
                done += bool(named["quote"]) and text.startswith(named["quote"], end)
            pieces.append((before, category, text[start:end]))
        # Schema v1 numbers the assignments of a string before its bare keys.
        for before, category, secret in pieces:
            if before.endswith("=") and category == "api_key":
                self.placeholder(category, secret)
        masked = (before + self.placeholder(*secret) for before, *secret in pieces)
        return "".join(masked) + text[done:]

    def placeholder(self, category: str, secret: str) -> str:
        numbers = self._numbers.setdefault(category, {})
        return f"[REDACTED:{category}:{numbers.setdefault(secret, len(numbers) + 1)}]"


def merged(findings: list[Finding]) -> list[Finding]:
    """In text order, with those that overlap joined under the category of the first."""
    merged: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: (finding.start, -finding.end)):
        if merged and finding.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, finding.end))
        else:
            merged.append(finding)
    return merged
