"""Implements Continue, with which a human releases the turns that an allowance holds."""

from contextlib import ExitStack

from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.unattended import is_allowance_used, renew_allowance
from orchestra.actions.turns.wake import release_held
from orchestra.core.people.permissions import Caller
from orchestra.queries.access import channel_access, unchecked_access
from orchestra.queries.channels.ancestors import root_of
from orchestra.store.tables import Channel, Turn


def continue_work(ctx: ActionContext, caller: Caller, channel: str) -> list[int]:
    """Releases a channel's held turns, other than those that a budget holds, and returns their ids.

    A channel shares the allowance of unattended turns with its tasks and threads, so what that holds is released in
    all of them that the caller may see.
    """
    if others := _also_held(ctx, caller, channel_access(ctx.db, caller, channel).channel):
        ctx.lock_directory()
    with lock_channel_as(ctx, caller, channel) as locked:
        released = release_held(locked, caller.handle)
        # Without a renewal, a turn that its chain's limit held would be held again at once, and need a second press.
        would_be_held = locked.unfinished(id=tuple(released), unattended=True) and is_allowance_used(locked)
        if not (would_be_held or others or locked.unfinished(held_unattended=True)):
            return released
        # A turn starts as its channel's block ends, so every renewal comes first. A later one would erase its count.
        with ExitStack() as blocks:
            for each in (locked, *(blocks.enter_context(lock_channel(ctx, other)) for other in others)):
                released += renew_allowance(each, caller.handle)
        return sorted(released)


def _also_held(ctx: ActionContext, caller: Caller, channel: Channel) -> list[int]:
    """Returns the ids of the caller's other channels in which the same allowance of unattended turns holds work."""
    root_id = root_of(ctx.db, channel).id
    held = {turn.channel_id for turn in ctx.db.find(Turn, ended_at=None, held_unattended=True)} - {channel.id}
    return [
        other.id
        for other in ctx.db.find(Channel, id=tuple(held))
        if root_of(ctx.db, other).id == root_id and (caller.admin or unchecked_access(ctx.db, caller, other).is_member)
    ]
