"""Reads the names of the channels that someone may see, and what is new in some of them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.queries.inbox.alerts import COUNT_CAP, HomeAlerts
from orchestra.queries.inbox.unread import Unread, unread_by_channel
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Membership, table_of

_CHANNELS, _MINE = table_of(Channel), table_of(Membership)
_IS_MINE = (_MINE.c.channel_id == _CHANNELS.c.id) & (_MINE.c.human == sa.bindparam("human"))
_NAMES = sa.select(
    _CHANNELS.c.id,
    _CHANNELS.c.name,
    _MINE.c.human.is_not(None),
    _CHANNELS.c.status != "open",
    _CHANNELS.c.direct_agent,
).where(_CHANNELS.c.deleted_at.is_(None))
_FOR_A_MEMBER = _NAMES.join_from(_MINE, _CHANNELS, _IS_MINE).where(_MINE.c.parent_id.is_(None))
_FOR_AN_ADMIN = _NAMES.outerjoin_from(_CHANNELS, _MINE, _IS_MINE).where(_CHANNELS.c.root_message_id.is_(None))
_AMONG = _NAMES.outerjoin_from(_CHANNELS, _MINE, _IS_MINE).where(
    _CHANNELS.c.id.in_(sa.bindparam("ids", expanding=True)) | (_CHANNELS.c.name == sa.bindparam("name"))
)
_JOINED = (
    sa.select(_MINE.c.channel_id).filter_by(human=sa.bindparam("human"), parent_id=None).limit(sa.bindparam("limit"))
)
_DIRECT = sa.select(_CHANNELS.c.name, _CHANNELS.c.direct_agent).where(
    _CHANNELS.c.direct_human == sa.bindparam("human"), _CHANNELS.c.direct_agent.is_not(None)
)


def attention_topic(human: str) -> str:
    """Returns the notification topic for changes to someone's inbox, read marks and followed threads."""
    return f"attention/{human}"


class ChannelName(NamedTuple):
    id: int
    name: str
    # Whether the caller is a member. An admin also gets the other channels, which the sidebar leaves out.
    joined: bool
    closed: bool
    direct_agent: str | None

    @property
    def label(self) -> str:
        """An admin who is not in a direct conversation gets its name, which also says whose it is."""
        return f"@{self.direct_agent}" if self.direct_agent and self.joined else f"#{self.name}"


@dataclass(frozen=True)
class Counts:
    """What is new in one channel, or in several together."""

    # The channel's own unread messages. The counts that follow include the threads that the caller follows in it.
    unread: int = 0
    mentions: int = 0
    # The ids of the alerts in the caller's inbox, apart from mentions.
    alerts: tuple[int, ...] = ()
    unread_in_threads: int = 0

    @property
    def all_unread(self) -> int:
        return min(COUNT_CAP, self.unread + self.unread_in_threads)

    @property
    def needs_you(self) -> int:
        return min(COUNT_CAP, self.mentions + len(self.alerts))


@dataclass(frozen=True, kw_only=True)
class ListedChannel(Counts):
    id: int
    name: str
    label: str
    joined: bool
    closed: bool
    has_items_in_threads: bool


def total_of(parts: Collection[Counts]) -> Counts:
    return Counts(
        unread=min(COUNT_CAP, sum(each.unread for each in parts)),
        mentions=min(COUNT_CAP, sum(each.mentions for each in parts)),
        alerts=tuple(sorted(alert for each in parts for alert in each.alerts)),
        unread_in_threads=min(COUNT_CAP, sum(each.unread_in_threads for each in parts)),
    )


def channel_names(db: Reader, caller: Caller) -> list[ChannelName]:
    """Returns the channels that the caller may see, in the order of a list."""
    return _in_order(db, caller, _visible(caller))


def channel_names_among(db: Reader, caller: Caller, ids: Collection[int], name: str | None) -> list[ChannelName]:
    """Returns `channel_names` for only the channels with these ids and the one with this name."""
    return [each for each in _in_order(db, caller, _AMONG, ids=list(ids), name=name) if each.joined or caller.admin]


def channel_names_if_few(db: Reader, caller: Caller, most: int) -> list[ChannelName] | None:
    """Returns `channel_names`, or None if there are more than `most`."""
    beyond = db.connection.execute(_visible(caller).offset(most).limit(1), {"human": caller.handle}).first()
    return None if beyond else channel_names(db, caller)


def joined_ids(db: Reader, human: str, limit: int) -> Sequence[int]:
    return db.connection.scalars(_JOINED, {"human": human, "limit": limit}).all()


def direct_labels(db: Reader, caller: Caller) -> Mapping[str, str]:
    """Returns the `label` of each of the caller's direct conversations, by its name."""
    return {name: f"@{agent}" for name, agent in db.connection.execute(_DIRECT, {"human": caller.handle})}


def with_counts(db: Reader, caller: Caller, channels: Iterable[ChannelName], alerts: HomeAlerts) -> list[ListedChannel]:
    channels = list(channels)
    counts = unread_by_channel(db, caller.handle, [each.id for each in channels if each.joined])
    listed = []
    for channel in channels:
        own, threads = counts.get(channel.id, (Unread(), Unread()))
        here = alerts.get(channel.id, ())
        listed.append(
            ListedChannel(
                id=channel.id,
                name=channel.name,
                label=channel.label,
                joined=channel.joined,
                closed=channel.closed,
                unread=own.messages,
                mentions=min(COUNT_CAP, own.mentions + threads.mentions),
                alerts=tuple(sorted(alert.id for alert in here)),
                unread_in_threads=threads.messages,
                has_items_in_threads=threads.mentions > 0 or any(alert.channel_id != channel.id for alert in here),
            )
        )
    return listed


def _visible(caller: Caller) -> sa.Select[*tuple[Any, ...]]:
    return _FOR_AN_ADMIN if caller.admin else _FOR_A_MEMBER


def _in_order(db: Reader, caller: Caller, names: sa.Select[*tuple[Any, ...]], **values: object) -> list[ChannelName]:
    found = map(ChannelName._make, db.connection.execute(names, {"human": caller.handle, **values}))
    return sorted(found, key=lambda each: (each.closed, not each.joined, bool(each.direct_agent), each.name))
