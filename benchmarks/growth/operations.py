"""What is timed on the mixed stores: the library call behind every command and tool, in order."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.growth.stores import SCOPE
from benchmarks.growth.texts import KINDS, MAIN, HashEncoder
from benchmarks.growth.timing import Bench, Operation
from capsa.eval import evaluate_store


def constant(name: str, run: Any, given: Any = lambda b: None, **options: Any) -> Operation:
    return Operation(name, "constant", run, given, **options)


def linear(name: str, run: Any, given: Any = lambda b: None, **options: Any) -> Operation:
    return Operation(name, "linear", run, given, **options)


once = partial(linear, once=True)
slow = partial(once, slow_on=KINDS.keys() - {MAIN})
very_slow = partial(once, slow_on=KINDS)


def _search(name: str, *, after_write: bool = False, **options: Any) -> Operation:
    def run(b: Bench) -> object:
        return b.memory.search(b.given, **options)

    return linear(name, run, Bench.query, after_write=after_write)


def _fact(b: Bench, **options: Any) -> str:
    return b.other.add(b.text(), **options).record.id


def _candidate(b: Bench) -> str:
    return _fact(b, candidate=True)


def _contradiction(b: Bench) -> str:
    subject = b.name()
    _fact(b, subject=subject)
    return _fact(b, subject=subject)


def _retired(b: Bench) -> str:
    return b.other.retire(_fact(b)).record.id


def _proven(b: Bench) -> str:
    return b.proven(b.other)


def _two_proven(b: Bench) -> list[str]:
    return [_proven(b), _proven(b)]


def _spore(b: Bench) -> tuple[str, str]:
    return b.other.capsules.spore("discovery", b.text()).id, b.capsule


def _case(b: Bench) -> tuple[str, str]:
    return b.other.capsules.case(inputs="A", output="B", result=b.text()).id, b.capsule


def _checkpoint(b: Bench) -> str:
    return b.other.handoffs.checkpoint(goal=b.text(), decisions=b.take(3)).checkpoint.checkpoint_id


def _handoff(b: Bench) -> str:
    return b.other.handoffs.export(_checkpoint(b), b.file(".capsule.md")).path


def _sitting(b: Bench) -> object:
    sitting = b.other.review(kinds=["candidate"])
    sitting.skip()
    return sitting


def _questions(b: Bench) -> Path:
    lines = [json.dumps({"query": b.query(), "expected": b.fact}) for _ in range(5)]
    return b.file(".jsonl", lines)


def import_export(b: Bench) -> None:
    with b.open(b.name(".db")) as empty:
        empty.import_files(b.given)


def _switch_model(b: Bench) -> None:
    b.encoder = HashEncoder(b.name())
    b.memory.reindex(model=b.encoder)


def _store_by_tool(b: Bench) -> None:
    b.call(
        "memory_store",
        fact=b.given,
        memory_type="PROJECT_LEARNED_FACT",
        source_provenance={"source_class": "user", "source_ref": "chat"},
        freshness_policy={"kind": "manual"},
        idempotency_key=b.name(),
    )


def _update_by_tool(b: Bench) -> None:
    fields = {"mode": "REVERIFY", "expected_revision": 1, "idempotency_key": b.name()}
    b.call("memory_update", memory_id=b.given, **fields)


def _record_by_tool(b: Bench) -> None:
    b.call("capsule_write", action="record", id=b.given, outcome="success", result="Held")


_READS = [
    _search("search", after_write=True),
    _search("search --mode keyword", mode="keyword"),
    _search("search --mode semantic", mode="semantic"),
    _search("search --mode exact", mode="exact"),
    _search("search --history", history=True),
    _search("search --tag", tags=["team-0"], after_write=True),
    _search("search --type --since", memory_type="WORKFLOW_RULE", since="2025-01-01"),
    constant("show", lambda b: b.memory.show(b.given), lambda b: b.fact[:8]),
    constant("list", lambda b: b.memory.list_facts()),
    constant("list --state candidate", lambda b: b.memory.list_facts(states=["CANDIDATE"])),
    constant("brief", lambda b: b.memory.brief(), after_write=True),
    linear("status", lambda b: b.memory.status()),
    linear("project", lambda b: b.memory.projects()),
    linear("recheck --record", lambda b: b.memory.recheck(record=True)),
    linear("review --list", lambda b: b.memory.inbox()),
    linear("review, to the first item", lambda b: b.memory.review()),
    once("review, a decision", lambda b: b.given.decide("reject"), _sitting),
    constant("capsule show", lambda b: b.memory.capsules.show(b.given), lambda b: b.capsule),
    linear("capsule search", lambda b: b.memory.capsules.search(b.given), Bench.query),
    constant("capsule list", lambda b: b.memory.capsules.list_capsules()),
    constant("capsule spores", lambda b: b.memory.capsules.spores()),
    linear("capsule stats", lambda b: b.memory.capsules.stats()),
    once("capsule audit", lambda b: b.memory.capsules.audit()),
    once("capsule validate", lambda b: b.memory.capsules.validate()),
    linear(
        "capsule propagate",
        lambda b: b.memory.capsules.propagate(b.given, skill="release"),
        lambda b: b.file(".md", ["# Release"]),
    ),
    constant("handoff list", lambda b: b.memory.handoffs.list_checkpoints(limit=5)),
    constant("handoff show", lambda b: b.memory.handoffs.show(b.given), _checkpoint),
    constant("handoff load", lambda b: b.memory.handoffs.load(b.given), _handoff),
]
_WRITES = [
    linear("add", lambda b: b.memory.add(b.given), Bench.text),
    constant("replace", lambda b: b.memory.replace(b.given, b.text()), _fact),
    constant("reverify", lambda b: b.memory.reverify(b.given), _fact),
    constant("retire", lambda b: b.memory.retire(b.given), _fact),
    constant("approve", lambda b: b.memory.approve(b.given), _candidate),
    constant(
        "approve --replace", lambda b: b.memory.approve(b.given, replaces=True), _contradiction
    ),
    constant("reject", lambda b: b.memory.reject(b.given), _candidate),
    constant("undo", lambda b: b.memory.undo(b.given), _retired),
    constant("undo --last", lambda b: b.memory.undo_all(last=True), _retired),
    linear(
        "import, 50 lines",
        lambda b: b.memory.import_files(b.given),
        lambda b: b.file(".txt", b.take(50)),
    ),
    linear(
        "import, 20 files of notes",
        lambda b: b.memory.import_files(*b.given),
        lambda b: [b.file(".md", [f"- {text}"]) for text in b.take(20)],
    ),
    linear("capsule create", lambda b: b.memory.capsules.create(**b.given), Bench.lesson),
    linear(
        "capsule synthesize",
        lambda b: b.memory.capsules.synthesize(b.given, **b.lesson()),
        _two_proven,
    ),
    constant("capsule spore", lambda b: b.memory.capsules.spore("discovery", b.given), Bench.text),
    constant("capsule case", lambda b: b.memory.capsules.case(inputs="A", output="B", result="C")),
    constant("capsule consume-spore", lambda b: b.memory.capsules.consume_spore(*b.given), _spore),
    constant("capsule consume-case", lambda b: b.memory.capsules.consume_case(*b.given), _case),
    constant(
        "capsule record",
        lambda b: b.memory.capsules.record(b.given, "success", "Held"),
        lambda b: b.capsule,
    ),
    constant("capsule link", lambda b: b.memory.capsules.link(*b.given, "tension"), _two_proven),
    constant("capsule activate", lambda b: b.memory.capsules.activate(b.given), _proven),
    constant("capsule archive", lambda b: b.memory.capsules.archive(b.given, "Old"), _proven),
    constant(
        "capsule narrow",
        lambda b: b.memory.capsules.narrow(b.given, "Failed", when_to_apply=b.name()),
        lambda b: b.capsule,
    ),
    constant("handoff checkpoint", lambda b: b.memory.handoffs.checkpoint(goal=b.text())),
    constant("handoff create", lambda b: b.memory.handoffs.create(), _checkpoint),
    linear(
        "handoff create --query", lambda b: b.memory.handoffs.create(query=b.query()), _checkpoint
    ),
    constant(
        "handoff load --propose",
        lambda b: b.memory.handoffs.propose(b.given),
        lambda b: b.other.handoffs.load(_handoff(b)),
    ),
    constant(
        "token create, revoke",
        lambda b: b.memory.revoke_token(b.memory.create_token(user=True).id),
    ),
]
_TOOLS = [
    linear(
        "memory_search",
        lambda b: b.call("memory_search", query=b.given, intent_class="CURRENT_PROJECT_STATE"),
        Bench.query,
        after_write=True,
    ),
    constant("memory_get", lambda b: b.call("memory_get", memory_id=b.given), lambda b: b.fact),
    linear("memory_store", _store_by_tool, Bench.text),
    constant("memory_update", _update_by_tool, _fact),
    linear("memory_status", lambda b: b.call("memory_status")),
    linear("capsule_search", lambda b: b.call("capsule_search", query=b.given), Bench.query),
    constant("capsule_write", _record_by_tool, lambda b: b.capsule),
    constant("handoff, the tool", lambda b: b.call("handoff", action="checkpoint", goal=b.text())),
]
_WHOLE_STORE = [
    slow("export", lambda b: b.memory.export(b.file(".jsonl"), all_scopes=True)),
    slow("export --format markdown", lambda b: b.memory.export(b.file(".md"), all_scopes=True)),
    slow("export --format csv", lambda b: b.memory.export(b.file(".csv"), all_scopes=True)),
    very_slow(
        "import, an export",
        import_export,
        lambda b: b.other.export(b.file(".jsonl"), all_scopes=True).path,
    ),
    slow("eval --store", lambda b: evaluate_store(b.memory, b.given), _questions),
    slow("doctor", lambda b: b.memory.doctor()),
    once("approve --source", lambda b: b.memory.approve_all(source="import 0")),
    slow("reject --all", lambda b: b.memory.reject_all()),
    once("compact", lambda b: b.memory.compact()),
    linear("compact, nothing due", lambda b: b.memory.compact(), lambda b: b.other.compact()),
    constant("reindex, nothing missing", lambda b: b.memory.reindex()),
    constant("forget --dry-run", lambda b: b.memory.forget(b.given, dry_run=True), _fact),
    once("forget", lambda b: b.memory.forget(b.given), _fact),
    slow("forget --source", lambda b: b.memory.forget(source="meeting 0")),
    once("backup", lambda b: b.memory.backup()),
    slow("restore", lambda b: b.memory.restore(b.given), lambda b: b.other.backup().path),
    slow("reindex --model", _switch_model),
    slow("forget --all", lambda b: b.memory.forget(scope=SCOPE)),
]
OPERATIONS = [*_READS, *_WRITES, *_TOOLS, *_WHOLE_STORE]
