"""How a record shows itself in a debugger or a REPL."""

_SHOWN_CHARACTERS = 40


def short_repr(record: object, *labels: str, text: str) -> str:
    """One line: the record's type, its labels and the start of its text."""
    start = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
    return f"<{' '.join([type(record).__name__, *labels])} {start!r}>"
