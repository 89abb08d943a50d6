"""Follows and unfollows threads, and marks followed threads as read."""

from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core.errors import Conflict
from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import Notification
from orchestra.queries.access import channel_access
from orchestra.queries.channels.ancestors import home_id, home_of, is_thread
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.store.tables import Alert, Membership, table_of

_MINE = table_of(Membership)


def follow(ctx: ActionContext, caller: Caller, name: str) -> None:
    """Makes the caller follow a thread. What it holds so far counts as read."""
    with lock_channel_as(ctx, caller, name) as locked:
        _require_thread(locked)
        if caller.handle not in locked.members:
            raise Conflict(f"only members of #{home_of(ctx.db, locked.channel).name} can follow its threads")
        locked.follow([caller.handle])


def unfollow(ctx: ActionContext, caller: Caller, name: str) -> None:
    """Makes the caller stop following a thread, and dismisses its items from their inbox."""
    with lock_channel_as(ctx, caller, name) as locked:
        _require_thread(locked)
        ctx.db.delete(Membership, channel_id=locked.id, human=caller.handle)
        ctx.db.delete(Alert, human=caller.handle, channel_id=locked.id)
        ctx.notifications.add(Notification(attention_topic(caller.handle)))


def mark_threads_read(ctx: ActionContext, caller: Caller, channel: str | None, through: int | None) -> None:
    """Marks the caller's followed threads as read, in one channel or in all.

    A thread with a reply whose id is above `through` stays unread.
    """
    unread = _MINE.update().where(_MINE.c.human == caller.handle, _MINE.c.read_seq < _MINE.c.reply_seq)
    if channel is not None:
        unread = unread.where(_MINE.c.parent_id == home_id(channel_access(ctx.db, caller, channel).channel))
    if through is not None:
        unread = unread.where(_MINE.c.last_message_id <= through)
    ctx.db.connection.execute(unread.values(read_seq=_MINE.c.reply_seq))
    ctx.notifications.add(Notification(attention_topic(caller.handle)))


def _require_thread(locked: LockedChannel) -> None:
    if not is_thread(locked.channel):
        raise Conflict(f"#{locked.channel.name} is a channel, and only a thread can be followed")
