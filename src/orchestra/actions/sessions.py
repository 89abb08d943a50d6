"""Signing in and out. Each action that signs someone in returns the secret of their new session.

Hashing is too slow for a transaction, so it is done beforehand. An action is told which hash was checked, and refuses
if the password has changed since.
"""

from datetime import timedelta

import sqlalchemy as sa

from orchestra.actions.accounts import claim_handle, issue
from orchestra.actions.act import Act
from orchestra.core.errors import Forbidden
from orchestra.feed.access import digest
from orchestra.feed.accounts import invited_by, require_setup_link
from orchestra.schemas.specs import HumanSpec
from orchestra.store.directory import Human, Token
from orchestra.store.rows import table_of

SESSION_LIFE = timedelta(days=30)
_TOKENS = table_of(Token)


def create_admin(act: Act, link: str, spec: HumanSpec, password_hash: str) -> str:
    act.lock_directory()
    require_setup_link(act.db, link, act.now)
    act.db.delete(Token, digest=digest(link))
    claim_handle(act, spec.handle, "human")
    human = act.db.insert(Human, **spec.model_dump() | {"admin": True}, created_at=act.now)
    return _set_password(act, human, password_hash)


def join(act: Act, link: str, password_hash: str) -> str:
    act.lock_directory()
    return _set_password(act, invited_by(act.db, link, act.now), password_hash)


def sign_in(act: Act, handle: str, checked_hash: str) -> str:
    act.lock_directory()
    return _open_session(act, _still_holding(act, handle, checked_hash))


def change_password(act: Act, handle: str, checked_hash: str, password_hash: str) -> str:
    act.lock_directory()
    return _set_password(act, _still_holding(act, handle, checked_hash), password_hash)


def sign_out(act: Act, session: str) -> None:
    act.lock_directory()
    act.db.delete(Token, digest=digest(session), kind="session")


def _still_holding(act: Act, handle: str, checked_hash: str) -> Human:
    if human := act.db.first(Human, handle=handle, password_hash=checked_hash):
        return human
    raise Forbidden("the password has just been changed; use the new one")


def _set_password(act: Act, human: Human, password_hash: str) -> str:
    """Whoever knew the old password, or holds a link, is out."""
    act.db.delete(Token, subject=human.handle, kind=("session", "link"))
    return _open_session(act, act.db.update(human, password_hash=password_hash))


def _open_session(act: Act, human: Human) -> str:
    # Swept where they are made, expired rows cannot pile up.
    act.db.connection.execute(sa.delete(_TOKENS).where(_TOKENS.c.expires_at <= act.now))
    return issue(act, "session", human.handle, SESSION_LIFE)
