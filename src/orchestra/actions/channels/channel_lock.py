"""Locks a channel for an action, and on the way out starts whatever turns can now start.

So a reply, its boundary and the start of the turn that it wakes are one commit, and no action can forget to
start the next turn.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.turns.start import start_next_turn
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import admit, visit
from orchestra.store.tables.directory import Channel


@contextmanager
def locked(act: Act, channel_id: int) -> Iterator[Room]:
    """An action that locks several channels takes them in the order of their ids."""
    channel = act.db.lock(Channel, id=channel_id)
    assert channel, "channels are never deleted"
    room = Room(act, channel)
    yield room
    while room.stirred:
        agent = next(iter(room.stirred))
        start_next_turn(room, agent)
        del room.stirred[agent]
    room.flush()


@contextmanager
def entered(act: Act, caller: Caller, name: str) -> Iterator[Room]:
    with locked(act, visit(act.db, caller, name).channel.id) as room:
        # The caller may have been removed while this waited for the lock.
        admit(act.db, caller, room.channel, name)
        yield room
