"""Starts and stops a generation's external MCP servers, lists their tools and calls them."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from orchestra.core import limits, mcp_tools
from orchestra.core.errors import Invalid
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.text.sizes import one_line
from orchestra.host.concurrency import first_cause, preload
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.sandbox.environment import configured
from orchestra.host.sandbox.launch import Launch
from orchestra.host.sandbox.process import Process
from orchestra.host.tools.results import HeadAndTail, ToolFailed, ToolOutcome
from orchestra.protocol.history import ToolCall
from orchestra.protocol.programs import McpServer
from orchestra.protocol.turns import McpTool, ToolOffer

if TYPE_CHECKING:
    from mcp.types import Tool

    from orchestra.host.tools.mcp_client import McpConnection

# Long enough for `npx` or `uvx` to download a server.
START_S = 60.0
CALL_S = float(limits.SHELL_S)
MESSAGE_BYTES = 16 * 1024 * 1024


class ExternalMcpServer:
    def __init__(self, name: str, settings: McpServer, network: AgentNetwork, home: Path, masker: SecretMasker) -> None:
        self.name = name
        self.tools: list[ToolOffer] = []
        # What the server said about each of those tools, by the name that it is offered under.
        self.offered: dict[str, McpTool] = {}
        # The entries of the `tools` setting that name no tool of the server.
        self.lacking: list[str] = []
        # Why the server could not start. It is then not tried again, because each try may delay a turn.
        self.failure: str | None = None
        self._settings = settings
        self._network = network
        self._use = NetworkUse()
        # The notices of the running program, which go to the agent with the next result.
        self._notices: list[str] = []
        self._home = home
        self._masker = masker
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
        """Calls a tool by the name that it is offered under. The server has already checked the call."""
        try:
            outcome = await self._call(name, arguments)
        except ToolFailed as failure:
            outcome = ToolOutcome(str(failure), is_error=True)
        return ToolOutcome("\n".join([outcome.text, *self._take_notices()]), outcome.is_error)

    async def _call(self, name: str, arguments: str) -> ToolOutcome:
        if name not in self.offered or self._life is None:
            raise ToolFailed(f"The MCP server {self.name} has no tool {name}.")
        life = self._life
        if self._connection is not None:
            try:
                async with asyncio.timeout(CALL_S):
                    return await self._connection.call(self.offered[name].name, mcp_tools.parse_arguments(arguments))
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

    def _take_notices(self) -> list[str]:
        taken, self._notices[:] = list(self._notices), []
        return taken

    async def _live(self) -> str:
        """Runs the server until it ends, and returns the cause."""
        complaints, cause = HeadAndTail(2000), "it exited"
        try:
            await preload("orchestra.host.tools.mcp_client")
            await self._serve_either_way(complaints)
        except Exception as error:
            cause = _describe(error)
        said = complaints.text(self._masker).strip()[-300:]
        cause = " ".join([f"{cause} (it said: {said})" if said else cause, *self._take_notices()])
        cause = one_line(self._masker.whole(cause), 700)
        if not self._settled.is_set():
            self.failure, self.tools, self.offered = cause, [], {}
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
        async with self._use.waits.timeout(START_S) as started, connecting as connection:
            self._offer(await connection.tools(partial(mcp_tools.is_offered, self.name, listed=self._settings.tools)))
            started()
            self._connection = connection
            self._settled.set()
            try:
                await (process.wait() if process else asyncio.Event().wait())
            finally:
                self._connection = None

    def _offer(self, tools: "list[Tool]") -> None:
        by_name = {mcp_tools.offered_name(mcp_tools.full_name(self.name, tool.name)): tool for tool in tools}
        self.offered = {name: _facts_of(tool) for name, tool in by_name.items()}
        self.lacking = mcp_tools.unmatched_entries(self.name, (tool.name for tool in tools), self._settings.tools)
        self.tools = [
            ToolOffer(
                name=name,
                description=self._masker.whole(tool.description or ""),
                parameters={"type": "object", "properties": {}} | tool.input_schema,
            )
            for name, tool in by_name.items()
        ]

    async def _spawn(self, stack: AsyncExitStack, complaints: HeadAndTail) -> Process:
        """Starts the server's program in a sandbox without the workspace.

        Otherwise code that an agent wrote there could run with this server's credentials.
        """
        command, env = self._settings.command or [], configured(self._settings)
        process = await self._network.spawn(Launch(command, self._home, env=env, line_bytes=MESSAGE_BYTES), self._use)
        self._notices = process.notices
        await stack.enter_async_context(process.read_by(complaints.drain(process.stderr)))
        return process


def as_sent(call: ToolCall) -> ToolCall:
    """Returns a call with its arguments as an MCP server would get them. Invalid ones are left to be refused.

    Apply it before masking, or a secret written with JSON escapes would be missed and then shown on the card.
    """
    with suppress(Invalid):
        arguments = json.dumps(mcp_tools.parse_arguments(call.arguments), ensure_ascii=False)
        return call.model_copy(update={"arguments": arguments})
    return call


def _facts_of(tool: "Tool") -> McpTool:
    hints = tool.annotations
    is_read_only = hints is not None and mcp_tools.is_read_only(hints.read_only_hint, hints.destructive_hint)
    return McpTool(name=tool.name, is_read_only=is_read_only, is_open_world=bool(hints and hints.open_world_hint))


def _is_closed(error: Exception) -> bool:
    from mcp.shared.exceptions import ConnectionClosedError

    return isinstance(error, ConnectionClosedError)


def _describe(error: BaseException) -> str:
    error = first_cause(error)
    if isinstance(error, TimeoutError):
        return f"it did not answer within {START_S:g} s"
    return str(error) or type(error).__name__
