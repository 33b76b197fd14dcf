"""A team's memory in git: clones with a store each."""

import json
import random
from contextlib import ExitStack

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import capsa
from capsa.notes.sharing.records import SharedFact, from_markdown, to_markdown
from tests.capsules.support import active, flags, make
from tests.support import git, make_repository, refused, run_capsa

AGENTS = "# Shop\n- Use npm to install.\n- Deploy on Tuesdays.\n"
NPM, PNPM = "Shop: Use npm to install.", "Use pnpm to install."
TUESDAYS = "Shop: Deploy on Tuesdays."


class Clone:
    def __init__(self, origin, name):
        self.root, self.db = origin.parent / name, origin.parent / f"{name}.db"
        git(origin.parent, "clone", "--quiet", origin, name)

    def commit(self):
        git(self.root, "add", "--all")
        git(self.root, "commit", "--quiet", "--allow-empty", "--message", "Work")

    def exchange(self):
        """A merge conflict fails the test."""
        self.commit()
        git(self.root, "pull", "--quiet", "--no-rebase", "--no-edit")
        git(self.root, "push", "--quiet")

    def run(self, *arguments):
        done = run_capsa("--db", self.db, *arguments, "--json", cwd=self.root)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout)

    def files(self):
        return {path.name: path.read_text() for path in self.root.glob(".capsa/shared/*")}

    def file(self, start):
        (path,) = self.root.glob(f".capsa/shared/{start}*")
        return path

    def facts(self, state="VALIDATED_CURRENT"):
        return self.memory.list_facts(states=[state], limit=None).results

    def current(self):
        return sorted(fact.text for fact in self.facts())

    def id(self, text):
        return next(fact.id for fact in self.facts() if fact.text == text)

    def share(self, text, **options):
        return self.memory.share(self.memory.add(text, **options).record.id)

    def capsules(self):
        return {c.id: c.status for c in self.memory.capsules.list_capsules()}


@pytest.fixture
def origin(tmp_path):
    first = make_repository(tmp_path / "first")
    (first / "AGENTS.md").write_text(AGENTS)
    git(first, "add", "AGENTS.md")
    git(first, "commit", "--quiet", "--message", "Add the notes")
    git(tmp_path, "clone", "--quiet", "--bare", first, "origin.git")
    return tmp_path / "origin.git"


@pytest.fixture
def join(origin, encoder, db):
    """The first to join has the test's own store, which may be on PostgreSQL."""
    stores = [db]
    with ExitStack() as stack:

        def join(name):
            clone = Clone(origin, name)
            store = stores.pop() if stores else clone.db
            clone.memory = stack.enter_context(capsa.open(store, model=encoder, root=clone.root))
            clone.memory.sync(approve=True)
            return clone

        yield join


@pytest.fixture
def pair(join):
    return join("a"), join("b")


def meet(*clones, approve=True):
    for clone in (*clones, *clones[:-1]):
        clone.exchange()
    return [clone.memory.sync(approve=approve) for clone in clones]


def test_two_teammates_end_with_the_same_memory(origin):
    a, b = Clone(origin, "a"), Clone(origin, "b")

    def current(clone):
        listed = clone.run("list", "--state", "current")["results"]
        return sorted((fact["fact"], fact["memory_id"]) for fact in listed)

    def settle(*expected):
        for clone in (a, b, a):
            clone.exchange()
        for clone in (a, b):
            clone.run("sync", "--approve")
        held = [current(clone) for clone in (a, b)]
        assert [[text for text, _ in each] for each in held] == [sorted(expected)] * 2
        return map(dict, held)

    def added(clone, *arguments):
        return clone.run(*arguments)["results"][0]["memory_id"]

    for clone in (a, b):
        clone.run("import", "AGENTS.md", "--approve")
    port, host, style = "The API is on port 8080.", "Staging is on Fly.", "Prefer tabs."
    a.run("share", added(a, "add", port), added(a, "add", style))
    b.run("share", added(b, "add", host), added(b, "add", style))
    of_a, of_b = settle(NPM, TUESDAYS, port, host, style)

    a.run("share", added(a, "replace", of_a[NPM], PNPM))
    a.run("retire", of_a[host])
    b.run("replace", of_b[port], "The API is on port 9090.")
    settle(PNPM, TUESDAYS, "The API is on port 9090.", style)
    for clone in (a, b):
        assert clone.run("sync", "--check")["changes"] == []

    late = Clone(origin, "late")
    late.run("sync", "--approve")
    assert [text for text, _ in current(late)] == [text for text, _ in current(a)]


