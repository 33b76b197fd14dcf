"""Tell a file's format from its content and name, and read it."""

import json
import os
import re
import zipfile
import zlib
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from capsa.core.errors import CapsaError, bad_file
from capsa.core.files import is_open_database, read_text
from capsa.core.secrets.detector import find_secrets
from capsa.notes.reader.front_matter import MARKDOWN
from capsa.store.sqlite.foreign import SQLITE_MAGIC, read_tables
from capsa.transfer import archive
from capsa.transfer.items import Hints, Reading, statements
from capsa.transfer.readers import (
    capsule_engine,
    factlane,
    json_values,
    knowledge_graph,
    mem0,
    soba,
    tables,
)
from capsa.transfer.readers.columns import Row, field_of, read_rows
from capsa.transfer.readers.json_values import Value, cells_of, first_object
from capsa.transfer.views import MARKDOWN_OPENING

MAX_FILE_BYTES = 256 * 2**20
MAX_MARKDOWN_BYTES = 16 * 2**20
# For whole stores: an export, or another program's database.
MAX_STORE_BYTES = 4 * 2**30
_MARKDOWN = (*MARKDOWN, ".cursorrules", ".windsurfrules", ".clinerules")
_ZIP_MAGIC = b"PK\3\4"
_OPEN_MEMORY_MEMBER = "memories.json"
_FOR_READING = "is an export for reading. Import the JSON Lines or CSV export instead."
_OTHERS = {".git", ".venv", "node_modules", "vendor", "third_party"}
_WRAPPERS = ("results", "memories", "facts", "notes", "items", "data")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*(\{|"[^\n]*"\s*[,\]]|\]\s*$))')
_MARKDOWN_START = re.compile(r"\s*(#{1,6} [^\n]*\n\s*?(\n|[-*] )|---\n\w+:)")


def files_in(path: Path) -> list[Path]:
    """A folder stands for the Markdown in it, at any depth."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on an overlong name
        return [path]
    inner = (file for file in path.rglob("*") if file.name.lower().endswith(_MARKDOWN))
    if notes := sorted(
        file for file in inner if file.is_file() and not _OTHERS & {*file.relative_to(path).parts}
    ):
        return notes
    raise bad_file(f"{path} is a folder without Markdown. Name its files, as in {path / '*.csv'}.")


def read_file(path: Path, hints: Hints, now: datetime) -> Reading:
    opening = b""
    # A pipe can be read only once, and `read_text` reports what cannot be read at all.
    with suppress(OSError, ValueError):
        if is_open_database(path) and not path.name.endswith("-shm"):
            opening = SQLITE_MAGIC
        elif path.is_file() and not is_open_database(path):
            with path.open("rb") as file:
                opening = file.read(64)
    is_markdown = path.name.lower().endswith(_MARKDOWN)
    is_export = archive.FORMAT_NAME.encode() in opening
    limit = MAX_MARKDOWN_BYTES if is_markdown else MAX_STORE_BYTES if is_export else MAX_FILE_BYTES
    is_binary = opening.startswith((SQLITE_MAGIC, _ZIP_MAGIC))
    text = "" if is_binary else read_text(path, limit)
    try:
        if opening.startswith(SQLITE_MAGIC):
            return _database(path)
        if is_binary:
            return _json(_unzipped(path), hints, now)
        if MARKDOWN_OPENING.search(text[:4096]):
            raise bad_file(_FOR_READING)
        return Reading("Markdown", [], note=text) if is_markdown else _text(text, path, hints, now)
    except CapsaError as error:
        joint = ":" if error.message.startswith("line ") else ""
        raise CapsaError(error.code, f"{path}{joint} {error.message}") from None


def _text(text: str, path: Path, hints: Hints, now: datetime) -> Reading:
    suffix = path.suffix.lower()
    if text[:4096].count("\0") > 1:
        raise bad_file("is not UTF-8 text; save it as UTF-8.")
    # Text that was copied from a chat keeps its code fence.
    if text.startswith("```") and text.rstrip().endswith("\n```"):
        text = text[text.index("\n") : text.rindex("```")]
    if suffix in (".jsonl", ".ndjson", ".json") or _JSON_START.match(text):
        return _json(text, hints, now, has_lines=suffix in (".jsonl", ".ndjson"))
    if text.strip() and (suffix in (".csv", ".tsv", ".tab") or hints.column):
        return tables.read_table(text, hints)
    header = tables.find_header(text.lstrip().partition("\n")[0], hints)
    # "Note, the build is slow" is not a header.
    if header and header.width > 1 and not any(" " in name.strip() for name in header.names):
        return tables.read_table(text, hints)
    if len(text) <= MAX_MARKDOWN_BYTES and _MARKDOWN_START.match(text):
        return Reading("Markdown", [], note=text)
    return _lines(text)


def _lines(text: str) -> Reading:
    lines = text.split("\n")
    if "PRIVATE KEY" in text:
        # Line by line, only the first line of a key would look like a secret.
        line = position = 0
        for key in takewhile(lambda found: found.category == "private_key", find_secrets(text)):
            line, position = line + text.count("\n", position, key.start), key.start
            end = line + text.count("\n", key.start, key.end) + 1
            lines[line:end] = [" ".join(lines[line:end]), *[""] * (end - line - 1)]
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    return Reading("plain text", [item for entry in numbered for item in statements(*entry)])


def _json(text: str, hints: Hints, now: datetime, *, has_lines: bool = False) -> Reading:
    first_line, _, rest = text.lstrip().partition("\n")
    first = json_values.parse_line(first_line)
    # An export is read line by line, since it can be many times larger than any other file.
    if isinstance(first, dict) and first.get("format") == archive.FORMAT_NAME:
        return archive.read_archive(json_values.parse_lines(text))
    text, document = json_values.well_formed(text), None
    lists: dict[str, list[Value]] = {}
    if isinstance(first, CapsaError):
        # Either a document that spans lines, or JSON Lines whose first line is broken.
        has_lines = not first_line or (has_lines and first_line.strip() not in ("[", "{"))
    else:
        has_lines = bool(rest.strip()) or (has_lines and not isinstance(first, list))
    # A single line may be a whole document, whatever the file is called.
    if has_lines and (rest.strip() or not isinstance(first, dict)):
        values = list(json_values.parse_lines(text))
    else:
        document, lists = json_values.parse_document(text)
        if wrapped := _wrapped(document, hints, now):
            return wrapped
        values = _entries(document, lists, hints)
    sample = first_object(values)
    if sample.get("format") == archive.FORMAT_NAME or archive.is_record(sample):
        return archive.read_archive(values)
    if soba.is_log(values):
        return soba.read_log(values)
    if knowledge_graph.is_graph(sample):
        return knowledge_graph.read_graph(values)
    if mem0.is_mem0(sample) and hints.column in (None, "memory"):
        return mem0.read_mem0(values, document, lists, hints, now)
    if not hints.column and any(_is_turn(value.data) for value in values):
        raise bad_file(
            "is the transcript of a conversation, and Capsa keeps facts. Ask the agent to store "
            "what is worth keeping, or to write it to a Markdown file, and import that."
        )
    rows = (Row(value.line, cells_of(value)) for value in values)
    return read_rows("JSON Lines" if has_lines else "JSON", rows, hints)


def _wrapped(document: object, hints: Hints, now: datetime) -> Reading | None:
    """What is inside an MCP tool's result, or the output of `capsa export --json`."""
    match document:
        case {"isError": True} | {"jsonrpc": _, "error": _}:
            raise bad_file("is the error of a tool call. Call the tool again, and save its result.")
        case {"jsonrpc": _, "result": dict(inner)} | {"structuredContent": dict(inner)}:
            return _json(json.dumps(inner), hints, now)
        case {"content": [{"type": "text", "text": str(text)}]} | [
            {"type": "text", "text": str(text)}
        ] if _JSON_START.match(text):
            return _json(text, hints, now)
        case {"format": str(format), "scopes": list(), "content": str(text)}:
            if format == "markdown":
                raise bad_file(_FOR_READING)
            return tables.read_table(text, hints) if format == "csv" else _json(text, hints, now)
    return None


