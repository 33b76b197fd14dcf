"""Turn text in any script into keyword terms."""

import operator
import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import regex
import Stemmer

from capsa.core.text import normalised
from capsa.retrieval.text.languages import (
    FUNCTION_WORDS,
    QUESTION_WORDS,
    STOP_CHARACTERS,
    STOP_WORDS,
    languages_of,
)

if TYPE_CHECKING:
    from opencc import OpenCC

MAX_TERM_LENGTH = 100
_UNSPACED_WEIGHT = 0.4
_RECENT_QUERIES = 64

# Scripts written without spaces, and Hangul, whose particles attach to their word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]++"
_UNSPACED_RUN = regex.compile(rf"(?V1)([[{_UNSPACED}]&&[\p{{L}}\p{{N}}\p{{M}}]]++)")
# A run of unspaced letters; words joined into an identifier or path; or an emoji.
_TOKEN = regex.compile(
    f"{_UNSPACED_RUN.pattern}"
    rf"|({_WORD}(?:[-_./\\:@']{{1,2}}{_WORD})*+(?:(?:\+\+|#)(?!\w))?"
    r"|[\p{Emoji_Presentation}\p{Extended_Pictographic}])"
)
_JOINER = regex.compile(r"[-_./\\:@]+|(?<!n)'|'(?!t$)")
_CASE_CHANGE = regex.compile(r"(?V1)(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_NOT_A_WORD = regex.compile(r"[-\d_./\\:@'+#]")
# English endings, and the articles that French and Italian shorten before a vowel.
_CLITIC = re.compile(r"(?i)'(?:s|re|ve|ll|d|m)$|^(?:[cdjlmnst]|qu|un|d?all|[dn]ell|sull)'(?=..)")
# A point or a plain space is taken to mark thousands only in a round number.
GROUPED_NUMBER = re.compile(
    r"\d(?<![\w.,]\d)(?<!\d:\d)\d{0,2}([,_'’\u00a0\u2009\u202f. ])\d{3}(?:\1\d{3})*(?!\1?\d)"
    r"(?<![. ](?!000)\d{3})"
)
_QUANTITY = re.compile(
    r"(?i)(\d+(?:\.\d+)?)([kmgtp]i?b|[kmg]bps|[kmg]?hz|[nμm]?s|secs?|mins?|h|hrs?|[kcm]?m|[km]g|ml"
    r"|px|pt|r?em|dpi|fps|rp[sm]|qps|[ap]m|k?wh?|[кмгт]б|мс)"
)
# A name with its version, such as OAuth2, or a number with its noun. Hashes stay whole.
_NUMBERED = re.compile(r"([^\W\d]{3,})(\d+)|(\d+)([^\W\d]{3,})")
# Writers differ on where Korean takes a space.
_KOREAN_SPACE = regex.compile(r" (?<=\p{Hangul} )(?=\p{Hangul})")
_LETTER = regex.compile(r"\P{M}\p{M}*")
_QUESTION_WORD = regex.compile(QUESTION_WORDS)
# Accents, and the optional vowels of Hebrew and Arabic. Indic and Thai marks are letters, and stay.
_OPTIONAL_MARKS = regex.compile("(?<!и)[\u0300-\u036f]|[\u0591-\u05c7\u064b-\u065f\u0670\u0640]")
_INVISIBLE = regex.compile("[\u00ad\u200c-\u200f\u2060\ufe0f\ufeff]")
# Letters that Unicode does not take apart into a plain one and a mark.
_PLAIN_LETTERS = str.maketrans("łøđðħıŧ", "loddhit") | str.maketrans(
    {"æ": "ae", "œ": "oe", "þ": "th"}
)

# The stemmer for a word, by the code point that its script's block ends at.
_SCRIPTS = (
    (0x024F, "english"),
    (0x03FF, "greek"),
    (0x052F, "russian"),
    (0x058F, "armenian"),
    (0x05FF, None),
    (0x06FF, "arabic"),
    (0x097F, "hindi"),
    (0x0B7F, None),
    (0x0BFF, "tamil"),
)
# A stemmer keeps state between calls.
_stemmers = threading.local()


# A run of unspaced letters or a spaced token; the other is empty.
Token = tuple[str, str]


class Word(NamedTuple):
    term: str
    # In lower case, with its accents.
    spelling: str
    is_stop_word: bool


def document_terms(text: str) -> list[str]:
    """Every term of `text` in order, repeats included."""
    return terms_of(tokenize(text))


def query_terms(text: str) -> list[str]:
    """The distinct terms of a query, without stop words unless it holds nothing else."""
    return list(_query_terms(text))


# Several steps of a search analyse its query.
@lru_cache(maxsize=_RECENT_QUERIES)
def query_tokens(text: str) -> tuple[Token, ...]:
    return tuple(tokenize(text))


@lru_cache(maxsize=_RECENT_QUERIES)
def _query_terms(text: str) -> tuple[str, ...]:
    tokens, terms = query_tokens(text), []
    own = {*languages_of((token for _, token in tokens), surely=True)}
    for run, token in tokens:
        for part in _QUESTION_WORD.split(run) if run else ():
            terms += [term for term in _run_terms(part) if not _is_stop_character(term)]
        if token and (_is_acronym(token) or own.isdisjoint(FUNCTION_WORDS.get(token.lower(), ()))):
            terms += [word.term for word in words_of(token) if not word.is_stop_word]
    return tuple(dict.fromkeys(terms or terms_of(tokens)))


def tokenize(text: str) -> list[Token]:
    text = GROUPED_NUMBER.sub(lambda number: number[0].replace(number[1], ""), text)
    if text.isascii():
        return _TOKEN.findall(text)
    text = _KOREAN_SPACE.sub("", plain(text))
    return [(run.translate(_SIMPLIFIED), token) for run, token in _TOKEN.findall(text)]


def terms_of(tokens: Iterable[Token]) -> list[str]:
    terms: list[str] = []
    for run, token in tokens:
        terms += _run_terms(run) if run else [word.term for word in words_of(token)]
    return terms


def is_unspaced(text: str) -> bool:
    """Whether `text` holds a script that is written without spaces."""
    return not text.isascii() and _UNSPACED_RUN.search(text) is not None


def term_weight(term: str) -> float:
    """Letters and pairs overlap, so a word of an unspaced script would otherwise count thrice."""
    return _UNSPACED_WEIGHT if is_unspaced(term) else 1.0


def plain(text: str) -> str:
    if text.isascii():
        return text
    return normalised("NFKC", _INVISIBLE.sub("", text)).replace("’", "'")


def _run_terms(run: str) -> list[str]:
    """Letters and overlapping pairs, which match words of any length without a dictionary."""
    letters = list(run) if run.isalpha() else [letter[:8] for letter in _LETTER.findall(run)]
    return [*letters, *map(operator.add, letters, letters[1:])]


def _is_stop_character(term: str) -> bool:
    return term in STOP_CHARACTERS or (len(term) == 1 and "\u3040" <= term <= "\u309f")


class _Simplified(dict[int, str]):
    """A table for `str.translate`. Letter by letter, so that a word folds alike in any sentence."""

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        is_han = unicodedata.name(letter, "").startswith("CJK")
        self[code] = _converter().convert(letter) if is_han else letter
        return self[code]


_SIMPLIFIED = _Simplified()


@cache
def _converter() -> "OpenCC":
    from opencc import OpenCC

    return OpenCC("t2s")


@lru_cache(maxsize=20_000)
def words_of(token: str) -> tuple[Word, ...]:
    """Identifiers count whole and in parts. A quantity counts as if it had its space."""
    parts = [token]
    if not (token.isalpha() and (token.islower() or token.istitle())):
        token = _CLITIC.sub("", token)
        if quantity := _QUANTITY.fullmatch(token):
            return words_of(quantity[1]) + words_of(quantity[2])
        parts = [part for word in _JOINER.split(token) for part in _parts(word)]
    words = []
    for part in [token, *parts] if len(parts) > 1 else parts:
        spelling = part[:MAX_TERM_LENGTH].lower()
        if word := folded(spelling):
            words.append(
                Word(stemmed(word), spelling, word in STOP_WORDS and not _is_acronym(part))
            )
    return tuple(words)


def _parts(word: str) -> list[str]:
    parts = _CASE_CHANGE.split(word)
    if numbered := _QUANTITY.fullmatch(word) or _NUMBERED.fullmatch(word):
        parts += filter(None, numbered.groups())
    return parts


def _is_acronym(word: str) -> bool:
    return len(word) > 1 and word.isupper()


def folded(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    word = unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)
    if word.isalpha():
        return word
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in word)


def stemmed(word: str) -> str:
    if not word.isalpha() and _NOT_A_WORD.search(word):
        return word
    language = _language_of(word[0])
    return stem(word, language) if language else word


def stem(word: str, language: str) -> str:
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    return str(getattr(_stemmers, language).stemWord(word)) or word


@lru_cache(maxsize=1024)
def _language_of(letter: str) -> str | None:
    return next((name for last, name in _SCRIPTS if ord(letter) <= last), None)
