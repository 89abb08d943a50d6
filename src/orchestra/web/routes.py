"""Assembles the pages' routes, and adds the security headers that every page carries."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import BaseRoute, Mount, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from orchestra.api.server import Server
from orchestra.core.errors import Refusal
from orchestra.store.outages import OUTAGE_ERRORS
from orchestra.web import assets, board, inbox, web_app_manifest
from orchestra.web.admin import access, forms, hosts_and_projects, mcp_sign_ins, monitoring, providers, skills, welcome
from orchestra.web.auth import oidc, sign_in
from orchestra.web.auth.passwords import Passwords
from orchestra.web.channel import automation, changes, composer, files, jobs, page, versions, websocket
from orchestra.web.errors import answer_outage_with_page, answer_with_page
from orchestra.web.review import pages as review
from orchestra.web.review import search, spending
from orchestra.web.site import PRIVATE, Site

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "manifest-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors '{}'"
)
_HEADERS = {
    # A sign-in link's token is in its address.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def with_headers(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def add(message: Message) -> None:
            if message["type"] == "http.response.start":
                lasts = scope["path"].startswith(assets.PREFIX) and message["status"] < 400
                caching = "public, max-age=31536000, immutable" if lasts else "no-store"
                headers = MutableHeaders(scope=message)
                policy = _POLICY.format("self" if headers.get("X-Frame-Options") == "SAMEORIGIN" else "none")
                headers.update(_HEADERS | {"Content-Security-Policy": policy, "Cache-Control": caching})
            await send(message)

        await app(scope, receive, add if scope["type"] == "http" else send)

    return guarded


def web_mount(server: Server) -> Mount:
    auth = (sign_in, oidc)
    admin = (access, forms, hosts_and_projects, mcp_sign_ins, monitoring, providers, skills, welcome)
    channel = (page, composer, changes, files, jobs, automation, versions)
    parts = (*auth, *admin, *channel, review, search, spending, inbox, board, web_app_manifest)
    routes: list[BaseRoute] = [route for part in parts for route in part.route.all]
    routes.append(WebSocketRoute(f"{PRIVATE}/live", websocket.live))
    # Only these are compressed. A page holds secrets beside others' text, which its compressed size would give away.
    routes.append(Mount(assets.PREFIX, GZipMiddleware(StaticFiles(directory=assets.FOLDER), minimum_size=0)))
    handlers = dict.fromkeys((Refusal, HTTPException, Exception), answer_with_page)
    handlers |= dict.fromkeys(OUTAGE_ERRORS, answer_outage_with_page)
    pages = Starlette(routes=routes, exception_handlers=handlers)
    pages.state.server, pages.state.site = server, Site(Passwords(server.host_registry.node))
    return Mount("", with_headers(pages))
