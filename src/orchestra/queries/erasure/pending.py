"""Reads the erasures that are in progress, and finds the channels whose text is due to expire."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core.names import home_name
from orchestra.core.turns.states import IN_FLIGHT
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.erasure.erasure_targets import INPUT_HAS_TEXT
from orchestra.queries.erasure.holders import holds_copy
from orchestra.queries.spending.budgets import channel_tree_ids
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Erasure, EventRow, Generation, Input, ReviewNote, Turn, Workspace, table_of

# The notification topic for an erasure that was added or finished.
ERASURES = "erasures"
# The notification topic for a channel that has lost text, so that open pages reload it. The detail is the channel's id.
ERASED = "erased"
# The notification topic for a compaction of the search index that has become due.
COMPACTIONS = "compactions"

# Expiry restarts a channel's agents, so it waits for the channel to be idle, but no longer than this.
_LONGEST_DELAY = timedelta(days=2)
_CHANNELS, _EVENTS, _GENERATIONS = table_of(Channel), table_of(EventRow), table_of(Generation)
_NOTES, _INPUTS = table_of(ReviewNote), table_of(Input)


def awaits_erasure(db: Reader, channel: str, hosts: Collection[str]) -> bool:
    """Whether a turn that started now, on one of these hosts, could still be given text that was removed."""
    return any(
        each.host is None or each.host in hosts if each.channel == channel else _may_be_found_by(db, each, channel)
        for each in db.find(Erasure, channel=(channel, home_name(channel)))
    )


def _may_be_found_by(db: Reader, erasure: Erasure, thread: str) -> bool:
    """Whether an erasure of a thread's parent is a search that may yet find the text in the thread.

    An exact text can also reach any thread from the channel's messages, until those have been cleaned.
    """
    if erasure.kind not in ("search", "recheck"):
        return False
    return erasure.source is None or holds_copy(db, db.one(Channel, name=thread).id, erasure.source)


def with_its_tasks(db: Reader, channel: Channel) -> list[Channel]:
    """Returns a channel, or a thread's parent, and its tasks at any depth, in id order.

    Threads and deleted tasks are left out, but not the tasks that were opened from them.
    """
    return db.find(Channel, id=tuple(channel_tree_ids(db, home_id(channel))), deleted_at=None)


def hosts_that_had(db: Reader, channel_id: int) -> list[str]:
    return [host for _, host in hosts_by_channel(db, [channel_id])]


def hosts_by_channel(db: Reader, channel_ids: list[int] | sa.Select[int]) -> list[tuple[int, str]]:
    """Pairs the id of each of these channels with each host that ran it or has its workspace."""
    tables = (_GENERATIONS, table_of(Workspace))
    had = (sa.select(each.c.channel_id, each.c.host).where(each.c.channel_id.in_(channel_ids)) for each in tables)
    return sorted((channel_id, host) for channel_id, host in db.connection.execute(sa.union(*had)))


def next_to_expire(db: Reader, before: datetime) -> tuple[int, bool] | None:
    """Finds a channel whose text from before a time has yet to be erased by retention.

    Returns the channel's id and whether anything was written there in that period, or None if no channel is due.
    Threads are left to `threads_to_expire`.
    """
    since = sa.func.coalesce(_CHANNELS.c.erased_until, _CHANNELS.c.created_at)
    busy, begun = _busy_and_begun(db)
    due = sa.select(_CHANNELS).filter_by(deleted_at=None, root_message_id=None).where(since < before)
    for channel in db.select(Channel, due):
        start = channel.erased_until or channel.created_at
        if channel.id not in begun and (channel.id not in busy or before - start > _LONGEST_DELAY):
            return channel.id, bool(_with_text_before(db, before, _CHANNELS.c.id == channel.id))
    return None


def threads_to_expire(db: Reader, channel_id: int, before: datetime) -> list[int]:
    """Returns the ids of a channel's threads that have text from before a time.

    It is asked once a day, when the channel is due, so that a thread with no such text costs nothing. One that is busy
    is passed over on the first day.
    """
    busy, begun = _busy_and_begun(db)
    is_a_thread = (_CHANNELS.c.parent_id == channel_id) & _CHANNELS.c.root_message_id.is_not(None)
    due = _with_text_before(db, before, is_a_thread & _CHANNELS.c.deleted_at.is_(None)) - begun
    overdue = _with_text_before(db, before - timedelta(days=1), _CHANNELS.c.id.in_(due & busy))
    return sorted(due - busy | overdue)


def _busy_and_begun(db: Reader) -> tuple[set[int], set[int]]:
    """Returns the ids of the channels that have a turn in flight, and of those whose expiry is under way."""
    busy = {turn.channel_id for turn in db.find(Turn, ended_at=None, state=IN_FLIGHT)}
    return busy, {erasure.channel_id for erasure in db.find(Erasure, kind="old", host=None)}


def _with_text_before(db: Reader, before: datetime, among: sa.ColumnElement[bool]) -> set[int]:
    """Returns the ids of those of some channels that have text from before a time, which has yet to be erased."""
    channel = _CHANNELS.c
    start = sa.func.coalesce(channel.erased_until, channel.created_at)
    events = sa.exists().where(_EVENTS.c.channel_id == channel.id, _EVENTS.c.at >= start, _EVENTS.c.at < before)
    # A review note is the one text that is written with no event.
    notes = sa.exists().where(
        _NOTES.c.channel_id == channel.id, _NOTES.c.created_at >= start, _NOTES.c.created_at < before
    )
    # An input that no turn has taken may be older than `erased_until`.
    inputs = sa.exists().where(
        _INPUTS.c.channel_id == channel.id, _INPUTS.c.turn_id.is_(None), _INPUTS.c.created_at < before, INPUT_HAS_TEXT
    )
    return set(db.connection.scalars(sa.select(channel.id).where(among, start < before, events | notes | inputs)))
