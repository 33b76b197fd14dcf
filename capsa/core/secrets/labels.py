"""Judge a value by the label that goes with it: the surer the link, the less random it need be."""

import re
from typing import NamedTuple

from capsa.core.secrets.values import JUDGED_LENGTH, Shape, shape_of

Span = tuple[int, int]

PASSWORD = (
    "password|passwd|passphrase|passcode|credential|creds|passwort|kennwort|mot de passe|contraseña"
    "|senha|wachtwoord|hasło|lösenord|şifre|salasana|mật khẩu|kata sandi|密码|密碼|口令|パスワード"
    "|비밀번호|пароль|पासवर्ड|סיסמה|كلمة المرور|كلمة مرور|كلمة السر|الرقم السري"
)
_KEY = (
    "secret|token|key|schlüssel|clé|clave|chave|密钥|密鑰|秘钥|令牌|キー|トークン|토큰|токен|секрет"
    "|ключ|رمز الوصول|مفتاح|توكن"
)
LABELS = (*f"{PASSWORD}|{_KEY}".split("|"), "pass", "pw", "psk", "pin ", "pin:", "pin=")
# A label ends a word. `short` ones have other meanings too, as in `first pass`. `rest` is the rest
# of the name, as in `PASSWORD_POLICY`, unless that only says which of several it is.
LABEL_PATTERN = (
    rf"(?i)(?=[{''.join(sorted({label[0] for label in LABELS}))}])(?:(?P<password>{PASSWORD})"
    rf"|(?P<short>(?<!by)(?<!com)pass|pwd?|psk|(?<![a-z])pin)|{_KEY})(?:(?<=ial)s)?(?-i:(?![a-z]))"
    r"(?=(?:[_.-]?(?:prod(?:uction)?|stag(?:e|ing)|dev|qa|test|live|local|old|new|v?\d{1,4}))?"
    r"(?P<rest>(?a:[\w-]){0,40}+))"
)
# What makes `pass` a password, and `key` a secret one.
_ACCOUNT = r"(?:[A-Z]_|(?i:db|sql|pg|redis|smtp|mail|admin|root|user|auth|store|require)[_.-]?)$"
_SECRET_KIND = r"(?i)(?:api|access|secret|private|signing|master|encryption|licen[cs]e|app)[ _.-]?$"

_OPENING = r"""[^\S\r\n]{0,40}+(?:(?:[|>]-?)?\r?\n(?!\w{1,64}=)[ \t]{0,40}+
    (?=\S{1,256}+(?<!:)\r?(?m:$)))? (?:\*\*\ ?)?(?:N?(?P<quote>\\?["'`]|[“«「]))?"""
# What joins a name to its value in code, settings, markup, a table or a command.
_DIRECT_LINK = rf"""(?x)\\?["'`*]{{0,2}}\]?
    (?: (?P<assigns>[\s,]{{1,16}}"?value"?\ ?[:=] | >(?=[^\s<]{{1,256}}</) | :-
          | (?::\ &?\w{{1,16}}\ )?[ \t]{{0,40}}(?::=|=>|===?(?=\ ?["'])|[=＝](?!=)))
      | [ \t]{{0,40}}(?: (?P<colon>[:：](?!\?)) | \|\|? | \?\? | [,(](?=\ ?["']) )
      | (?P<space>\ (?!is\ |was\ )) ) {_OPENING}"""
# What joins them later in the clause: `the password for staging is now ...`.
_CLAUSE = r"(?:[^\n.;!?=|。]|\.(?=\w)){0,64}+"
_LATER_LINK = rf"""(?x)(?: (?P<is>\ (?:is|was)(?:\ now)?(?=\ )|'s(?=\ )) | [是为は는|] | ->
    | (?<=\ )(?:[-—–/]|to|ist|lautet|est?|[éè]|(?<=sana\ )on|هي|هو)(?=\ )
    | (?<!\d)[:：](?![/?]) ) {_OPENING}"""
_BARE = r"""(?:(?![;&,][a-zA-Z_]{3,24}=|</|\\[nr"])[^\s"'`，、-\u9fff；）،]|(?<=\w)'(?=\w))*+"""
_CLAUSE_END = r"""["'`]|[.,;)]? ?(?:\r?$|\r?\n| (?:and|until|but|which|for now)\b)|[.,;)] """
# In `password service is` or `add a password to`, what follows is not the password.
_OTHER_SUBJECT = r"""(?ix) .*(?:password|passphrase|credentials?)\ (?=\w)
    (?!(?:for|of|to|on|in|at|from|i|we|you|that|which|is|was|has|[a-z]+ed|del?|d[io]|per)\b)[a-z]+\W
    | (?!.*(?:set|chang|updat|rotat)).*\ to\W*$"""
