"""Where Capsa keeps things: a store's file or address, and the defaults."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote

from capsa.core.errors import CapsaError, bad_request, setup_failed
from capsa.core.files import expanded

# Whatever was meant for a server. As a path, it would name a folder after its password.
_FOR_A_SERVER = re.compile(
    r"(?i)\s*(?:[a-z][\w+.:-]+://|postgres[\w+]*:|(?:host|hostaddr|dbname|user|password) *=)"
)
# An "@" anywhere else leaves open where the password ends. SQLAlchemy's "+driver" is let pass.
_ADDRESS = (
    r"(?i)postgres(?:ql)?(?:\+\w+)?://(?:(?P<user>[^:@/?]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<place>[^@?]*)(?:\?(?P<query>[^@&=]+=[^@&]*(?:&[^@&=]+=[^@&]*)*)?)?"
)
_SECRET_PARAMETER = "(?i)password|secret|scram"
_SCHEMA = "(?!pg_)[a-z_][a-z0-9_]{0,62}"


@dataclass(frozen=True, repr=False)
class Address:
    """A store on a PostgreSQL server. Printing it shows no password."""

    shown: str
    # For libpq alone: with the password, and without Capsa's own parameter, `schema`.
    url: str
    schema: str
    has_password: bool

    def __repr__(self) -> str:
        return self.shown

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := re.fullmatch(_ADDRESS, text.strip())):
            raise malformed_address()
        user, password, place, query = parts.groups("")
        pairs = query.split("&") if query else []
        public = [
            p for p in pairs if not re.search(_SECRET_PARAMETER, unquote(p.partition("=")[0]))
        ]
        own = [pair for pair in pairs if pair.startswith("schema=")]
        schema = own[-1].removeprefix("schema=") if own else "capsa"
        if not re.fullmatch(_SCHEMA, schema):
            raise bad_request(
                "must be up to 63 lower-case letters, digits or _, starting with neither "
                "a digit nor pg_.",
                field="schema",
            )

        def url(login: str, parameters: list[str]) -> str:
            return f"postgresql://{login and f'{login}@'}{place}?{'&'.join(parameters)}".rstrip("?")

        login = f"{user}:{password}" if password else user
        for_libpq = url(login, [pair for pair in pairs if pair not in own])
        return cls(url(user, public), for_libpq, schema, bool(password) or public != pairs)


Location = Path | Address


def malformed_address() -> CapsaError:
    return bad_request(
        "A store is a file, or postgresql://USER:PASSWORD@HOST:PORT/DATABASE with libpq's "
        "parameters. In a name or password, write @ as %40, / as %2F, & as %26 and % as %25."
    )


def locate_store(given: str | os.PathLike[str] | None = None) -> Location:
    """The store that `given` names. The default is `CAPSA_DB`, else the user's own file."""
    text = os.fspath(given or os.environ.get("CAPSA_DB") or _user_folder("data") / "memory.db")
    return Address.parse(text) if _FOR_A_SERVER.match(text) else expanded(text).absolute()


def spelt_for_later(location: Location) -> str:
    """The store's name for a client's settings or a scheduled job, which must hold no password."""
    if isinstance(location, Address) and location.has_password:
        raise setup_failed(
            "The store's address holds a password, which would be saved in plain sight. Put the "
            "password in ~/.pgpass, and give the address without it."
        )
    return str(location)


def cache_directory() -> Path:
    """Holds only what derives from public models, never a user's text."""
    return Path(os.environ.get("CAPSA_CACHE") or _user_folder("cache"))


def _user_folder(kind: Literal["data", "cache"]) -> Path:
    # A command that names its store and runs no model need not import it.
    from platformdirs import user_cache_path, user_data_path

    return user_data_path("capsa") if kind == "data" else user_cache_path("capsa")
