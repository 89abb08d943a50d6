"""Checks many readers' access at once, and groups a channel's readers who are shown exactly the same things."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Protocol, TypeVar

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.queries.access import ChannelAccess, audit_admin_read
from orchestra.queries.channels.ancestors import home_id, home_id_in_sql, is_thread
from orchestra.queries.inbox.alerts import COUNT_CAP
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Human, Membership, Message, Token, table_of

_AGENTS, _CHANNELS, _HUMANS = table_of(Agent), table_of(Channel), table_of(Human)
_MEMBERSHIPS, _MESSAGES, _TOKENS = table_of(Membership), table_of(Message), table_of(Token)
_HERE = sa.bindparam("channel_id", type_=sa.Integer)

_HOLDERS = (
    sa.select(_TOKENS.c.digest, _HUMANS.c.handle, _HUMANS.c.admin, _TOKENS.c.expires_at)
    .join_from(_TOKENS, _HUMANS, _HUMANS.c.handle == _TOKENS.c.subject)
    .where(_TOKENS.c.digest.in_(sa.bindparam("digests", expanding=True)), _HUMANS.c.disabled_at.is_(None))
)
_DIGESTS_AT_ONCE = 500
_MEMBERS = sa.select(_MEMBERSHIPS.c.human).where(_MEMBERSHIPS.c.channel_id == _HERE)
# Read as one row, because the driver's work for each of hundreds would delay every message.
_MEMBER_LINES = _MEMBERS.with_only_columns(sa.func.aggregate_strings(_MEMBERSHIPS.c.human, "\n"))
_NAMED = sa.select(_AGENTS.c.handle, _AGENTS.c.approvers, _AGENTS.c.users).where(
    _AGENTS.c.approvers.is_not(None) | _AGENTS.c.users.is_not(None)
)
_IN_RELATIVES = (
    sa.select(_MEMBERSHIPS.c.human, _MEMBERSHIPS.c.channel_id)
    .join_from(_CHANNELS, _MEMBERSHIPS)
    .where(
        (_CHANNELS.c.parent_id == _HERE) & _CHANNELS.c.root_message_id.is_(None)
        | (_CHANNELS.c.id == home_id_in_sql(sa.bindparam("parent_id", type_=sa.BigInteger)))
    )
)
_READ_MARKS = _MEMBERS.add_columns(_MEMBERSHIPS.c.read_seq)
_NEWEST = (
    sa.select(_MESSAGES.c.seq)
    .where(_MESSAGES.c.channel_id == _HERE, _MESSAGES.c.lane == "front")
    .order_by(_MESSAGES.c.seq.desc())
    .limit(COUNT_CAP)
)

# What decides a reader's view: whether they are an admin, and their `_ties`, or None if they have none.
Kind = tuple[bool, frozenset[str] | None]


class ReaderCursor(Protocol):
    caller: Caller
    cursor: int


R = TypeVar("R", bound=ReaderCursor)


@dataclass(frozen=True)
class ReaderGroup(Generic[R]):
    """Readers of the same `Kind` at the same cursor. Whatever is read with `access` is right for each of them."""

    kind: Kind
    cursor: int
    access: ChannelAccess
    readers: list[R]


def valid_token_holders(
    db: Reader, digests: Collection[str], now: datetime
) -> dict[str, tuple[Caller, datetime | None]]:
    """Rechecks tokens that were accepted before, and returns the caller and expiry of each that is still valid."""
    waiting = list(digests)
    found: dict[str, tuple[Caller, datetime | None]] = {}
    for start in range(0, len(waiting), _DIGESTS_AT_ONCE):
        rows = db.connection.execute(_HOLDERS, {"digests": waiting[start : start + _DIGESTS_AT_ONCE]})
        found |= {digest: (Caller(*who), until) for digest, *who, until in rows if until is None or now < until}
    return found


def reader_groups_of(db: Reader, channel_id: int, readers: list[R]) -> tuple[list[ReaderGroup[R]], list[R]]:
    """Groups a channel's readers by kind and cursor, and also returns those who may no longer see the channel."""
    channel = db.one(Channel, id=channel_id)
    if channel.deleted_at:
        return [], readers
    members = set((db.connection.scalar(_MEMBER_LINES, {"channel_id": home_id(channel)}) or "").splitlines())
    ties: dict[str, frozenset[str]] = {}
    for handle, tie in _ties(db, channel):
        ties[handle] = ties.get(handle, frozenset()) | {tie}
    alike: defaultdict[tuple[bool, frozenset[str] | None, int], list[R]] = defaultdict(list)
    refused = []
    for reader in readers:
        caller = reader.caller
        if caller.handle not in members:
            if not caller.admin:
                refused.append(reader)
                continue
            audit_admin_read(db, ChannelAccess(caller, channel, None))
        alike[caller.admin, ties.get(caller.handle), reader.cursor].append(reader)
    # Readers with no ties are read for as an anonymous caller. So if `_ties` missed one, that would hide something from
    # a reader, and never leak it to another.
    groups = []
    for (admin, tied, cursor), group in alike.items():
        access = ChannelAccess(group[0].caller if tied else Caller("", admin), channel, None)
        groups.append(ReaderGroup((admin, tied), cursor, access, group))
    return groups, refused


def unread_in(db: Reader, channel_id: int) -> dict[str, int]:
    """Returns each member's count of unread messages in a channel, as their channel list shows it."""
    newest = db.connection.scalars(_NEWEST, {"channel_id": channel_id}).all()
    marks = db.connection.execute(_READ_MARKS, {"channel_id": channel_id}).all()
    counts = {mark: sum(seq > mark for seq in newest) for mark in {mark for _, mark in marks}}
    return {human: counts[mark] for human, mark in marks}


def _ties(db: Reader, channel: Channel) -> Iterator[tuple[str, str]]:
    """Yields (handle, tie) for each fact about a person that can change what a channel's state or events show them."""
    yield channel.owner, "owner"
    for agent, approvers, users in db.connection.execute(_NAMED):
        yield from ((handle, f"approver of {agent}") for handle in approvers or ())
        yield from ((handle, f"user of {agent}") for handle in users or ())
    opened_from = None if is_thread(channel) else channel.parent_id
    relatives = db.connection.execute(_IN_RELATIVES, {"channel_id": channel.id, "parent_id": opened_from})
    yield from ((handle, f"member of {other}") for handle, other in relatives)
