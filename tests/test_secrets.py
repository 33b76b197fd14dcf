import random
import re
import tarfile

import pytest

import capsa
from capsa.core import fields
from capsa.core.secrets.detector import STORED_RULES, find_secrets
from capsa.handoff.sanitation import export_rules
from capsa.records.checkpoints.masker import Masker
from tests.made_up_secrets import (
    CREDENTIALS,
    LOCAL_DETAILS,
    armour,
    filled,
    labelled_set,
    noise,
    text_of,
)
from tests.support import SHARED, SHOP, needs_shared, refused

HARMLESS = [
    "the password policy needs 12 characters",
    "Reset the password: users get an email",
    "password: 12+ characters, no reuse",
    "The password is hashed with bcrypt",
    "The password is argon2id.",
    "password: a secret word or phrase known only to a restricted group",
    "The password is in 1Password",
    "Fixed in commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "hospital risk-standardized readmission, task-scheduling-service",
    "DB_PASSWORD=$DB_PASSWORD",
    "password: ${DATABASE_PASSWORD}",
    'export API_KEY="$OPENAI_API_KEY"',
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "password=%DB_PASSWORD%",
    "api_key=<your-api-key>",
    "password: ********",
    "PASSWORD=\nUSER=app",
    'password = input("Password: ") + "x"',
    "def login(user: str, password: str) -> None",
    "if password == other:",
    "connect(user=user, password=password)",
    "login(password=sys.argv[2], eos_token='<|endoftext|>')",
    "Use the token: `GITHUB_TOKEN`",
    '{"password": null, "max_tokens": 4096, "token": ""}',
    "first_pass=quick and PWD=/srv/app",
    "Basic authentication and basic information",
    "https://example.test:8443/users/@dana and git@example.test:a/b.git",
    "thread-safety, session-management and app/home/page.tsx",
    "https://example.test/home/feed",
    "fact 7f3a9c1e-42b8-4d6f-a1c3-5e9b0d2f8a47 is current",
    "密码：至少需要12个字符",
    "密码策略要求12个字符",
    "Пароль: минимум 12 символов",
    "كلمة المرور: يجب أن تكون طويلة",
    "password: monthly",
    "The password is mandatory, and the password service is Keycloak24",
    "Add a password to Redis7",
    "After login run mkdir -p build",
    "mysql is started by docker run -p3306:3306 mysql",
    "credentials = base64.b64encode(pair)",
    "The auth module was rewritten (9fceb02d0ae598e95dc970b74767f19372d61af8)",
    "\n".join([armour("BEGIN", "CERTIFICATE"), noise(64), noise(64), armour("END", "CERTIFICATE")]),
    "postgres://[REDACTED:credential_url:1]@db.test/main and api_key=[REDACTED:api_key:1];",
]
# A schema v1 reader would refuse a file that held these, so only export masks them.
MISTAKEN_BY_V1 = [
    "The API uses Bearer authentication",
    "postgres://app:$DB_PASSWORD@db.test/main",
    "token=process.env.API_TOKEN",
    "secret: /run/secrets/database",
    "api_key: OPENAI_API_KEY",
    "password: authentication failed",
]
WITH_RANDOM_VALUES = [
    *(f"{name}=<<a20>>" for name in ("DB_PASSWORD_PROD", "API_KEY_STAGING", "AZURE_OPENAI_KEY")),
    *("APP_KEY=base64:<<b43>>=", "EMAIL_PASS=<<a12>>", "DB_PASSWORD=<<W>>_<<W>>"),
    *("Authorization: token <<h40>>", "mysql -u root -p<<a12>> shop", "WITH PASSWORD '<<p14>>'"),
    *("ENV DB_PASSWORD <<a14>>", "https://<<a30>>@host", "| password | <<p12>> |"),
    "The staging password is <<a12>> and it rotates monthly",
    "The staging password is <<W>> and it rotates monthly",
    *("Passwort: <<p12>>", "SG.<<u22>>.<<u43>>", "hvs.<<a24>>", "dckr_pat_<<u27>>", "gsk_<<a52>>"),
    *("<<d10>>:AA<<u33>>", "https://a.test/b?sig=<<a5>>%2B<<a12>>%2F<<a20>>%3D", "<<a43>>"),
    "| User | Password |⏎|---|---|⏎| admin | <<w>> |",
]
ONLY_SPEAK_OF_SECRETS = [
    *("API_KEY=your_api_key_here", "Bearer YOUR_ACCESS_TOKEN", "postgres://user:password@host"),
    *("DB_PASSWORD=op://prod/db/password", "$password: String!", "master_key: config/master.key"),
    *("Design token: color-primary-500", "Get an API key: https://example.test/keys"),
    "the branch sk-fix-login-redirect",
]


def exported(text):
    return Masker(export_rules("/srv/people/kim")).mask(text)


@pytest.mark.parametrize("name", CREDENTIALS)
def test_a_credential_is_found_whole(name):
    category, _, secret = CREDENTIALS[name]
    text = text_of(CREDENTIALS[name])
    finding = next(find_secrets(text))
    assert finding.category == category
    assert secret in text[finding.start : finding.end]
    assert list(find_secrets(Masker().mask(text))) == []


def test_facts_refuse_every_credential_and_do_not_repeat_it(memory):
    for sample in CREDENTIALS.values():
        if "\n  " not in sample[1]:
            with refused("RAW_OR_SENSITIVE_CONTENT") as error:
                memory.add(text_of(sample), scope=SHOP)
            assert sample[2] not in str(error.value)