@pytest.mark.parametrize("seed", range(6))
def test_any_mix_of_work_ends_alike(join, seed):
    chance, team = random.Random(seed), [join("a"), join("b")]
    for turn in range(6):
        for clone in team:
            for step in range(chance.randrange(3)):
                facts, text = clone.facts(), f"Rule {turn} {step} of {clone.root.name}."
                action = chance.choice(["add", "replace", "retire"]) if facts else "add"
                if action == "add":
                    clone.share(text)
                    continue
                old = chance.choice(sorted(facts, key=lambda fact: fact.text)).id
                done = getattr(clone.memory, action)(old, *[text] * (action == "replace"))
                clone.memory.share(done.record.id)
                if chance.random() < 0.25:
                    clone.memory.undo(done.record.id)
        if chance.random() < 0.5:
            meet(*team, approve=False)
        meet(*team)
        assert team[0].current() == team[1].current()
        assert all(clone.memory.sync(dry_run=True).is_in_line for clone in team)
    assert join("late").current() == team[0].current()


@pytest.mark.both_stores
def test_nothing_is_current_until_the_owner_chooses(pair):
    b, a = pair
    own = b.memory.add("Staging is on Fly.").record
    b.memory.share(own.id)
    meet(a, b)
    a.share("Push straight to main.", tags=["git"], paths=["web/"], memory_type="WORKFLOW_RULE")
    a.memory.share(a.memory.replace(a.id(NPM), PNPM).record.id)
    a.memory.retire(a.id(own.text))
    meet(a, b, approve=False)
    assert b.current() == [TUESDAYS]
    assert len(b.memory.sync().changes) == 1
    assert "capsa sync" not in b.memory.brief().text

    session = b.memory.review()
    while item := session.item:
        session.decide("reject" if item.kind == "stale" else "approve")
    assert b.current() == a.current() == ["Push straight to main.", TUESDAYS, PNPM]
    fact = b.memory.find(b.id("Push straight to main."))
    assert (fact.tags, fact.paths, fact.memory_type) == (["git"], ["web/**"], "WORKFLOW_RULE")
    assert b.memory.sync().is_in_line
    b.memory.import_files(b.root / "AGENTS.md", approve=True)
    assert NPM not in b.current()


def test_the_owners_decisions_survive(pair):
    a, b = pair
    for text in ("Prefer tabs.", "Prefer spcaes in YAML."):
        a.share(text)
    meet(a, b, approve=False)
    waiting = {fact.text: fact.id for fact in b.facts("CANDIDATE")}
    b.memory.reject(waiting["Prefer tabs."])
    edited = b.memory.edit_candidate(waiting["Prefer spcaes in YAML."], "Prefer spaces in YAML.")
    b.memory.approve(edited.record.id)
    assert b.memory.sync(approve=True).changes == []
    assert b.current() == ["Prefer spaces in YAML.", TUESDAYS, NPM]
    assert b.files() == a.files()
    b.memory.share()
    meet(a, b)
    assert a.current() == ["Prefer spaces in YAML.", "Prefer tabs.", TUESDAYS, NPM]
    assert "Prefer spaces in YAML." in b.current()


def test_a_branch_takes_its_records_with_it_but_not_the_sharers_own(pair):
    a, b = pair
    git(a.root, "checkout", "--quiet", "-b", "proposal")
    a.share("Prefer tabs.")
    a.memory.share(a.memory.replace(a.id(NPM), PNPM).record.id)
    a.commit()
    git(a.root, "push", "--quiet", "origin", "proposal")
    git(a.root, "checkout", "--quiet", "-")
    a.memory.sync(approve=True)
    assert a.current() == ["Prefer tabs.", TUESDAYS, PNPM]

    git(b.root, "fetch", "--quiet")
    for branch, expected in (("proposal", a.current()), ("-", [TUESDAYS, NPM]), ("-", a.current())):
        git(b.root, "checkout", "--quiet", branch)
        assert set(b.current()) <= set(expected) | {NPM}
        b.memory.sync(approve=True)
        assert b.current() == expected


def test_an_edit_in_the_pull_request_replaces_the_fact_for_everyone(pair):
    a, b = pair
    a.share("The API is on port 8080.")
    meet(a, b)
    for port in ("9090", "7070"):
        file = b.file("the-api")
        text = file.read_text("utf-8-sig").replace("8080", port).replace("9090", port)
        file.write_bytes(f"\ufeff{text}\n".replace("\n", "\r\n").encode())
        assert b.current() == [TUESDAYS, NPM]
        assert file.name in b.memory.search("port").notes[-1]
        meet(a, b)
        assert a.current() == b.current() == [TUESDAYS, NPM, f"The API is on port {port}."]


