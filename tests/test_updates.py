"""The later truth wins, through every door, with the real model. The labels are model-labelled."""

import json

import pytest

import capsa
from capsa.eval import evaluate
from tests.support import ROOT, SHOP, run_capsa, texts

pytestmark = pytest.mark.both_stores

OLD, NEW = "The API listens on port 8080", "The API now listens on port 9090"
PANEL = "The admin panel listens on port 9090"
WORDINGS = [
    "Always run the tests before committing",
    "Run the test suite before every commit",
    "Tests must be run before you commit",
    "Never commit without running the tests",
    "Before committing, make sure the tests pass",
]


def add(memory, *facts, **options):
    return [memory.add(text, scope=SHOP, **options).record.id for text in facts]


def marks(response):
    return [(hit.text, hit.outdated_by) for hit in response.results]


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        (OLD, NEW, "Which port does the API listen on?"),
        ("The rate limit is 100 a minute", "The rate limit is 500 a minute", "rate limit"),
        ("Use npm to install", "We moved to pnpm", "How do I install dependencies?"),
        ("Squash merge pull requests", "Do not squash merge pull requests", "merging"),
        ("我住在北京。", "我住在杭州。", "我住在哪里？"),
        ("Я ем мясо.", "Я не ем мясо.", "Ем ли я мясо?"),
        ("وزني 88 كيلوغراما.", "وزني 80 كيلوغراما.", "كم وزني؟"),
    ],
)
def test_the_later_fact_leads_and_the_earlier_is_marked(real_memory, old, new, question):
    [old_id] = add(real_memory, old)
    written = real_memory.add(new, scope=SHOP)
    assert [(r.id, r.text, r.relation) for r in written.related] == [(old_id, old, "updates")]
    expected = [(new, None), (old, written.record.id)]
    short = capsa.SearchRequest(query=question, detail="brief")
    assert marks(real_memory.search(question, scope=SHOP)) == expected
    assert marks(real_memory.query(short, scope=SHOP)) == expected
    assert texts(real_memory.search(question, scope=SHOP, limit=1)) == [new]
    brief = real_memory.brief(scope=SHOP)
    assert marks(brief) == expected
    assert f"(probably outdated by {written.record.id[:8]})" in brief.text
    assert real_memory.find(old_id).lifecycle_state == "VALIDATED_CURRENT"


@pytest.mark.parametrize("mode", ["keyword", "semantic"])
def test_other_modes_order_them_too(real_memory, mode):
    _, new_id = add(real_memory, OLD, NEW)
    found = real_memory.search("API port", scope=SHOP, mode=mode)
    assert marks(found) == [(NEW, None), (OLD, new_id)]


def test_later_goes_by_source_time_before_the_order_of_writing(real_memory):
    [new_id] = add(real_memory, "The rate limit is 500 a minute", source_time="2025-01-01")
    written = real_memory.add(
        "The rate limit is 100 a minute", scope=SHOP, source_time="2024-01-01"
    )
    assert written.related == []
    for found in real_memory.search("rate limit", scope=SHOP), real_memory.brief(scope=SHOP):
        assert [(hit.id, hit.outdated_by) for hit in found.results] == [
            (new_id, None),
            (written.record.id, new_id),
        ]


def test_each_of_a_chain_is_outdated_and_the_last_leads(real_memory):
    ids = add(real_memory, *(f"The rate limit is {n} a minute" for n in (100, 500, 700, 50, 900)))
    first, *rest = real_memory.search("rate limit", scope=SHOP).results
    assert (first.id, first.outdated_by) == (ids[-1], None)
    assert [hit.outdated_by for hit in rest] == [ids[-1]] * 4


def test_a_return_to_an_earlier_value_leads(real_memory):
    add(real_memory, "The pool has 4 threads", "The pool has 8 threads")
    [last] = add(real_memory, "The pool has four threads")
    first, second = real_memory.search("pool threads", scope=SHOP).results
    assert (first.id, first.repeats, second.outdated_by) == (last, 1, last)


@pytest.mark.parametrize(
    "question", ["Which port did the API listen on before?", "API port in June 2024"]
)
def test_a_question_about_the_past_finds_the_past(real_memory, question):
    add(real_memory, OLD, source_time="2024-01-01")
    [new_id] = add(real_memory, NEW, source_time="2025-01-01")
    assert marks(real_memory.search(question, scope=SHOP)) == [(OLD, new_id), (NEW, None)]