# A word that says something of a password, and is not one.
_DESCRIPTION = r"""(?ix)(?:[a-z]+-)*(?:[a-z]{2,}(?:ed|ly|ing|[ai]ble|ive|[ao]ry|ions?|ments?|ous|ic
    |al|less|ful|ent|ity|own)|true|false|null|none|nil|yes|no|on|off|any|n/a|(?:un)?set|empty|blank
    |(?:in|un)?(?:valid|correct|secure|safe)|wrong|right|weak|strong|simple|complex|long|short|same
    |stale|random|unique|private|public|plain(?:text)?|[bs]crypt|above|below|\w*where|enough|default
    |(?:hidd|stol|giv|chos|writt|forgott|brok)en|include|omit|same-origin|str(?:ing)?|text|bytes
    |bool(?:ean)?|input|value|hash|s?he|\w*self|\w+time|up-to-date)[!?]?"""

# Before a random value, the last of these words says whether it is a secret or an identifier.
_NEARBY = rf"""(?ix)
      (?P<identifier>(?<![a-z])(?:commit|revert|revision|sha-?\d*|h1|e?tag|serial|nonce|cursor
        |(?:pub(?:lic|lishable)?|idempotency|cache|primary|partition|sort|object|host|gpg)[ _-]?key
        |hash|digest|checksum|integrity|fingerprint|trace|request|ssh-\w+|ecdsa-\S+|(?:uu)?ids?)
        (?![a-z]) | (?-i:Ids?)(?![a-z]) | ;base64, | (?P<place>\b(?:in|at|since)\ `?$) )
    | (?-x:{PASSWORD}|{_KEY})s?(?-i:(?![a-z])) | authorization | cookie | bearer | [?&]code=
    | (?:recovery|backup)\ code
    | (?<![a-z])(?:auth|pass|pwd?|pat|salt|seed|hmac|sig|signature)(?![a-z])"""
_GIVES = r"""(?:^\w*|[:=|]|\bis)\ ?["'`]?$"""
_LABEL_FOLLOWS = rf"""(?ix).{{1,64}}-stdin
    | ["'`]?\ (?:is|as)\ (?:\w{{1,20}}\ ){{1,3}}(?-x:{PASSWORD}|{_KEY})\b"""


class _Pair(NamedTuple):
    before: str
    label: re.Match[str]
    link: re.Match[str]
    value: str
    shape: Shape
    # Code or configuration, where nothing but a value follows the name.
    is_setting: bool
    # Prose that gives the value after a colon or `is`.
    is_stated: bool


def labelled_secret(label: re.Match[str]) -> Span | None:
    """Where the secret is that follows a match of `LABEL_PATTERN`, if there is one."""
    text, start = label.string, label.end("rest")
    link = re.compile(_DIRECT_LINK).match(text, start)
    if link and ((span := _linked_secret(label, link)) or link["assigns"] or link["colon"]):
        return span
    end = next(re.compile(_CLAUSE).finditer(text, start)).end()
    links = re.compile(_LATER_LINK).finditer(text, start, end + 4)
    return next(filter(None, (_linked_secret(label, x) for x in links if x.start() <= end)), None)


def _linked_secret(label: re.Match[str], link: re.Match[str]) -> Span | None:
    text, start, quote = label.string, link.end(), link["quote"] or ""
    closing = re.escape({"“": "”", "«": "»", "「": "」"}.get(quote, quote))
    # Punctuation and a space after it show that the quote closed a string: `input("Password: ")`.
    quoted = rf"(?:(?![),;\]}}]*+(?:\s|$))(?:(?!{closing})(?:\\.|[^\r\n]))*+)?"

    def read(limit: int) -> str:
        value = next(re.compile(quoted if quote else _BARE).finditer(text, start, limit))[0]
        return value if quote else value.rstrip(".,;:)]}\\").removesuffix("**")

    value = read(start + JUDGED_LENGTH)
    if len(value) < 3 or (shape := shape_of(value)) is Shape.STAND_IN:
        return None
    how, before = link.groupdict(), text[max(label.start() - 32, 0) : label.start()]
    is_quoted = quote not in ("", "`")
    is_setting = (
        how.get("assigns")
        or (is_quoted and (how.get("colon") or label[0].isupper() or before.endswith("with ")))
        or (how.get("colon") and re.search(r"(?:_|\n  +)$", before))
        or (how.get("space") and re.search(r"(?:--|\b(?:ENV|setx) )[\w-]*$", before))
    )
    is_stated = not label["rest"] and (how.get("colon") or how.get("is"))
    pair = _Pair(before, label, link, value, shape, bool(is_setting), bool(is_stated))
    is_secret = _is_password(pair) if label["password"] or label["short"] else _is_key(pair)
    return (start, start + len(read(len(text)))) if is_secret else None


