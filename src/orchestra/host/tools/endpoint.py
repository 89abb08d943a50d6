"""The host's MCP endpoint, through which coding agents and `orchestra agent` call tools."""

import asyncio
import hashlib
import socket

from orchestra.core.network.rules import Destination
from orchestra.host.concurrency import preload
from orchestra.host.tools.results import ToolCaller

NAME = "orchestra"
PATH = "/mcp"


class McpEndpoint:
    """Maps tokens to generations, and serves their tools on a loopback port.

    The port opens when the first token is registered, and the MCP server is loaded on the first connection.
    """

    def __init__(self) -> None:
        self._callers: dict[bytes, ToolCaller] = {}
        self._listener: socket.socket | None = None
        self._serving: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    def admit(self, token: str, caller: ToolCaller) -> str:
        """Registers a generation's token, and returns the endpoint's URL."""
        if self._listener is None:
            self._listener = socket.create_server(("127.0.0.1", 0))
            asyncio.get_running_loop().add_reader(self._listener, self._on_first_connection, self._listener)
        self._callers[_digest(token)] = caller
        return f"http://{self.destination}{PATH}"

    @property
    def destination(self) -> Destination | None:
        """Where the endpoint listens, once it does."""
        return Destination(*self._listener.getsockname()) if self._listener else None

    def dismiss(self, token: str) -> None:
        self._callers.pop(_digest(token), None)

    def caller(self, token: str) -> ToolCaller | None:
        return self._callers.get(_digest(token))

    async def aclose(self) -> None:
        self._closing.set()
        if self._serving is not None:
            await self._serving
        elif self._listener is not None:
            asyncio.get_running_loop().remove_reader(self._listener)
        if self._listener is not None:
            self._listener.close()

    def _on_first_connection(self, listener: socket.socket) -> None:
        asyncio.get_running_loop().remove_reader(listener)
        self._serving = asyncio.create_task(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        await preload("orchestra.host.tools.mcp_server")
        from orchestra.host.tools.mcp_server import serve

        await serve(listener, NAME, PATH, self.caller, self._closing)


def _digest(token: str) -> bytes:
    """Hashes a token, so that the time that a lookup takes reveals nothing about any token."""
    return hashlib.sha256(token.encode()).digest()
