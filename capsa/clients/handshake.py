"""Start the server as a client would, and see that it answers."""

import tempfile
from pathlib import Path
from typing import TextIO, cast

from capsa.clients.clients import WORKSPACE_VARIABLE
from capsa.clients.launch import Launch
from capsa.core.errors import CapsaError, Code
from capsa.core.fields import Model, omitted_when_none

PATIENCE_SECONDS = 60


class Handshake(Model):
    tools: list[str]
    # None when the server found no repository.
    project_id: str | None
    # What a shared server's token reaches, in words.
    opens: str | None = omitted_when_none()


def shake_hands(launch: Launch, folder: Path) -> Handshake:
    """List the tools, and ask for the status, which opens the store."""
    import anyio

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
    raise CapsaError(
        Code.SETUP_FAILED,
        f"The server did not work when started as {launch.command}: {outcome.rstrip('.')}. "
        "Nothing was registered.",
    )


async def _converse(launch: Launch, folder: Path, log: TextIO) -> Handshake | str:
    import anyio
    from mcp import Client
    from mcp.client.stdio import StdioServerParameters, stdio_client

    arguments = [str(folder) if word == WORKSPACE_VARIABLE else word for word in launch.args]
    # Like a client, the SDK passes on only a few basic variables.
    server = StdioServerParameters(
        command=launch.command, args=arguments, env=launch.env, cwd=folder
    )
    with anyio.fail_after(PATIENCE_SECONDS):
        async with Client(stdio_client(server, log), mode="legacy") as client:
            listing = await client.list_tools()
            result = await client.call_tool("memory_status", {"request": {"scope": "GLOBAL_USER"}})
    status = result.structured_content or {}
    if status.get("status") != "OK":
        return str(status.get("message", "it could not report its status"))
    return Handshake(
        tools=[tool.name for tool in listing.tools],
        project_id=status["audit"].get("context_binding", {}).get("project_id"),
    )
