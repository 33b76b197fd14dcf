"""A statement as the words that say what it is about, and the cues that say how it stands.

The cues are those of English, Chinese, Russian and Arabic, with "not" and "now" in a dozen more.
"""

import re
from collections.abc import Collection
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NamedTuple

from capsa.retrieval.text.analyzer import MAX_TERM_LENGTH, folded, plain, stemmed
from capsa.retrieval.text.languages import (
    QUESTION_WORDS,
    STOP_CHARACTERS,
    STOP_WORDS,
    looks_like_code,
)


class Role(Enum):
    WORD = auto()
    # A number, a month or a day of the week.
    VALUE = auto()
    # Says that something has changed: "now", "raised".
    CHANGE = auto()
    # Weaker: says only that this is how things stand by now.
    RECENT = auto()
    NEGATION = auto()
    # Both of those: "no longer", "quit".
    END = auto()
    # Says that this is one more of its kind, or one occasion: "also", "yesterday".
    ADDITION = auto()
    FILLER = auto()


# Patterns for a whole word, as the analyzer folds it. The first role that matches wins.
_CUES = {
    Role.END: r"""
        no.longer stopped quits? g[ai]ve[ns]?.up gone.off cancell?ed removed dropped deprecated
        discontinued abandoned turned.off больше.не уже.не (?:пере|)брос(?:ил|или|ила) перестал\w*
        отказал\w+ отменил\w* отмен[её]н[аоы]? убрал\w* لم.[يتان]عد توقف\w* اقلع\w* الغي\w* الغاء
        不再 不用了 戒掉 戒了 停止 取消 放弃 弃用 废弃 移除 下线
    """,
    Role.NEGATION: r"""
        not no never none cannot \w+n't dont without avoid\w* disabled? disallow\w* forbid\w*
        prohibit\w* banned unsupported unavailable optional dislikes? hates? off
        не нет нельзя без запрещ\w+ (?:от|вы)ключ[её]н\w* избега\w+ необязательн\w+
        لا لم لن ليس\w* غير بدون دون عدم ممنوع\w* يمنع محظور\w* معطل\w? تجنب\w*
        禁止 严禁 禁用 关闭 避免 无需 不要 不能 不得 没有 不 没 别 勿
        nicht nie niemals kein\w* ohne pas jamais aucune? nunca jamas ningun\w* nao nenhum\w*
        non senza niet geen nooit inte ikke aldri\w? nigdy degil\w* yok \w{3,}m[ae]z khong tidak
        bukan jangan ない ません 않\w* 안 없\w*
    """,
    Role.CHANGE: r"""
        now nowadays these.days lately henceforth instead any.?more i.used.to we.used.to
        actually.used.to (?:went|gone).(?:up|down) moved switched changed migrated replaced
        relocated renamed (?:up|down)graded updated revised adjusted became increased decreased
        raised lowered reduced extended expanded shortened cut bumped doubled halved grown grew rose
        risen fell fallen climbed improved reached rescheduled postponed delayed pushed shifted
        slipped scaled tightened relaxed
        теперь сейчас отныне вместо стал[аои]? переш[её]?л\w* переехал\w*
        (?:перев[её]|перен[её]с|вырос|подня)(?:л\w*|ен\w*|д[её]н\w*|)
        (?:измен|смен|замен|увелич|уменьш|сниз|повыс|обнов|продл|сократ)(?:ил\w*|[её]н[аоы]?)
        jetzt inzwischen ahora maintenant desormais agora adesso teraz art[iı]k 이제
        поменял\w* الان حاليا اصبح\w* صار\w? صرت صرنا بات بدلا انتقل\w* نقل\w* تغير\w* تغيير غيرنا
        استبد\w+ ترقية تمديد زاد\w? زيادة ارتفع\w? انخفض\w? خفض\w* تخفيض تاجل\w? تاجيل
        现在 如今 改为 改成 改用 改到 换成 换到 更换 迁移 搬到 搬家 升级 调整 提高 增加
        降到 降低 减少 延长 缩短 推迟 提前 扩容 变成 变为 涨到
    """,
    Role.RECENT: r"""
        recently latest currently so.far further actually (?:up|down).to totals? increasing raising
        reducing improving недавно уже пока مؤخرا 已经 已 最近 目前
    """,
    Role.ADDITION: r"""
        also another additionally as.well yesterday tonight this.morning spent bought
        также тоже ещ[её] вчера купил\w* потратил\w* ايضا كذلك امس اشتريت انفقت
        也 另外 昨天 买了 花了
    """,
    Role.VALUE: r"""
        (?:mon|tues|wednes|thurs|fri|satur|sun)days? january february march april june july august
        september october november december
        (?:понедельник|вторник|четверг|пятниц|суббот|воскресень)\w* сред(?:а|у|ам)
        (?:январ|феврал|апрел|июн|июл|сентябр|октябр|ноябр|декабр)[ьяе] (?:март|август)[ае]? ма[йяе]
        ال(?:احد|اثنين|ثلاثاء|اربعاء|خميس|جمعة|سبت)
        ال(?:ثالث|رابع|خامس|سادس|سابع|ثامن|تاسع|عاشر)ة
    """,
    Role.FILLER: r"""
        always please ever every make.sure needs? really us(?:e|es|ed|ing) per via
        всегда нужно надо долж\w+ кажд\w+ мо[яеи] моего меня يجب دائما
        们 必须 一律 总是 需要 可以 使用 要 请 用 里 上
    """,
}
# These are stop words to a search, but two rules can differ in nothing else.
_TELLING = frozenset(["before", "after", "until", "some", "or", "до", "после", "قبل", "بعد"])
_NUMBER_WORDS = (
    "one|once|один|одн[аоу]|واحدة?",
    "two|twice|дв[ае]|двух|اثن[اي]ن|مرتين|二|两",
    "three|три|тр[её]х|ثلاثة?|三",
    "four|четыре|четыр[её]х|اربعة?|四",
    "five|пят[ьи]|خمسة?|五",
    "six|шест[ьи]|ستة?|六",
    "seven|сем[ьи]|سبعة?|七",
    "eight|восемь|восьми|ثماني?ة?|八",
    "nine|девят[ьи]|تسعة?|九",
    "ten|десят[ьи]|عشرة?|十",
    "eleven|十一",
    "twelve|十二",
    "fifteen|twenty|thirty|forty|fifty|sixty|ninety|hundred|thousand|[一二三四五六七八九十百千万]{2,}",
)
# Kana and Han, where a letter is the best guess at a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Letters, with the accents and vowel signs that `re` takes for punctuation.
_LETTERS = rf"(?:[^\W{_UNSPACED}]++|[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963])++"