def test_look_alikes_each_come_first_for_their_own_question(real_memory):
    add(real_memory, OLD, PANEL)
    assert marks(real_memory.search("API port", scope=SHOP)) == [(OLD, None), (PANEL, None)]
    assert marks(real_memory.search("admin port", scope=SHOP)) == [(PANEL, None), (OLD, None)]
    assert marks(real_memory.brief(scope=SHOP)) == [(PANEL, None), (OLD, None)]


def test_a_question_that_gives_a_number_finds_that_fact_first(real_memory):
    add(real_memory, *(f"The drill took {n} minutes" for n in (40, 25)))
    add(real_memory, *(f"Ticket {n} is closed" for n in (101, 102)))
    assert (
        texts(real_memory.search("40 minute drill", scope=SHOP))[0] == "The drill took 40 minutes"
    )
    tickets = real_memory.search("closed tickets", scope=SHOP, limit=2)
    assert [hit.outdated_by for hit in tickets.results] == [None, None]


def test_facts_on_different_subjects_or_in_different_scopes_are_not_compared(real_memory):
    add(real_memory, "The limit is 100 a minute", subject="search")
    add(real_memory, "The limit is 500 a minute", subject="upload")
    assert real_memory.add("The limit is 900 a minute", scope=capsa.Scope.user()).related == []
    found = real_memory.search("limit", scope=SHOP, with_user=True)
    assert [hit.outdated_by for hit in found.results] == [None] * 3


def test_a_candidate_outdates_nothing_and_is_never_named(real_memory):
    add(real_memory, OLD)
    assert real_memory.add(NEW, scope=SHOP, candidate=True).related[0].text == OLD
    assert marks(real_memory.search("API port", scope=SHOP)) == [(OLD, None)]
    third = real_memory.add("The API now listens on port 7070", scope=SHOP, candidate=True)
    assert [other.text for other in third.related] == [OLD]


def test_rewordings_take_one_place_and_none_is_lost(real_memory):
    others = [f"The {name} is reviewed by its owner" for name in ("schema", "budget", "roadmap")]
    add(real_memory, WORDINGS[0])
    assert real_memory.add(WORDINGS[1], scope=SHOP).related[0].relation == "repeats"
    add(real_memory, *WORDINGS[2:], "Run the linter before committing", *others)
    hits = real_memory.search("tests before committing", scope=SHOP, limit=5).results
    assert [hit.repeats for hit in hits] == [4, None, None, None, None]
    assert set(WORDINGS) <= set(texts(real_memory.search("tests", scope=SHOP, history=True)))
    assert set(WORDINGS) <= set(texts(real_memory.list_facts(scope=SHOP)))
    for wording in WORDINGS:
        assert texts(real_memory.search(wording, scope=SHOP, mode="exact")) == [wording]


def test_the_places_that_rewordings_give_up_are_filled(real_memory):
    subjects = [p["text"] for p in map(json.loads, lines("terse")[:12])]
    real_memory.add_many([*WORDINGS, *subjects], scope=SHOP)
    hits = real_memory.search("tests before committing", scope=SHOP, limit=12).results
    assert (len(hits), hits[0].repeats) == (12, 4)


def lines(name):
    return (ROOT / "benchmarks" / name / "corpus.jsonl").read_text("utf-8").splitlines()


def test_without_the_model_the_words_decide(memory, encoder):
    encoder.is_broken = True
    add(memory, OLD)
    written = memory.add(NEW, scope=SHOP)
    assert [other.text for other in written.related] == [OLD]
    expected = [(NEW, None), (OLD, written.record.id)]
    assert marks(memory.search("API port", scope=SHOP, mode="keyword")) == expected
    assert marks(memory.brief(scope=SHOP)) == expected


def test_a_short_brief_never_shows_the_earlier_fact_unmarked(real_memory):
    add(real_memory, "Squash merge pull requests", memory_type="WORKFLOW_RULE")
    [new_id] = add(real_memory, "Do not squash merge pull requests")
    seen = set()
    for budget in range(100, 200, 4):
        brief = real_memory.brief(scope=SHOP, max_tokens=budget)
        assert brief.budget.serialized_tokens <= budget
        assert all(new_id in (entry.id, entry.outdated_by) for entry in brief.results)
        seen.add(len(brief.results))
    assert {1, 2} <= seen


