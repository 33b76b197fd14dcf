"""Shared context, order and code in what people and agents see."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import capsa
from capsa.recall.openings import outline
from tests.review.test_terminal import press
from tests.support import texts

LEAD = (
    "Never do any of the following while a release is under way, whoever asks for it and however "
    "small the change looks, because the mirrors copy whatever they find at that moment:"
)
BANS = [f"touch the {name} server" for name in ("red", "green", "blue", "grey", "pink", "teal")]
STEPS = ["Tag the commit.", "Build the wheel.", "Sign the wheel.", "Upload it.", "Announce it."]
NOTE = "\n".join(
    [
        *("# Shop", "## Freeze", LEAD, *(f"- {ban}" for ban in BANS)),
        *("## Release", *(f"{n}. {step}" for n, step in enumerate(STEPS, 1))),
        *("### Afterwards", "- Close the milestone.", "## Style", "- Prefer tabs.", ""),
    ]
)
CODE = "Configure it so:\n```yaml\njobs:\n  test:\n    run: \x1b[31mpytest\n```"


@pytest.fixture
def note(repository, memory):
    (repository / "AGENTS.md").write_text(NOTE)
    memory.sync(approve=True)
    return repository / "AGENTS.md"


def call(memory, tool, **request):
    address = {"scope": "PROJECT", "project_id": memory.default_scope().project_id}
    return memory.call(tool, address | request)


def find(memory, words):
    return memory.search(words, mode="keyword").results[0].id


def whole_texts(brief):
    """Each statement of a brief, read with the openings that it stands under."""
    above = []
    for indent, kind, text in re.findall(r'^( *)- (\w+)[^"]*(".*")$', brief, re.MULTILINE):
        above[len(indent) // 2 :] = [json.loads(text)]
        if kind != "Under":
            yield " ".join(above)


@given(st.lists(st.lists(st.sampled_from(["A > ", "B > ", f"{LEAD} ", "禁止。"]), max_size=4)))
def test_an_outline_keeps_every_text_whole_and_in_order(contexts):
    entries = [
        capsa.Brief(
            **dict.fromkeys(("memory_id", "lifecycle_state", "source"), ""),
            kind="fact",
            revision=1,
            date=datetime.now(UTC),
            fact=f"{''.join(parts)}item {number}",
            context_length=len("".join(parts)),
        )
        for number, parts in enumerate(contexts)
    ]
    above, read = [], []
    for depth, text, entry in outline(entries):
        above[depth:] = [text]
        read += ["".join(above)] * bool(entry)
    assert read == [entry.fact for entry in entries]


@pytest.mark.both_stores
def test_the_brief_says_a_context_once_and_keeps_the_notes_order(note, memory):
    note.write_text(NOTE.replace("Build the wheel", "Build the new wheel"))
    memory.sync(approve=True)
    text = memory.brief().text
    assert text.count(LEAD) == 1
    places = [text.index(words) for words in (*BANS, STEPS[0], "new wheel", *STEPS[2:], "tabs")]
    assert places == sorted(places)


def test_no_budget_parts_a_statement_from_its_context(note, memory):
    counts = set()
    for tokens in range(120, 900, 15):
        brief = memory.brief(max_tokens=tokens)
        assert brief.budget.serialized_tokens <= tokens
        assert sorted(whole_texts(brief.text)) == sorted(texts(brief))
        counts.add(len(brief.results))
    assert len(counts) > 8


def test_a_long_note_gives_the_brief_its_first_items(repository, memory):
    (repository / "AGENTS.md").write_text("".join(f"- Always mind rule {n}.\n" for n in range(400)))
    memory.sync(approve=True)
    assert texts(memory.brief(max_tokens=300))[:2] == ["Always mind rule 0.", "Always mind rule 1."]


def test_short_hits_give_a_long_context_once(note, memory):
    asked = {"query": "touch server", "intent_class": "WORKFLOW_RULE", "detail": "brief"}
    asked |= {"retrieval_mode_kind": "KEYWORD", "max_memories": 10}
    (hit,) = call(memory, "memory_search", **asked)["results"]
    assert hit["fact"] == "\n- ".join([f"Shop > Freeze: {LEAD}", *BANS])
    assert [memory.find(each).statement for each in hit["memory_ids"]] == BANS

    cut = call(memory, "memory_search", **asked, max_bytes=640)
    (hit,) = cut["results"]
    assert LEAD in hit["fact"]
    assert 1 < len(hit["memory_ids"]) == len(BANS) - cut["budget"]["dropped"] < len(BANS)
    assert len(json.dumps(cut["results"])) <= 640


@pytest.mark.both_stores
def test_a_section_comes_whole_and_in_order(note, memory):
    answer = call(memory, "memory_get", memory_id=find(memory, "sign"), section=True)
    assert answer["section"] == "AGENTS.md#Shop > Release"
    assert [item["fact"] for item in answer["results"]] == [
        *(f"Shop > Release: {n}. {step}" for n, step in enumerate(STEPS, 1)),
        "Shop > Release > Afterwards: Close the milestone.",
    ]


def test_a_budget_keeps_the_items_around_the_hit(note, memory):
    answer = memory.section(find(memory, "sign"), max_bytes=720)
    assert [text.partition(". ")[2] for text in texts(answer)] == STEPS[1:4]
    assert answer.notes == ["Cut to fit the budget: 1 before these items, and 2 after."]
    assert memory.section(find(memory, "sign"), max_bytes=9).degradation == "BUDGET_EXCEEDED"


def test_a_section_holds_nothing_stale_or_unreviewed(note, memory):
    note.write_text(NOTE.replace("Upload it.", "Upload it twice."))
    (edit,) = memory.sync().changes
    answer = memory.section(find(memory, "sign"))
    assert (answer.stale, len(answer.results)) == (1, 5)
    assert "Upload" not in answer.model_dump_json()
    assert "Upload it twice" in memory.section(edit.id).model_dump_json()
    agent = memory.acting_as(capsa.Authority(profile="delegated-candidate"))
    assert call(agent, "memory_get", memory_id=edit.id, section=True)["error_code"] == "NOT_FOUND"


def test_show_gives_a_section(repository, cli):
    (repository / "AGENTS.md").write_text(NOTE)
    cli("sync", "--approve")
    hit = cli.json("search", "announce", "--mode", "keyword")["results"][0]["memory_id"]
    shown = cli("show", hit[:8], "--section").stdout
    assert re.findall(r"\d\. (.*)", shown) == STEPS
    alone = cli.json("add", "Ship on Tuesdays.")["results"][0]["memory_id"]
    assert "Ship on Tuesdays." in cli("show", alone, "--section").stdout


def test_code_is_printed_with_its_lines_and_without_controls(cli):
    fact = cli.json("add", CODE)["results"][0]["memory_id"]
    cli("add", CODE.replace("jobs", "tasks"), "--candidate")
    for command in (("show", fact), ("search", "pytest"), ("list",), ("review",)):
        shown = cli(*command).stdout
        assert re.search(r"^( *)\w+:\n\1  test:\n\1    run: \\u001b\[31m", shown, re.M), shown
        assert "\x1b" not in shown


def waiting(memory, **filters):
    return [item.text.rpartition(": ")[2] for item in memory.inbox(limit=50, **filters).items]


def test_a_note_is_reviewed_in_its_order_and_by_section(repository, memory):
    file = repository / "AGENTS.md"
    file.write_text(NOTE)
    memory.sync()
    file.write_text(NOTE.replace("- touch the red", "- touch the first one\n- touch the red"))
    memory.sync()
    assert waiting(memory)[:2] == ["touch the first one", BANS[0]]
    for name in ("Release", "release", "Shop > Release", "shop>RELEASE"):
        assert len(waiting(memory, source=f"AGENTS.md#{name}")) == len(STEPS) + 1
    for name in ("Rel", "", "Style > Release"):
        assert memory.approve_all(source=f"AGENTS.md#{name}").decided == 0

    assert memory.approve_all(source=f"{file}#Release").decided == len(STEPS) + 1
    assert memory.reject_all(source="AGENTS.md#Freeze").decided == len(BANS) + 1
    assert waiting(memory) == ["Prefer tabs."]
    assert memory.undo_all(source="AGENTS.md#Afterwards").decided == 1


def test_a_heading_that_two_sections_have_is_refused(repository, cli):
    (repository / "AGENTS.md").write_text(
        "# Web\n## Tests\n- Use vitest.\n# API\n## Tests\n- Use tox."
    )
    cli("sync")
    refusal = cli("approve", "--source", "AGENTS.md#Tests")
    assert refusal.exit_code == 1
    assert "API > Tests; Web > Tests" in refusal.stderr
    assert cli.json("approve", "--source", "AGENTS.md#API > Tests")["decided"] == 1


@pytest.mark.parametrize(("keys", "approved"), [("Asy", 6), ("XsyAsy", 6), ("Asn", 0), ("Ay", 13)])
def test_the_terminal_decides_on_a_section(repository, memory, keys, approved):
    (repository / "AGENTS.md").write_text(NOTE)
    memory.sync()
    assert len(press(memory, keys)) == approved
