"""The host's connection to one external MCP server."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client import Transport
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage

from orchestra.core.mcp_tools import MCP_TOOLS
from orchestra.host.concurrency import first_cause
from orchestra.host.network import is_loopback
from orchestra.host.sandbox.process import Process
from orchestra.host.tools.results import ToolFailed, ToolOutcome

CONNECT_S = 20.0


class McpConnection:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def tools(self, is_wanted: Callable[[str], bool]) -> list[types.Tool]:
        """Lists the server's tools whose names are wanted. Only those count against the limit."""
        tools, cursor = list[types.Tool](), None
        while True:
            page = await self._client.list_tools(cursor=cursor)
            tools += [tool for tool in page.tools if is_wanted(tool.name)]
            if len(tools) > MCP_TOOLS:
                raise ToolFailed(f"it has more tools than the limit of {MCP_TOOLS}; list the ones to offer in `tools`")
            if not (cursor := page.next_cursor):
                return tools

    async def call(self, name: str, arguments: dict[str, Any]) -> ToolOutcome:
        result = await self._client.call_tool(name, arguments)
        text = "\n".join(map(_as_text, result.content))
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return ToolOutcome(text or "No output.", result.is_error)


@asynccontextmanager
async def connect(transport: Transport, *, by_handshake: bool) -> AsyncIterator[McpConnection]:
    mode = "legacy" if by_handshake else "auto"
    async with Client(transport, mode=mode, validate_tool_results=False, cache=None) as client:
        yield McpConnection(client)


def refuses_the_handshake(error: BaseException) -> bool:
    error = first_cause(error)
    return isinstance(error, MCPError) and error.code in (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)


@asynccontextmanager
async def over_http(url: str, headers: Mapping[str, str], message_bytes: int) -> AsyncIterator[Any]:
    statuses: list[int] = []

    async def note_refusal(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            statuses[:] = [response.status_code]

    # Create the client in a thread, because that reads the certificates.
    http = await asyncio.to_thread(
        httpx2.AsyncClient,
        headers=headers,
        timeout=httpx2.Timeout(CONNECT_S, read=None),
        trust_env=not is_loopback(url),
        event_hooks={"response": [note_refusal]},
    )
    try:
        async with http, streamable_http_client(url, http_client=http, max_sse_event_size=message_bytes) as streams:
            yield streams
    except Exception as error:
        # The library's own error does not tell a wrong key from a wrong address.
        if statuses and statuses[0] >= 300:
            raise ToolFailed(f"it answered HTTP {statuses[0]}") from error
        raise


@asynccontextmanager
async def over_pipes(process: Process) -> AsyncIterator[Any]:
    """Provides an MCP transport over a running process's standard streams.

    The library's stdio transport insists on starting the program itself, with part of the host's environment.
    """
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_say = anyio.create_memory_object_stream[SessionMessage]()

    async def listen() -> None:
        with heard, suppress(anyio.BrokenResourceError):
            while line := await _read_line(process):
                # Servers print banners and logs among their messages.
                with suppress(ValueError):
                    message = types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
                    await heard.send(SessionMessage(message))

    async def speak() -> None:
        with to_say, suppress(ConnectionError):
            async for said in to_say:
                process.stdin.write(said.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
                await process.stdin.drain()

    with incoming, outgoing:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listen)
            tasks.start_soon(speak)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def _read_line(process: Process) -> bytes:
    try:
        return await process.stdout.readline()
    except ValueError:
        raise ToolFailed("it sent a message that is too large") from None


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case _:
            return f"[{block.type} content, which Orchestra cannot pass on]"
