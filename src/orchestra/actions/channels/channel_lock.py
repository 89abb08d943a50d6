"""Locks a channel for an action, and at the end of the block starts whatever turns can now start.

So a reply, its boundary and the start of the turn that it wakes are one commit, and no action can forget to start the
next turn.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from orchestra.actions.channels.direct_ending import end_direct_if_changed
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.start import start_next_turn
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import channel_access, require_access
from orchestra.queries.threads.listing import active_threads_of


@contextmanager
def lock_channel(ctx: ActionContext, channel_id: int) -> Iterator[LockedChannel]:
    """Locks a channel for the rest of the action. When the block ends, starts the turns that can now start."""
    locked = LockedChannel(ctx, ctx.lock_channel_row(channel_id))
    yield locked
    end_direct_if_changed(locked)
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


@contextmanager
def lock_active_threads(parent: LockedChannel) -> Iterator[list[LockedChannel]]:
    """Locks a channel's threads, and yields the active ones. The directory must be locked."""
    parent.ctx.lock_thread_rows(parent.id)
    with ExitStack() as blocks:
        threads = active_threads_of(parent.db, parent.id)
        yield [blocks.enter_context(lock_channel(parent.ctx, thread.id)) for thread in threads]


def with_active_threads(ctx: ActionContext, channel_ids: Iterable[int]) -> list[int]:
    """Locks these channels and their threads, and returns their ids with those of the active threads.

    It is for a change that must reach all work in a channel. The directory must be locked.
    """
    found = set(channel_ids)
    for channel_id in sorted(found):
        ctx.lock_channel_row(channel_id)
        ctx.lock_thread_rows(channel_id)
        found |= {thread.id for thread in active_threads_of(ctx.db, channel_id)}
    return sorted(found)
