"""The MCP server behind the host's endpoint."""

import asyncio
import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from orchestra.host.tools.agent_command import FROM_A_PROGRAM
from orchestra.host.tools.results import ToolCaller

# Without it, Claude Code hides a tool until the model searches for it.
_ALWAYS_LOAD = {"anthropic/alwaysLoad": True}
_CALLER = "orchestra.caller"


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the host. Uvicorn has no setting for this, and would replace the host's handlers."""
        yield


async def serve(
    listener: socket.socket,
    name: str,
    path: str,
    find_caller: Callable[[str], ToolCaller | None],
    closing: asyncio.Event,
) -> None:
    # The server is stateless, so the token alone identifies the caller. Answers are event streams, whose pings keep a
    # long call open.
    sessions = StreamableHTTPSessionManager(Server(name, on_list_tools=_list, on_call_tool=_call), stateless=True)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        if scope["path"].rstrip("/") != path:
            await PlainTextResponse(f"The endpoint is {path}.", 404)(scope, receive, send)
        elif scheme.lower() != "bearer" or (caller := find_caller(token.strip())) is None:
            await PlainTextResponse("This is not the token of a living generation.", 401)(scope, receive, send)
        else:
            await sessions.handle_request({**scope, _CALLER: caller}, receive, send)

    config = uvicorn.Config(
        app, lifespan="off", ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=1
    )
    server = _Uvicorn(config)
    async with sessions.run(), asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        await closing.wait()
        server.should_exit = True


async def _list(context: ServerRequestContext[Any], _: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    tools = [
        types.Tool(name=tool.name, description=tool.description, input_schema=tool.parameters, _meta=_ALWAYS_LOAD)
        for tool in _caller(context).tools
    ]
    return types.ListToolsResult(tools=tools)


async def _call(context: ServerRequestContext[Any], params: types.CallToolRequestParams) -> types.CallToolResult:
    outcome = await _caller(context).call(params.name, json.dumps(params.arguments or {}, ensure_ascii=False))
    # Mid-turn inputs are delivered once, and output that goes to a program in the shell may never reach the agent.
    midturn_inputs = "" if (params.meta or {}).get(FROM_A_PROGRAM) else await _caller(context).midturn_inputs()
    text = f"{outcome.text}\n\n{midturn_inputs}" if midturn_inputs else outcome.text
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=outcome.is_error)


def _caller(context: ServerRequestContext[Any]) -> ToolCaller:
    assert context.request is not None
    caller: ToolCaller = context.request.scope[_CALLER]
    return caller
