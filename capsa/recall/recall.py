"""The few records that bear on a prompt, an error or a file, for an agent that did not ask."""

import re
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Annotated

from pydantic import Field

from capsa.context import Context
from capsa.core.envelope import Budget, Envelope, Record
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model
from capsa.core.scope import Scope
from capsa.core.text import UNSTORABLE, collapse
from capsa.recall.evidence import BriefEntry, entry_of, fit, framed
from capsa.recall.request import FilePath, SearchRequest, TokenBudget
from capsa.recall.search import search
from capsa.records.facts import lookup
from capsa.records.facts.model import is_current
from capsa.records.facts.paths import file_in_project, path_rules
from capsa.store.tables import facts, scopes

_CONVERSATIONS_KEPT = 64
# A request comes first in a prompt, and the cause last in an error.
_START_CHARACTERS, _END_CHARACTERS = 500, 500
_FILE_NAME = re.compile(r"[\w@.\[\]/-]+\.\w+")


class RecallRequest(Model):
    text: str | None
    path: Annotated[list[FilePath], Field(max_length=100)]
    conversation: Annotated[str, Field(max_length=256)] | None
    max_tokens: TokenBudget


class RecallResponse(Envelope):
    """What bears on the moment."""

    results: list[BriefEntry] = Field(default_factory=list)
    # The records as evidence to put before an agent. Empty when there are none.
    text: str = ""


class _Conversations:
    """The ids that each of the latest conversations has been given."""

    def __init__(self) -> None:
        self._given: OrderedDict[str, set[str]] = OrderedDict()
        self._lock = threading.Lock()

    def given(self, conversation: str) -> set[str]:
        with self._lock:
            ids = self._given[conversation] = self._given.pop(conversation, set())
            if len(self._given) > _CONVERSATIONS_KEPT:
                self._given.popitem(last=False)
        return ids


def recall(context: Context, searched: Sequence[Scope], request: RecallRequest) -> RecallResponse:
    if request.text is None and not request.path:
        raise CapsaError(Code.INVALID_ENVELOPE, "Give a text, a path, or both.")
    given: set[str] = set()
    if request.conversation:
        given = context.searcher.cache(0, _Conversations).given(request.conversation)
    files = [file_in_project(context, searched[0], path) for path in request.path]
    found = chain(
        _bearing_on(context, searched, request.text or "", request.path),
        *(_naming(context, searched, file) for file in files),
        *(_rules_for(context, scope, file) for file in files for scope in searched),
    )
    wanted: dict[str, BriefEntry] = {}
    for entry in map(entry_of, found):
        if entry.id not in given:
            wanted.setdefault(entry.id, entry)
    render = partial(_render, len(wanted))
    entries = fit(context, list(wanted.values()), render, request.max_tokens) if wanted else []
    given.update(entry.id for entry in entries)
    text = render(entries) if entries else ""
    return RecallResponse(
        scope=searched[0],
        results=entries,
        text=text,
        budget=Budget(
            returned=len(entries),
            serialized_bytes=len(text.encode()),
            serialized_tokens=context.count_tokens(text),
            truncated=len(entries) < len(wanted),
            dropped=len(wanted) - len(entries),
            max_tokens=request.max_tokens,
        ),
        audit=context.audit("recall", searched[0]),
    )


def _bearing_on(
    context: Context, searched: Sequence[Scope], text: str, paths: Sequence[str]
) -> Iterator[Record]:
    if len(text) > _START_CHARACTERS + _END_CHARACTERS:
        text = f"{text[:_START_CHARACTERS]} {text[-_END_CHARACTERS:]}"
    if not (query := collapse(UNSTORABLE.sub(" ", text))):
        return
    request = SearchRequest(query=query, limit=3, path=paths[0] if len(paths) == 1 else None)
    response = search(context, searched, request)
    yield from response.results if response.match == "strong" else ()


def _naming(context: Context, searched: Sequence[Scope], file: str) -> Iterator[Record]:
    """The records that speak of `file`, by its name or by the end of its path."""
    name = file.rstrip("/").rpartition("/")[2][-200:]
    if "." not in name.strip("."):
        return
    for hit in search(context, searched, SearchRequest(query=name, mode="KEYWORD", limit=10)):
        named = _FILE_NAME.findall(hit.brief().text)
        if any(f"/{file}".endswith("/" + word.removeprefix("./")) for word in named):
            yield hit


def _rules_for(context: Context, scope: Scope, file: str) -> Iterator[Record]:
    with context.database.read() as tx:
        if (known := scopes.find(tx, scope)) is None:
            return
        places = {i: n for n, i in enumerate(path_rules(context, tx, known).applying(file))}
        rows = sorted(facts.by_documents(tx, places), key=lambda row: places[row.document_id])
    current = lookup.present(context, scope, filter(is_current, rows))
    yield from (fact for fact in current if fact.freshness != "stale")


def _render(wanted: int, entries: list[BriefEntry]) -> str:
    dropped = wanted - len(entries)
    closing = [f"Cut to fit: {dropped:,} more. Search the memory for them."] if dropped else []
    return framed(list(dict.fromkeys(entry.scope for entry in entries)), entries, closing)