@pytest.mark.parametrize("name", LOCAL_DETAILS)
def test_local_details_are_masked_only_on_export(name):
    category, _, secret = LOCAL_DETAILS[name]
    text = text_of(LOCAL_DETAILS[name])
    assert list(find_secrets(text)) == []
    assert secret not in exported(text)
    assert f"[REDACTED:{category}:1]" in exported(text)


@pytest.mark.parametrize("text", HARMLESS)
def test_harmless_text_is_left_alone(text):
    assert list(find_secrets(text)) == []
    assert exported(text) == text


@pytest.mark.parametrize("text", MISTAKEN_BY_V1)
def test_what_only_a_v1_reader_mistakes_can_be_stored(text):
    assert list(find_secrets(text)) == []
    assert "[REDACTED:" in exported(text)


def test_the_writers_home_is_masked_wherever_it_is():
    assert exported("(/srv/people/kim/a.py), /srv/people/kimberly") == (
        "([REDACTED:absolute_home_path:1]), /srv/people/kimberly"
    )
    assert Masker(export_rules("/")).mask("/etc/hosts") == "/etc/hosts"


def test_placeholders_leave_what_schema_v1_leaves():
    first, second = CREDENTIALS["api_key"][2], CREDENTIALS["openai"][2]
    text = f'sk-{second}, token : "{first}", Bearer {first} x://u:{first}@h/ secret={first};'
    assert exported(text) == (
        "[REDACTED:api_key:2], token=[REDACTED:api_key:1], Bearer [REDACTED:bearer_token:1] "
        "x://[REDACTED:credential_url:1]@h/ secret=[REDACTED:api_key:1];"
    )


@needs_shared
def test_nothing_in_ordinary_english_is_masked():
    sentences = (SHARED / "data/sentences-en/sentences.txt").read_text("utf-8").splitlines()
    rules = export_rules("/home/dana")
    hints = re.compile("|".join(re.escape(hint) for rule in rules for hint in rule.hints))
    hinted = [line for line in sentences if hints.search(line.lower())]
    assert len(hinted) > 1000
    assert [line for line in hinted if next(find_secrets(line, rules), None)] == []


@pytest.mark.parametrize("line", WITH_RANDOM_VALUES)
def test_a_random_value_is_refused_in_a_fact_and_masked_in_a_handoff(memory, line):
    text, values = filled(line, random.Random(line))
    assert [value for value in values if value in exported(text)] == []
    if "\n" not in text:
        with refused("RAW_OR_SENSITIVE_CONTENT"):
            memory.add(text, scope=SHOP)


@pytest.mark.parametrize("text", ONLY_SPEAK_OF_SECRETS)
def test_a_stand_in_is_stored(memory, text):
    assert memory.add(text, scope=SHOP).record.text == text


@pytest.mark.parametrize("half", [0, 1])
def test_rates_on_the_labelled_set(half):
    secrets = [item for seed in range(5) for item in labelled_set("secrets", half, seed)]
    harmless = [text for seed in range(5) for text, _ in labelled_set("harmless", half, seed)]
    assert min(len(secrets), len(harmless)) >= 5 * 150
    missed = [text for text, values in secrets if max(values[::-1], key=len) in Masker().mask(text)]
    mistaken = [text for text in harmless if any(find_secrets(text))]
    assert len(missed) <= 0.05 * len(secrets), missed
    assert len(mistaken) <= 0.03 * len(harmless), mistaken


@needs_shared
def test_no_line_of_real_notes_is_refused():
    lines = []
    for path in (SHARED / "samples/notes").glob("*.tar.gz"):
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                lines += archive.extractfile(member).read().decode().splitlines()
    assert len(lines) > 10_000
    assert [line for line in lines if any(find_secrets(line))] == []


def test_a_random_id_is_no_secret(memory):
    scope = capsa.Scope.project(f"key-{noise(40)}")
    assert memory.add("Port 80", scope=scope, idempotency_key=noise(43), source=noise(44))


def test_what_older_rules_let_in_still_opens_and_restores(memory, encoder, tmp_path, monkeypatch):
    text = f"DB_PASSWORD_PROD={noise(12)}"
    words = ("summary", "what_worked", "when_to_apply", "why_it_works", "failure_conditions")
    kind = {"capsule_class": "pattern", "knowledge_kind": "rule", "scope": SHOP}
    with monkeypatch.context() as older:
        older.setattr(fields, "RULES", STORED_RULES)
        waiting = memory.add(text, scope=SHOP, source=text, candidate=True).record
        for name in "ab":
            memory.capsules.create(id=name, name=name, **dict.fromkeys(words, name + text), **kind)
        memory.capsules.link("a", "b", "synergy", notes=text)
    with refused("RAW_OR_SENSITIVE_CONTENT"):
        memory.add(text, scope=SHOP)
    with refused("RAW_OR_SENSITIVE_CONTENT"):
        memory.approve(waiting.id)
    memory.export(tmp_path / "all.jsonl")
    with capsa.open(tmp_path / "second.db", model=encoder) as second:
        assert second.import_files(tmp_path / "all.jsonl").refused == []
        restored = second.export().content
    assert restored.splitlines()[1:] == memory.export().content.splitlines()[1:]
    assert restored.count(text) >= 13
