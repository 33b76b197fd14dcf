"""What the shared server and the page have in common: a port, a check of origins, and uvicorn."""

import logging
import signal
import socket
import traceback
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from capsa.core.errors import setup_failed

LOOPBACK = "127.0.0.1"
LOOPBACK_NAMES = ("localhost", LOOPBACK, "::1")
MAX_BODY_BYTES = 2**20

# How long requests that are under way may take once the server is told to stop.
_LAST_ANSWERS_SECONDS = 10
# Longer than a proxy keeps an idle connection, so that it never sends on one that is closing.
_KEEP_ALIVE_SECONDS = 125


class OriginCheck:
    """Lets a request in only if it is addressed to this server, and sent by no other site's page.

    A page can point its own name at a loopback address, which the Host header gives away; or
    call the address itself, which the Origin header does. `hosts` are names beside loopback's.
    """

    def __init__(
        self, app: ASGIApp, *, hosts: Iterable[str] = (), max_body_bytes: int = MAX_BODY_BYTES
    ) -> None:
        self._app = RequestBodyLimitMiddleware(app, max_body_bytes)
        self._names = {*LOOPBACK_NAMES, *hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> PlainTextResponse | None:
        host = ",".join(headers.getlist("host")).lower()
        if host_name(host) not in self._names:
            return PlainTextResponse("This server does not answer to that host name.", 421)
        if {*map(str.lower, headers.getlist("origin"))} - {f"http://{host}", f"https://{host}"}:
            return PlainTextResponse("Pages of other origins cannot call this server.", 403)
        return None


def host_name(host: str) -> str | None:
    """The name in `name` or `name:port`, in lower case. None if `host` is anything else."""
    with suppress(ValueError):
        address = urlsplit(f"//{host}")
        # Reading the port raises unless it is a number.
        if address.netloc == host and address.username is None and address.port != 0:
            return address.hostname
    return None


def listen(port: int = 0, host: str = LOOPBACK) -> socket.socket:
    """A socket that already queues connections. Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise setup_failed(
            f"Cannot listen on {host} port {port}: {error}. Choose another."
        ) from None
    # Connections inherit this. Without it an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: ASGIApp) -> uvicorn.Server:
    """Start it with `run([listener])` on any thread, and stop it by setting `should_exit`."""
    logging.getLogger("uvicorn.error").addFilter(_without_exception_text)
    config = uvicorn.Config(
        app,
        ws="none",
        # An address can hold a query or a sign-in link.
        access_log=False,
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_LAST_ANSWERS_SECONDS,
    )
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGINT or SIGTERM, finish the requests under way, and return."""
    server = server_for(app)
    # The MCP SDK logs exceptions too.
    for sink in logging.getLogger().handlers:
        sink.addFilter(_without_exception_text)

    # uvicorn raises the signal again once it has stopped, which would skip the caller's clean-up.
    def stop(*_: object) -> None:
        server.should_exit = True

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        server.run([listener])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _without_exception_text(record: logging.LogRecord) -> bool:
    """An exception's own words can quote a user's text; its type and place cannot."""
    if record.exc_info and (error := record.exc_info[1]):
        place = "".join(traceback.format_tb(error.__traceback__))
        record.msg, record.args = "%s in a request:\n%s", (type(error).__name__, place)
        record.exc_info = None
    return True
