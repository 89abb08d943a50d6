"""Finds which of someone's channels have anything new for them, without counting it.

These statements may return a row for each of a thousand channels, so they read little besides indexes.
"""

from typing import NamedTuple

import sqlalchemy as sa

from orchestra.queries.inbox.alerts import COUNT_CAP
from orchestra.queries.inbox.unread import FOLLOWED, HAS_MENTION, HAS_UNREAD_REPLY, HOME, IS_THEIRS
from orchestra.store.rows import Reader
from orchestra.store.tables import Alert, Channel, Message, table_of

_ALERTS, _CHANNELS, _MESSAGES = table_of(Alert), table_of(Channel), table_of(Message)
_NEWEST = sa.select(_MESSAGES.c.id).where(
    _MESSAGES.c.channel_id == _CHANNELS.c.id, _MESSAGES.c.lane == "front", _MESSAGES.c.seq == _CHANNELS.c.front_seq
)
_JOINED = (
    sa.select(
        _CHANNELS.c.id,
        _NEWEST.scalar_subquery(),
        _CHANNELS.c.status == "open",
        FOLLOWED.c.read_seq < _CHANNELS.c.front_seq,
    )
    .join_from(FOLLOWED, _CHANNELS, _CHANNELS.c.id == FOLLOWED.c.channel_id)
    .where(IS_THEIRS, FOLLOWED.c.parent_id.is_(None))
)
_NEWEST_REPLIES = (
    sa.select(FOLLOWED.c.parent_id, sa.func.max(FOLLOWED.c.last_message_id))
    .where(IS_THEIRS, HAS_UNREAD_REPLY)
    .group_by(FOLLOWED.c.parent_id)
)
_PLACES = sa.select(HOME, FOLLOWED.c.parent_id.is_not(None))
_MENTIONED = _PLACES.where(IS_THEIRS, HAS_MENTION).distinct()
_NEWEST_ALERTS = (
    sa.select(_ALERTS.c.channel_id)
    .filter_by(human=sa.bindparam("human"), kind="mention")
    .order_by(_ALERTS.c.id.desc())
    .limit(COUNT_CAP)
)
_MENTIONED_LATELY = _MENTIONED.where(FOLLOWED.c.channel_id.in_(_NEWEST_ALERTS))


class Activity(NamedTuple):
    """The ids of the channels that someone is a member of."""

    # The channel with the newest message comes first. Of threads, only the unread replies count.
    newest_first: list[int]
    closed: set[int]
    unread: set[int]
    with_unread_threads: set[int]


def activity_of(db: Reader, human: str) -> Activity:
    joined = db.connection.execute(_JOINED, {"human": human}).all()
    replies: dict[int, int] = dict(db.connection.execute(_NEWEST_REPLIES, {"human": human}).all())
    newest, closed, unread = {}, set(), set()
    for id, message, is_open, is_behind in joined:
        newest[id] = max(message or 0, replies.get(id, 0))
        if not is_open:
            closed.add(id)
        # Retention may have deleted every message of a channel that was unread.
        if is_behind and message:
            unread.add(id)
    # Among channels with no message, the newest comes first.
    return Activity(
        sorted(sorted(newest, reverse=True), key=newest.__getitem__, reverse=True), closed, unread, set(replies)
    )


def mentioned_in(db: Reader, human: str, enough: int | None = None) -> tuple[set[int], set[int]]:
    """Returns the ids of the channels with an unread mention of the human, and of those that have one in a thread.

    With `enough` it may leave out any beyond that number, but not those with the newest mentions.
    """
    rows = list(db.connection.execute(_MENTIONED.limit(enough), {"human": human}))
    if len(rows) == enough:
        rows += db.connection.execute(_MENTIONED_LATELY, {"human": human})
    return {id for id, _ in rows}, {id for id, is_in_thread in rows if is_in_thread}
