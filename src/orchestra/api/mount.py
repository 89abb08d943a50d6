"""Assembles `/api/v1`."""

from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute

from orchestra.api.host_link import host_link
from orchestra.api.openapi import describe
from orchestra.api.operations import Operation
from orchestra.api.problems import answer_outage, answer_with_problem
from orchestra.api.routes import (
    approvals,
    attachments,
    board,
    channels,
    direct,
    directory,
    erasure,
    inbox,
    mcp_sign_ins,
    message_edits,
    notes,
    people,
    projects,
    providers,
    review,
    schedules,
    search,
    skills,
    spending,
    threads,
    turns,
    webhooks,
    workspace_files,
)
from orchestra.api.server import Server
from orchestra.core.errors import Refusal
from orchestra.protocol.turns import LINK_PATH
from orchestra.store.outages import OUTAGE_ERRORS

PREFIX = "/api/v1"
_PARTS = (
    directory,
    providers,
    people,
    channels,
    direct,
    message_edits,
    erasure,
    attachments,
    threads,
    board,
    turns,
    approvals,
    notes,
    projects,
    workspace_files,
    review,
    inbox,
    mcp_sign_ins,
    schedules,
    search,
    skills,
    spending,
    webhooks,
)
OPERATIONS: list[Operation] = [operation for part in _PARTS for operation in part.route.all]


def api_mount(server: Server) -> Mount:
    """Builds the API as an application of its own, so that every error under it is a problem document."""
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in OPERATIONS:
        by_path.setdefault(operation.path, {})[operation.method] = operation
    routes: list[BaseRoute] = [
        *(Route(path, _endpoint(methods), methods=list(methods)) for path, methods in by_path.items()),
        *webhooks.ROUTES,
        Route("/openapi.json", _openapi),
        WebSocketRoute(LINK_PATH.removeprefix(PREFIX), host_link),
    ]
    handlers = dict.fromkeys((Refusal, HTTPException, Exception), answer_with_problem)
    api = Starlette(routes=routes, exception_handlers=handlers | dict.fromkeys(OUTAGE_ERRORS, answer_outage))
    api.state.server = server
    return Mount(PREFIX, api)


def _endpoint(methods: dict[str, Operation]) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        return await methods["GET" if request.method == "HEAD" else request.method].respond(request)

    return endpoint


@cache
def _description() -> dict[str, Any]:
    return describe(OPERATIONS, PREFIX)


async def _openapi(_: Request) -> Response:
    return JSONResponse(_description())
