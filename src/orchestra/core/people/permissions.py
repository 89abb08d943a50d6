"""Checks what a person may do, given their role."""

from collections.abc import Collection
from dataclasses import dataclass

from orchestra.core.errors import Forbidden
from orchestra.core.types import BackstageReaders


@dataclass(frozen=True)
class Caller:
    handle: str
    admin: bool


# The caller for command-line operations. Whoever can run a command against the database counts as an admin.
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
    """Whether a caller who can see a channel may also read its backstage lane."""
    return readers == "members" or may_manage(caller, owner)


def may_use(human: str, users: Collection[str] | None) -> bool:
    """Whether a human may add or wake an agent that has this `users` setting."""
    return users is None or human in users
