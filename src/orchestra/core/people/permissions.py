"""Who may do what."""

from collections.abc import Collection
from dataclasses import dataclass

from orchestra.core.errors import Forbidden
from orchestra.core.types import BackstageReaders


@dataclass(frozen=True)
class Caller:
    handle: str
    admin: bool


# Whoever can run a command against the database.
OPERATOR = Caller("system", admin=True)


def require_admin(caller: Caller, to: str) -> None:
    if not caller.admin:
        raise Forbidden(f"only an admin may {to}")


def may_manage(caller: Caller, owner: str) -> bool:
    return caller.admin or caller.handle == owner


def require_manager(caller: Caller, owner: str, to: str) -> None:
    if not may_manage(caller, owner):
        raise Forbidden(f"only the channel's owner (@{owner}) or an admin may {to}")


def may_read_backstage(caller: Caller, owner: str, readers: BackstageReaders) -> bool:
    """For a caller who may see the channel."""
    return readers == "members" or may_manage(caller, owner)


def may_use(human: str, users: Collection[str] | None) -> bool:
    """Whether a human may add or wake an agent that has this `users` setting."""
    return users is None or human in users
