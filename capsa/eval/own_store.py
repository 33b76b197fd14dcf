"""Read a user's questions about their own store: JSON Lines with `query` and `expected`."""

from pathlib import Path

from capsa.core.errors import CapsaError, Code
from capsa.core.scope import Scope
from capsa.eval.labelled import LabelledSet, Passage, Question, objects_of, query_text, text_field
from capsa.memory import Memory
from capsa.records.facts.model import is_current
from capsa.records.facts.watch_list import stale_documents
from capsa.store.tables import facts, scopes

_EXPECTED_KEYS = ("expected", "expected_ids", "ids", "relevant")


def read_own_questions(memory: Memory, scope: Scope, path: Path) -> LabelledSet:
    labelled = LabelledSet(path.name, _current_records(memory, scope), [], {})
    known = {passage.id for passage in labelled.passages}
    for line, fields in objects_of(path):
        expected = next((fields[key] for key in _EXPECTED_KEYS if key in fields), None)
        expected = [expected] if isinstance(expected, str) else expected
        if not (
            expected and isinstance(expected, list) and all(isinstance(i, str) for i in expected)
        ):
            raise line.error("needs `expected`: an id, or a list of ids.")
        try:
            ids = [i if i in known else memory.find(i, scope=scope).id for i in expected]
        except CapsaError as error:
            raise line.error(f"an expected id is not in {scope}. {error.message}") from None
        identifier = f"line-{line.number}"
        category = text_field(line, fields, "category", required=False) or None
        labelled.questions.append(Question(identifier, query_text(line, fields), "", category))
        labelled.judgements[identifier] = dict.fromkeys(ids, 1)
    if not labelled.questions or not labelled.passages:
        lack = "no questions" if labelled.passages else f"nothing to be asked of: {scope} is empty"
        raise CapsaError(Code.INVALID_FILE, f"{path} has {lack}.")
    return labelled


def _current_records(memory: Memory, scope: Scope) -> list[Passage]:
    with memory.context.database.read() as tx:
        if (known := scopes.find(tx, scope)) is None:
            return []
        stale = stale_documents(memory.context, tx, scope, known)
        return [
            Passage(row.memory_id, row.text)
            for row in facts.in_scope(tx, known.id)
            if is_current(row) and row.document_id not in stale
        ]
