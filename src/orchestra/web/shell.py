"""Declares the pages' routes, and renders a page for someone who is signed in, with the list of channels beside it."""

import re
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from orchestra.api.authentication import SESSION_COOKIE, csrf_token
from orchestra.api.operations import ApiCall, Operations
from orchestra.api.server import server_of
from orchestra.core.names import CHANNEL_NAME
from orchestra.queries.channels.sidebar import sidebar_of
from orchestra.schemas.views import View
from orchestra.web.auth.browser import viewer_of
from orchestra.web.site import PRIVATE
from orchestra.web.templating import render

Endpoint = Callable[[Request], Awaitable[Response]]
Handler = Callable[..., Awaitable[Response]]

_CHANNEL_PATH = re.compile(f"/channels/({CHANNEL_NAME.pattern})")


class RenderedHtml(View):
    html: str


class Routes:
    """The routes of one module, each declared by a decorator on its handler."""

    def __init__(self) -> None:
        # Declares a route under `PRIVATE`, which is authenticated and validated like the API's, with its CSRF check.
        self.private = Operations()
        self._pages: list[Route] = []

    def page(self, path: str, methods: Sequence[str] = ("GET",)) -> Callable[[Handler], Handler]:
        """Declares a page that requires a session. Its handler takes an `ApiCall` and the path's parameters."""

        def add(handler: Handler) -> Handler:
            @wraps(handler)
            async def endpoint(request: Request) -> Response:
                call = ApiCall(request, server_of(request), await viewer_of(request), 200)
                call.admit()
                return await handler(call, **request.path_params)

            self.public(path, methods)(endpoint)
            return handler

        return add

    def public(self, path: str, methods: Sequence[str] = ("GET",)) -> Callable[[Endpoint], Endpoint]:
        """Declares a route that anyone may request. Its handler takes the request, and makes any checks itself."""

        def add(endpoint: Endpoint) -> Endpoint:
            self._pages.append(Route(path, endpoint, methods=methods))
            return endpoint

        return add

    @property
    def all(self) -> list[Route]:
        private = [Route(PRIVATE + each.path, each.respond, methods=[each.method]) for each in self.private.all]
        return self._pages + private


def channel_in(path: str) -> str | None:
    """Returns the name of the channel that a page belongs to. A thread's pages belong to its channel."""
    match = _CHANNEL_PATH.match(path)
    return match[1] if match else None


async def page(call: ApiCall, template: str, /, **values: object) -> Response:
    csrf = csrf_token(call.request.cookies[SESSION_COOKIE])
    path = call.request.url.path
    channels = await call.read(sidebar_of, call.caller, channel_in(path))
    control = "⌘" if "Mac OS" in call.request.headers.get("User-Agent", "") else "Ctrl"
    shell = {"me": call.caller, "csrf": csrf, "path": path, "channels": channels, "control": control}
    return HTMLResponse(render(template, **shell, **values))