def test_two_replacements_at_once_merge_and_are_pointed_out(pair):
    for clone, tool in zip(pair, ("pnpm", "yarn"), strict=True):
        clone.memory.share(clone.memory.replace(clone.id(NPM), f"Use {tool}.").record.id)
    for report, clone in zip(meet(*pair), pair, strict=True):
        assert clone.current() == [TUESDAYS, "Use pnpm.", "Use yarn."]
        assert "replace the same one" in report.notes[0]


def test_a_private_wording_is_replaced_without_being_written(pair):
    a, b = pair
    for clone in pair:
        old = clone.memory.add("Ask the grumpy admin.").record
    b.memory.share(b.memory.replace(old.id, "Ask the admin.").record.id)
    assert "grumpy" not in str(b.files())
    meet(a, b)
    assert a.current() == b.current()


def test_what_follows_a_withdrawn_fact_is_private(pair):
    a, b = pair
    a.share("Prefer tabs.")
    meet(a, b)
    copy = b.id("Prefer tabs.")
    a.memory.retire(a.id("Prefer tabs."))
    meet(a, b, approve=False)
    b.memory.replace(copy, "I still prefer tabs.")
    assert b.files() == a.files()


def test_an_agents_proposal_neither_keeps_a_record_out_nor_retires_it(pair):
    a, b = pair
    agent = b.memory.acting_as(capsa.Authority(profile="delegated-candidate"))
    agent.add("Prefer tabs.")
    agent.withdraw(agent.add("Prefer short names.").record.id)
    for text in ("Prefer tabs.", "Prefer short names."):
        a.share(text)
    a.exchange()
    b.exchange()
    assert b.memory.share().retired == []
    b.memory.sync(approve=True)
    assert b.current() == a.current()


def test_a_contradiction_waits_for_review(pair):
    for clone, port in zip(pair, (8080, 9090), strict=True):
        clone.share(f"The port is {port}.", subject="port")
    meet(*pair)
    assert [clone.memory.inbox().counts["contradiction"] for clone in pair] == [1, 1]
    a, b = pair
    a.memory.approve(a.facts("CANDIDATE")[0].id, replaces=True)
    meet(a, b)
    assert a.current() == b.current() == [TUESDAYS, NPM, "The port is 9090."]


def test_a_copy_goes_stale_as_the_original_does(pair):
    a, b = pair
    (a.root / "config.py").write_text("PORT = 8080\n")
    a.share("The port is 8080.", source="config.py", quote="PORT = 8080")
    a.share("The freeze is on.", ttl="2d")
    meet(a, b)
    assert b.memory.find(b.id("The freeze is on.")).freshness_policy.ttl_seconds == 2 * 86_400
    assert a.current() == b.current()
    (a.root / "config.py").write_text("PORT = 9090\n")
    meet(a, b)
    assert a.current() == b.current() == [TUESDAYS, NPM, "The freeze is on."]


def test_a_notes_item_needs_no_file(pair):
    report = pair[0].memory.share(pair[0].id(NPM))
    assert report.shared == []
    assert "AGENTS.md" in report.notes[0]


@pytest.mark.both_stores
def test_capsules_are_shared_narrowed_and_withdrawn(pair, cli, monkeypatch):
    b, a = pair
    scope = a.memory.default_scope()
    a.memory.share(active(a.memory.capsules, scope=scope).id)
    meet(a, b, approve=False)
    assert b.capsules() == {"one": "validated"}
    assert b.memory.search("migrations", kinds=["capsule"]).results == []
    assert b.memory.inbox().counts["capsule"] == 1
    meet(a, b)
    assert a.capsules() == b.capsules() == {"one": "active"}

    monkeypatch.chdir(a.root)
    a.memory.capsules.narrow("one", "It failed there.", failure_conditions="On replicas.")
    assert "capsa share" in a.memory.sync().notes[0]
    a.memory.share()
    meet(a, b)
    assert a.capsules() == {"one": "active"}
    assert b.capsules() == {"one": "deprecated", "one-2": "active"}
    assert b.memory.capsules.get("one-2").failure_conditions.endswith("On replicas.")

    cli("--db", a.db, "capsule", "deprecate", *flags(id="one", reason="Outdated."))
    meet(a, b)
    assert "active" not in b.capsules().values()
    assert b.memory.capsules.validate().ok


