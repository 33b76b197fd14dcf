"""Times in words: one grammar for queries and filters, by the caller's clock and zone."""

import os
import random
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import capsa
from capsa.core.dates.grammar import read_period
from capsa.core.time import to_micros
from capsa.retrieval.index.columns import Selection
from capsa.retrieval.ranking.dated import dated_in
from capsa.retrieval.text.periods import named_period
from tests.support import SHOP, refused, texts

# A Wednesday.
NOW = datetime(2026, 3, 18, 15, tzinfo=UTC)


@pytest.fixture(autouse=True)
def set_zone():
    original = os.environ.get("TZ", "UTC")

    def change(zone):
        os.environ["TZ"] = zone
        time.tzset()

    change("UTC")
    yield change
    change(original)


def test_dates_are_instants_in_any_zone(memory, set_zone):
    set_zone("Asia/Tokyo")
    memory.add("deploy", scope=SHOP, source_time="2026-03-02T08:30+09:00")
    set_zone("America/Los_Angeles")

    def found(**bounds):
        return memory.search("deploy", scope=SHOP, **bounds).to_json()["results"]

    assert found(since="2026-03-02T08:00+09:00")[0]["source_timestamp"] == "2026-03-01T23:30:00Z"
    assert found(since="2026-03-01", until="2026-03-01")
    assert not found(since="2026-03-02") and not found(until="2026-02-28")
    with refused("INVALID_TIMESTAMP"):
        found(since="2026-03-01T10:00")


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
@pytest.mark.parametrize(
    "time", ["yesterday", "3 months ago", "in February", "in 2025", "on 3 March 2026", "last week"]
)
def test_the_records_proposed_for_a_time_are_those_that_it_lifts(set_zone, zone, time):
    set_zone(zone)
    period = named_period(f"What happened {time}?", NOW)
    hours = np.random.default_rng(0).integers(-800 * 24, 30 * 24, 20_000)
    dates = to_micros(NOW) + np.append(hours, np.sort(hours)) * 3_600_000_000
    dated = dated_in(period, Selection({"dated_at": dates}, np.ones(len(dates), bool)))
    assert np.array_equal(dated.mask, period.lift(dates) > 0)


DAYS = {
    "2026-03-18 2026-03-18": "today|earlier today|this morning|今天|сегодня|اليوم",
    "2026-03-17 2026-03-17": "Yesterday|last night|a day ago|昨天|вчера|أمس|البارحة",
    "2026-03-16 2026-03-16": "the day before yesterday|two days ago|last Monday|前天|两天前"
    "|позавчера|أول أمس|قبل يومين|منذ يومين",
    "2026-03-13 2026-03-13": "last Friday|Friday|this past Friday|上周五|上週五"
    "|в прошлую пятницу|يوم الجمعة الماضي",
    "2026-03-11 2026-03-11": "last Wednesday|a week ago|一周前|７天前|неделю назад|قبل أسبوع",
    "2026-03-09 2026-03-09": "Monday last week|上个星期一|в понедельник на прошлой неделе",
    "2026-03-14 2026-03-15": "last weekend|上周末|в прошлые выходные",
    "2026-03-09 2026-03-15": "last week|上周|上个星期|на прошлой неделе|الأسبوع الماضي",
    "2026-03-02 2026-03-08": "the week before last|上上周|на позапрошлой неделе",
    "2026-03-09 2026-03-18": "since last week|с прошлой недели|منذ الأسبوع الماضي",
    "2026-03-01 2026-03-31": "this month|这个月|本月|в этом месяце|هذا الشهر|2026-03",
    "2026-02-01 2026-02-28": "last month|February|上个月|二月|в прошлом месяце|الشهر الماضي",
    "2025-12-18 2025-12-18": "3 months ago|three months ago|三个月前|три месяца назад"
    "|قبل ثلاثة أشهر|قبل ٣ أشهر",
    "2026-02-21 2026-02-21": "twenty-five days ago|二十五天前|двадцать пять дней назад"
    "|قبل خمسة وعشرين يوماً",
    "2026-03-08 2026-03-18": "in the past 10 days|last ten days|过去10天|最近十天"
    "|за последние 10 дней|في آخر ١٠ أيام|خلال الأيام العشرة الماضية",
    "2026-03-11 2026-03-18": "over the last week|past week|最近一周|за последнюю неделю",
    "2025-11-18 2025-11-18": "a hundred twenty days ago|一百二十天前|сто двадцать дней назад",
    "2026-03-15 2026-03-18": "the past few days|前几天|за три последних дня",
    "2025-09-18 2025-09-18": "half a year ago|半年前|полгода назад",
    "2025-01-01 2025-12-31": "last year|2025|去年|в прошлом году|العام الماضي",
    "2025-03-01 2025-03-31": "last March|March last year|去年3月|в марте прошлого года",
    "2024-05-03 2024-05-03": "3rd of May, 2024|May 3, 2024|2024年5月3日|3 мая 2024 года"
    "|٣ مايو ٢٠٢٤",
}