def _is_turn(data: object) -> bool:
    """Whether this is part of a conversation, as Claude Code, Codex or a chat API writes one."""
    match data:
        case (
            {"type": "user" | "assistant", "message": dict()}
            | {"type": _, "parentUuid": _}
            | {"type": "response_item", "payload": dict()}
            | {"role": "assistant", "content": _}
        ):
            return True
    return False


def _entries(document: object, lists: dict[str, list[Value]], hints: Hints) -> list[Value]:
    """The items of a JSON document: itself, its elements, or those of the list that it wraps."""

    def has_text(data: object) -> bool:
        names = [n for n, v in data.items() if isinstance(v, str)] if isinstance(data, dict) else []
        return any((field_of(name, hints.column) or ("",))[0] == "text" for name in names)

    if not isinstance(document, dict):
        return lists.get("", [Value(1, document)])
    graph = lists.get("entities", []) + lists.get("relations", [])
    if "entities" in lists and (
        "relations" in lists or knowledge_graph.is_graph(first_object(graph))
    ):
        return graph
    wrapped = [
        values
        for key, values in lists.items()
        if has_text(first_object(values)) or (key.lower() in _WRAPPERS and not has_text(document))
    ]
    return [value for values in wrapped for value in values] if wrapped else [Value(1, document)]


def _database(path: Path) -> Reading:
    if path.stat().st_size > MAX_STORE_BYTES:
        raise bad_file(f"is over {MAX_STORE_BYTES >> 30} GiB.")
    found = read_tables(path, (*factlane.TABLES, factlane.EVENTS, *capsule_engine.TABLES))
    if all(name in found for name in factlane.TABLES):
        return factlane.read_factlane(found)
    if all(name in found for name in capsule_engine.TABLES):
        return capsule_engine.read_capsule_engine(found)
    raise bad_file("is a database, but not FactLane's or capsule-engine's. Export it as CSV first.")


def _unzipped(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as bundle:
            if bundle.getinfo(_OPEN_MEMORY_MEMBER).file_size > MAX_FILE_BYTES:
                raise bad_file(f"holds over {MAX_FILE_BYTES >> 20} MiB of memories; split it.")
            return bundle.read(_OPEN_MEMORY_MEMBER).decode("utf-8-sig")
    except (KeyError, ValueError, OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise bad_file(
            "is an archive, but not an OpenMemory backup. Unpack it, or save a spreadsheet as CSV."
        ) from None
