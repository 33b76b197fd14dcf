"""`capsa capsule`: capture, revise, read and check capsules."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import capsa
from capsa.cli import options
from capsa.cli.invocation import Commands, Invocation, print_json
from capsa.cli.options import repeated
from capsa.cli.output import say, warn
from capsa.cli.views import capsules as views
from capsa.records.capsules.vocabulary import (
    CapsuleClass,
    CapsuleStatus,
    KnowledgeKind,
    ObservationStatus,
    Outcome,
    Relation,
    SporeKind,
)

commands = Commands()
group = commands.group("capsule", "Lessons that earn their status from evidence.")


@group.app.callback()
def _store(
    context: typer.Context, db: Annotated[str | None, typer.Option(hidden=True)] = None
) -> None:
    # capsule-engine takes --db just before its command.
    context.obj = db or context.obj


def _text(help: str) -> Any:
    return typer.Option(metavar="TEXT", help=help)


Id = Annotated[str, typer.Option("--id", metavar="ID", help="The capsule's id.")]
NewId = Annotated[str | None, typer.Option("--id", metavar="ID", help="Default: a new one.")]
AnId = Annotated[str, typer.Option(metavar="ID")]
Reason = Annotated[str, _text("Why; it is kept in the history.")]
Source = Annotated[str, _text("Where this can be checked, or who decided it.")]
Result = Annotated[str, _text("What happened.")]
ContextKey = Annotated[str, _text("Names the setting. Only a new one counts as more evidence.")]
Metric = Annotated[float, typer.Option(metavar="0-1")]
OWNER = "user-confirmed"


@group.add(scoped=False, creates=True)
def init(run: Invocation) -> None:
    """Create the store if it is missing. Any other command does so too."""
    run.memory.close()
    path = str(run.location)
    _emit(run, {"ok": True, "db": path, "schema": 1}, lambda: say(f"Capsules are kept in {path}."))


@group.add(creates=True)
def spore(
    run: Invocation,
    kind: Annotated[SporeKind, typer.Option()],
    statement: Annotated[str, _text("What was observed.")],
    id: NewId = None,
    context: Annotated[str, typer.Option(metavar="TEXT")] = "",
    source: Source = "",
    evidence_confidence: Metric = 0.5,
    tags: options.Tag = None,
) -> None:
    """Capture one observation, not yet trusted."""
    captured = run.memory.capsules.spore(**run.options())
    _emit_observation(run, captured, "Spore", run.scope or run.memory.default_scope())


@group.add(creates=True)
def case(
    run: Invocation,
    inputs: Annotated[str, _text("What went in.")],
    output: Annotated[str, _text("What came out.")],
    result: Result,
    change: Annotated[str, _text("The change to the prompt or workflow that was tried.")] = "",
    outcome: Annotated[Outcome, typer.Option(help="Recorded once it is consumed.")] = "neutral",
    context_key: ContextKey = "",
    source: Source = "",
    spore_id: Annotated[str | None, typer.Option(metavar="ID", help="The spore it tests.")] = None,
    id: NewId = None,
) -> None:
    """Capture one experiment as a case card."""
    card = run.memory.capsules.case(**run.options())
    scope = run.scope if spore_id else run.scope or run.memory.default_scope()
    _emit_observation(run, card, "Case card", scope)


Name = Annotated[str, _text("A short title.")]
Kind = Annotated[KnowledgeKind, typer.Option()]
Summary = Annotated[str, _text("The lesson in a sentence.")]
WhatWorked = Annotated[str, _text("The action.")]
WhenToApply = Annotated[str, _text("The condition.")]
WhyItWorks = Annotated[str, _text("The mechanism.")]
FailureConditions = Annotated[str, _text("The boundary: where it does not hold.")]
Scenarios = Annotated[list[str] | None, repeated("--scenario", "Where it applies.")]
SourceRefs = Annotated[list[str] | None, repeated("--source-ref", "Where it came from.")]


@group.add(creates=True)
def create(
    run: Invocation,
    name: Name,
    capsule_class: Annotated[CapsuleClass, typer.Option()],
    knowledge_kind: Kind,
    summary: Summary,
    what_worked: WhatWorked,
    when_to_apply: WhenToApply,
    why_it_works: WhyItWorks,
    failure_conditions: FailureConditions,
    id: NewId = None,
    scenarios: Scenarios = None,
    tags: options.Tag = None,
    source_refs: SourceRefs = None,
    evidence_confidence: Metric = 0.5,
    context_fit: Metric = 0.5,
    utility_score: Metric = 0.5,
    freshness: Metric = 1.0,
    stability: Metric = 0.5,
) -> None:
    """Write a candidate capsule, and report similar ones."""
    _emit_created(run, run.memory.capsules.create(**run.options()))


@group.add()
def synthesize(
    run: Invocation,
    sources: Annotated[list[str], repeated("--from-id", "A capsule that it derives from.")],
    name: Name,
    knowledge_kind: Kind,
    summary: Summary,
    what_worked: WhatWorked,
    when_to_apply: WhenToApply,
    why_it_works: WhyItWorks,
    failure_conditions: FailureConditions,
    capsule_class: Annotated[CapsuleClass, typer.Option()] = "synthesis",
    id: NewId = None,
    scenarios: Scenarios = None,
    tags: options.Tag = None,
    source_refs: SourceRefs = None,
) -> None:
    """Write a candidate that derives from two or more capsules."""
    _emit_created(run, run.memory.capsules.synthesize(**run.options()))


@group.add("consume-spore")
def consume_spore(run: Invocation, spore_id: AnId, capsule_id: AnId) -> None:
    """Make a pending spore part of a capsule's evidence."""
    run.memory.capsules.consume_spore(spore_id, capsule_id, scope=run.scope)
    answer = {"ok": True, "spore_id": spore_id, "capsule_id": capsule_id}
    _emit(run, answer, lambda: say(f"{capsule_id} consumed {spore_id}."))


