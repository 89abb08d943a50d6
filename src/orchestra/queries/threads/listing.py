"""Finds a channel's threads."""

import sqlalchemy as sa

from orchestra.queries.access import ChannelAccess
from orchestra.queries.directory import channel_view
from orchestra.queries.paging import page_of
from orchestra.schemas.views import ChannelView, Page
from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import (
    Channel,
    Generation,
    IncomingWebhook,
    Job,
    Membership,
    OutgoingWebhook,
    Schedule,
    Turn,
    table_of,
)

_CHANNELS = table_of(Channel)
_THREADS = select_by(Channel, "parent_id").where(
    _CHANNELS.c.root_message_id.is_not(None), _CHANNELS.c.deleted_at.is_(None)
)
_ALL = CompiledQuery(Channel, _THREADS.order_by(_CHANNELS.c.id))
_ANY = CompiledQuery(Channel, _THREADS.limit(sa.bindparam("limit")))
_AFTER = CompiledQuery(
    Channel, _ALL.statement.where(_CHANNELS.c.id > sa.bindparam("after")).limit(sa.bindparam("limit"))
)
_AT_WORK = sa.union(
    sa.select(table_of(Turn).c.channel_id).filter_by(ended_at=None),
    sa.select(table_of(Job).c.channel_id).filter_by(ended_at=None),
    sa.select(table_of(Generation).c.channel_id).filter_by(retired_at=None),
    *(sa.select(table_of(kind).c.channel_id) for kind in (Schedule, IncomingWebhook, OutgoingWebhook)),
)
_ACTIVE = CompiledQuery(Channel, _ALL.statement.where(_CHANNELS.c.id.in_(_AT_WORK)))


def threads_of(db: Reader, channel_id: int) -> list[Channel]:
    return db.fetch(_ALL, parent_id=channel_id)


def ids_with_threads(channel_id: int) -> sa.Select[int]:
    """Returns a subquery for the ids of a channel and of its threads."""
    row = _CHANNELS.alias().c
    return sa.select(row.id).where(
        (row.id == channel_id) | (row.parent_id == channel_id) & row.root_message_id.is_not(None)
    )


def has_threads(db: Reader, channel_id: int) -> bool:
    return bool(db.fetch(_ANY, parent_id=channel_id, limit=1))


def active_threads_of(db: Reader, channel_id: int) -> list[Channel]:
    """Returns those of a channel's threads on which a change of settings has an effect.

    They have an unfinished turn, a running job, a live generation, a schedule or a webhook.
    """
    return db.fetch(_ACTIVE, parent_id=channel_id)


def idle_open_thread_ids(channel_id: int) -> sa.Select[int]:
    """Returns a subquery for the ids of a channel's open threads that are not among `active_threads_of`."""
    row = _CHANNELS.alias().c
    threads = sa.select(row.id).where(row.parent_id == channel_id, row.root_message_id.is_not(None))
    return threads.where(row.status == "open", row.id.not_in(_AT_WORK))


def thread_accesses(db: Reader, parent: ChannelAccess, threads: list[Channel]) -> list[ChannelAccess]:
    """Returns the access to each of these threads that access to their parent gives."""
    caller, ids = parent.caller, tuple(thread.id for thread in threads)
    followed = {row.channel_id: row for row in db.find(Membership, channel_id=ids, human=caller.handle)}
    return [ChannelAccess(caller, thread, followed.get(thread.id), parent.is_member) for thread in threads]


def threads_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[ChannelView]:
    rows = db.fetch(_AFTER, parent_id=access.channel.id, after=after, limit=limit + 1)
    accesses = {each.channel.id: each for each in thread_accesses(db, access, rows)}
    return page_of(rows, "id", limit, lambda thread: channel_view(db, accesses[thread.id]))
