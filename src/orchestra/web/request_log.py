"""Counts and logs requests by their route pattern alone, since a path or a query may hold a secret."""

import logging
import time
from contextlib import suppress
from http import HTTPMethod

from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.utils import ClientDisconnected

from orchestra.live.metrics import Metrics
from orchestra.protocol.turns import LINK_PATH
from orchestra.web import assets

log = logging.getLogger(__name__)


class RequestLog:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] == "http":
                await self._request(scope, receive, send)
            elif scope["type"] == "websocket":
                await self._socket(scope, receive, send)
            else:
                await self._app(scope, receive, send)
        except Exception:
            # Starlette has answered already, and Uvicorn would not say which route it was.
            where = "The server's loops" if scope["type"] == "lifespan" else _route(scope)
            log.exception("%(route)s failed", {"route": where})

    async def _socket(self, scope: Scope, receive: Receive, send: Send) -> None:
        kind = "host" if scope["path"] == LINK_PATH else "tab"
        self._metrics.connections[kind] += 1
        try:
            # Starlette lets this through while a handshake is unanswered, which a client may give up on.
            with suppress(ClientDisconnected):
                await self._app(scope, receive, send)
        finally:
            self._metrics.connections[kind] -= 1

    async def _request(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, is_stream = time.perf_counter(), False

        async def noting(message: Message) -> None:
            nonlocal is_stream
            if message["type"] == "http.response.start":
                self._answered(scope, message["status"], time.perf_counter() - began)
                is_stream = dict(message.get("headers", ())).get(b"content-type", b"").startswith(b"text/event-stream")
                self._metrics.connections["stream"] += is_stream
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            self._metrics.connections["stream"] -= is_stream

    def _answered(self, scope: Scope, status: int, seconds: float) -> None:
        method, route = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other", _route(scope)
        self._metrics.requests[method, route, status] += 1
        self._metrics.answers.add(seconds)
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        log.debug("%(method)s %(route)s %(status)d in %(ms)g ms", fields)


def _route(scope: Scope) -> str:
    """Returns the pattern of the route that the router matched, or else `/static` or `other`."""
    if isinstance(route := scope.get("route"), Route | WebSocketRoute):
        return f"{scope.get('root_path', '')}{route.path_format}"
    return "/static" if scope["path"].startswith(assets.PREFIX) else "other"
