"""Reads someone's list of channels, with what is new in each."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.queries.directory import accesses_of
from orchestra.queries.inbox.alerts import COUNT_CAP, NEWEST_FAILURES, WAITS, drop_undecidable_alerts, open_alerts
from orchestra.store.rows import Reader
from orchestra.store.tables import Alert, Channel, Membership, Message, table_of

_ALERTS, _CHANNELS, _MINE, _MESSAGES = table_of(Alert), table_of(Channel), table_of(Membership), table_of(Message)


def attention_topic(human: str) -> str:
    """Returns the notification topic for changes to someone's inbox and read marks."""
    return f"attention/{human}"


@dataclass(frozen=True)
class ListedChannel:
    id: int
    name: str
    # Whether the caller is a member. An admin also sees the other channels, but has nothing unread in them.
    joined: bool
    closed: bool
    unread: int
    mentions: int
    # The ids of the channel's alerts in the caller's inbox, apart from mentions.
    alerts: tuple[int, ...]

    @property
    def needs_you(self) -> int:
        return min(COUNT_CAP, self.mentions + len(self.alerts))


def _count_unread(rows: sa.Select[Any], table: sa.Table) -> sa.ScalarSelect[int]:
    unread = rows.where(table.c.channel_id == _MINE.c.channel_id, table.c.seq > _MINE.c.read_seq)
    first = unread.order_by(table.c.seq).limit(COUNT_CAP).correlate(_MINE)
    return sa.select(sa.func.count()).select_from(first.subquery()).scalar_subquery()


_FRONT = sa.select(_MESSAGES.c.seq).where(_MESSAGES.c.lane == "front")
_MENTIONS = (
    sa.select(_ALERTS.c.seq)
    .join(_MESSAGES, _MESSAGES.c.id == _ALERTS.c.message_id)
    .where(_ALERTS.c.human == _MINE.c.human, _ALERTS.c.kind == "mention", _MESSAGES.c.redacted_by.is_(None))
)
_COUNTS = (
    sa.select(_MINE.c.channel_id, _count_unread(_FRONT, _MESSAGES), _count_unread(_MENTIONS, _ALERTS))
    .join_from(_MINE, _CHANNELS)
    .where(_MINE.c.human == sa.bindparam("human"), _MINE.c.read_seq < _CHANNELS.c.front_seq)
)


def channel_list(db: Reader, caller: Caller) -> list[ListedChannel]:
    accesses = accesses_of(db, caller)
    counts = {row[0]: row[1:] for row in db.connection.execute(_COUNTS, {"human": caller.handle})}
    alerts: defaultdict[int, list[int]] = defaultdict(list)
    waits = drop_undecidable_alerts(db, accesses, open_alerts(db, accesses, WAITS))
    for alert in waits + open_alerts(db, accesses, NEWEST_FAILURES):
        alerts[alert.channel_id].append(alert.id)
    listed = []
    for access in accesses:
        channel, joined = access.channel, access.membership is not None
        unread, mentions = counts.get(channel.id, (0, 0))
        closed, others = channel.status != "open", tuple(sorted(alerts[channel.id]))
        listed.append(ListedChannel(channel.id, channel.name, joined, closed, unread, mentions, others))
    return sorted(listed, key=lambda channel: (channel.closed, not channel.joined, channel.name))
