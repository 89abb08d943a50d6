"""Signs people in through the OpenID provider, once it has authenticated them.

An identity reaches an account only if it created that account, or if whoever held the account's session or sign-in link
connected the two. No claim, such as an email address, ever matches it to an account.
"""

from collections.abc import Collection

from orchestra.actions.audit import audit
from orchestra.actions.context import ActionContext
from orchestra.actions.people.accounts import create_human
from orchestra.actions.people.sessions import SignInOrigin, open_session
from orchestra.core.errors import Conflict, Forbidden
from orchestra.core.people.oidc_accounts import Claims, handles_for, sign_up_obstacle
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.directory import has_admin, human_named
from orchestra.queries.people.accounts import handle_for_identity, human_for_link
from orchestra.store.tables import Handle, Human, Identity, Token


def sign_in(ctx: ActionContext, claims: Claims, sign_up: Collection[str], browser: SignInOrigin) -> str:
    ctx.lock_directory()
    handle = handle_for_identity(ctx.db, claims)
    human = ctx.db.one(Human, handle=handle) if handle else _sign_up(ctx, claims, sign_up)
    return open_session(ctx, human, browser, "oidc")


def join(ctx: ActionContext, link: str, claims: Claims, browser: SignInOrigin) -> str:
    """Connects an identity to the account of a sign-in link, and returns the secret of a new session.

    The account's password, sessions and links stop working, as when the link sets a password.
    """
    ctx.lock_directory()
    human = ctx.db.update(human_for_link(ctx.db, link, ctx.now), password_hash=None)
    ctx.db.delete(Token, subject=human.handle, kind=("session", "link"))
    connect(ctx, human.handle, claims)
    return open_session(ctx, human, browser, "oidc")


def connect(ctx: ActionContext, handle: str, claims: Claims) -> None:
    """Connects an identity to a human's account, in place of any that it had."""
    ctx.lock_directory()
    if handle_for_identity(ctx.db, claims) not in (None, handle):
        raise Conflict("that identity is connected to another account here")
    ctx.db.delete(Identity, human=handle)
    ctx.db.insert(Identity, issuer=claims.issuer, subject=claims.subject, human=handle, created_at=ctx.now)
    audit(ctx, handle, "identity.connected", subject=handle, issuer=claims.issuer, sub=claims.subject)


def disconnect(ctx: ActionContext, caller: Caller, handle: str) -> Human:
    ctx.lock_directory()
    human = human_named(ctx.db, handle)
    if human.handle != caller.handle:
        require_admin(caller, "disconnect someone else's identity")
    elif not human.password_hash:
        raise Conflict("you have no password, so you could not sign in again")
    if ctx.db.delete(Identity, human=human.handle):
        audit(ctx, caller.handle, "identity.disconnected", subject=human.handle)
    return human


def _sign_up(ctx: ActionContext, claims: Claims, domains: Collection[str]) -> Human:
    if obstacle := sign_up_obstacle(claims, domains) if has_admin(ctx.db) else "the server has no admin yet":
        raise Forbidden(
            f"no account here is connected to that identity, and {obstacle}. Ask an admin for a sign-in link, "
            "or sign in with your password and connect it on your account's page"
        )
    handle = next(each for each in handles_for(claims) if ctx.db.first(Handle, handle=each) is None)
    human = create_human(ctx, handle, claims.name, admin=False, by=handle)
    connect(ctx, handle, claims)
    return human
