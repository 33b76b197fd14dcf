"""A tour of Capsa through its command line, in a throw-away store. `make demo` runs it."""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CAPSA = [sys.executable, "-m", "capsa"]
FACTS = Path(__file__).with_name("facts.txt").resolve()


def capsa(command, *, quiet=False):
    print(f"\n$ capsa {command}{' > /dev/null' if quiet else ''}", flush=True)
    output = subprocess.DEVNULL if quiet else None
    subprocess.run([*CAPSA, *shlex.split(command)], check=True, stdout=output)


def id_of(text):
    found = subprocess.check_output([*CAPSA, "search", text, "--mode", "exact", "--json"])
    return json.loads(found)["results"][0]["memory_id"][:8]


def heading(title):
    print(f"\n\n== {title} ==", flush=True)


def search_four_ways():
    heading("Load facts in four languages (the first run downloads the model)")
    shutil.copy(FACTS, "facts.txt")
    capsa("import facts.txt --approve")
    heading("Search four ways")
    capsa("search 'deploys run from the RELEASE branch' --mode exact")
    capsa("search 迁移 --mode keyword")
    capsa("search 'where are backups kept?' --mode semantic --limit 2")
    capsa("search 'what is load_user_config called now?' --limit 2 --explain")
    heading("A question that memory cannot answer is marked weak")
    capsa("search 'how long do I boil an egg' --strict")


def replace_and_compact():
    heading("Replace a fact, then compact the old one")
    old = id_of("We install JavaScript dependencies with npm")
    capsa(f"replace {old} 'We install JavaScript dependencies with pnpm'")
    capsa("search 'install dependencies' --limit 1")
    capsa("compact --older-than 0d")
    heading("History still has it, and says both what is partial and what was cut")
    capsa("search 'install dependencies with npm' --history --limit 5 --max-bytes 2600")


def earn_a_capsule():
    heading("A lesson earns its status from evidence")
    capsa(
        "capsule create --id migrate-first --name 'Migrate first' --capsule-class pattern "
        "--knowledge-kind rule --summary 'Run migrations before shipping new code' "
        "--when-to-apply 'A release changes a table' --what-worked 'A separate migration step' "
        "--why-it-works 'New code never meets old tables' "
        "--failure-conditions 'The migration drops a column that old code reads'",
        quiet=True,
    )
    for service in ("orders", "billing"):
        outcome = f"--outcome success --result 'No downtime' --context-key {service} --source CI"
        capsa(f"capsule record --id migrate-first {outcome}", quiet=True)
    capsa("capsule activate --id migrate-first --target-skill deploy", quiet=True)
    capsa("show migrate-first")
    capsa("search 'schema change in a release' --limit 3")


def hand_over():
    heading("Hand the work to another agent")
    capsa("handoff checkpoint --goal 'Move to pnpm' --completed 'Lock file' --next 'Update CI'")
    capsa("handoff create 'Finish the move to pnpm' --dir .")
    capsa(f"handoff load {next(Path().glob('*.capsule.md')).name}")


def follow_notes():
    heading("Follow a repository's notes")
    subprocess.run(["git", "init", "--quiet"], check=True)
    notes = Path("AGENTS.md")
    notes.write_text("## Always\n- deploy on Fridays\n\n## Never\n- push to main\n")
    capsa("sync --approve")
    heading("A rule moves from Always to Never, and is at once no longer served")
    notes.write_text("## Never\n- deploy on Fridays\n- push to main\n")
    capsa("search Fridays --mode keyword")
    capsa("sync --approve")
    heading("The later truth leads, and comes when a prompt needs it")
    capsa("add 'The rate limit is 100 requests a minute'", quiet=True)
    capsa("add 'The rate limit is 500 requests a minute'")
    capsa("recall 'write a client that keeps under the rate limit'")


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    os.environ["CAPSA_DB"] = "demo.db"
    search_four_ways()
    replace_and_compact()
    earn_a_capsule()
    hand_over()
    follow_notes()