def _is_key(pair: _Pair) -> bool:
    before, label, link, value, shape, is_setting, is_stated = pair
    is_named = label[0].lower() != "key" or re.search(_SECRET_KIND, before)
    if shape is Shape.RANDOM and len(value) >= 10:
        last = _last_word(before + label[0] + label["rest"])
        # What is as long as a commit is left to `is_random_secret`.
        is_given = is_setting or bool(is_named and is_stated and len(value) != 40)
        return is_given and not (last and last["identifier"])
    if not (is_named and is_setting) or label["rest"] or link[0].endswith(" = "):
        return False
    if shape is Shape.WORDS:
        return label[0].lower() != "token" and bool(re.fullmatch("[a-z ]{12,}", value))
    return len(value) >= 6


def _is_password(pair: _Pair) -> bool:
    before, label, link, value, shape, is_setting, is_stated = pair
    text, word = label.string, label[0].lower()
    is_sure = bool(word not in ("pass", "pin") or re.search(_ACCOUNT, before))
    lead = before + text[label.start() : link.end()]
    is_other = not is_setting and re.match(_OTHER_SUBJECT, lead)
    if shape is Shape.RANDOM or (shape is Shape.CHOSEN and not is_other):
        is_linked = is_sure or (word == "pass" and (is_setting or ":" in link[0]))
        return (is_sure and is_setting) or (is_linked and len(value) >= 6)
    is_stated = is_stated and bool(re.compile(_CLAUSE_END).match(text, link.end() + len(value)))
    if value.isdigit():
        return len(value) >= 4 and not label["rest"] and not is_other and (is_setting or is_stated)
    if is_other or not is_sure or re.fullmatch(_DESCRIPTION, value):
        return False
    if is_setting and not label["rest"]:
        # In code, a name with an underscore is a variable.
        return bool(link["quote"]) or label[0].isupper() or "_" not in value
    # Only in English can a plain word be told from a description.
    if not re.match("pass(?!wort)", word):
        return False
    if is_setting or "|" in link[0]:
        return bool(re.fullmatch("[a-z]{10,}", value))
    return is_stated and bool(re.fullmatch(r"[A-Za-z]{6,}!?|[a-z]+(?:[ -][a-z]+){3,}", value))


def _last_word(text: str) -> re.Match[str] | None:
    """The last word of `_NEARBY` in the last sentence."""
    words = list(re.finditer(_NEARBY, re.split(r"[.!?] (?=[A-Z])|\n\n", text)[-1]))
    return words[-1] if words else None


def is_random_secret(match: re.Match[str]) -> bool:
    """Whether a run of characters is random, and either near a label or too long for an id."""
    text, value = match.string, (match["secret"] or "")[:JUDGED_LENGTH]
    # Words at its start, as in `price_` or `key-`, are a name and no part of what is random.
    core = re.sub(r"^(?:[A-Z]?[a-z]+\d?[_-]|[A-Z]{3,}_)+", "", value)
    if len(core) < 16 or shape_of(core) < Shape.RANDOM:
        return False
    before = text[max(match.start() - 80, 0) : match.start()] + value.removesuffix(core)
    if re.search(r"//[^\s?#]*$", before + core[:2]):
        return False
    is_long = len(core) >= 32 and core.lower() != core != core.upper() and core[:2] != "0x"
    if not (last := _last_word(before)) or last["place"]:
        return is_long or re.compile(_LABEL_FOLLOWS).match(text, match.end()) is not None
    if last["identifier"] or (len(core) == 40 and not is_long and "commit" in last.string):
        return False
    # What is shaped like a commit, a UUID or a pod's name is one, unless a label gives it.
    is_id = re.fullmatch(r"[0-9a-f]{40}|[a-z\d]{1,13}(?:[_.-][a-z\d]{1,13})+", core)
    return not is_id or bool(re.search(_GIVES, last.string[last.end() :]))
