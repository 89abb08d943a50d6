"""Authenticates and renders the pages for someone who is signed in, with the list of channels beside them."""

from collections.abc import Awaitable, Callable
from functools import wraps

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from orchestra.api.authentication import SESSION_COOKIE, csrf_token
from orchestra.api.operations import ApiCall
from orchestra.api.server import server_of
from orchestra.queries.channels.channel_list import channel_list
from orchestra.web.auth.sessions import viewer_of
from orchestra.web.templating import render

Endpoint = Callable[[Request], Awaitable[Response]]


def requires_session(handler: Callable[..., Awaitable[Response]]) -> Endpoint:
    """Makes an endpoint that requires a session. Its handler takes an `ApiCall` and the path's parameters."""

    @wraps(handler)
    async def endpoint(request: Request) -> Response:
        call = ApiCall(request, server_of(request), await viewer_of(request), 200)
        call.admit()
        return await handler(call, **request.path_params)

    return endpoint


async def page(call: ApiCall, template: str, /, **values: object) -> Response:
    channels = await call.read(channel_list, call.caller)
    csrf = csrf_token(call.request.cookies[SESSION_COOKIE])
    path = call.request.url.path
    control = "⌘" if "Mac OS" in call.request.headers.get("User-Agent", "") else "Ctrl"
    shell = {"me": call.caller, "csrf": csrf, "path": path, "channels": channels, "control": control}
    return HTMLResponse(render(template, **shell, **values))
