"""Reads across a channel and its threads for an agent, which may read the same lanes in all of them."""

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.names import tidy_channel_name
from orchestra.core.types import Lane
from orchestra.queries.channels.ancestors import home_id, home_of
from orchestra.queries.channels.messages import holds_text
from orchestra.queries.threads.listing import ids_with_threads
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Job, Message, Turn, table_of

_CHANNELS, _MESSAGES = table_of(Channel), table_of(Message)
_AT_WORK = sa.union(*(sa.select(table_of(work).c.channel_id).filter_by(ended_at=None) for work in (Turn, Job)))


def channel_or_thread(db: Reader, here: Channel, typed: str) -> Channel:
    """Returns the channel that `here` is or hangs in, or one of its threads, by its name."""
    found = db.first(Channel, name=tidy_channel_name(typed), deleted_at=None)
    if found is None or home_id(found) != home_id(here):
        home = home_of(db, here).name
        raise NotFound(f"{typed[:90]!r} is neither {home} nor one of its threads. people_list names the open ones")
    return found


def matches_elsewhere(db: Reader, here: Channel, lane: Lane, text: str, limit: int) -> list[Message]:
    """Returns the newest messages that hold a text, in the channel and its threads other than `here`.

    A thread's root message counts as its own.
    """
    row = _CHANNELS.c
    others = sa.select(row.id).where(row.id.in_(ids_with_threads(home_id(here))), row.id != here.id)
    statement = sa.select(_MESSAGES).where(
        _MESSAGES.c.channel_id.in_(others.where(row.deleted_at.is_(None))),
        _MESSAGES.c.id != (here.root_message_id or 0),
        _MESSAGES.c.lane == lane,
        holds_text(text),
    )
    # With `+ 0` the planner cannot walk all channels' messages by their primary key.
    return db.select(Message, statement.order_by((_MESSAGES.c.id + 0).desc()).limit(limit))


def other_open_threads(db: Reader, here: Channel, limit: int) -> list[Channel]:
    """Returns the channel's open threads other than `here`: those with unfinished work, and then the newest."""
    row = _CHANNELS.c
    statement = sa.select(_CHANNELS).filter_by(parent_id=home_id(here), status="open", deleted_at=None)
    statement = (
        statement.where(row.root_message_id.is_not(None), row.id != here.id).order_by(row.id.desc()).limit(limit)
    )
    found = [*db.select(Channel, statement.where(row.id.in_(_AT_WORK))), *db.select(Channel, statement)]
    return list({thread.id: thread for thread in found}.values())[:limit]


def newest_tasks(db: Reader, here: Channel, limit: int) -> list[Channel]:
    """Returns the newest tasks that were opened from the channel or any of its threads, oldest first."""
    statement = sa.select(_CHANNELS).filter_by(root_message_id=None, deleted_at=None)
    statement = statement.where(_CHANNELS.c.parent_id.in_(ids_with_threads(home_id(here))))
    return db.select(Channel, statement.order_by(_CHANNELS.c.id.desc()).limit(limit))[::-1]
