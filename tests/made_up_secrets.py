"""Secrets of every kind, assembled here so that no file of the repository holds one whole."""

import base64
import random
import re
import string
import uuid
from hashlib import sha256
from pathlib import Path

_random = random.Random(6)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "Q7" + "".join(_random.choices(alphabet, k=length - 2))


def armour(edge, kind):
    return "-" * 5 + f"{edge} {kind}" + "-" * 5


def _pem(kind, *, begin=True, end=True):
    lines = [armour("BEGIN", kind)] * begin + ["{}"] + [armour("END", kind)] * end
    return "private_key", "\n".join(lines), noise(64)


def _key(prefix, length, *alphabet):
    return "api_key", "the key " + prefix + "{} leaked", noise(length, *alphabet)


def _encoded(text):
    return base64.b64encode(text.encode()).decode().rstrip("=")


_PRIVATE = "PRIVATE" + " KEY"
_UUID = "-".join(["7f3a9c1e", "42b8", "4d6f", "a1c3", "5e9b0d2f8a47"])
_SHORT = "hunt" + "er2"

# Each is a category, a text with `{}` for the secret, and the secret.
CREDENTIALS = {
    "rsa key": _pem(f"RSA {_PRIVATE}"),
    "pkcs8 key": _pem(_PRIVATE),
    "pgp key": _pem(f"PGP {_PRIVATE} BLOCK"),
    "key without its end": _pem(f"OPENSSH {_PRIVATE}", end=False),
    "key without its start": _pem(f"EC {_PRIVATE}", begin=False),
    "url": ("credential_url", "postgres://app:{}@db.test/main", noise(10)),
    "url, empty user": ("credential_url", "redis://:{}@cache.test", noise(10)),
    "url, @ in password": ("credential_url", "amqp://app:p@{}@queue.test/x", noise(8)),
    "url, / in password": ("credential_url", "s3://app:ab/{}@bucket", noise(8)),
    "url, token user": ("credential_url", "https://x-access-token:{}@git.test/a", noise(20)),
    "curl user": ("credential_url", "curl -u admin:{} https://api.test", noise(8)),
    "bearer": ("bearer_token", "Authorization: Bearer {}", noise(12)),
    "bearer, lower case": ("bearer_token", "send bearer {} along", noise(24)),
    "bearer, letters": ("bearer_token", "BEARER {}", "qwertzuiopasdf"),
    "basic": ("api_key", "Authorization: Basic {}", _encoded("admin:" + noise(9))),
    "api_key": ("api_key", "api_key={}", noise(12)),
    "api-key": ("api_key", "X-API-Key: {} was sent", noise(16)),
    "quoted token": ("api_key", "token = '{}'", noise(16)),
    "secret": ("api_key", "SECRET: {} for now", "qwertzuiopasdf"),
    "prefixed password": ("api_key", "DB_PASSWORD={}", _SHORT),
    "prefixed pass": ("api_key", "SMTP_PASS={}", "sword" + "fish"),
    "prefixed key": ("api_key", "export OPENAI_API_KEY={}", noise(20)),
    "query token": ("api_key", "https://api.test/?access_token={}&page=2", noise(20)),
    "aws secret": ("api_key", "aws_secret_access_key = /{}", noise(39)),
    "json key": ("api_key", '{"token": null,"password": "{}"}', "two " + "words"),
    "escaped json key": ("api_key", '{\\"clientSecret\\":\\"{}\\"}', noise(14)),
    "yaml key": ("api_key", "db:\n  password: {}\n  port: 5432", "sword" + "fish"),
    "yaml block": ("api_key", "password: |\n  {}\n", noise(9)),
    "xml element": ("api_key", "<password>{}</password>", noise(9)),
    "markdown label": ("api_key", "**Password:** {}", _SHORT),
    "short password": ("api_key", "password={}", "zq" + "7"),
    "punctuated password": ("api_key", "password: {} on staging", "P@s$w'0rd" + "!#(x"),
    "password after a reference": ("api_key", "token=$TOKEN&password={}", _SHORT),
    "default of a variable": ("api_key", "password: ${DB_PASSWORD:-{}}", _SHORT),
    "password in a sentence": ("api_key", "The password for staging is {}.", _SHORT),
    "password option": ("api_key", "mysql --password {} shop", _SHORT),
    "chinese": ("api_key", "数据库密码：{}，请保存", noise(8)),
    "chinese sentence": ("api_key", "密码是{}", noise(8)),
    "chinese key": ("api_key", "API密钥: {}", noise(16)),
    "russian": ("api_key", "Пароль: {}", noise(8)),
    "russian, qualified": ("api_key", "пароль от базы: {}", "солнышко" + "77"),
    "russian token": ("api_key", "токен={}", noise(16)),
    "arabic": ("api_key", "كلمة المرور: {}", noise(8)),
    "openai": _key("sk" + "-", 12),
    "openai project": _key("sk" + "-proj-", 40),
    "anthropic": _key("sk" + "-ant-api03-", 40),
    "github": _key("gh" + "p_", 36),
    "github, fine-grained": _key("github" + "_pat_", 40),
    "gitlab": _key("gl" + "pat-", 20),
    "aws": _key("AK" + "IA", 16, string.ascii_uppercase),
    "google": _key("AI" + "za", 35),
    "slack": _key("xo" + "xb-1234567890-", 24),
    "stripe": _key("sk" + "_live_", 24),
    "after an escape": _key("\\n" + "gh" + "s_", 36),
    "jwt": ("api_key", _encoded('{"alg":"HS256"}') + f".{noise(24)}." + "{}", noise(43)),
}