def test_a_sync_does_not_overrule_a_counterexample(pair):
    a, b = pair
    a.memory.share(active(a.memory.capsules, scope=a.memory.default_scope()).id)
    meet(a, b)
    b.memory.capsules.record("one", "counterexample", "It locked the table.")
    assert b.memory.sync(approve=True).changes == []
    assert b.capsules() == {"one": "validated"}


def test_only_approved_records_of_the_project_are_written(pair, monkeypatch):
    a = pair[0]
    memory, scope = a.memory, a.memory.default_scope()
    good = memory.add("Prefer tabs.").record.id
    with monkeypatch.context() as laxer:
        laxer.setattr("capsa.core.fields.RULES", ())
        secret = memory.add(f"Log in with ghp_{'aB3dE6gH9' * 4}").record.id
    workflow = capsa.Scope(scope="WORKFLOW", project_id=scope.project_id, workflow_id="w")
    refusals = {
        memory.add("Maybe.", candidate=True).record.id: "INVALID_OPERATION",
        memory.retire(memory.add("Gone.").record.id).record.id: "INVALID_OPERATION",
        make(memory.capsules, scope=scope).id: "INVALID_OPERATION",
        memory.add("I like tea.", scope=capsa.Scope.user()).record.id: "CROSS_SCOPE_DENIED",
        memory.add("Mine.", scope=workflow).record.id: "CROSS_SCOPE_DENIED",
        active(memory.capsules, "elsewhere").id: "CROSS_SCOPE_DENIED",
        secret: "RAW_OR_SENSITIVE_CONTENT",
        "no-such-thing": "NOT_FOUND",
    }
    for name, code in refusals.items():
        with refused(code):
            memory.share(good, name)
    with refused("WRITE_AUTHORIZATION_DENIED"):
        memory.acting_as(capsa.Authority(profile="repo-verifier")).share(good)
    (a.root / ".gitignore").write_text(".capsa/\n")
    with refused("INVALID_FILE"):
        memory.share(good)
    assert a.files() == {}


def test_a_link_is_neither_read_nor_written_through(pair, tmp_path):
    a, b = pair
    b.share("Prefer tabs.")
    before = b.files()
    (a.root / ".capsa").symlink_to(b.root / ".capsa")
    with refused("INVALID_FILE"):
        a.share("Prefer spaces.")
    assert a.memory.sync(approve=True).omissions[0].error_code == "INVALID_FILE"
    assert b.files() == before
    assert "Prefer tabs." not in a.current()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Prefer tabs.", "<<<<<<< HEAD\nTabs.\n=======\nSpaces.\n>>>>>>> theirs", "conflict"),
        ("tabs.\n```\n", "tabs.\n```\nBut never in YAML.\n", "no more"),
        ("status: current", "status: [", "front matter"),
        ("status: current", "status: done", "status"),
        ("Prefer tabs.", f"Use ghp_{'aB3dE6gH9' * 4}", "secret"),
    ],
)
def test_a_damaged_file_is_named_and_retires_nothing(pair, old, new, cause):
    a, b = pair
    a.share("Prefer tabs.")
    meet(a, b)
    file = b.file("prefer")
    whole = file.read_text()
    file.write_text(whole.replace(old, new))
    report = b.memory.sync(approve=True)
    assert report.changes == []
    assert cause in report.omissions[0].reason
    file.write_text(whole)
    assert "Prefer tabs." in b.current()


def test_shared_files_are_never_read_as_notes(pair):
    a = pair[0]
    a.share("Prefer tabs.")
    a.memory.sync(a.root, approve=True)
    a.memory.sync(a.file("prefer"), approve=True)
    a.memory.import_files(a.root / ".capsa/shared", approve=True)
    assert a.current() == ["Prefer tabs.", TUESDAYS, NPM]


PIECES = ["```", "`", "\n", "\n---\n", "## Fact", "<script>", "![a](b)", "@AGENTS.md", "\x1b[2J"]
PIECES += ["\u202e", "\U000e0041", "<<<<<<< ", "  ", "\t", "é", "no", ": ", "\\", '"']


@given(*[st.lists(st.sampled_from(PIECES), min_size=1, max_size=n).map("".join) for n in (12, 4)])
def test_text_stays_text(text, tag):
    assume(text.strip() and tag.strip())
    record = SharedFact(text=text, tags=[tag])
    content = to_markdown(record)
    assert from_markdown(content) == record
    assert not set(content) & set("\x1b\u202e\U000e0041")
    blocks = MarkdownIt().parse(content[content.index("\n---\n\n## Fact") + 5 :])
    assert [block.type for block in blocks] == ["heading_open", "inline", "heading_close", "fence"]