# A question about how things were. A past tense alone is not enough: "What did I order?"
_ABOUT_THE_PAST = (
    r"(?i)\b(?:previous(?:ly)?|former(?:ly)?|originally|initially|in the past|at first|back then)\b"
    r"|\b(?:was|were|did)\b.{0,200}\b(?:earlier|prior|original|before (?!\w+ing\b))"
    r"|\b(?:did (?:\w+ ){1,4}use|I used|we used) to\b"
    r"|\b(?:before|earlier)\W*$|(?:^|\b(?:the|our|my) )old\b"
    r"|\b(?:раньше|ранее|прежде|прежн|изначальн|предыдущ|до этого)"
    r"|以前|原来|原先|最初|曾经|之前(?:用|是|的|在|住)|سابق|في الماضي|القديم"
)
_CODE = re.compile(r"`[^`]+`|[<>!=≤≥]=|[<>≤≥]|^[ \t]+\S.*", re.MULTILINE)
_CLITIC = re.compile("'(?:s|re|ve|ll|d|m)$")
_SIGN = re.compile(r"[\d_./+#]")
_QUESTION_WORD = re.compile(QUESTION_WORDS)
# A number that names one thing of many, and measures nothing.
_LABEL = re.compile(
    r"(?i)(?:[#№] ?|\b(?:issue|ticket|bug|pr|adr|invoice|order|task|step)[ -])(\d+)"
)


class Word(NamedTuple):
    # What two spellings of the word share.
    key: str
    role: Role
    # Its spelling, if that is one which only a name, a flag or code has.
    literal: str = ""
    is_capitalised: bool = False


class Statement(NamedTuple):
    # The keys of every word, in order.
    sequence: tuple[str, ...]
    # The same for words and values alone.
    content: tuple[str, ...]
    words: frozenset[str]
    length: float
    values: frozenset[str]
    names: frozenset[str]
    literals: frozenset[str]
    labels: frozenset[str]
    is_code: bool
    is_negated: bool
    tells_change: bool
    # The change comes before any subject, as in "We moved to pnpm".
    opens_with_change: bool
    is_recent: bool
    tells_addition: bool


