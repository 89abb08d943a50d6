"""Reads the erasures that are in progress, and finds the channels whose text is due to expire."""

from collections.abc import Collection
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.core.turns.states import IN_FLIGHT
from orchestra.queries.erasure.erasure_targets import INPUT_HAS_TEXT
from orchestra.queries.spending.budgets import channel_tree_ids
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Erasure, EventRow, Generation, Input, ReviewNote, Turn, Workspace, table_of

# The notification topic for an erasure that was added or finished.
ERASURES = "erasures"
# The notification topic for a channel that has lost text, so that open pages reload it. The detail is the channel's id.
ERASED = "erased"

# Expiry restarts a channel's agents, so it waits for the channel to be idle, but no longer than this.
_LONGEST_DELAY = timedelta(days=2)
_CHANNELS, _EVENTS, _GENERATIONS = table_of(Channel), table_of(EventRow), table_of(Generation)
_NOTES, _INPUTS = table_of(ReviewNote), table_of(Input)


def awaits_erasure(db: Reader, channel: str, hosts: Collection[str]) -> bool:
    """Whether a turn that started now, on one of these hosts, could still be given text that was removed."""
    return any(each.host is None or each.host in hosts for each in db.find(Erasure, channel=channel))


def with_its_tasks(db: Reader, channel: Channel) -> list[Channel]:
    """Returns a channel and its tasks at any depth, in id order. A deleted task is left out, but not its own tasks."""
    return db.find(Channel, id=tuple(channel_tree_ids(db, channel.id)), deleted_at=None)


def hosts_that_had(db: Reader, channel_id: int) -> list[str]:
    ran = db.connection.scalars(sa.select(_GENERATIONS.c.host).filter_by(channel_id=channel_id).distinct())
    return sorted({*ran, *(workspace.host for workspace in db.find(Workspace, channel_id=channel_id))})


def next_to_expire(db: Reader, before: datetime) -> tuple[int, bool] | None:
    """Finds a channel whose text from before a time has yet to be erased by retention.

    Returns the channel's id and whether anything was written there in that period, or None if no channel is due.
    """
    since = sa.func.coalesce(_CHANNELS.c.erased_until, _CHANNELS.c.created_at)
    busy = {turn.channel_id for turn in db.find(Turn, ended_at=None, state=IN_FLIGHT)}
    begun = {erasure.channel_id for erasure in db.find(Erasure, kind="old", host=None)}
    for channel in db.select(Channel, sa.select(_CHANNELS).filter_by(deleted_at=None).where(since < before)):
        start = channel.erased_until or channel.created_at
        if channel.id not in begun and (channel.id not in busy or before - start > _LONGEST_DELAY):
            events = sa.select(_EVENTS.c.seq).filter_by(channel_id=channel.id).limit(1)
            found = db.connection.scalar(events.where(_EVENTS.c.at >= start, _EVENTS.c.at < before))
            # A review note is the one text that is written with no event.
            notes = sa.select(_NOTES.c.id).filter_by(channel_id=channel.id).limit(1)
            notes = notes.where(_NOTES.c.created_at >= start, _NOTES.c.created_at < before)
            # An input that no turn has taken may be older than `erased_until`.
            inputs = sa.select(_INPUTS.c.id).filter_by(channel_id=channel.id, turn_id=None).limit(1)
            inputs = inputs.where(_INPUTS.c.created_at < before, INPUT_HAS_TEXT)
            return channel.id, (found or db.connection.scalar(notes) or db.connection.scalar(inputs)) is not None
    return None
