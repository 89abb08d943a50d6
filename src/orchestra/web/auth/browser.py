"""Manages session cookies, and checks that a form or WebSocket came from Orchestra's own page."""

import ipaddress
import re
import secrets
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from orchestra.actions.people.sessions import SESSION_LIFE, SignInOrigin, sign_out
from orchestra.api.authentication import SESSION_COOKIE, check_csrf, csrf_token, holder_of
from orchestra.api.operations import read_body
from orchestra.api.server import public_url, server_of
from orchestra.core.errors import Forbidden, Invalid, Unauthenticated
from orchestra.core.people.permissions import Caller
from orchestra.core.people.user_agents import browser_name
from orchestra.web.templating import render

# Stands in for the session as the secret behind the CSRF token of someone who is not signed in yet.
VISITOR_COOKIE = "orchestra_visitor"
# Browsers read `//host`, `/\host` and `/<tab>/host` as another site.
_OWN_PATH = re.compile(r"/(?!/)[\w/?=&%.~-]*", re.ASCII)


async def signed_in(connection: HTTPConnection) -> Caller | None:
    secret = connection.cookies.get(SESSION_COOKIE)
    return await holder_of(connection, secret, "session") if secret else None


async def viewer_of(connection: HTTPConnection) -> Caller:
    if caller := await signed_in(connection):
        return caller
    raise Unauthenticated("your session has ended; sign in again")


async def start_session(request: Request, session: str, destination: str) -> Response:
    """Signs the browser in with a new session, ends any session that it had, and redirects to `destination`."""
    if replaced := request.cookies.get(SESSION_COOKIE):
        await server_of(request).actions.do(sign_out, replaced)
    response = RedirectResponse(destination, 303)
    set_cookie(request, response, SESSION_COOKIE, session, int(SESSION_LIFE.total_seconds()))
    return response


def set_cookie(request: Request, response: Response, name: str, value: str, max_age: int | None = None) -> None:
    secure = public_url(request).startswith("https:")
    response.set_cookie(name, value, max_age, httponly=True, samesite="lax", secure=secure)


def visitor_page(request: Request, template: str, /, **values: object) -> Response:
    secret = request.cookies.get(VISITOR_COOKIE) or secrets.token_urlsafe(32)
    response = HTMLResponse(render(template, csrf=csrf_token(secret), **values))
    set_cookie(request, response, VISITOR_COOKIE, secret)
    return response


async def read_form(request: Request) -> Mapping[str, str]:
    """Parses a URL-encoded form. A field that was not sent reads as an empty string."""
    try:
        return defaultdict(str, parse_qsl((await read_body(request)).decode(errors="replace"), max_num_fields=20))
    except ValueError:
        raise Invalid("the form has too many fields") from None


def check_form(request: Request, form: Mapping[str, str], cookie: str) -> None:
    if not (secret := request.cookies.get(cookie)):
        raise Forbidden("your browser did not send this site's cookie; allow cookies and try again")
    # A neighbouring subdomain or port can plant a cookie whose token it knows, but cannot forge this header.
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    check_csrf(secret, "" if is_foreign else form["csrf"])


def is_own_origin(connection: HTTPConnection) -> bool:
    """Whether the `Origin` header names this server.

    The request's own host counts under either scheme, since a proxy may have ended TLS without saying so.
    """
    host, public = connection.headers.get("Host", "").lower(), server_of(connection).settings.public_url
    own = {f"http://{host}", f"https://{host}"}
    if public:
        # Browsers leave a default port out.
        own.add(public.removesuffix(":443" if urlsplit(public).scheme == "https" else ":80"))
    return connection.headers.get("Origin", "").lower() in own


def own_path(wanted: str) -> str:
    return wanted if _OWN_PATH.fullmatch(wanted) else "/"


def origin_of(request: Request) -> SignInOrigin:
    return SignInOrigin(address_of(request), browser_name(request.headers.get("User-Agent", "")))


def address_of(request: Request) -> str:
    """Returns the client's IP address, or its /64 network for IPv6, because one subscriber has a whole /64."""
    host = request.client.host if request.client else ""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host[:64]
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
