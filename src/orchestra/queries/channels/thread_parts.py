"""Reads what a channel's page shows of its threads, and what a thread's page shows of its channel."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id_in_sql
from orchestra.queries.threads.summaries import ThreadSummary, summaries_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Job, Membership, Message, Turn, table_of

_HERE = sa.bindparam("channel_id", type_=sa.BigInteger)
# Start from the unfinished work, of which there is little, and not from the channel's threads.
_UNFINISHED = sa.union(
    sa.select(table_of(Turn).c.channel_id).filter_by(ended_at=None),
    sa.select(table_of(Job).c.channel_id).filter_by(ended_at=None),
).subquery()
_BUSY = sa.select(sa.func.count()).where(
    _UNFINISHED.c.channel_id != _HERE, home_id_in_sql(_UNFINISHED.c.channel_id) == _HERE
)


def summaries_by_id(db: Reader, access: ChannelAccess, thread_ids: Collection[int]) -> dict[int, ThreadSummary]:
    """Sums up those of these threads that belong to the channel, in one batch."""
    rows = db.find(Channel, id=tuple(thread_ids)) if thread_ids else []
    own = [row for row in rows if row.parent_id == access.channel.id and row.root_message_id and not row.deleted_at]
    return {summary.id: summary for summary in summaries_of(db, access, own)} if own else {}


def count_busy_threads(db: Reader, channel_id: int) -> int:
    """Counts the threads with an unfinished turn or a running job, which Stop in their channel would end."""
    return int(db.connection.execute(_BUSY, {"channel_id": channel_id}).scalar_one())


def root_message_of(db: Reader, thread: Channel) -> Message:
    return db.one(Message, id=thread.root_message_id)


def followers_of(db: Reader, thread_id: int) -> set[str]:
    return {membership.human for membership in db.find(Membership, channel_id=thread_id)}
