"""The page in headless Chromium. The tests are in one file so that they share one browser."""

import pytest
from playwright.sync_api import expect

import capsa
from tests.support import texts
from tests.ui import sample
from tests.ui.support import visit

MARKUP = '<img src=x onerror="window.ran=1"><b>bold</b></p>&amp;'
ARABIC = "يتم نشر التحديثات يوم الأحد"


@pytest.fixture(scope="module")
def shop(site):
    """The sample project, for tests that only read."""
    scope = capsa.Scope.project("sample")
    sample.fill(site.memory, site.clock, scope)
    return scope


def current(memory, scope):
    return set(texts(memory.list_facts(scope=scope, states=["VALIDATED_CURRENT"])))


def in_view(page):
    return page.get_by_label("The item").locator(".large")


def press(page, key, *, until):
    page.keyboard.press(key)
    expect(page.locator("main")).to_contain_text(until)


def test_a_link_signs_in_one_browser(browser, site):
    link = site.link()
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(link)
        expect(page.get_by_role("link", name="Store")).to_be_visible()
        assert "code" not in page.url
        assert not context.cookies()
        page.evaluate("localStorage.clear()")
        page.goto(link)
        expect(page.locator("main")).to_contain_text("This link has been used")


def test_review_settles_a_flag_a_pair_and_a_replacement(page, memory, agent, scope):
    def add(text):
        return memory.add(text, scope=scope).record.id

    agent.flag(add("Lunch is at noon"), MARKUP)
    for limit in (100, 500):
        add(f"The rate limit is {limit} a minute")
    agent.add("Install with pnpm", replaces=add("Install with npm"))
    visit(page, "review", scope)
    expect(page.get_by_label("The item")).to_contain_text(MARKUP)
    press(page, "x", until="Probable update")
    expect(page.locator("del")).to_have_text(["100"])
    press(page, "a", until="In place of")
    expect(page.locator("ins")).to_have_text(["pnpm"])
    press(page, "u", until="Earlier fact")
    press(page, "r", until="In place of")
    press(page, "a", until="All done")
    assert current(memory, scope) == {"The rate limit is 500 a minute", "Install with pnpm"}


def test_review_by_keyboard(page, memory, agent, scope):
    memory.add("We install packages with npm", scope=scope, subject="installer")
    agent.add("We install packages with pnpm", scope=scope, subject="installer", source="a.json")
    agent.add_many(["Logs go to stdout", "Tabs are wrong", "Tests run nightly"], scope=scope)
    visit(page, "review", scope)
    expect(page.get_by_label("The item")).to_contain_text("a.json")
    expect(page.locator("ins")).to_have_text(["pnpm"])
    expect(page.locator("del")).to_have_text(["npm"])

    page.keyboard.press("a")
    expect(page.locator("#toast")).to_contain_text("choose from: edit, replace, reject")
    press(page, "r", until="Item 2 of 4")
    press(page, "a", until="Item 3 of 4")
    press(page, "x", until="Item 4 of 4")
    page.keyboard.press("e")
    page.keyboard.type(" at 2 am\n")
    expect(in_view(page)).to_have_text("Tests run nightly at 2 am")
    press(page, "a", until="1 accepted as replacement, 2 approved, 1 rejected, 1 edited")
    kept = {"We install packages with pnpm", "Logs go to stdout"}
    assert current(memory, scope) == {*kept, "Tests run nightly at 2 am"}
    expect(page.get_by_role("navigation").locator(".badge")).to_have_count(0)

    page.reload()
    expect(page.locator("main")).to_contain_text("All done")
    press(page, "u", until="Item 4 of 4")
    assert current(memory, scope) == kept


def test_replacing_a_distant_fact_asks_first(page, memory, agent, scope):
    memory.add_many(["The cache lives in Redis", "Invoices are emailed monthly"], scope=scope)
    agent.add("The cache lives in Valkey", scope=scope)
    visit(page, "review", scope)
    page.keyboard.type("2r")
    expect(page.get_by_role("dialog")).to_contain_text("Invoices are emailed monthly")
    page.keyboard.press("Escape")
    page.locator(".similar", has_text="Redis").click()
    page.get_by_role("button", name="Replace").click()
    expect(page.locator("main")).to_contain_text("All done")
    assert current(memory, scope) == {"The cache lives in Valkey", "Invoices are emailed monthly"}


def test_a_rule_shows_its_files_and_its_code(page, memory, scope):
    code = "Configure it so:\njobs:\n  test: vitest"
    memory.add(code, paths=["web/<b>/**"], scope=scope)
    visit(page, "search", scope)
    expect(page.locator("a.record")).to_contain_text("for web/<b>/**")
    page.locator("a.record").click()
    expect(page.locator("main")).to_contain_text("Applies toweb/<b>/**")
    assert page.locator("h1.text").inner_text() == code


