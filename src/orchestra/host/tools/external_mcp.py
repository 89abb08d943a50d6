"""Starts and stops a generation's external MCP servers, lists their tools and calls them."""

import asyncio
import hashlib
import json
import re
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra.core import limits
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.text.sizes import one_line
from orchestra.host.concurrency import first_cause, preload
from orchestra.host.sandbox.environment import configured
from orchestra.host.sandbox.launch import Launch
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.results import HeadAndTail, ToolFailed, ToolOutcome
from orchestra.protocol.host_tools import MCP_JOINT
from orchestra.protocol.programs import McpServer
from orchestra.protocol.turns import ToolOffer

if TYPE_CHECKING:
    from orchestra.host.tools.mcp_client import McpConnection

# Long enough for `npx` or `uvx` to download a server.
START_S = 60.0
CALL_S = float(limits.SHELL_S)
MESSAGE_BYTES = 16 * 1024 * 1024
# The longest tool name that every provider accepts.
NAME_CHARS = 64


class ExternalMcpServer:
    def __init__(self, name: str, settings: McpServer, sandbox: Sandbox, home: Path, masker: SecretMasker) -> None:
        self.name = name
        self.tools: list[ToolOffer] = []
        # Why the server could not start. It is then not tried again, because each try may delay a turn.
        self.failure: str | None = None
        self._settings = settings
        self._sandbox = sandbox
        self._home = home
        self._masker = masker
        self._own_names: dict[str, str] = {}
        self._connection: McpConnection | None = None
        self._life: asyncio.Task[str] | None = None
        self._settled = asyncio.Event()

    def start(self) -> None:
        """Starts the server in the background, unless it is running or has failed to start.

        One that died is restarted.
        """
        if self.failure is None and (self._life is None or self._life.done()):
            self._settled.clear()
            self._life = asyncio.create_task(self._live())

    async def settled(self) -> None:
        """Waits until the server is ready or has failed to start."""
        await self._settled.wait()

    async def call(self, name: str, arguments: str) -> ToolOutcome:
        if self.failure is not None or self._life is None:
            raise ToolFailed(f"The MCP server {self.name} is unavailable: {self.failure}")
        if name not in self._own_names:
            raise ToolFailed(f"There is no tool {name}. That server has: {', '.join(self._own_names) or 'none'}.")
        life = self._life
        if self._connection is not None:
            try:
                async with asyncio.timeout(CALL_S):
                    return await self._connection.call(self._own_names[name], _an_object(arguments))
            except ToolFailed:
                raise
            except TimeoutError:
                raise ToolFailed(f"The call timed out after {CALL_S:g} s.") from None
            except Exception as error:
                # Any error that a server's response causes in the library fails this call, and not the runner.
                if self._connection is not None and not _is_closed(error):
                    raise ToolFailed(f"The MCP server {self.name} failed: {_describe(error)}") from None
        await asyncio.wait([life], timeout=2)
        # The server may have closed its connection and still be running.
        life.cancel()
        cause = f": {life.result()}" if life.done() and not life.cancelled() else ""
        raise ToolFailed(f"The MCP server {self.name} has stopped{cause}. It is started again for your next turn.")

    async def aclose(self) -> None:
        # Cancel repeatedly, because libraries can swallow a cancellation.
        while self._life is not None and self._life.cancel():
            await asyncio.wait([self._life], timeout=2)

    async def _live(self) -> str:
        """Runs the server until it ends, and returns the cause."""
        complaints, cause = HeadAndTail(2000), "it exited"
        try:
            await preload("orchestra.host.tools.mcp_client")
            await self._serve_either_way(complaints)
        except Exception as error:
            cause = _describe(error)
        said = complaints.text(self._masker).strip()[-300:]
        cause = one_line(self._masker.whole(f"{cause} (it said: {said})" if said else cause), 700)
        if not self._settled.is_set():
            self.failure, self.tools = cause, []
            self._settled.set()
        return cause

    async def _serve_either_way(self, complaints: HeadAndTail) -> None:
        """Connects to a program with the `initialize` handshake, and without it if that is refused.

        Many programs exit or hang unless `initialize` comes first, and the newest may not support it. For an HTTP
        server the library chooses.
        """
        from orchestra.host.tools import mcp_client

        if self._settings.command:
            try:
                async with AsyncExitStack() as stack:
                    return await self._serve(stack, complaints, by_handshake=True)
            except Exception as error:
                if not mcp_client.refuses_the_handshake(error):
                    raise
        async with AsyncExitStack() as stack:
            return await self._serve(stack, complaints, by_handshake=False)

    async def _serve(self, stack: AsyncExitStack, complaints: HeadAndTail, *, by_handshake: bool) -> None:
        from orchestra.host.tools import mcp_client

        process = await self._spawn(stack, complaints) if self._settings.command else None
        headers = {name: value for name, value in self._settings.headers.items() if value is not None}
        if process:
            transport = mcp_client.over_pipes(process)
        else:
            transport = mcp_client.over_http(str(self._settings.url), headers, MESSAGE_BYTES)
        connecting = mcp_client.connect(transport, by_handshake=by_handshake)
        async with asyncio.timeout(START_S) as starting, connecting as connection:
            tools = {offered_name(self.name, tool.name): tool for tool in await connection.tools()}
            starting.reschedule(None)
            self._own_names = {name: tool.name for name, tool in tools.items()}
            self.tools = [
                ToolOffer(
                    name=name,
                    description=self._masker.whole(tool.description or ""),
                    parameters={"type": "object", "properties": {}} | tool.input_schema,
                )
                for name, tool in tools.items()
            ]
            self._connection = connection
            self._settled.set()
            try:
                await (process.wait() if process else asyncio.Event().wait())
            finally:
                self._connection = None

    async def _spawn(self, stack: AsyncExitStack, complaints: HeadAndTail) -> Process:
        """Starts the server's program in a sandbox without the workspace.

        Otherwise code that an agent wrote there could run with this server's credentials.
        """
        command, env = self._settings.command or [], configured(self._settings)
        process = await self._sandbox.spawn(Launch(command, self._home, env=env, line_bytes=MESSAGE_BYTES))
        await stack.enter_async_context(process.read_by(complaints.drain(process.stderr)))
        return process


def offered_name(server: str, tool: str) -> str:
    """Returns the name SERVER__TOOL. One that a provider would refuse is cleaned up, and ends in a hash."""
    name = f"{server}{MCP_JOINT}{tool}"
    fit = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if fit == name and len(name) <= NAME_CHARS:
        return name
    return f"{fit[: NAME_CHARS - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _an_object(arguments: str) -> dict[str, object]:
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments.strip() or "{}"), dict):
            return parsed
    raise ToolFailed("The arguments must be a JSON object.")


def _is_closed(error: Exception) -> bool:
    from mcp.shared.exceptions import ConnectionClosedError

    return isinstance(error, ConnectionClosedError)


def _describe(error: BaseException) -> str:
    error = first_cause(error)
    if isinstance(error, TimeoutError):
        return f"it did not answer within {START_S:g} s"
    return str(error) or type(error).__name__
