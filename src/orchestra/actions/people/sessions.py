"""Signs people in and out. Each action that signs someone in returns the secret of their new session.

Hashing is too slow for a transaction, so it is done beforehand. An action is told which hash was checked, and refuses
if the password has changed since.
"""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from orchestra.actions.audit import audit
from orchestra.actions.context import ActionContext
from orchestra.actions.people.accounts import create_human, issue
from orchestra.core.errors import Forbidden
from orchestra.core.names import HANDLE
from orchestra.queries.access import digest
from orchestra.queries.people.accounts import human_for_link, require_setup_link
from orchestra.schemas.specs import HumanSpec
from orchestra.store.tables import AuditEntry, Human, Token, table_of

SESSION_LIFE = timedelta(days=30)
FAILURES_PER_HOUR = 10
_TOKENS, _AUDIT = table_of(Token), table_of(AuditEntry)


@dataclass(frozen=True)
class SignInOrigin:
    """Where a sign-in comes from."""

    address: str
    # The browser and its system, such as "Firefox on Linux".
    name: str


def create_admin(ctx: ActionContext, link: str, spec: HumanSpec, password_hash: str, browser: SignInOrigin) -> str:
    ctx.lock_directory()
    require_setup_link(ctx.db, link, ctx.now)
    ctx.db.delete(Token, digest=digest(link))
    human = create_human(ctx, spec.handle, spec.name, admin=True, by=spec.handle)
    return _set_password(ctx, human, password_hash, browser, "link")


def join(ctx: ActionContext, link: str, password_hash: str, browser: SignInOrigin) -> str:
    """Sets the password of the account that a sign-in link is for, and signs it in."""
    ctx.lock_directory()
    return _set_password(ctx, human_for_link(ctx.db, link, ctx.now), password_hash, browser, "link")


def sign_in(ctx: ActionContext, handle: str, checked_hash: str, browser: SignInOrigin) -> str:
    ctx.lock_directory()
    return open_session(ctx, _still_holding(ctx, handle, checked_hash), browser, "password")


def change_password(
    ctx: ActionContext, handle: str, checked_hash: str, password_hash: str, browser: SignInOrigin
) -> str:
    ctx.lock_directory()
    return _set_password(ctx, _still_holding(ctx, handle, checked_hash), password_hash, browser, "password")


def sign_out(ctx: ActionContext, session: str) -> None:
    ctx.lock_directory()
    ctx.db.delete(Token, digest=digest(session), kind="session")


def sign_in_failed(ctx: ActionContext, handle: str, browser: SignInOrigin, method: str) -> None:
    """Records a failed sign-in in the audit log, up to a limit for each account and hour.

    So guessing can neither fill the log nor hide the guesses at another account. A handle that belongs to nobody is not
    stored: it may be a password, typed in the wrong field.
    """
    subject = handle if HANDLE.fullmatch(handle) and ctx.db.first(Human, handle=handle) else None
    same = sa.select(sa.func.count()).select_from(_AUDIT).filter_by(what="sign-in.failed", subject=subject)
    recent = ctx.db.connection.execute(same.where(_AUDIT.c.at > ctx.now - timedelta(hours=1))).scalar_one()
    if recent < FAILURES_PER_HOUR:
        last = {"note": "no more are recorded for up to an hour"} if recent + 1 == FAILURES_PER_HOUR else {}
        audit(ctx, "", "sign-in.failed", channel=None, subject=subject, address=browser.address, method=method, **last)


def open_session(ctx: ActionContext, human: Human, browser: SignInOrigin, method: str) -> str:
    """Creates a session and returns its secret, unless the human is disabled. Every way of signing in calls this."""
    if human.disabled_at:
        raise Forbidden("this account has been disabled; an admin can enable it again")
    # Delete expired tokens whenever a session is created, so that they cannot pile up.
    ctx.db.connection.execute(sa.delete(_TOKENS).where(_TOKENS.c.expires_at <= ctx.now))
    audit(ctx, human.handle, "sign-in.succeeded", subject=human.handle, address=browser.address, method=method)
    return issue(ctx, "session", human.handle, SESSION_LIFE, f"{browser.name}, from {browser.address}")


def _still_holding(ctx: ActionContext, handle: str, checked_hash: str) -> Human:
    if human := ctx.db.first(Human, handle=handle, password_hash=checked_hash):
        return human
    raise Forbidden("the password has just been changed; use the new one")


def _set_password(ctx: ActionContext, human: Human, password_hash: str, browser: SignInOrigin, method: str) -> str:
    """Sets a human's password, revokes their sessions and sign-in links, and opens a new session."""
    ctx.db.delete(Token, subject=human.handle, kind=("session", "link"))
    audit(ctx, human.handle, "password.set", subject=human.handle)
    return open_session(ctx, ctx.db.update(human, password_hash=password_hash), browser, method)