@pytest.mark.parametrize(
    ("words", "days"), [(words, days) for days, all in DAYS.items() for words in all.split("|")]
)
def test_a_time_is_read_in_four_languages(words, days):
    start, end, *_ = read_period(words, NOW)
    assert f"{start:%Y-%m-%d} {end - timedelta.resolution:%Y-%m-%d}" == days


def test_a_month_back_from_its_last_day_stays_in_the_month_before():
    assert read_period("1 month ago", NOW.replace(day=31)).start.day == 28


@pytest.mark.parametrize(
    ("query", "inside", "outside"),
    [
        ("2024-05-03 outage", "2024-05-03", "2024-05-04"),
        ("2024年5月发生了什么", "2024-05-30", "2024-06-01"),
        ("что было в мае 2024", "2024-05-30", "2023-05-30"),
        ("the last week of mid-May 2024", "2024-05-30", "2026-03-10"),
        ("during 2024", "2024-12-30", "2023-12-01"),
        ("the outage in June", "2021-06-30", "2021-07-30"),
        ("what did we ship on Friday?", "2026-03-13", "2026-03-06"),
        ("ماذا قررنا أمس من أمور", "2026-03-17", "2026-03-18"),
        ("上周一共改了什么", "2026-03-12", "2026-03-16"),
        ("the outage 3 months ago", "2025-12-10", "2026-01-15"),
    ],
)
def test_a_time_is_found_in_a_query(query, inside, outside):
    days = [to_micros(datetime.fromisoformat(day).replace(tzinfo=UTC)) for day in (inside, outside)]
    lifts = named_period(query, NOW).lift(np.array(days))
    assert lifts[0] >= 1 and lifts[0] > lifts[1]


@pytest.mark.parametrize(
    "query",
    [
        *("last commit", "today's date format", "second attempt", "date.today()", "`yesterday`"),
        *("last_week", "the last day of the month", "last week of the quarter", "last minute fix"),
        *("can we deploy on Friday?", "are deploys allowed on Friday?", "keep logs for 30 days"),
        *("66 million years ago", "before yesterday", "may I deploy?", "step 3 may fail"),
        *("ADR-2024", "port 20245", "v1.2024", "in march2", "9999 years ago"),
        *("线上周报", "版本周期", "目前天气", "每周五部署", "今天的日期", "上传文件"),
        *("последний коммит", "последний день месяца", "среда разработки"),
        *("آخر يوم في الشهر", "كم طلب في اليوم", "تاريخ اليوم"),
    ],
)
def test_other_words_and_numbers_are_not_times(query):
    assert named_period(query, NOW) is None


def test_any_mix_of_time_words_is_a_time_or_nothing():
    words = " ".join(DAYS.values()).replace("|", " ").split() + list("上个月十前0ً")
    rng = random.Random(1)
    for _ in range(3000):
        text = " ".join(rng.choices(words, k=rng.randint(1, 5)))
        period = named_period(text, NOW)
        assert period is None or period.start.instant < period.end.instant, text


DECISIONS = {
    0: "We decided to move the queue to RabbitMQ",
    1: "The team agreed to drop support for Safari 15",
    2: "We decided that feature flags expire after a quarter",
    5: "Decision: invoices are generated as PDF/A",
    55: "We decided yesterday to keep the monolith",
    93: "We decided to pin Node at version 22",
}


@pytest.fixture
def real_memory(db, clock):
    with capsa.open(db, clock=clock) as opened:
        yield opened


def add_dated(memory, by_age):
    now = memory.context.clock()
    memory.add_many(
        [{"text": text, "source_time": now - timedelta(age)} for age, text in by_age], scope=SHOP
    )


def test_the_decision_of_that_time_comes_first(real_memory, clock):
    clock.now = NOW
    add_dated(real_memory, DECISIONS.items())
    for age, questions in {
        0: ["what did we decide today?", "decisions today", "今天我们决定了什么"],
        1: [
            "昨天我们决定了什么",
            "что мы решили вчера?",
            "ماذا قررنا أمس؟",
            "Yesterday, what changed?",
        ],
        2: ["ماذا قررنا قبل يومين؟"],
        5: ["what did we decide last Friday?", "上周我们决定了什么"],
        93: ["what did we decide 3 months ago?", "что мы решили три месяца назад?"],
    }.items():
        for question in questions:
            assert texts(real_memory.search(question, scope=SHOP))[0] == DECISIONS[age], question


