"""Words, tables and progress bars. Whatever passes through here cannot drive a terminal."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from capsa.core.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def say(text: str = "") -> None:
    print(printable(text))


def say_lines(text: str, margin: str = "") -> None:
    """For stored text, which may hold code."""
    print(margin + printable(text, keep="\n\t").replace("\n", f"\n{margin}"))


def warn(text: str) -> None:
    sys.stdout.flush()
    print(printable(text), file=sys.stderr)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def places(scopes: Sequence[object]) -> str:
    return str(scopes[0]) if len(scopes) == 1 else plural(len(scopes), "scope")


def size(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    wraps: int = -1,
    has_lines: bool = False,
) -> None:
    """In a terminal the column `wraps` folds to fit; in a pipe each row stays one line.

    With `has_lines` the last column keeps its own lines, indented so that none passes for a row.
    """
    keep = [*[""] * (len(headings) - 1), "\n\t" * has_lines]
    cells = [
        [printable(str(cell), keep=k) for cell, k in zip(row, keep, strict=True)] for row in rows
    ]
    if not cells:
        return
    if not sys.stdout.isatty():
        lines = [headings, *cells] if any(headings) else cells
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        margin = "\n" + " " * sum(width + 2 for width in widths[:-1])
        for line in lines:
            print("  ".join(map(str.ljust, line, widths)).rstrip().replace("\n", margin))
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headings))
    for index, heading in enumerate(headings):
        grid.add_column(heading, no_wrap=index != wraps % len(headings), overflow="fold")
    for row in cells:
        grid.add_row(*map(Text, row))
    Console().print(grid)


class ProgressBars:
    """Shows long work on a terminal's standard error, and nothing anywhere else."""

    def __init__(self) -> None:
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def __call__(self, task: str, done: int, total: int | None) -> None:
        if not sys.stderr.isatty() or (task not in self._tasks and done == total):
            return
        if self._bars is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bars = Progress(console=Console(stderr=True), transient=True)
            self._bars.start()
        if task not in self._tasks:
            self._tasks[task] = self._bars.add_task(task, total=total)
        self._bars.update(self._tasks[task], completed=done, total=total, visible=done != total)

    def close(self) -> None:
        if self._bars is not None:
            self._bars.stop()
        self._bars, self._tasks = None, {}
