"""CSV and TSV, with any usual separator and whatever stands above the header."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from capsa.core.errors import bad_file
from capsa.transfer import views
from capsa.transfer.items import Hints, Reading
from capsa.transfer.readers.columns import NAMES, Row, field_of, read_rows

_SEPARATORS = ",;\t|"
# A file with one column has no separator, and its commas are text.
_NO_SEPARATOR = "\x1f"
# These tell an export, even after its columns have been moved, added to or cut down.
_OWN_COLUMNS = {"kind", "scope", "state", "text"}
_HEADER_ROWS = 30
_HEADER_CHARACTERS = 2**16


class Header(NamedTuple):
    """Ordered so that the likeliest header is the greatest."""

    known_fields: int
    width: int
    negated_line: int
    separator: str
    names: list[str]


def find_header(text: str, hints: Hints) -> Header | None:
    headers = []
    for separator in _SEPARATORS:
        most = 0
        with suppress(_Malformed):
            for line, names in islice(_rows(text[:_HEADER_CHARACTERS], separator), _HEADER_ROWS):
                fields = {found[0] for name in names if (found := field_of(name, hints.column))}
                # Below a header without a text column, a cell that says "fact" is only a value.
                most = max(most, len(fields))
                if "text" in fields and (len(fields) == most or most < 3):
                    width = sum(bool(name.strip()) for name in names)
                    own = separator if len(names) > 1 else _NO_SEPARATOR
                    headers.append(Header(len(fields), width, -line, own, names))
    return max(headers, key=lambda header: (*header[:3], len(header.names)), default=None)


def read_table(text: str, hints: Hints) -> Reading:
    header = find_header(text, hints)
    if header is None:
        wanted = "of that name" if hints.column else f"named {', '.join(NAMES['text'])}"
        raise bad_file(f"has no column {wanted}. Add a header row, or name one with --column.")
    named = [name.strip().casefold() for name in header.names if field_of(name, hints.column)]
    if len(set(named)) < len(named):
        raise bad_file(f"line {-header.negated_line} has two columns of one name; rename one.")
    try:
        rows = list(_rows(text, header.separator))
    except _Malformed as error:
        if header.separator not in ("\t", _NO_SEPARATOR):
            raise bad_file(
                f"line {error} has a quote that is not closed or not doubled, or a cell of over "
                f"{csv.field_size_limit():,} characters; mend it."
            ) from None
        # Plain TSV has no quoting, so its quotes are text.
        lines = enumerate(text.split("\n"), 1)
        rows = [(n, line.split(header.separator)) for n, line in lines if line.strip()]
    body = (
        _row(line, cells, header.names)
        for line, cells in rows
        if line > -header.negated_line and cells != header.names
    )
    return read_rows("TSV" if header.separator == "\t" else "CSV", body, hints)


class _Malformed(Exception):
    """Carries the line."""


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error:
        raise _Malformed(line) from None


def _row(line: int, cells: list[str], names: list[str]) -> Row:
    if any(map(str.strip, cells[len(names) :])):
        return Row(line, bad_file("has more cells than the header; put its text in double quotes."))
    plain = [name.strip().casefold() for name in names]
    if not _OWN_COLUMNS.issubset(plain):
        return Row(line, {n or "(unnamed)": cell for n, cell in zip(names, cells, strict=False)})
    own = dict(zip(plain, map(views.unguard, cells), strict=False))
    if own.get("kind", "").strip().casefold() == "capsule":
        return Row(line, bad_file("is not a fact; only the JSON Lines export carries it whole."))
    return Row(line, {n or "(unnamed)": cell for n, cell in own.items() if n not in ("id", "kind")})
