from capsa.records.capsules import bundles
from capsa.records.capsules.evidence import METRICS
from tests.support import SHOP

LESSON = {
    "capsule_class": "pattern",
    "knowledge_kind": "rule",
    "summary": "Run migrations before the deploy",
    "what_worked": "Migrate in a separate step",
    "when_to_apply": "A release changes the schema",
    "why_it_works": "New code never meets old tables",
    "failure_conditions": "The migration drops a column",
}
POLICY = {"capsule_class": "architecture", "evidence_confidence": 0.85}
TOKEN = "ghp_" + "a1B2" * 9


def make(capsules, name="one", **fields):
    return capsules.create(**{"id": name, "name": name, "scope": SHOP, **LESSON, **fields})


def succeed(capsules, capsule_id, *contexts):
    results = [
        capsules.record(capsule_id, "success", "it worked", context_key=key, source=f"run {key}")
        for key in contexts
    ]
    return results[-1]


def validated(capsules, name="one", **fields):
    make(capsules, name, **fields)
    return succeed(capsules, name, "a", "b")


def active(capsules, name="one", skill="deploy", **fields):
    validated(capsules, name, **fields)
    return capsules.activate(name, target_skills=[skill])


def standing(capsule):
    """Everything that evidence can move."""
    moved = {"status", "success_count", "failure_count", "context_count", "last_applied_at"}
    return capsule.model_dump(include={*METRICS, *moved})


def ids(response):
    return [hit.id for hit in response.results]


def current(memory, query="migrations"):
    return ids(memory.search(query, scope=SHOP))


def event_types(capsules, capsule_id="one"):
    return [event.event_type for event in capsules.show(capsule_id).events]


def dump(capsules):
    with capsules.context.database.read() as tx:
        return bundles.dump(tx, SHOP)


def insert(capsules, data, scope):
    bundles.insert(capsules.context, scope, bundles.CapsuleBundle.parse(data), confirmed=False)


def sql(memory, statement):
    with memory.context.database.write() as tx:
        return tx.rows(statement)


def flags(**fields):
    return [
        part for name, value in fields.items() for part in (f"--{name.replace('_', '-')}", value)
    ]
