"""Reads what signing in needs."""

from datetime import datetime

from orchestra.core.errors import NotFound
from orchestra.core.identities import Claims
from orchestra.core.names import HANDLE
from orchestra.feed.access import valid_token
from orchestra.feed.directory import has_admin
from orchestra.store.directory import Human
from orchestra.store.identities import Identity
from orchestra.store.rows import Reader


class SpentLink(NotFound):
    """It was used, replaced or never made, or it has expired."""


def require_setup_link(db: Reader, secret: str, now: datetime) -> None:
    if valid_token(db, secret, ("setup",), now) is None or has_admin(db):
        raise SpentLink("this link no longer works")


def invited_by(db: Reader, secret: str, now: datetime) -> Human:
    """The human that a sign-in link is for."""
    if (token := valid_token(db, secret, ("link",), now)) is None:
        raise SpentLink("this link no longer works")
    return db.one(Human, handle=token.subject)


def password_hash_of(db: Reader, handle: str) -> str | None:
    human = db.first(Human, handle=handle) if HANDLE.fullmatch(handle) else None
    return human.password_hash if human else None


def identified(db: Reader, claims: Claims) -> str | None:
    """The handle of the account that an identity is connected to."""
    identity = db.first(Identity, issuer=claims.issuer, subject=claims.subject)
    return identity.human if identity else None
