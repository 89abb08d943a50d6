"""Follows a task or a thread up to the channels above it."""

from collections.abc import Iterator

import sqlalchemy as sa

from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, table_of

_CHANNELS = table_of(Channel)


def is_thread(channel: Channel) -> bool:
    return channel.root_message_id is not None


def home_id(channel: Channel) -> int:
    """Returns the id of the channel that holds this one's members and settings: a thread's parent, or itself."""
    return channel.parent_id if channel.parent_id and is_thread(channel) else channel.id


def home_of(db: Reader, channel: Channel) -> Channel:
    return db.one(Channel, id=channel.parent_id) if is_thread(channel) else channel


def home_id_of(channel: sa.FromClause) -> sa.ColumnElement[int]:
    """Returns `home_id` as an expression over a row of the table of channels."""
    return sa.case((channel.c.root_message_id.is_(None), channel.c.id), else_=channel.c.parent_id)


def home_id_in_sql(channel_id: sa.ColumnElement[int]) -> sa.ScalarSelect[int]:
    """Returns `home_id` as a subquery."""
    row = _CHANNELS.alias()
    return sa.select(home_id_of(row)).where(row.c.id == channel_id).scalar_subquery()


def with_ancestors(db: Reader, channel: Channel) -> Iterator[Channel]:
    """Yields a channel, then the one that it was opened from, and so on."""
    yield channel
    while channel.parent_id:
        yield (channel := db.one(Channel, id=channel.parent_id))


def root_of(db: Reader, channel: Channel) -> Channel:
    """Returns the topmost channel above a task or a thread, or the channel itself if it is neither."""
    return [*with_ancestors(db, channel)][-1]
