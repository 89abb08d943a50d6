"""Resolves a token to its caller, and checks what a caller may see of a channel."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from orchestra.core.errors import Forbidden, NotFound
from orchestra.core.names import CHANNEL_OR_THREAD, tidy_channel_name
from orchestra.core.people.permissions import Caller, may_manage, may_read_backstage
from orchestra.core.types import Lane
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Human, Membership, Token
from orchestra.store.tables.directory import TokenKind


def digest(secret: str) -> str:
    """Returns the hash under which a token is stored. Tokens are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def valid_token(db: Reader, secret: str, kinds: tuple[TokenKind, ...], now: datetime) -> Token | None:
    token = db.first(Token, digest=digest(secret))
    return token if token and token.kind in kinds and (token.expires_at is None or now < token.expires_at) else None


def caller_of(db: Reader, secret: str, kind: TokenKind, now: datetime) -> Caller | None:
    token = valid_token(db, secret, (kind,), now)
    human = token and db.first(Human, handle=token.subject, disabled_at=None)
    return Caller(human.handle, human.admin) if human else None


@dataclass(frozen=True)
class ChannelAccess:
    """A caller together with a channel that they may see, which says what they may read and manage there."""

    caller: Caller
    channel: Channel
    # In a thread, it is there only if the caller follows the thread.
    membership: Membership | None
    # Whether the caller is a member of the channel or, for a thread, of its parent. If not, they are an admin.
    is_member: bool = False

    @property
    def manages(self) -> bool:
        return may_manage(self.caller, self.channel.owner)

    @property
    def reads_backstage(self) -> bool:
        return may_read_backstage(self.caller, self.channel.owner, self.channel.backstage)

    @property
    def reads_workspace(self) -> bool:
        """Whether the caller may read what is in the workspace, which in Secretary mode is backstage."""
        return self.channel.mode != "secretary" or self.reads_backstage

    def reads(self, lane: Lane) -> bool:
        return lane == "front" or self.reads_backstage

    def require_lane(self, lane: Lane) -> None:
        if not self.reads(lane):
            raise Forbidden("the backstage lane is for admins and the channel's owner")


# The caller's access to each channel that they may see, by the channel's id.
AccessById = Mapping[int, ChannelAccess]


def channel_access(db: Reader, caller: Caller, name: str) -> ChannelAccess:
    name = tidy_channel_name(name)
    return require_access(db, caller, db.first(Channel, name=name) if CHANNEL_OR_THREAD.fullmatch(name) else None, name)


def require_access(db: Reader, caller: Caller, channel: Channel | None, name: str) -> ChannelAccess:
    """Returns the caller's access to a channel, or raises `NotFound` if they are neither a member nor an admin.

    The error is the same whether or not the channel exists, so that an outsider cannot tell.
    """
    access = unchecked_access(db, caller, channel) if channel and not channel.deleted_at else None
    if access is None or not (access.is_member or caller.admin):
        raise NotFound(f"you are in no channel named {name[:90]!r}")
    return audit_admin_read(db, access)


def unchecked_access(db: Reader, caller: Caller, channel: Channel) -> ChannelAccess:
    """Builds a `ChannelAccess` with no check. Use it only for a channel that the caller is known to have access to."""
    joined = db.first(Membership, channel_id=home_id(channel), human=caller.handle)
    own = db.first(Membership, channel_id=channel.id, human=caller.handle) if joined and is_thread(channel) else joined
    return ChannelAccess(caller, channel, own, is_member=joined is not None)


def audit_admin_read(db: Reader, access: ChannelAccess) -> ChannelAccess:
    """Notes for the audit log that an admin is reading a channel that they are not in. For a member it does nothing.

    The entry is written before the read returns. `channel_access` and `require_access` call this already. A read across
    channels must call it for each channel whose text it returns. A read of a thread counts as one of its channel.
    """
    if not access.is_member:
        db.admin_reads.add((access.caller.handle, home_id(access.channel)))
    return access
