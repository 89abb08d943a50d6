"""Opens a thread on a message."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.names import thread_name
from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.ancestors import home_of, is_thread
from orchestra.schemas import events
from orchestra.store.tables import Channel, Message
from orchestra.store.tables.directory import SHARED_WITH_THREADS


@contextmanager
def new_thread(parent: LockedChannel, root: Message, by: str) -> Iterator[LockedChannel]:
    """Opens a thread on a message that has none, and locks it for the block. It wakes nobody.

    `by` follows it, and so do the message's author and those whom it mentions.
    """
    require_room_for_threads(parent)
    row = parent.db.insert(
        Channel,
        **dict.fromkeys(SHARED_WITH_THREADS),
        name=thread_name(parent.channel.name, root.id),
        parent_id=parent.id,
        root_message_id=root.id,
        created_at=parent.now,
    )
    parent.db.update(root, thread_id=row.id)
    parent.emit(events.ThreadOpened(by=by, name=row.name, message_id=root.id))
    parent.ctx.admit_new_channel(row.id)
    with lock_channel(parent.ctx, row.id) as thread:
        thread.emit(events.ChannelCreated(by=by))
        thread.follow([by, root.author, *root.routing.get("notified", ())])
        yield thread


def open_thread_on(ctx: ActionContext, caller: Caller, channel: str, message_id: int) -> tuple[str, bool]:
    """Returns the name of the thread that hangs from an earlier message, and whether it is new."""
    with lock_channel_as(ctx, caller, channel) as locked:
        require_room_for_threads(locked)
        if (root := locked.db.first(Message, id=message_id, channel_id=locked.id, lane="front")) is None:
            raise Invalid(f"message_id: there is no message {message_id} in this channel's front lane")
        if root.thread_id:
            return thread_name(locked.channel.name, root.id), False
        if locked.channel.status != "open":
            raise Conflict(f"the channel is {locked.channel.status}")
        if root.redacted_by:
            raise Conflict("that message has been redacted")
        with new_thread(locked, root, caller.handle) as thread:
            return thread.channel.name, True


def require_room_for_threads(locked: LockedChannel) -> None:
    if is_thread(locked.channel):
        raise Conflict(f"a thread cannot have threads; open one in #{home_of(locked.db, locked.channel).name}")
