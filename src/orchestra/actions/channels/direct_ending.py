"""Turns a direct conversation into an ordinary channel once it is no longer between its one human and its one agent."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.live.notifier import DIRECTORY, Notification
from orchestra.schemas import events


def end_direct_if_changed(locked: LockedChannel) -> None:
    """Runs whenever a channel's lock is released, so that no way of changing members or roster can forget it."""
    channel = locked.channel
    if channel.direct_agent is None:
        return
    pair = ([channel.direct_human], [channel.direct_agent])
    if channel.deleted_at is None and (list(locked.members), list(locked.agents)) == pair:
        return
    locked.reload(locked.db.update(channel, direct_human=None, direct_agent=None))
    if channel.deleted_at is None:
        locked.emit(events.ChannelUpdated(by="system", changed=["direct_agent"]))
        locked.note("This is no longer a direct conversation, but a channel. Its members can read all that was said.")
        locked.ctx.notifications.add(Notification(DIRECTORY))
