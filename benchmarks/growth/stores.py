"""Build the stores through the public interface, and open copies of them."""

import shutil
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice, pairwise
from pathlib import Path
from typing import Any

import capsa
from benchmarks.growth.texts import HashEncoder

SCOPE = capsa.Scope.project("bench")
SHAPES = "shapes"
STORE = "memory.db"
# A store is built this many records at a time, so that every sort is spread all through it.
ROUND = 1000
# In the store of shapes, each shape has one part for this many records of the nominal size.
RECORDS_A_PART = 20
_BUILT = datetime(2026, 1, 1, tzinfo=UTC)
_LESSON = ("what_worked", "when_to_apply", "why_it_works", "failure_conditions")


class Site:
    """A folder with a store, and the project whose files its facts watch."""

    def __init__(self, folder: Path, texts: Iterator[str], size: int, *, age: int = 0) -> None:
        self.folder, self.texts, self.size = folder, texts, size
        self.root = folder / "project"
        self.encoder = HashEncoder()
        self._times = (_BUILT + timedelta(days=age, milliseconds=tick) for tick in count())

    def open(self, name: str = STORE) -> capsa.Memory:
        path, clock = self.folder / name, self._times.__next__
        return capsa.open(path, model=self.encoder, root=self.root, clock=clock)

    def text(self) -> str:
        return next(self.texts)

    def take(self, number: int) -> list[str]:
        return list(islice(self.texts, number))

    def lesson(self) -> dict[str, Any]:
        summary = self.text()
        fields = {name: self.text()[:60] for name in _LESSON}
        kind = {"capsule_class": "pattern", "knowledge_kind": "rule"}
        return {"name": summary[:30], "summary": summary, "scenarios": ["deploy"], **fields, **kind}

    def proven(self, memory: capsa.Memory, **fields: Any) -> str:
        """A new capsule, validated by two successes."""
        capsule = memory.capsules.create(**self.lesson(), **fields).id
        for context in ("first", "second"):
            memory.capsules.record(capsule, "success", "Held", context_key=context, source="ci")
        return capsule


def build(site: Site, kind: str) -> None:
    """A store that is complete is kept."""
    stamp = site.folder / "ready"
    if stamp.exists():
        return
    print(f"Building {site.folder}", flush=True)
    shutil.rmtree(site.folder, ignore_errors=True)
    site.root.mkdir(parents=True)
    for command in (["init", "--quiet"], ["config", "capsa.project", SCOPE.project_id]):
        subprocess.run(["git", *command], cwd=site.root, check=True)
    with site.open() as memory:
        if kind == SHAPES:
            _add_shapes(site, memory, site.size // RECORDS_A_PART)
        else:
            for number in range(site.size // ROUND):
                _add_facts(site, memory, number)
                _add_lessons(site, memory)
    stamp.touch()


def _add_facts(site: Site, memory: capsa.Memory, number: int) -> None:
    """980 revisions."""

    def add(amount: int, **options: Any) -> list[str]:
        return [added.memory_id for added in memory.add_many(site.take(amount), **options)]

    add(300)
    add(200, source=f"meeting {number}", tags=["ops", f"team-{number % 10}"])
    add(20, memory_type="WORKFLOW_RULE")
    add(100, ttl="1d")
    add(100, candidate=True, source=f"import {number % 10}")
    for memory_id in add(60):
        memory.replace(memory_id, site.text())
    for memory_id in add(20):
        memory.retire(memory_id)
    subjects = [f"setting {number} {n}" for n in range(20)]
    memory.add_many({"text": site.text(), "subject": subject} for subject in subjects + subjects)
    memory.add_many({"text": site.text(), "subject": subject} for subject in subjects[:10])
    for part in ("a", "b"):
        file, lines = site.root / f"notes-{number}{part}.md", site.take(25)
        file.write_text("\n".join(lines), "utf-8")
        memory.add_many(({"text": line, "quote": line} for line in lines), source=file)
        file.write_text("\n".join([f"Now {lines[0][5:]}", *lines[1:]]), "utf-8")


def _add_lessons(site: Site, memory: capsa.Memory) -> None:
    """10 capsules, 5 spores and 5 checkpoints."""
    capsules = [site.proven(memory) for _ in range(8)]
    capsules += [memory.capsules.create(**site.lesson()).id for _ in range(2)]
    for capsule in capsules[:6]:
        memory.capsules.activate(capsule, target_skills=["release"])
    for first, second in pairwise(capsules[:4]):
        memory.capsules.link(first, second, "complement")
    for text in site.take(5):
        memory.capsules.spore("discovery", text)
        memory.handoffs.checkpoint(goal=text, decisions=site.take(3), next_steps=site.take(2))


def _add_shapes(site: Site, memory: capsa.Memory, parts: int) -> None:
    """Each shape has a scope of its own, named after it."""
    project = capsa.Scope.project
    for number in range(parts // 5):
        memory.add_many(site.take(4), scope=project(f"other-{number}"))
        memory.add(site.text(), scope=project(f"other-{number}"), candidate=True)
    revised = memory.add(site.text(), scope=project("revised")).record.id
    replaced = memory.add(site.text(), scope=project("replaced")).record.id
    for _ in range(parts):
        memory.reverify(revised)
        replaced = memory.replace(replaced, site.text()).record.id
    memory.add_many(site.take(parts + 1), scope=project("disputed"), subject="port")
    memory.add_many(site.take(parts), scope=project("open"), subject="port", candidate=True)
    site.proven(memory, scope=project("tried"), id="tried")
    for number in range(parts):
        memory.capsules.record("tried", "success", "Held", context_key=f"run {number}")
    previous = site.proven(memory, scope=project("linked"), id="linked")
    for _ in range(parts // 5):
        other = site.proven(memory, scope=project("linked"))
        memory.capsules.link("linked", other, "conflict")
        memory.capsules.link(other, previous, "derived_from")
        previous = other
    memory.add(site.text())
    memory.handoffs.checkpoint(goal=site.text(), decisions=site.take(parts // 5))
    for _ in range(parts // 25):
        memory.handoffs.checkpoint(goal=site.text(), scope=project("handed"))
        memory.handoffs.create(scope=project("handed"), directory=site.root / "handoffs")