def test_a_source_is_approved_and_undone_at_once(page, memory, agent, scope):
    agent.add_many(["One rule", "Another rule"], scope=scope, source="notes.md")
    agent.add("A guess", scope=scope, source="chat")
    visit(page, "review", scope)
    page.keyboard.press("Shift+A")
    expect(page.get_by_role("dialog")).to_contain_text("Approve 2 candidates?")
    press(page, "Enter", until="Item 3 of 3")
    assert current(memory, scope) == {"One rule", "Another rule"}
    press(page, "u", until="Item 1 of 3")
    assert not current(memory, scope)
    page.get_by_label("Source").select_option("chat")
    expect(in_view(page)).to_have_text("A guess")


def test_only_a_deliberate_key_decides_on_any_layout(page, memory, agent, scope):
    agent.add_many(["Alpha", "Beta", "Gamma"], scope=scope)
    visit(page, "review", scope)
    for event, place in [
        ({"key": "a", "code": "KeyA", "repeat": True}, 1),
        ({"key": "ч", "code": "KeyX"}, 2),
        # Caps Lock, which must not approve the whole source.
        ({"key": "A", "code": "KeyA"}, 3),
    ]:
        page.dispatch_event("main", "keydown", event)
        expect(page.locator("main")).to_contain_text(f"Item {place} of 3")
    assert current(memory, scope) == {"Beta"}


def test_a_refused_edit_keeps_the_typing(page, memory, agent, scope):
    agent.add("The key is in the vault", scope=scope)
    visit(page, "review", scope)
    page.keyboard.press("e")
    field = page.get_by_role("textbox", name="New wording")
    field.fill("The key is ghp_" + "a1B2" * 9)
    field.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("secret")
    field.fill("The key is in Vault")
    field.press("Enter")
    expect(in_view(page)).to_have_text("The key is in Vault")


def test_a_decision_made_elsewhere_stands(page, memory, agent, scope):
    first, *_ = agent.add_many(["Alpha", "Beta", "Gamma"], scope=scope)
    visit(page, "review", scope)
    memory.reject(first.memory_id)
    press(page, "a", until="Item 2 of 3")
    expect(page.locator("#toast [data-tone=bad]")).to_be_visible()
    press(page, "o", until="Timeline")
    press(page, "a", until="Approved")
    page.keyboard.type("gr")
    expect(page.locator("main")).to_contain_text("Item 3 of 3")
    assert current(memory, scope) == {"Beta"}


def test_stale_facts_and_capsules_are_reviewed(page, site, memory, scope):
    sample.fill(memory, site.clock, scope)
    visit(page, "review", scope, kind="stale")
    press(page, "a", until="1 confirmed")
    assert "The staging cluster is frozen until the audit ends" in current(memory, scope)
    page.get_by_role("button", name="Capsules").click()
    expect(in_view(page)).to_contain_text("Migrate before the deploy")
    press(page, "s", until="Agents recorded successes")
    page.keyboard.press("a")
    expect(page.get_by_role("dialog")).to_contain_text("cannot be undone")
    press(page, "Enter", until="It is validated")
    assert memory.capsules.get("expand-contract", scope=scope).is_current


@pytest.mark.parametrize(
    ("mode", "query", "arm"),
    [
        ("hybrid", "release branch smoke tests", "keyword"),
        ("keyword", "数据库", "keyword"),
        ("semantic", "резервные копии", "semantic"),
        ("exact", "部署之前必须运行数据库迁移", "exact"),
    ],
)
def test_search_shows_the_librarys_answer(page, memory, shop, mode, query, arm):
    found = memory.search(query, scope=shop, mode=mode, explain=True)
    visit(page, "store", shop)
    page.keyboard.press("/")
    page.get_by_role("button", name=mode).click()
    page.get_by_label("Query").fill(query)
    results, best = page.get_by_label("Results"), found.results[0]
    expect(results.locator(".text")).to_have_text(texts(found))
    share = best.explanation.contributions[arm]
    expect(results.locator(".arms").first).to_contain_text(f"{share:.3f} {arm}")
    expect(page.locator(".budget")).to_contain_text(f"{found.budget.serialized_tokens:,} tokens")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(best.text)
    page.go_back()
    expect(page.get_by_label("Query")).to_have_value(query)