@group.add("consume-case")
def consume_case(run: Invocation, case_id: AnId, capsule_id: AnId) -> None:
    """Record a pending case card's outcome on a capsule."""
    capsule = run.memory.capsules.consume_case(case_id, capsule_id, scope=run.scope)
    answer = {"ok": True, "case_id": case_id, "capsule_id": capsule_id, "status": capsule.status}
    _emit(run, answer, lambda: views.describe_change(capsule))


@group.add("reject-spore")
def reject_spore(run: Invocation, spore_id: AnId, reason: Reason = "") -> None:
    """Turn a pending spore down."""
    _emit_observation(run, run.memory.capsules.reject_spore(**run.options()), "Spore")


@group.add("reject-case")
def reject_case(run: Invocation, case_id: AnId, reason: Reason = "") -> None:
    """Turn a pending case card down."""
    _emit_observation(run, run.memory.capsules.reject_case(**run.options()), "Case card")


@group.add()
def record(
    run: Invocation,
    capsule_id: Id,
    outcome: Annotated[Outcome, typer.Option()],
    result: Result,
    context_key: ContextKey = "",
    context: Annotated[str, typer.Option(metavar="TEXT")] = "",
    source: Source = "",
    idempotency_key: Annotated[str | None, _text("A retry with it records nothing.")] = None,
) -> None:
    """Record what came of applying a capsule."""
    _emit_capsule(run, run.memory.capsules.record(**run.options()))


@group.add()
def activate(
    run: Invocation,
    capsule_id: Id,
    target_skills: Annotated[
        list[str] | None, repeated("--target-skill", "A skill to use it.")
    ] = None,
    policy_decision: Annotated[
        bool, typer.Option("--policy-decision", help="As your decision, not as proof.")
    ] = False,
    reason: Reason = "",
    source: Source = OWNER,
) -> None:
    """Put a validated capsule, or a policy, into force."""
    _emit_capsule(run, run.memory.capsules.activate(**run.options()))


