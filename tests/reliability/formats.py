"""A small store of each format, with what it answered on the day that it was made.

`python -m tests.reliability.formats` makes the pair for this release's format. Run it after adding
a migration, and never for a format that is released: those files stand for users' stores.
"""

import json
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import apsw

import capsa
from capsa import Authority, Scope
from capsa.store import migrations
from tests.capsules.support import POLICY, active, make, succeed, validated
from tests.support import SHOP, Clock, WordEncoder

FOLDER = Path(__file__).parent / "stores"
QUERIES = ("deploys", "migrations", "ADR-0042", "数据库", "резервная копия", "خادم")
TEXTS = ("Deploys run from a tag", "Backups run nightly")
# Sent again, it must be recognised by its key.
KEYED = {"text": "Backups run nightly", "scope": SHOP, "idempotency_key": "backups"}


def files_of(version):
    return FOLDER / f"format-{version}.sqlite", FOLDER / f"format-{version}.json"


def opened(path, days_later=60):
    clock = Clock()
    clock.advance(days=days_later)
    return capsa.open(path, model=WordEncoder(), clock=clock)


def contents(memory):
    """Every record, and what each kind of search finds."""
    searches = {
        f"{mode} {query}": sorted(
            f"{hit.id} {hit.revision} {hit.lifecycle_state}"
            for hit in memory.search(
                query, scope=SHOP, mode=mode, history=True, limit=limit
            ).results
        )
        for mode, limit, queries in (("keyword", 100, QUERIES), ("semantic", 1, TEXTS))
        for query in queries
    }
    return {
        "records": [json.loads(line) for line in memory.export().content.splitlines()[1:]],
        "tokens": [token.model_dump(mode="json") for token in memory.tokens().tokens],
        "searches": searches,
    }


def _add_facts(memory):
    def add(text, **options):
        return memory.add(text, scope=SHOP, **options).record.id

    agent = memory.acting_as(Authority(profile="delegated-candidate"))
    memory.add(**KEYED)
    memory.replace(add("Deploys run from main", subject="deploys"), "Deploys run from a tag")
    agent.add("Deploys run by hand", scope=SHOP, subject="deploys")
    memory.approve(add("ADR-0042 renames load_user_config", candidate=True, tags=["config"]))
    memory.reject(add("Tests are optional", candidate=True), reason="they are not")
    memory.retire(add("The queue is Redis"), reason="it was dropped")
    memory.undo(memory.replace(add("We use npm"), "We use pnpm").record.id)
    memory.edit_candidate(add("Reviews take a day", candidate=True), "Reviews take two days")
    memory.reverify(add("The staging address changes weekly", ttl="7d"))
    agent.flag(add("部署之前必须运行数据库迁移"), "They run by themselves now")
    memory.keep_both(add("The cache holds 100 entries"), add("The cache holds 500 entries"))
    add("Мы храним резервные копии на сервере")
    add("إِعْدَادَات الخادم")
    add(" ".join(f"Step {number} of the release is checked twice." for number in range(45)))
    for scope in (
        Scope.user(),
        Scope.project("shop", worktree="fix"),
        Scope.workflow("shop", "release"),
        Scope.agent("editor"),
        Scope.cross_project(),
    ):
        memory.add(f"A fact of the scope {scope}", scope=scope)


def _add_capsules(memory):
    capsules = memory.capsules
    active(capsules, "proven", tags=["database"], scenarios=["release"])
    capsules.narrow("proven", "it failed once", failure_conditions="The table is locked")
    make(capsules, "policy", **POLICY)
    capsules.activate("policy", target_skills=["deploy"], policy_decision=True)
    validated(capsules, "challenged")
    agent = memory.acting_as(Authority(profile="delegated-candidate")).capsules
    agent.record("challenged", "counterexample", "it lost a column", context_key="c")
    make(capsules, "old")
    succeed(capsules, "old", "a")
    capsules.link("proven", "old", "supersedes")
    capsules.link("proven", "challenged", "conflict", resolution="Only when the schema changes")
    make(capsules, "archived")
    capsules.archive("archived", "it no longer applies")
    spore = capsules.spore("gotcha", "Old workers meet new tables", scope=SHOP)
    for result in ("no errors", "not yet judged"):
        card = capsules.case(
            inputs="a release", output="a log", result=result, outcome="success", spore_id=spore.id
        )
    capsules.consume_case(card.id, "policy")
    capsules.reject_spore(capsules.spore("hypothesis", "Mondays are safer", scope=SHOP).id, "no")


def _fill(path, tree):
    with opened(path, days_later=0) as memory:
        _add_facts(memory)
        _add_capsules(memory)
        memory.handoffs.checkpoint(scope=SHOP, goal="Split billing", decisions=["Use batches"])
        memory.create_token(projects="shop", name="reader")
    (tree / "NOTES.md").write_text("The port is 8080\n", encoding="utf-8")
    bound = Authority(profile="owner-current", project_id="shop")
    with capsa.open(path, authority=bound, root=tree, model=WordEncoder(), clock=Clock()) as memory:
        memory.add("The port is 8080", source="NOTES.md", quote="The port is 8080")
    with opened(path, days_later=40) as memory:
        memory.compact()
        memory.replace(memory.add("Logs stay a week", scope=SHOP).record.id, "Logs stay a month")
        memory.context.embedder.encoder(space=None).is_broken = True
        memory.add("This one has no vector yet", scope=SHOP)
        with (
            patch("capsa.retrieval.index.writer._put_in_use", side_effect=KeyboardInterrupt),
            suppress(KeyboardInterrupt),
        ):
            memory.reindex(model=WordEncoder("unfinished"))


def main():
    store, answers = files_of(len(migrations.MIGRATIONS))
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "memory.db"
        _fill(path, Path(folder))
        with opened(path) as memory:
            held = contents(memory)
        with closing(apsw.Connection(str(path))) as connection:
            connection.execute("VACUUM")
        shutil.copyfile(path, store)
    # One record a line, so that the file stays short and a change to it shows in a diff.
    records = ",\n".join(json.dumps(record, ensure_ascii=False) for record in held.pop("records"))
    rest = json.dumps(held, ensure_ascii=False, indent=1)
    answers.write_text(f'{{"records": [\n{records}\n],{rest[1:]}\n', encoding="utf-8")
    print(store, answers, sep="\n")


if __name__ == "__main__":
    main()
