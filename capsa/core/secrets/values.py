"""What a value reads as: a stand-in for a secret, words, a chosen password, or random."""

import re
from enum import IntEnum

# Stands, one for each character, where a secret has been masked already.
MASKED = "\uffff"
# A value is judged by its start, so that a long run of labels is not read again for each one.
JUDGED_LENGTH = 256
UUID = r"(?ai:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"

# Each letter, then those that follow it in 98% of English and of names in code. Half of all
# random pairs of letters are not among them.
_PAIRS = """abcdefghiklmnprstuvwxy babceijlorsuy cacehiklmorstuy dadegilnorstuy
    eabcdefghiklmnopqrstuvwxy faefilorstuy gaeghilnorsuy haeilmortuy iabcdefgklmnoprstuvxz jaeou
    kaeilnsw labcdefiklmnopstuvy mabdeilmopstuy nacdefghiklmnoprstuvy oabcdefgiklmnoprstuvwxy
    padehiloprstuy qu rabcdefgiklmnoprstuvwy sacefghiklmnoprstuwy tacdefhilmnoprstuwy
    uabcdefgilmnoprst vaeio waehinors xaceipt yaceilmnoprst zaeio"""
_COMMON = {row[0] + letter for row in _PAIRS.split() for letter in row[1:]}
# Other places where text stops reading as a word: a digit by a letter, a stray capital or sign.
_BREAK = r"""(?x) [A-Za-z](?=\d) | \d(?=[A-Za-z]) | [a-z](?=[A-Z](?![a-z]{2}))
    | [A-Z](?=[A-Z][a-z](?![a-z]{2})) | [!#$%&*+=?@^~]"""
# Technical words that mix letters and digits as passwords do.
_TERM = r"""(?ix)(?<![a-z\d])(?: (?:sha|md|argon|base|pbkdf|utf|aes|oauth|saml|rfc|ed|tls|[hre]s|v)
    -?\d{1,5}(?:id?|d|mb4)?|hmac|1password|\d{1,4}(?:ms|min|[smhdk]|bits?|days?) )(?![a-z\d])"""
# A variable, template, call, address or path, or an example that was cut short or blanked.
_REFERENCE = rf"""(?x)
      (?:\$(?:[A-Z_][A-Z0-9_]*|[a-z_][a-z_]*(?:[A-Z][a-z]+)*|\d|env:\w+)|%\w+%|%s)(?![^\s,;|)}}\]/])
    | \$?[{{(<\[]+[\w\s.|/%=!-]*(?:[:}})>\]\[(]|$) | {MASKED} | (.)\1*$ | [a-z][a-z+]+:// | arn:
    | [A-Za-z_.:]+[(\[](?:[)'":]|[A-Za-z_.\d]*(?:[()\],=]|$)) | [A-Z]+(?:_[A-Z]+\d*)+$
    | (?:[a-z]+:)?(?:[~.]*/*(?:[a-z_.-]{{3,}}|[A-Z][a-z]{{3,}})/|[~.]+/) | [A-Z]:\\
    | [a-z_]\w*(?:\.[a-z_]\w*)+[(\[]
    | [\w/.-]+\.[a-z]{{2,5}}(?::\d+)?$ | [A-Za-z_]{{2,}}(?:\??\.[A-Za-z_]{{2,}})+!?$ | --[a-z-]+$
    | .*(?:\.\.\.|…|\*\*\*|xxxx|XXXX|(?i:7890?abc|abcdefg|example|placeholder|change.?(?:me|it)))
"""
# Words that mark a made-up value, and those that only name what belongs there.
_MADE_UP = r"your.*|here|dummy|fake|mock|sample|replace|insert|todo|tbd|redacted|foo"
_NAME = r"""(?x)(?:my)?(?:pass(?:word|wd)?|pwd?|secret|token|(?:api)?key|cred(?:ential)?)s?
    |user(?:name)?|vault|test|postgres|mysql"""


class Shape(IntEnum):
    STAND_IN = 0
    WORDS = 1
    # A word with digits or signs, as people choose passwords.
    CHOSEN = 2
    RANDOM = 3


def shape_of(value: str) -> Shape:
    value = value[:JUDGED_LENGTH]
    if not value or re.match(_REFERENCE, value) or re.fullmatch(_TERM, value):
        return Shape.STAND_IN
    if " " not in value and value.isascii() and _is_random(value):
        return Shape.RANDOM
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", value)]
    if any(re.fullmatch(_MADE_UP, word) for word in words):
        return Shape.STAND_IN
    is_name = re.fullmatch(r"(?![A-Z]?[a-z]{4,}[-_.]\d+$)\w+(?:[-_./:]+\w+)+", value)
    if not is_name and re.fullmatch(r"(?=.*[^\W\d])(?=.*(?:\d|\w[!#$%&*+=?@^]+\w))\S+", value):
        return Shape.CHOSEN
    return Shape.STAND_IN if any(re.fullmatch(_NAME, word) for word in words) else Shape.WORDS


def _is_random(value: str) -> bool:
    if re.search(rf"{UUID}|(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{{16}}", value):
        return True
    # A name of short parts in one case, such as `x86_64-pc-gnu`, has many breaks of its own.
    is_name = re.fullmatch(r"(?!.*[^\W_]{8})(?:[a-z\d_./:-]+|[A-Z\d_./:-]+)", value)
    value = re.sub(r"\d+", "0", re.sub(_TERM, "", value) if len(value) > 8 else value)
    pairs = re.findall(r"(?=([a-z]{2}))", value.lower())
    breaks = len(re.findall(_BREAK, value)) + sum(pair not in _COMMON for pair in pairs)
    return breaks >= (max(6, len(value) * 0.4) if is_name else max(3, len(value) / 4))