@group.add()
def narrow(
    run: Invocation,
    capsule_id: Id,
    reason: Reason,
    when_to_apply: Annotated[str, _text("A condition to add.")] = "",
    failure_conditions: Annotated[str, _text("A boundary to add.")] = "",
    source: Source = OWNER,
) -> None:
    """Add a condition or a boundary. The earlier text stays in the history."""
    _emit_capsule(run, run.memory.capsules.narrow(**run.options()))


@group.add()
def link(
    run: Invocation,
    from_id: AnId,
    to_id: AnId,
    relation: Annotated[Relation, typer.Option()],
    notes: Annotated[str, _text("For supersedes, the reason.")] = "",
    resolution: Annotated[str, _text("For a conflict, the condition that picks one side.")] = "",
    source: Source = "",
) -> None:
    """Relate two capsules. `supersedes` deprecates the second."""
    run.memory.capsules.link(**run.options())
    answer = {"ok": True, "from": from_id, "to": to_id, "relation": relation}
    _emit(run, answer, lambda: say(f"Linked: {from_id} {relation} {to_id}."))


def _add_retirement(name: str, help: str) -> None:
    @group.add(name, help=help)
    def retire(run: Invocation, capsule_id: Id, reason: Reason, source: Source = OWNER) -> None:
        capsule = getattr(run.memory.capsules, name)(**run.options())
        answer = {"ok": True, "id": capsule.id, "status": capsule.status}
        _emit(run, answer, lambda: views.describe_change(capsule))


def _add_review(name: str, help: str) -> None:
    @group.add(name, help=help)
    def review(run: Invocation, capsule_id: Id, reason: Reason = "") -> None:
        _emit_capsule(run, getattr(run.memory.capsules, name)(capsule_id, reason, scope=run.scope))


_add_retirement("deprecate", "Take a capsule out of use. `capsule search` still finds it.")
_add_retirement("archive", "Put a capsule away. Compaction later takes its vectors.")
_add_review("confirm", "Stand behind the successes that agents recorded.")
_add_review("acknowledge", "Let the counterexamples and failures that others recorded count.")
_add_review("dismiss", "Set aside what others recorded, and undo any effect of it.")


Limit = Annotated[int, typer.Option(metavar="N")]
Status = Annotated[CapsuleStatus | None, typer.Option()]
Pending = Annotated[ObservationStatus | None, typer.Option()]
InScenarios = Annotated[list[str] | None, repeated("--scenario")]
Skills = Annotated[list[str] | None, repeated("--target-skill", metavar="NAME")]


@group.add()
def show(run: Invocation, capsule_id: Id) -> None:
    """Show a capsule: its rule, metrics, evidence, and what its next status needs."""
    card = run.memory.capsules.show(capsule_id, scope=run.scope)
    _emit(run, card.to_json(), lambda: views.describe_card(card))


@group.add(context_settings={"ignore_unknown_options": True})
def search(
    run: Invocation,
    query: options.Query,
    limit: Limit = 10,
    status: Status = None,
    scenarios: InScenarios = None,
    tags: options.Tag = None,
    skills: Skills = None,
    current: Annotated[bool, typer.Option("--current", help="Only capsules in force.")] = False,
    strict: options.Strict = False,
    with_user: options.WithUser = False,
) -> None:
    """Find capsules by their words and their meaning. Archived ones are left out."""
    found = run.memory.capsules.search(**run.options(status=status and [status]))
    hits = [hit.to_json() | {"match": found.match} for hit in found.results]
    _emit(run, hits, lambda: views.describe_hits(found))
    for note in found.notes:
        warn(note)


@group.add("list")
def list_capsules(
    run: Invocation,
    status: Status = None,
    limit: Limit = 20,
    scenarios: InScenarios = None,
    tags: options.Tag = None,
    skills: Skills = None,
    with_user: options.WithUser = False,
) -> None:
    """List capsules, latest update first."""
    found = run.memory.capsules.list_capsules(**run.options(status=status and [status]))
    _emit(run, [item.to_json() for item in found], lambda: views.describe_list(found, _where(run)))


