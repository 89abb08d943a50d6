"""Serves the web app manifest and the service worker, and manages a browser's push subscription."""

from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response

from orchestra.actions import push
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.api.operations import ApiCall
from orchestra.api.server import public_url
from orchestra.orchestrator import outbound_http
from orchestra.schemas.inbox import NewSubscription, ServerKey
from orchestra.web import assets
from orchestra.web.shell import Routes

_MANIFEST = {
    "id": "/",
    "name": "Orchestra",
    "description": "Chat with crews of AI agents.",
    "start_url": "/",
    "display": "standalone",
    "background_color": "#1f1c36",
    "theme_color": "#1f1c36",
    "icons": [
        {"src": f"{assets.PREFIX}/{name}.png", "type": "image/png", "sizes": f"{size}x{size}", "purpose": purpose}
        for name, size, purpose in (("icon-192", 192, "any"), ("icon-512", 512, "any"), ("icon-full", 512, "maskable"))
    ],
    "shortcuts": [{"name": "Inbox", "url": "/inbox"}],
}

route = Routes()


@route.public("/manifest.webmanifest")
async def manifest(_: Request) -> Response:
    """Serves the manifest without authentication, because browsers request it without cookies."""
    return JSONResponse(_MANIFEST, media_type="application/manifest+json")


@route.public("/service-worker.js")
async def service_worker(_: Request) -> Response:
    """Serves the service worker at the root, because it controls only pages below its URL, which must never change."""
    return FileResponse(assets.FOLDER / "js" / "service-worker.js", media_type="text/javascript")


@route.private("POST", "/push/key")
async def server_key(call: ApiCall) -> ServerKey:
    return ServerKey(key=await call.server.actions.do(push.server_key))


@route.private("PUT", "/push/subscription")
async def subscribe(call: ApiCall, body: NewSubscription) -> None:
    await outbound_http.check(body.endpoint, call.server.settings.outbound_networks)
    # Push services want https here, also when a proxy has ended TLS without saying so.
    contact = f"https://{urlsplit(public_url(call.request)).netloc}"
    await call.do(push.subscribe, call.request.cookies.get(SESSION_COOKIE, ""), body, contact)


@route.private("DELETE", "/push/subscription")
async def unsubscribe(call: ApiCall) -> None:
    await call.do(push.unsubscribe, call.request.cookies.get(SESSION_COOKIE, ""))