def test_the_words_of_time_are_not_missing_keywords(real_memory, clock):
    clock.now = NOW
    add_dated(real_memory, [*DECISIONS.items(), (1, "We decided to rename the service")])
    found = real_memory.search("what did we decide yesterday?", scope=SHOP)
    assert (texts(found)[0], found.match) == ("We decided to rename the service", "strong")
    found = real_memory.search("which queue last month", scope=SHOP, mode="keyword")
    assert (texts(found), found.match) == ([DECISIONS[0]], "strong")


def test_a_record_of_that_time_is_found_among_many_better_matches(memory, clock):
    clock.now = NOW
    add_dated(memory, [(9, f"We decided on plan {n}") for n in range(200)])
    add_dated(memory, [(1, "After a long talk we decided to rename the billing service")])
    assert "billing" in texts(memory.search("what did we decide yesterday?", scope=SHOP))[0]


def test_a_time_that_is_mentioned_or_is_the_subject_does_no_harm(real_memory, clock):
    clock.now = NOW
    answers = {
        "which db today": "Orders are stored in PostgreSQL",
        "It failed yesterday; how do we roll back?": "Run make revert to undo a release",
        "files changed in the last 24 hours": "List files changed in the last 24 hours: -mtime -1",
        "today's date format": "Dates are written as ISO 8601",
    }
    others = [(0, "Config files use the TOML format"), (1, "Lunch has moved to noon")]
    add_dated(real_memory, [*((40, text) for text in answers.values()), *others])
    for question, answer in answers.items():
        assert texts(real_memory.search(question, scope=SHOP))[0] == answer, question


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "UTC", "Pacific/Auckland"])
def test_yesterday_is_the_callers_and_a_bare_date_is_that_day_anywhere(
    memory, clock, set_zone, zone
):
    set_zone(zone)
    # Los Angeles changed to summer time on the 8th.
    midnight = datetime(2026, 3, 9, tzinfo=ZoneInfo(zone))
    clock.now = (midnight + timedelta(hours=20)).astimezone(UTC)
    dates = {
        "before": midnight - timedelta(days=1, minutes=1),
        "early": midnight - timedelta(days=1, minutes=-1),
        "late": midnight - timedelta(minutes=1),
        "after": midnight + timedelta(minutes=1),
        **{f"day{day}": f"2026-03-0{day}" for day in (7, 8, 9)},
    }
    memory.add_many(
        [{"text": f"deploy {name}", "source_time": date} for name, date in dates.items()],
        scope=SHOP,
    )

    def names(response):
        return {text.split()[1] for text in texts(response)}

    yesterday, both = {"early", "late", "day8"}, {"since": "yesterday", "until": "昨天"}
    assert names(memory.search("deploy", scope=SHOP, **both)) == yesterday
    assert names(memory.search("deploy yesterday", scope=SHOP, limit=3)) == yesterday
    assert names(memory.list_facts(scope=SHOP, **both)) == yesterday
    assert names(memory.search("deploy", scope=SHOP, as_of="вчера")) == {
        *yesterday,
        *("before", "day7"),
    }
    assert len(memory.forget(scope=SHOP, **both).records) == 3
    assert names(memory.list_facts(scope=SHOP)) == dates.keys() - yesterday


def test_a_clock_may_bring_its_own_zone(db, encoder):
    now = datetime(2026, 3, 18, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    with capsa.open(db, model=encoder, clock=lambda: now) as memory:
        memory.add("deploy", scope=SHOP, source_time="2026-03-17T23:00+09:00")
        assert memory.search("deploy", scope=SHOP, until="yesterday").results
        assert not memory.search("deploy", scope=SHOP, since="today").results


@pytest.mark.parametrize(
    "words", ["", "soon", "3 days", "not yesterday", "2026-02-30", "2026-03-01 10:00", "a" * 9999]
)
def test_a_filter_refuses_what_is_not_wholly_a_time(memory, words):
    with refused("INVALID_TIMESTAMP"):
        memory.search("deploy", scope=SHOP, since=words)


def test_a_tool_takes_words_for_its_filters(memory, clock):
    clock.now = NOW
    add_dated(memory, [(1, "deploy one"), (3, "deploy two")])
    request = {"query": "deploy", "intent_class": "PROJECT_DESIGN_RATIONALE", "since": "2 days ago"}
    found = memory.call("memory_search", SHOP.to_json() | request)
    assert [hit["fact"] for hit in found["results"]] == ["deploy one"]