# Masked on export, and allowed in the store.
LOCAL_DETAILS = {
    "session": ("session_identifier", "resume sess_{} later", noise(8)),
    "thread": ("session_identifier", "Thread-{}", noise(20)),
    "session uuid": ("session_identifier", "session-{}", _UUID),
    "labelled uuid": ("session_identifier", '{"sessionId": "{}"}', _UUID),
    "uuid in prose": ("session_identifier", "in conversation {} we agreed", _UUID),
    "provider": ("provider_identifier", "pinned to Anthropic::{}", noise(10)),
    "linux home": ("absolute_home_path", "see /home/{}/notes.md", "dana"),
    "macos home": ("absolute_home_path", "file:///Users/{}", "dana"),
    "windows home": ("absolute_home_path", "C:\\Users\\Ana {}\\notes.md", "María"),
    "escaped windows home": ("absolute_home_path", "c:\\\\users\\\\{}\\\\x", "dana"),
    "wsl home": ("absolute_home_path", "/mnt/c/Users/{}/x", "dana"),
}


def text_of(sample):
    _, template, secret = sample
    return template.replace("{}", secret)


_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "a": _ALNUM,
    "b": _ALNUM + "+/",
    "u": _ALNUM + "-_",
    "p": _ALNUM + "!#$%&*+-=?@^_",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "L": string.ascii_letters,
    "s": string.ascii_lowercase,
    "d": string.digits,
}
_WORDS = """amber falcon maple river tiger copper meadow summer dragon walnut harbor pepper
    violet thunder marble cactus lantern orbit willow biscuit""".split()  # noqa: SIM905


def _value(kind, length, rng):
    """Random characters of an alphabet, or a password as people choose them, a UUID or a JWT."""
    if kind in _ALPHABETS:
        return "".join(rng.choices(_ALPHABETS[kind], k=int(length)))
    words = rng.sample(_WORDS, 4)
    chosen = rng.choice([words[0], words[0].title(), words[0].title() + words[1].title()])
    return {
        "w": chosen + str(rng.randrange(1, 2030)) + rng.choice(["", "", "!", "#"]),
        "W": words[0] + words[1],
        "f": "-".join(words),
        "F": " ".join(words),
        "i": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
        "B": _encoded("ci:" + _value("a", 15, rng)),
        "J": ".".join([_encoded('{"alg":"HS256"}'), _value("u", 40, rng), _value("u", 43, rng)]),
    }[kind]


def filled(line, rng):
    """The line with a random value for each `<<kind length>>`, and those values."""
    values = []

    def draw(match):
        values.append(_value(*match.groups(), rng))
        return values[-1]

    return re.sub(r"<<([A-Za-z])(\d*)>>", draw, line.replace("⏎", "\n")), values


def labelled_set(name, half, seed):
    """Half of the model-labelled `secrets` or `harmless` lines: 0 for tuning, 1 held out."""
    lines = (Path(__file__).parent / f"secret_set/{name}.txt").read_text("utf-8").splitlines()
    rng = random.Random(seed)
    return [filled(line, rng) for line in lines if sha256(line.encode()).digest()[0] % 2 == half]
