"""A shared server on a thread of this process, and a plain client for it."""

import json
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from capsa.retrieval.encoder import embedder
from capsa.server import web
from capsa.server.backend import Backend, ServerSettings
from capsa.server.http.app import build_app
from tests.server.clients import GIVE_UP_SECONDS, Agent
from tests.support import WordEncoder


class Reply(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Site:
    def __init__(self, url):
        self.url = url

    def connection(self):
        return closing(HTTPConnection(self.url.removeprefix("http://"), timeout=GIVE_UP_SECONDS))

    def send(self, method, path, token=None, body=None, **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        if isinstance(body, dict):
            body = json.dumps(body)
            headers |= {"Content-Type": "application/json", "Accept": "application/json"}
        with self.connection() as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def agent(self, token):
        return JsonAgent(self, token)

    @contextmanager
    def mcp(self, token, mode="legacy"):
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"},
            timeout=GIVE_UP_SECONDS,
            trust_env=False,
            verify=False,  # Loading certificates is slow, and there is no TLS here.
        )
        client = Client(streamable_http_client(f"{self.url}/mcp", http_client=http), mode=mode)
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(http),
            portal.wrap_async_context_manager(client),
        ):
            yield Agent(portal, client)


class JsonAgent(Agent):
    """The same calls, sent to /v1."""

    def __init__(self, site, token, address=None):
        self.site, self.token, self.address = site, token, address or {}

    def at(self, scope="PROJECT", **identifiers):
        return JsonAgent(self.site, self.token, {"scope": scope, **identifiers})

    def send(self, tool, arguments):
        return self.site.send("POST", f"/v1/{tool}", self.token, arguments["request"]).json


@contextmanager
def serving(db, monkeypatch, calls_a_minute=60_000, hosts=()):
    monkeypatch.setattr(embedder, "load_encoder", lambda name, *rest: WordEncoder(name))
    with closing(Backend(ServerSettings(str(db)))) as backend, web.listen() as listener:
        server = web.server_for(build_app(backend, calls_a_minute=calls_a_minute, hosts=hosts))
        thread = threading.Thread(target=server.run, args=([listener],))
        site = Site(web.url_of(listener))
        thread.start()
        try:
            yield site
        finally:
            server.should_exit = True
            thread.join()
