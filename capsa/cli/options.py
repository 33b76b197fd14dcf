"""Options that several commands take."""

from typing import Annotated, Any, Literal

import typer

PROFILES = "read-only, delegated-candidate, owner-current, repo-verifier or automated-verifier."

SearchMode = Literal["exact", "keyword", "semantic", "hybrid"]
ClientName = Literal["claude-code", "claude-desktop", "codex", "cursor", "gemini"]


def repeated(flag: str, help: str = "", metavar: str = "TEXT") -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} May be repeated.".strip())


def _upper(value: str | None) -> str | None:
    return value and value.upper()


Query = Annotated[str, typer.Argument(metavar="QUERY", help="Any text, in any language.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="A fact's id, or a unique start of it.")]
Type = Annotated[
    str | None,
    typer.Option(
        "--type", metavar="TYPE", callback=_upper, help="A memory type, such as PREFERENCE."
    ),
]
Tag = Annotated[list[str] | None, repeated("--tag", metavar="TAG")]
Since = Annotated[str | None, typer.Option(metavar="DATE", help="A UTC day or a time.")]
Until = Annotated[str | None, typer.Option(metavar="DATE", help="Inclusive.")]
Strict = Annotated[bool, typer.Option("--strict", help="Return nothing if weak.")]
Reason = Annotated[str | None, typer.Option(help="Why; it is kept in the history.")]
ExpectedRevision = Annotated[
    int | None, typer.Option(metavar="N", help="Refuse unless the fact is at this revision.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")]
WithUser = Annotated[bool, typer.Option("--with-user", help="Read the user scope as well.")]
Rerank = Annotated[
    bool, typer.Option("--rerank", help="Reorder the best hits with a slower, English-only model.")
]