@pytest.mark.sqlite_only
def test_the_brief_marks_without_numpy_or_the_model(real_memory):
    _, new_id = add(real_memory, OLD, NEW)
    done = run_capsa("brief", "--project", SHOP.project_id, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"outdated by {new_id[:8]}" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "simsimd" in loaded
    assert not loaded & {"numpy", "onnxruntime"}


def test_items_of_one_notes_file_never_update_each_other(repository, real_memory):
    notes = repository / "AGENTS.md"
    notes.write_text("- Workers use 2 threads\n- Workers use 8 threads\n")
    assert real_memory.import_files(notes, approve=True).related == []
    for found in real_memory.search("worker threads"), real_memory.brief():
        assert [hit.outdated_by for hit in found.results] == [None, None]
    assert len(real_memory.add("Workers now use 16 threads").related) == 2


def test_notes_that_one_sync_reads_never_update_each_other(repository, real_memory):
    (repository / "CLAUDE.md").write_text("- Workers use 2 threads\n- Ask about mongo\n")
    (repository / "GEMINI.md").write_text("- Workers use 8 threads\n- Ask about api mongo\n")
    related = real_memory.sync(approve=True).related
    assert "updates" not in {other.relation for fact in related for other in fact.related}
    assert not any(hit.outdated_by for hit in real_memory.search("worker threads"))


def test_notes_are_compared_only_under_one_context_and_for_the_same_paths(repository, real_memory):
    notes = {
        "AGENTS.md": "# Billing\n- Workers use 2 threads\n# Never\n- Squash merge pull requests\n",
        "CLAUDE.md": "# Search\n- Workers use 4 threads\n",
        "web/AGENTS.md": "# Billing\n- Workers use 6 threads\n",
    }
    (repository / "web").mkdir()
    for name, text in notes.items():
        (repository / name).write_text(text)
    assert real_memory.sync(approve=True).related == []
    assert not any(hit.outdated_by for hit in real_memory.search("worker threads").results)
    # The ban in the context belongs to what the item says.
    [ban] = real_memory.add("Do not squash merge pull requests").related
    assert ban.relation == "repeats"
    (repository / "GEMINI.md").write_text("# Billing\n- Workers use 8 threads\n")
    [new] = real_memory.sync(approve=True).related
    assert [other.text[-9:] for other in new.related] == ["2 threads"]


def test_an_import_reports_what_its_rows_update(real_memory, tmp_path):
    [old_id] = add(real_memory, OLD, source_time="2020-01-01")
    rows = [{"text": text} for text in (NEW, "Invoices are sent monthly")]
    path = tmp_path / "facts.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    [fact] = real_memory.import_files(path, scope=SHOP).related
    assert (fact.text, fact.is_candidate, [r.id for r in fact.related]) == (NEW, True, [old_id])


@pytest.mark.parametrize("options", [(), ("--candidate",)])
@pytest.mark.parametrize("second", [NEW, "The API is listening on port 8080"])
def test_the_printed_command_settles_it(cli, options, second):
    cli("add", OLD)
    printed = cli("add", second, *options).stdout
    assert OLD in printed
    command = printed.rpartition("If so, run: capsa ")[2].split()
    assert cli(*command).exit_code == 0
    left = [fact["fact"] for fact in cli.json("list")["results"]]
    assert left == [NEW if second == NEW else OLD]


def test_the_command_line_shows_marks_and_counts(cli):
    for text in (OLD, NEW, *WORDINGS[:3]):
        cli("add", text)
    printed = " ".join(cli("search", "API port").stdout.split())
    assert f"{OLD} (probably outdated by " in printed
    assert "(and 2 other wordings)" in printed


@pytest.mark.sqlite_only
def test_the_held_out_pairs_meet_their_targets():
    updates = evaluate(ROOT / "benchmarks" / "updates", modes=["hybrid"], trust=False).updates
    assert updates.updated["all"].later_leads >= 0.80
    assert updates.updated["all"].marked >= 0.75
    assert updates.compatible.marked_or_outranked <= 0.10
    assert updates.compatible.hidden == 0


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        ("Wir deployen freitags", "Wir deployen nicht freitags", "Wann deployen wir?"),
        ("Nous déployons le vendredi", "Nous ne déployons pas le vendredi", "Quand déployer ?"),
        ("金曜日にデプロイする", "金曜日にデプロイしない", "いつデプロイする？"),
        ("Admins can delete projects", "Only admins can delete projects", "who may delete?"),
        ("You may rebase shared branches", "You must rebase shared branches", "rebasing"),
        ("Reviews are required for docs", "Reviews are rarely required for docs", "docs reviews"),
        ("I like spicy food", "I used to like spicy food", "what food do I like?"),
        ("The offset is 5", "The offset is -5", "what is the offset?"),
    ],
)
def test_one_changed_word_is_an_update_and_never_a_repeat(real_memory, old, new, question):
    _, new_id = add(real_memory, old, new)
    assert marks(real_memory.search(question, scope=SHOP)) == [(new, None), (old, new_id)]