@lru_cache(maxsize=4096)
def statement_of(text: str) -> Statement:
    sequence: list[str] = []
    content, words, values, names, literals = [], set(), set(), set(), set()
    cues, opens_with_change = list[Role](), False
    # In code a sign or an indent can be the whole difference.
    literals.update(_CODE.findall(text))
    word_role, filler = Role.WORD, Role.FILLER
    for key, role, literal, is_capitalised in map(_word, _tokens().findall(plain(text))):
        if role is word_role:
            content.append(key)
            words.add(key)
            if literal:
                literals.add(literal)
            if literal or (is_capitalised and sequence):
                names.add(key)
        elif role is filler:
            pass
        elif role is Role.VALUE:
            content.append(key)
            values.add(key)
        else:
            opens_with_change |= role is Role.CHANGE and not content
            cues.append(role)
        sequence.append(key)
    return Statement(
        tuple(sequence),
        tuple(content),
        frozenset(words),
        size(words),
        frozenset(values),
        frozenset(names),
        frozenset(literals),
        frozenset(_LABEL.findall(text) if values else ()),
        is_code=looks_like_code(text),
        is_negated=(cues.count(Role.NEGATION) + cues.count(Role.END)) % 2 == 1,
        tells_change=Role.CHANGE in cues or Role.END in cues,
        opens_with_change=opens_with_change,
        is_recent=Role.RECENT in cues,
        tells_addition=Role.ADDITION in cues,
    )


def size(keys: Collection[str]) -> float:
    """In words, counting two letters of an unspaced script as one."""
    if "".join(keys).isascii():
        return len(keys)
    return sum(0.5 if "\u3040" <= key[:1] <= "\u9fff" else 1 for key in keys)


@lru_cache(maxsize=64)
def asks_about_the_past(question: str) -> bool:
    return re.search(_ABOUT_THE_PAST, question) is not None


@lru_cache(maxsize=20_000)
def _word(token: str) -> Word:
    word = folded(token[:MAX_TERM_LENGTH])
    if word.lstrip("-$€£¥")[:1].isdecimal():
        return Word(re.sub(r"[, ](?=\d{3})", "", word), Role.VALUE)
    if token.startswith("-"):
        return Word(token, Role.WORD, token)
    if number := _numbers().fullmatch(word):
        place = number.lastindex or 0
        return Word(str(place) if place < len(_NUMBER_WORDS) else word, Role.VALUE)
    # Arabic joins "and" to the next word.
    if cue := _cues().fullmatch(word) or (word[:1] == "و" and _cues().fullmatch(word, 1)):
        return Word(stemmed(word), Role[cue.lastgroup or ""])
    if "'" in token:
        token = _CLITIC.sub("", token)
        word = folded(token[:MAX_TERM_LENGTH])
    is_literal = len(token) > 1 and (token[1:] != token[1:].lower() or bool(_SIGN.search(word)))
    is_common = word in STOP_WORDS or word in STOP_CHARACTERS or _QUESTION_WORD.fullmatch(word)
    if not word or (is_common and word not in _TELLING and not is_literal):
        return Word(word, Role.FILLER)
    return Word(stemmed(word), Role.WORD, token if is_literal else "", token.istitle())


@cache
def _cues() -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{r.name}>{'|'.join(c.split())})" for r, c in _CUES.items()))


@cache
def _numbers() -> re.Pattern[str]:
    return re.compile("|".join(f"({words})" for words in _NUMBER_WORDS))


@cache
def _tokens() -> re.Pattern[str]:
    cues = " ".join(_CUES.values()).split()
    phrases = "|".join(cue.replace(".", " ") for cue in cues if "." in cue)
    unspaced = "|".join(cue for cue in cues if len(cue) > 1 and re.match(f"[{_UNSPACED}]", cue))
    return re.compile(
        # Taking the space along spares trying every alternative on it.
        rf" ?+((?=[{_UNSPACED}])(?:{unspaced}|{QUESTION_WORDS}|[一二三四五六七八九十百千万]+|.)"
        r"|(?:(?<![\w)%-])-)?[$€£¥]?\d+(?:[.,:]\d+| \d{3}\b)*%?"
        rf"|(?<![\w-])--?[a-zA-Z][a-zA-Z-]*|(?i:{phrases})\b"
        rf"|{_LETTERS}(?:[./'’]{_LETTERS})*[+#]*)"
    )
