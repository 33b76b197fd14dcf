"""What must not travel in a handoff, and the leak check of a schema v1 reader."""

import json
import re
from collections import Counter
from typing import Any

from capsa.core.secrets.detector import (
    PLACEHOLDER,
    RULES,
    TOKEN_CHARACTER,
    WORD_START,
    Finding,
    Rule,
    find_secrets,
    secret_if,
)
from capsa.core.secrets.values import UUID
from capsa.records.checkpoints.masker import SPACE, SPACES, V1_NAME, V1_SIGN, Masker, merged

_SCHEME_START = re.compile(rf"{WORD_START}[A-Za-z]")

# Exactly what a v1 reader refuses, no more: any wider, and valid files would not load.
_LEAK_RULES = (
    Rule(
        "private_key",
        ("private key",),
        r"(?s)(?P<secret>-----BEGIN [A-Z ]*+(?<=PRIVATE KEY)-----.*?"
        r"(?:(?P<end>-----END [A-Z ]*+(?<=PRIVATE KEY)-----)|\Z))",
        secret_if(lambda match: match["end"]),
    ),
    Rule(
        "credential_url",
        ("://",),
        r"(?<![A-Za-z0-9+.-])(?P<scheme>[A-Za-z0-9+.-]++)://"
        rf"(?P<secret>[^/:@{SPACES}]++:[^/@{SPACES}]++)@",
        secret_if(lambda match: _SCHEME_START.search(match.string, *match.span("scheme"))),
    ),
    Rule(
        "bearer_token",
        ("bearer",),
        rf"{WORD_START}Bearer{SPACE}++(?P<secret>{TOKEN_CHARACTER}{{12,}}+)",
    ),
    Rule(
        "api_key",
        ("key", "token", "secret", "password"),
        rf"{V1_NAME}{V1_SIGN}(?P<secret>{TOKEN_CHARACTER}{{12,}}+)",
    ),
    Rule("api_key", ("sk-",), r"(?a)\b(?P<secret>sk-[\w-]{12,}\b)"),
)

_REST = r"""[^\s"'`,)\]}]"""
_SESSION_HINTS = ("sess", "thread", "conversation")
_SESSION = "(?ai:sess|session|thread|conversation)"
# Not inside a relative path or a web address, but after an option such as `-I` or an escape.
_PATH_START = r"(?:(?<![A-Za-z0-9_.~@})\]-])|(?<= -[A-Za-z])|(?<=\\[nrt]))"
_HOMES = (
    r"(?:/mnt/[a-z]|/[a-z]|/var|/usr|/export)?/(?:home|Users)/"
    r"|(?ai:[a-z]:[\\/]{1,4}(?:Users|Documents and Settings)[\\/]{1,4})"
)
# A name such as `Ana María`, when a separator shows where it ends.
_SPACED_NAME = r"[\w.'-]{1,32}+(?: (?![a-z])[\w.'#-]{1,32}+){0,3}(?=[\\/])"

# What is harmless in the owner's store, and must not travel.
_LOCAL_RULES = (
    Rule(
        "session_identifier",
        _SESSION_HINTS,
        rf"{WORD_START}(?P<secret>{_SESSION}[_-]"
        rf"(?:{UUID}|(?=[A-Za-z]*+[0-9])[A-Za-z0-9]{{8,}}+))",
    ),
    Rule(
        "session_identifier",
        _SESSION_HINTS,
        rf"""{_SESSION}(?ai:s?(?:[ _-]?(?:id|uuid))?(?: is)?)[\s"'`\\:=/#(_-]{{1,8}}"""
        rf"(?P<secret>{UUID})",
    ),
    Rule(
        "provider_identifier",
        ("::",),
        rf"{WORD_START}(?P<secret>(?ai:openai|anthropic|google|xai)::{_REST}++)",
    ),
)
_ANY_HOME = Rule(
    "absolute_home_path",
    ("home", "users", "documents and", "/root"),
    rf"{_PATH_START}(?P<secret>(?:(?:{_HOMES})(?:{_SPACED_NAME}|\w)|/root(?=/)){_REST}*+)",
)


def home_rules(home: str) -> tuple[Rule, ...]:
    """The rule that finds this home directory, wherever it is and whatever its name holds."""
    home = home.rstrip("/\\")
    if not home:
        return ()
    # A single folder, such as `/app`, also occurs in the middle of unrelated paths.
    start = _PATH_START if home.rfind("/") == 0 else ""
    pattern = rf"{start}(?P<secret>{re.escape(home)}(?![A-Za-z0-9]){_REST}*+)"
    return (Rule("absolute_home_path", ("/", "\\"), pattern),)


def export_rules(home: str) -> tuple[Rule, ...]:
    return (*RULES, *_LEAK_RULES, *_LOCAL_RULES, *home_rules(home), _ANY_HOME)


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def find_leaks(compact: str) -> list[Finding]:
    return list(find_secrets(compact, _LEAK_RULES))


def redactions(compact: str) -> list[dict[str, Any]]:
    """How many placeholders of each category a payload holds."""
    counts = Counter(PLACEHOLDER.findall(compact))
    categories = {rule.category for rule in export_rules("")}
    return [{"category": name, "count": counts[name]} for name in sorted(categories & set(counts))]


def clear_leaks(masker: Masker, compact: str) -> tuple[str, int]:
    """Make masked JSON pass the leak check. Returns it, and how many spaces that took.

    The check reads JSON text, where a match can run over a line break or from one field into
    the next, as from a bare URL to a later `@`. A space at that joint ends it.
    """
    parts, done, spaces = [], 0, 0
    for category, start, end in merged(find_leaks(compact)):
        if joint := re.search(r'[\\"]', compact[start:end]):
            parts += [compact[done : start + joint.start()], " "]
            done, spaces = start + joint.start(), spaces + 1
        else:
            parts += [compact[done:start], masker.placeholder(category, compact[start:end])]
            done = end
    return "".join(parts) + compact[done:], spaces