@group.add()
def spores(run: Invocation, status: Pending = None, limit: Limit = 20) -> None:
    """List spores, newest first."""
    found = run.memory.capsules.spores(scope=run.scope, status=status, limit=limit)
    _emit(
        run, [item.to_json() for item in found], lambda: views.describe_spores(found, _where(run))
    )


@group.add()
def cases(run: Invocation, status: Pending = None, limit: Limit = 20) -> None:
    """List case cards, newest first."""
    found = run.memory.capsules.cases(scope=run.scope, status=status, limit=limit)
    _emit(run, [item.to_json() for item in found], lambda: views.describe_cases(found, _where(run)))


@group.add()
def stats(run: Invocation) -> None:
    """Count capsules, events, links and pending observations."""
    counts = run.memory.capsules.stats(scope=run.scope)
    _emit(run, {"db": str(run.location), **counts.to_json()}, lambda: views.describe_stats(counts))


@group.add()
def audit(run: Invocation) -> None:
    """List stale, conflicting, duplicated and unproven capsules. Changes nothing."""
    report = run.memory.capsules.audit(scope=run.scope)
    _emit(run, report.to_json(), lambda: views.describe_audit(report))


@group.add()
def validate(run: Invocation) -> None:
    """Recompute every capsule from its events, and check the rules."""
    report = run.memory.capsules.validate(scope=run.scope)
    _emit(run, report.to_json(), lambda: views.lines(report.errors or ["No errors."]))
    if not report.ok:
        raise typer.Exit(1)


@group.add()
def propagate(
    run: Invocation,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The skill file.")],
    skill: Annotated[
        str | None,
        typer.Option(
            "--target-skill",
            metavar="NAME",
            help="Default: the folder of a SKILL.md, else the file's name.",
        ),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Write without asking.")] = False,
    dry_run: options.DryRun = False,
    with_user: options.WithUser = False,
) -> None:
    """Write the active capsules of a skill into its file, after showing the diff."""
    update = partial(
        run.memory.capsules.propagate, file, skill=skill, scope=run.scope, with_user=with_user
    )
    plan = update(write=yes and not dry_run)
    _emit(run, plan.to_json(), lambda: views.describe_propagation(plan))
    if not plan.diff or plan.written or dry_run:
        return
    if _wants_json(run) or not sys.stdin.isatty():
        warn("Nothing was written; add --yes to apply this diff.")
    elif typer.confirm("Write it?"):
        update(write=True, expected_diff=plan.diff)
        say(f"Wrote {plan.file}.")


def _where(run: Invocation) -> str:
    return str(run.scope or run.memory.default_scope())


def _wants_json(run: Invocation) -> bool:
    """Scripts written for capsule-engine read JSON without asking for it."""
    return run.as_json or not sys.stdout.isatty()


def _emit(run: Invocation, answer: object, describe: Callable[[], None]) -> None:
    run.progress.close()
    if _wants_json(run):
        print_json(answer)
    else:
        describe()


def _emit_capsule(run: Invocation, capsule: "capsa.Capsule") -> None:
    _emit(run, capsule.to_json(), lambda: views.describe_change(capsule))


def _emit_created(run: Invocation, created: "capsa.CreatedCapsule") -> None:
    answer = created.model_dump(mode="json", include={"id", "status", "scope", "similar"})
    _emit(run, {"ok": True, **answer}, lambda: views.describe_created(created))


def _emit_observation(
    run: Invocation,
    item: "capsa.Spore | capsa.CaseCard",
    noun: str,
    scope: "capsa.Scope | None" = None,
) -> None:
    answer: dict[str, object] = {"ok": True, "id": item.id, "status": item.status}
    if scope:
        answer["scope"] = scope.to_json()
    where = f" in {scope}" if scope else ""
    _emit(run, answer, lambda: say(f"{noun} {item.id} is {item.status}{where}."))
