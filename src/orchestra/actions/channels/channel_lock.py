"""Locks a channel for an action, and at the end of the block starts whatever turns can now start.

So a reply, its boundary and the start of the turn that it wakes are one commit, and no action can forget to start the
next turn.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.start import start_next_turn
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import channel_access, require_access


@contextmanager
def lock_channel(ctx: ActionContext, channel_id: int) -> Iterator[LockedChannel]:
    """Locks a channel for the rest of the action. When the block ends, starts the turns that can now start."""
    locked = LockedChannel(ctx, ctx.lock_channel_row(channel_id))
    yield locked
    while locked.agents_to_start:
        agent = next(iter(locked.agents_to_start))
        start_next_turn(locked, agent)
        del locked.agents_to_start[agent]
    locked.flush()


@contextmanager
def lock_channel_as(ctx: ActionContext, caller: Caller, name: str) -> Iterator[LockedChannel]:
    """Locks the channel with this name, and requires that the caller has access to it."""
    with lock_channel(ctx, channel_access(ctx.db, caller, name).channel.id) as locked:
        # The caller may have been removed while this waited for the lock.
        require_access(ctx.db, caller, locked.channel, name)
        yield locked
