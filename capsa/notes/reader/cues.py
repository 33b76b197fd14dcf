"""Words that hint at a sentence's role.

Structure decides what governs an item. These words only keep more context, and choose a kind.
"""

import re


def _words(spaced: str, unspaced: str = "(?!)") -> re.Pattern[str]:
    return re.compile(rf"\b(?:{spaced})\b|{unspaced}", re.I)


_BANS = (
    r"never|not|no|\w+n['’]t|cannot|avoid|forbidden|prohibited|banned|bad|wrong|violates?"
    r"|deprecated"
    r"|nie|niemals|nicht|kein\w*|verboten|jamais|pas|interdit\w*|nunca|não|prohibid\w+|proibid\w+"
    r"|non|mai|vietato|niet|nooit|не|никогда|нельзя|запрещ\w+"
)
_UNSPACED_BANS = "禁|不要|不得|不可|不能|切勿|避免|ない|금지|❌|🚫"
_EXCEPTIONS = "except|unless|only|außer|nur|sauf|excepto|salvo|exceto|кроме|только"
_CONDITIONS = (
    rf"{_EXCEPTIONS}|if|when\w*|while|until|before|after"
    "|wenn|falls|si|quand|cuando|quando|если|когда"
)
_UNSPACED_CONDITIONS = "如果|除|仅|只|場合|경우"

BAN = _words(_BANS, _UNSPACED_BANS)
EXCEPTION = _words(_EXCEPTIONS, "除非|除了|例外|ただし")
CONDITION = _words(_CONDITIONS, _UNSPACED_CONDITIONS)
BAN_OR_CONDITION = _words(
    f"{_BANS}|{_CONDITIONS}|must|without", f"{_UNSPACED_BANS}|{_UNSPACED_CONDITIONS}"
)
POINTS_AHEAD = _words(
    r"the following|as follows|(?<!see )below|folgende\w*|suivant\w*|siguientes?|seguintes?"
    r"|следующ\w+",
    "以下|下列|如下|下記|次の|다음",
)
# Matched at the start of a paragraph or bullet that only narrows the one before.
NARROWS = re.compile(
    r"\W*+(?:(?:(?:the )?(?:one|only) )?(?:exception|ausnahme|excepción|exceção|исключение|例外)"
    r"(?: is\b|\W{0,3}[:：])|exceptions\W{0,2}:\W*$|ただし|(?:except|unless|außer|sauf)\b[^,]*$"
    r"|(?:skip|omit) (?:\S+ ){1,3}only\b)",
    re.I,
)
# Matched at the start of a section, of which it says where it holds or that it has ended.
NOTICE = re.compile(
    r"(?=>|\W*+(?:note\W++)?(?:these|deprecated|only (?:for|on|in|if|when)"
    r"|this (?:section|guide|doc\w*|file|page|applies))\b)"
    rf".*\b(?:{_EXCEPTIONS}|deprecated|obsolete|outdated|super[sc]eded|no longer|not apply)\b",
    re.I,
)
# A condition whose main clause comes only after the list or code that it introduces.
PREMISE = re.compile(r"(?:When|If|Given) [^,.]*\b(?:the following(?: \w+)?|this|these \w+):$")
POINTS_BACK = _words(r"above|these|them|do (?:this|that)|^this is (?:bad|wrong)", "以上|上述|上記")
# Matched at the start of a paragraph that cannot be understood without the one before.
CONTINUES = re.compile(
    r"(?:This(?! (?:repo|project|file|doc|guide|package|directory|folder|record|ADR))"
    r"|These|Those(?! (?:to|who|that|which) )|That|Where(?=:)|They|If (?:not|so|yes|no)(?=,)"
    r"|It(?! is \w+ (?:to|that))|However|Otherwise|Instead|Then|Therefore"
    r"|But|Or|So|Alternatively|For example|For instance|[Ee]\.?g|Both)\b"
    r"|In (?:this|that|either|both|such|these|those) cases?\b|At (?:best|worst)\b"
    r"|(?:When|If|Once|After|Until) (?:that|those|this(?! (?:repo|project|file|doc|guide)))\b"
    r"|(?:\S+ ){1,3}this (?:would|will|is|means|can|could)\b|The (?:\S+ ){1,3}would\b"
    r"|(?:\S+ ){1,6}(?:these\b|this(?: (?:in|to|for|with|by|as)\b|[.,]))"
    r"|(?:\S+ ){1,3}(?:the )?above\b"
)
# A ban or a duty, without the plain "not" that mostly describes.
FIRM = _words(
    r"must|shall|always|never|do not|don['’]t|avoid|required|forbidden|prohibited|banned|^\W*no"
    r"|nie|niemals|immer|muss|müssen|verboten|jamais|toujours|doi(?:t|vent)|interdit\w*|nunca"
    r"|siempre|sempre|deben?|devem?|prohibid\w+|proibid\w+|mai|vietato|nooit|altijd|moet\w*"
    r"|никогда|всегда|нельзя|долж\w+|запрещ\w+|^\W*(?:ne|não|non|не|kein\w*)",
    "禁|不要|不得|切勿|必须|必ず|ないで|금지|반드시|❌|🚫",
)
OBLIGES = re.compile(
    r"\b(?:must|shall|should|always|never|do not|don['’]t|avoid|prefer|required|forbidden)\b"
    r"|禁止|必须|不要|(?:^|[:.*] )(?:use|run|keep|add|write|follow|ensure|make|check|update)\b",
    re.I,
)
DESCRIBES = re.compile(
    r"\W*`|(?:\*\*[^*]+\*\*:? )?(?:The|This|An?|It)\b|(?:\S+ ){1,4}(?:is|are|has) "
)
