"""The commonest words of some languages, and whether a text is English or source code.

Stop words are too common to say what a query is about. They are indexed, and dropped from queries.
"""

import re
from collections.abc import Callable

import regex

_ENGLISH = """
a about after again all also am an and any are aren't as at be because been before being between
both but by can can't could couldn't did didn't do does doesn't doing don't during each for from
had hadn't has hasn't have haven't having he her here hers herself him himself his how i if in into
is isn't it its itself just many me might much must my myself no nor not of on once or other our
ours ourselves shall she should shouldn't so some such than that the their theirs them themselves
then there these they this those through to too until us very was wasn't we were weren't what when
where which while who whom whose why will with won't would wouldn't you your yours yourself
"""
_RUSSIAN = """
а без бы был была были было быть в вам вас во вот все всех вы где да для до его ее ей ему если есть
еще же за зачем здесь и из или им их к как какая каким какими каких каков какова каково каковы
какого какое какой каком какому какую какие кем ко когда кого кому которая которого которое которой
котором которые который которых кто куда ли мне мой мы на над нам нас наш наша наше наши не него
нее нет ни них но о об он она они оно от откуда по под после почему при про с свой со сколько так
также там те тем то того тоже том тот ты у уже чего чем чему через что чтобы чей чья эта эти этих
это этого этой этом этот я
"""
# Spelt as the analyzer folds them: no vowel marks or hamza.
_ARABIC = """
ان انا انه انها او اي اين اذا الى التي الذي الذين بعد به بها بين تلك تم ثم حتى حيث خلال ذلك على
عليه عليها عن عند عندما في فيه فيها قبل قد كان كانت كل كم كما كيف لا لم لماذا لن له لها ما ماذا متى
مع من منذ نحن هذا هذه هل هم هناك هو هي و يتم يكون
"""

STOP_WORDS = frozenset(f"{_ENGLISH} {_RUSSIAN} {_ARABIC}".split())

# Chinese particles and pronouns: dropped alone, kept as half of a pair.
STOP_CHARACTERS = frozenset("的了是在和与及或有被把对从我你他她它们这那个为之也都就")
# Chinese question words: cut out of a query before it is split into pairs.
QUESTION_WORDS = "为什么|什么时候|什么|怎么样|怎么|怎样|如何|多少|哪[一个些里儿种]*|谁|吗|呢"

# The commonest words of other languages in Latin script, to tell those from English.
_OTHER_LATIN = """
a al an as au avec ce che com come comment con cual cuando cuál cuándo cómo da dan dans das de del
della dem den der des det di die do donde dove du dónde e ein eine een el en er es est et für gdzie
ha het i il im in is ist jak je jest la las le les los me mit na ne nicht nie no non não o och of og
on os ou où para pas per por pour qual quand quando que quel quelle qui quién qué se sind son sont
su sur to um uma un una und une van ve von waar wann warum was wat welche wer wie wird wo y yang zu
è é är
"""
_OTHER_LATIN_WORDS = frozenset(_OTHER_LATIN.split())

_WORD = regex.compile(r"\p{L}[\p{L}']*")
_LATIN = regex.compile(r"\p{Latin}")
_SYNTAX = re.compile(r'(?a)\w[(\[]|\)[:;)]| [-+=!<>]?= |[{}]|"""')
_IDENTIFIER = re.compile(r"(?a)\w_\w|[a-z]{2}[A-Z][a-z]|\w/\w+[/.]\w")


def is_english(text: str, knows_word: Callable[[str], bool]) -> bool:
    words = _WORD.findall(text.lower())
    letters = sum(map(len, words))
    if not words or len(_LATIN.findall(text)) * 10 < letters * 8:
        return False
    english = sum(word in STOP_WORDS and word not in _OTHER_LATIN_WORDS for word in words)
    other = sum(word in _OTHER_LATIN_WORDS and word not in STOP_WORDS for word in words)
    if english != other:
        return english > other
    return other == 0 and sum(map(knows_word, words)) * 3 >= len(words) * 2


def looks_like_code(text: str) -> bool:
    """Whether `text` is source code, and not prose that mentions some."""
    marks = len(_SYNTAX.findall(text))
    return marks >= 3 and marks * 150 >= len(text)


def names_identifier(query: str) -> bool:
    return _IDENTIFIER.search(query) is not None
