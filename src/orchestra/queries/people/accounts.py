"""Reads accounts for signing in, and lists their tokens, sessions and sign-in links."""

from datetime import datetime
from typing import get_args

from orchestra.core.errors import NotFound
from orchestra.core.names import HANDLE
from orchestra.core.people.oidc_accounts import Claims
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.access import valid_token
from orchestra.queries.directory import has_admin
from orchestra.schemas.people import ListedKind, TokenView
from orchestra.store.rows import Reader
from orchestra.store.tables import AuditEntry, Human, Identity, Token


class SpentLink(NotFound):
    """Raised for a sign-in or setup link that was used, was replaced, has expired or never existed."""


def require_setup_link(db: Reader, secret: str, now: datetime) -> None:
    if valid_token(db, secret, ("setup",), now) is None or has_admin(db):
        raise SpentLink("this link no longer works")


def human_for_link(db: Reader, secret: str, now: datetime) -> Human:
    """Returns the person whom a sign-in link is for, or raises `SpentLink`."""
    if (token := valid_token(db, secret, ("link",), now)) is None:
        raise SpentLink("this link no longer works")
    return db.one(Human, handle=token.subject)


def password_hash_of(db: Reader, handle: str) -> str | None:
    human = db.first(Human, handle=handle) if HANDLE.fullmatch(handle) else None
    return human.password_hash if human else None


def handle_for_identity(db: Reader, claims: Claims) -> str | None:
    """Returns the handle of the account that an OpenID Connect identity is connected to, or None."""
    identity = db.first(Identity, issuer=claims.issuer, subject=claims.subject)
    return identity.human if identity else None


def id_of(token: Token) -> str:
    """Returns a token's public id, which is a prefix of its hash and so reveals nothing of the secret."""
    return token.digest[:12]


def manageable_tokens(db: Reader, caller: Caller, now: datetime) -> list[Token]:
    """Returns the unexpired tokens that the caller may manage, oldest first: their own, or everyone's for an admin.

    Host tokens are for admins only. A host may have the same name as a person, but its token is not theirs.
    """
    kinds = tuple(kind for kind in get_args(ListedKind) if caller.admin or kind != "host")
    found = db.find(Token, kind=kinds) if caller.admin else db.find(Token, kind=kinds, subject=caller.handle)
    live = (token for token in found if token.expires_at is None or now < token.expires_at)
    return sorted(live, key=lambda token: token.created_at)


def tokens_of(db: Reader, caller: Caller, holder: str, now: datetime, in_use: str = "") -> list[TokenView]:
    """Lists the tokens of `holder`, or all that the caller may manage if `holder` is empty.

    `in_use` is the digest of the token that the caller is using, which is marked as current.
    """
    if holder not in ("", caller.handle):
        require_admin(caller, "list other people's tokens")
    return [token_view(token, in_use) for token in manageable_tokens(db, caller, now) if holder in ("", token.subject)]


def links_made_by(db: Reader, admin: str, now: datetime) -> list[Token]:
    """Returns the unused sign-in links that an admin made for other people.

    A person has at most one link, so the newest audit entry that made one for them names its maker.
    """
    links = [link for link in db.find(Token, kind="link") if link.expires_at is None or now < link.expires_at]
    made = db.find(AuditEntry, what=("person.added", "link.created"), subject=tuple(link.subject for link in links))
    makers = {entry.subject: entry.actor for entry in sorted(made, key=lambda entry: entry.id)}
    return [link for link in links if link.subject != admin and makers.get(link.subject) == admin]


def token_view(token: Token, in_use: str = "") -> TokenView:
    times = {"created_at": token.created_at, "expires_at": token.expires_at}
    names = {"id": id_of(token), "kind": token.kind, "holder": token.subject, "label": token.label or ""}
    return TokenView.model_validate(names | times | {"current": token.digest == in_use})