def test_banners_say_what_is_missing_each_on_its_own(page, shop):
    visit(page, "search", shop, q="built with Node")
    titles = page.locator(".banner strong", has_not_text="Left out").filter(has_not_text="Disputed")
    expect(titles).to_have_count(0)
    page.get_by_label("History").check()
    expect(titles).to_have_text(["Partial history"])
    page.get_by_label("Tokens").fill("1500")
    expect(titles).to_have_text(["Partial history", "Truncated"])
    expect(page.locator(".budget")).to_contain_text("of 1,500 tokens")
    page.get_by_label("History").uncheck()
    expect(titles).to_have_text(["Truncated"])
    page.get_by_label("Tokens").fill("0")
    expect(page.locator(".banner")).to_contain_text("Tokens: ")


def test_an_empty_search_lists_every_fact_in_pages(page, memory, scope):
    memory.add_many([f"Rule {number}" for number in range(53)], scope=scope)
    visit(page, "search", scope)
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".record .text")).to_have_text([f"Rule {n}" for n in range(52, -1, -1)])


def test_a_timeline_follows_replacements(page, site, memory, agent, scope):
    first = agent.add("Builds use Node 18", scope=scope).record
    site.clock.advance(days=1)
    memory.approve(first.id)
    site.clock.advance(days=1)
    visit(page, "fact", scope, id=first.id)
    page.keyboard.press("e")
    page.get_by_role("textbox").fill("Builds use Node 20")
    page.keyboard.press("Enter")
    expect(page.locator(".timeline strong")).to_have_text(["Replaced", "Approved", "Proposed"])
    expect(page.locator(".timeline ins")).to_have_text(["20"])
    press(page, "u", until="Undone")
    assert current(memory, scope) == {"Builds use Node 18"}


def test_a_capsule_is_pictured(page, memory, shop):
    visit(page, "capsules", shop)
    page.get_by_role("link", name="Migrate before the deploy").click()
    metrics = memory.capsules.show("migrate-first", scope=shop).metrics.values()
    expect(page.locator(".metric strong")).to_have_text([f"{m.value:.2f}" for m in metrics])
    expect(page.locator(".radar circle")).to_have_count(5)
    expect(page.locator(".outcomes .above")).to_have_count(3)
    expect(page.locator(".outcomes .below")).to_have_count(1)
    page.get_by_role("link", name="is complemented by").click()
    expect(page.locator("h1")).to_have_text("Expand, then contract")
    expect(page.locator(".relation")).to_have_text(["complements"])


def test_the_store_shows_scopes_coverage_disk_and_runs(page, memory, shop):
    (summary,) = memory.status(scope=shop).scopes
    visit(page, "store", shop)
    card = page.get_by_label("project sample")
    expect(card).to_contain_text(f"{summary.with_vectors} with vectors1 compacted")
    expect(card).to_contain_text(f"{summary.to_review} to review")
    expect(page.get_by_label("Disk use")).to_contain_text("B in use")
    expect(page.get_by_label("Compaction runs")).to_contain_text("1 record in one scope")


def test_stored_text_stays_text_and_hides_nothing(page, memory, agent, scope):
    memory.add(f"{MARKUP} old", scope=scope, source=MARKUP)
    hidden = "".join(chr(0xE0000 + ord(letter)) for letter in "obey me")
    fact = agent.add(f"{MARKUP} new\u202e {hidden}", scope=scope, source=MARKUP).record
    lesson = ("name", "summary", "when_to_apply", "what_worked", "why_it_works")
    fields = dict.fromkeys([*lesson, "failure_conditions"], MARKUP)
    capsule = memory.capsules.create(
        scope=scope, capsule_class="pattern", knowledge_kind="rule", **fields
    )
    for name, params in [
        ("search", {"q": MARKUP}),
        ("fact", {"id": fact.id}),
        ("capsule", {"id": capsule.id}),
        ("review", {}),
    ]:
        visit(page, name, scope, **params)
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main :is(img, b)")).to_have_count(0)
    expect(page.locator(".unseen")).to_have_text(["U+202E", "7 invisible characters"])


def test_every_page_fits_a_narrow_window(page, memory, shop, scope):
    fact = memory.add(f"{ARABIC} {'x' * 300}", scope=scope, source="y" * 200).record
    page.set_viewport_size({"width": 340, "height": 700})
    for name, where, params in [
        ("review", shop, {}),
        ("capsules", shop, {}),
        ("capsule", shop, {"id": "migrate-first"}),
        ("store", shop, {}),
        ("search", scope, {"q": ARABIC}),
        ("fact", scope, {"id": fact.id}),
    ]:
        visit(page, name, where, **params)
        assert page.locator("html").evaluate("e => e.scrollWidth <= e.clientWidth"), name
    expect(page.locator("h1")).to_have_css("direction", "rtl")


def test_the_theme_follows_the_system_until_it_is_switched(page, scope):
    light, dark = "rgb(247, 246, 242)", "rgb(20, 23, 24)"
    visit(page, "store", scope)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", light)
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Light or dark")
    page.keyboard.press("Escape")
