"""Reads the turns that an allowance or a budget holds across a channel and its threads."""

from typing import Literal

import sqlalchemy as sa

from orchestra.queries.channels.ancestors import home_id, home_id_in_sql
from orchestra.store.rows import Reader
from orchestra.store.tables import Alert, Channel, Message, Turn, table_of

Hold = Literal["unattended", "budget"]

_TURNS, _ALERTS, _MESSAGES = table_of(Turn), table_of(Alert), table_of(Message)
_HOLDS = {"unattended": _TURNS.c.held_unattended, "budget": _TURNS.c.over_budget}


def is_any_held(db: Reader, channel: Channel, hold: Hold) -> bool:
    """Whether a channel or one of its threads holds a turn. For a thread, that is its parent's."""
    return bool(db.connection.scalar(sa.select(_held_in(channel, hold).exists())))


def is_alerted_elsewhere(db: Reader, channel: Channel, hold: Hold) -> bool:
    """Whether someone's inbox already has an item for such a hold in another part of the channel and its threads.

    One step releases them all, so an item for each thread would only repeat it.
    """
    others = _held_in(channel, hold).where(_TURNS.c.channel_id != channel.id)
    items = sa.exists().where(_ALERTS.c.channel_id.in_(others), _ALERTS.c.kind == hold, _ALERTS.c.turn_id.is_not(None))
    return bool(db.connection.scalar(sa.select(items)))


def newest_hold_note(db: Reader, channel: Channel, hold: Hold) -> Message | None:
    """Returns the newest note about a turn that is still held, in a channel and its threads."""
    held = _held_in(channel, hold).with_only_columns(_TURNS.c.id)
    notes = sa.select(_MESSAGES).filter_by(author_kind="system", lane="front").where(_MESSAGES.c.turn_id.in_(held))
    return max(db.select(Message, notes), key=lambda note: note.id, default=None)


def _held_in(channel: Channel, hold: Hold) -> sa.Select[int]:
    is_here = home_id_in_sql(_TURNS.c.channel_id) == home_id(channel)
    return sa.select(_TURNS.c.channel_id).where(_TURNS.c.ended_at.is_(None), _HOLDS[hold], is_here)
