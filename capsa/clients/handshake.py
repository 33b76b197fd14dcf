"""Reach a local or a shared server as a client would, and see that it answers."""

import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TextIO, cast

import anyio

import capsa
from capsa.clients.launch import Launch
from capsa.clients.registry import WORKSPACE_VARIABLE, Client
from capsa.core.errors import CapsaError, setup_failed
from capsa.core.fields import Model, omitted_when_none

TIMEOUT_SECONDS = 60


class Handshake(Model):
    tools: list[str]
    # None when the server found no repository.
    project_id: str | None
    # What a shared server's token reaches, in words.
    opens: str | None = omitted_when_none()


def shake_hands(launch: Launch, folder: Path) -> Handshake:
    """List the tools, and ask for the status, which opens the store."""
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            outcome = anyio.run(_converse, launch, folder, cast(TextIO, log))
        except Exception as error:
            # A launch can fail in every way, and the SDK wraps each in groups of exceptions.
            log.seek(0)
            last_words = log.read().strip().rpartition("\n")[2]
            outcome = last_words or getattr(error, "strerror", None) or "it did not answer"
    if isinstance(outcome, Handshake):
        return outcome
    cause = outcome.rstrip(".")
    raise _refusal(f"The server did not work when started as {launch.command}: {cause}.")


async def _converse(launch: Launch, folder: Path, log: TextIO) -> Handshake | str:
    import mcp
    from mcp.client.stdio import StdioServerParameters, stdio_client

    arguments = [str(folder) if word == WORKSPACE_VARIABLE else word for word in launch.args]
    # Like a client, the SDK passes on only a few basic variables.
    server = StdioServerParameters(
        command=launch.command, args=arguments, env=launch.env, cwd=folder
    )
    with anyio.fail_after(TIMEOUT_SECONDS):
        async with mcp.Client(stdio_client(server, log), mode="legacy") as client:
            listing = await client.list_tools()
            result = await client.call_tool("memory_status", {"request": {"scope": "GLOBAL_USER"}})
    status = result.structured_content or {}
    if status.get("status") != "OK":
        return str(status.get("message", "it could not report its status"))
    return Handshake(
        tools=[tool.name for tool in listing.tools],
        project_id=status["audit"].get("context_binding", {}).get("project_id"),
    )


_REASONS = {
    401: "it refused the token, which is unknown there, expired or revoked",
    421: "it does not answer to that host name, unless it is started with --allow-host",
}


@dataclass(frozen=True)
class Remote:
    # The server's address, without /mcp.
    base: str
    token: str = field(repr=False)

    @classmethod
    def parse(cls, url: str, token: str | None) -> Self:
        from capsa.server.web import LOOPBACK_NAMES, host_name

        url, token = url.strip(), (token or "").strip()
        parts = re.fullmatch(r"(https?)://([^/\s]+)(/[^?#\s]*)?", url, re.IGNORECASE)
        if not (parts and (name := host_name(parts[2]))):
            raise _refusal(
                "--url must be an address such as https://memory.example.com, with no user name "
                "or query."
            )
        if parts[1].lower() == "http" and name not in LOOPBACK_NAMES:
            raise _refusal(
                "Plain HTTP would show the token and all memory to the network. Use an https "
                "address, or a tunnel to localhost."
            )
        if not re.fullmatch("capsa_[0-9a-f]{64}", token):
            raise _refusal(
                "--url needs a whole token in CAPSA_TOKEN. The server's owner makes one with "
                "`capsa token create`."
            )
        path = (parts[3] or "").rstrip("/").removesuffix("/mcp")
        return cls(f"{parts[1].lower()}://{parts[2]}{path}", token)

    @property
    def url(self) -> str:
        return f"{self.base}/mcp"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"}

    def entry(self, client: Client) -> dict[str, Any]:
        if client.http is None:
            raise _refusal(f"{client.title}'s settings cannot hold a remote server with a token.")
        keys = client.http
        return {**keys.fields, keys.url: self.url, keys.headers: self.headers}

    def shake_hands(self) -> Handshake:
        """Ask what the token opens, then list the tools as the client will."""
        try:
            outcome = anyio.run(self._converse)
        except Exception:
            # Whatever is at that address can answer anything.
            outcome = "it did not answer as `capsa serve --http` does"
        if isinstance(outcome, Handshake):
            return outcome
        raise _refusal(f"The server at {self.base} did not work: {outcome}.")

    async def _converse(self) -> Handshake | str:
        import httpx2
        import mcp
        from mcp.client.streamable_http import streamable_http_client

        # A proxy named in the environment could read a token that is sent in plain HTTP.
        is_encrypted = self.base.startswith("https:")
        with anyio.fail_after(TIMEOUT_SECONDS):
            async with httpx2.AsyncClient(headers=self.headers, trust_env=is_encrypted) as http:
                try:
                    health = await http.get(f"{self.base}/health")
                except httpx2.TransportError as error:
                    return f"it cannot be reached ({str(error) or type(error).__name__})"
                if (status := health.status_code) != 200:
                    return _REASONS.get(status, f"its health check answered with HTTP {status}")
                transport = streamable_http_client(self.url, http_client=http)
                async with mcp.Client(transport, mode="legacy") as client:
                    listing = await client.list_tools()
        token = capsa.Token.model_validate(health.json()["caller"], extra="ignore")
        return Handshake(
            tools=[tool.name for tool in listing.tools],
            project_id=token.projects[0] if len(token.projects) == 1 else None,
            opens=token.opens,
        )


def _refusal(problem: str) -> CapsaError:
    return setup_failed(f"{problem} Nothing was registered.")
