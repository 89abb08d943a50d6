"""Opens direct conversations, which are channels of one human and one agent."""

import secrets

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.close import reopen_channel
from orchestra.actions.channels.settings import open_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn
from orchestra.core.errors import Forbidden
from orchestra.core.people.permissions import Caller, may_use
from orchestra.queries.directory import agent_named
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Channel


def open_direct(ctx: ActionContext, caller: Caller, typed: str) -> tuple[str, bool]:
    """Returns the name of the caller's open conversation with an agent, and whether it is new. It wakes nobody."""
    ctx.lock_directory()
    agent = agent_named(ctx.db, typed)
    if not may_use(caller.handle, agent.users):
        raise Forbidden(f"you are not one of @{agent.handle}'s users")
    if known := ctx.db.first(Channel, direct_human=caller.handle, direct_agent=agent.handle):
        return reopen_channel(ctx, caller, known.name).name, False
    # The name is random, so that nobody can take it first, or learn from its being taken that the conversation exists.
    name = f"{agent.handle[:25]}-{caller.handle[:25]}-{secrets.token_hex(5)}"
    channel = open_channel(ctx, caller, ChannelSpec(name=name, agents=[agent.handle]), by=caller.handle)
    with lock_channel(ctx, channel.id) as locked:
        locked.reload(ctx.db.update(locked.channel, direct_human=caller.handle, direct_agent=agent.handle))
        if agent.kickoff:
            queue_for_next_turn(locked, agent.handle, "kickoff", InputContent(caller.handle, text=agent.kickoff))
    return name, True
