"""Who is calling: the holder of a bearer token, or of the page's session cookie."""

import hashlib
import hmac

from starlette.requests import HTTPConnection

from orchestra.api.server import server_of
from orchestra.core.errors import Forbidden, Unauthenticated
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import caller_of, digest
from orchestra.store.tables.directory import TokenKind

SESSION_COOKIE = "orchestra_session"
CSRF_HEADER = "X-CSRF-Token"


def bearer_token(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def digest_in_use(connection: HTTPConnection) -> str:
    return digest(bearer_token(connection) or connection.cookies.get(SESSION_COOKIE, ""))


def csrf_token(session: str) -> str:
    """Only a page that was served to this session knows it; another site can send the cookie but not this."""
    return hmac.new(session.encode(), b"csrf", hashlib.sha256).hexdigest()


def check_csrf(session: str, offered: str) -> None:
    if not hmac.compare_digest(csrf_token(session).encode(), offered.encode(errors="replace")):
        raise Forbidden("the request did not come from this site's own page; reload it and try again")


async def authenticate(connection: HTTPConnection) -> Caller:
    """A stream calls this again whenever the directory changes."""
    bearer, session = bearer_token(connection), connection.cookies.get(SESSION_COOKIE)
    kind: TokenKind = "api" if bearer is not None else "session"
    if not (secret := session if bearer is None else bearer):
        raise Unauthenticated("send a token as `Authorization: Bearer TOKEN`; `orchestra token create` makes one")
    if (caller := await holder_of(connection, secret, kind)) is None:
        raise Unauthenticated("the token is not valid" if kind == "api" else "your session has ended; sign in again")
    if kind == "session" and connection.scope.get("method", "GET") not in ("GET", "HEAD"):
        check_csrf(secret, connection.headers.get(CSRF_HEADER, ""))
    return caller


async def holder_of(connection: HTTPConnection, secret: str, kind: TokenKind) -> Caller | None:
    """Whose share it is, is not known yet. So until then each secret has one."""
    server = server_of(connection)
    async with server.concurrency_limits.turn(secret, "authenticating"):
        return await server.actions.database.read(caller_of, secret, kind, server.actions.clock())
