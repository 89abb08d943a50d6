"""Authenticates a request by its bearer token or its session cookie."""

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


def request_token_digest(connection: HTTPConnection) -> str:
    return digest(bearer_token(connection) or connection.cookies.get(SESSION_COOKIE, ""))


def csrf_token(session: str) -> str:
    """Derives a session's CSRF token.

    Only a page that was served to this session knows it. Another site can send the cookie, but not the token.
    """
    return hmac.new(session.encode(), b"csrf", hashlib.sha256).hexdigest()


def check_csrf(session: str, offered: str) -> None:
    if not hmac.compare_digest(csrf_token(session).encode(), offered.encode(errors="replace")):
        raise Forbidden("the request did not come from this site's own page; reload it and try again")


async def authenticate(connection: HTTPConnection) -> Caller:
    """Returns the caller of a request, and checks the CSRF token if a session cookie is used to write.

    A stream calls this again whenever the directory changes, to notice a revoked token.
    """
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
    """Returns the person who holds a token, or None if it is not valid.

    The caller is not known yet, so the lookup's concurrency limit is per secret instead of per person.
    """
    server = server_of(connection)
    async with server.concurrency_limits.turn(secret, "authenticating"):
        return await server.actions.database.read(caller_of, secret, kind, server.actions.clock())
