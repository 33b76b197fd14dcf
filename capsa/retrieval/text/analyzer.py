"""Turn text in any script into keyword terms."""

import operator
import threading
import unicodedata
from functools import lru_cache

import regex
import Stemmer

from capsa.core.text import normalised
from capsa.retrieval.text.languages import QUESTION_WORDS, STOP_CHARACTERS, STOP_WORDS

MAX_TERM_LENGTH = 100

# Scripts written without spaces, and Hangul, whose particles attach to their word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]++"
# A run of unspaced letters; words joined into an identifier or path; or an emoji.
_TOKEN = regex.compile(
    rf"(?V1)([[{_UNSPACED}]&&[\p{{L}}\p{{N}}\p{{M}}]]++)"
    rf"|({_WORD}(?:[-_./\\:@']{{1,2}}{_WORD})*+(?:(?:\+\+|#)(?!\w))?|\p{{Emoji_Presentation}})"
)
_JOINER = regex.compile(r"[-_./\\:@]+|(?<!n)'|'(?!t$)")
_CASE_CHANGE = regex.compile(r"(?V1)(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})")
_NOT_A_WORD = regex.compile(r"[-\d_./\\:@'+#]")
_CLITIC = regex.compile(r"(?i)'(?:s|re|ve|ll|d|m)$")
_LETTER = regex.compile(r"\P{M}\p{M}*")
_QUESTION_WORD = regex.compile(QUESTION_WORDS)
# Accents, and the optional vowels of Hebrew and Arabic. Indic and Thai marks are letters, and stay.
_OPTIONAL_MARKS = regex.compile("(?<!и)[\u0300-\u036f]|[\u0591-\u05c7\u064b-\u065f\u0670\u0640]")
_INVISIBLE = regex.compile("[\u00ad\u200c-\u200f\u2060\ufe0f\ufeff]")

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


def document_terms(text: str) -> list[str]:
    """Every term of `text` in order, repeats included."""
    terms: list[str] = []
    for run, token in _TOKEN.findall(plain(text)):
        terms += _run_terms(run) if run else [term for term, _ in _token_terms(token)]
    return terms


def query_terms(text: str) -> list[str]:
    """The distinct terms of a query, without stop words unless it holds nothing else."""
    terms: list[str] = []
    for run, token in _TOKEN.findall(plain(text)):
        for part in _QUESTION_WORD.split(run) if run else ():
            terms += [term for term in _run_terms(part) if not _is_stop_character(term)]
        if token:
            terms += [term for term, is_stop_word in _token_terms(token) if not is_stop_word]
    return list(dict.fromkeys(terms or document_terms(text)))


def is_unspaced(text: str) -> bool:
    """Whether `text` holds a script that is written without spaces."""
    return not text.isascii() and any(run for run, _ in _TOKEN.findall(text))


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


@lru_cache(maxsize=20_000)
def _token_terms(token: str) -> tuple[tuple[str, bool], ...]:
    """A token's terms, each with whether it is a stop word. Identifiers count whole and split."""
    parts = [token]
    if not (token.isalpha() and (token.islower() or token.istitle())):
        token = _CLITIC.sub("", token)
        parts = [part for word in _JOINER.split(token) for part in _CASE_CHANGE.split(word)]
    terms = []
    for part in [token, *parts] if len(parts) > 1 else parts:
        if word := folded(part[:MAX_TERM_LENGTH]):
            is_acronym = len(part) > 1 and part.isupper()
            terms.append((stemmed(word), word in STOP_WORDS and not is_acronym))
    return tuple(terms)


def folded(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word.casefold()))
    word = unicodedata.normalize("NFC", bare)
    return "".join(str(unicodedata.decimal(letter, letter)) for letter in word)


def stemmed(word: str) -> str:
    if not word.isalpha() and _NOT_A_WORD.search(word):
        return word
    language = _language_of(word[0])
    if language is None:
        return word
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    return str(getattr(_stemmers, language).stemWord(word)) or word


@lru_cache(maxsize=1024)
def _language_of(letter: str) -> str | None:
    return next((name for last, name in _SCRIPTS if ord(letter) <= last), None)
