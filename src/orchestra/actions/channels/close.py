"""Closes and reopens channels. A closed thread is called resolved, and any member may close or reopen it."""

from collections.abc import Sequence

from orchestra.actions.channels.channel_lock import lock_active_threads, lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.workspace_state import on_close, on_reopen
from orchestra.actions.context import ActionContext
from orchestra.actions.edits import require_confirmation
from orchestra.actions.threads.idle_closing import close_idle_threads
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.debts import cancel_debts_with_threads
from orchestra.actions.turns.generations import retire_all
from orchestra.actions.turns.unfinished_work import unfinished_work
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn
from orchestra.core.errors import Conflict
from orchestra.core.people.permissions import Caller, require_manager
from orchestra.core.turns.states import StopCause
from orchestra.core.types import Closure, Lane
from orchestra.queries.channels.ancestors import home_of, is_thread
from orchestra.schemas import events
from orchestra.store.tables import Channel


def close_channel(
    ctx: ActionContext, caller: Caller, name: str, status: Closure, reason: str, confirmed: Sequence[str] | None = None
) -> Channel:
    ctx.lock_directory()
    with lock_channel_as(ctx, caller, name) as locked, require_confirmation(ctx, confirmed, [locked.id]):
        if not is_thread(locked.channel):
            require_manager(caller, locked.channel.owner, "close the channel")
        if (status_now := locked.channel.status) != "open":
            raise Conflict(
                "the thread is already resolved"
                if is_thread(locked.channel)
                else f"the channel is already {status_now}"
            )
        if reason:
            locked.post(caller.handle, "human", reason)
        close(locked, caller.handle, status, reason)
    return locked.channel


def reopen_channel(ctx: ActionContext, caller: Caller, name: str) -> Channel:
    ctx.lock_directory()
    with lock_channel_as(ctx, caller, name) as locked:
        if not is_thread(locked.channel):
            require_manager(caller, locked.channel.owner, "reopen the channel")
        if locked.channel.status != "open":
            _reopen(locked, caller.handle)
            locked.note(f"@{caller.handle} reopened this {'thread' if is_thread(locked.channel) else 'channel'}.")
    return locked.channel


def open_for_message(locked: LockedChannel, by: str) -> None:
    """Reopens a resolved thread for a new message, and refuses the message if the channel is closed."""
    if locked.channel.status == "open":
        return
    if not is_thread(locked.channel):
        raise Conflict(f"the channel is {locked.channel.status}")
    _reopen(locked, by)


def _reopen(locked: LockedChannel, by: str) -> None:
    if is_thread(locked.channel) and (status := home_of(locked.db, locked.channel).status) != "open":
        raise Conflict(f"the channel is {status}")
    locked.reload(locked.db.update(locked.channel, status="open"))
    on_reopen(locked)
    locked.emit(events.ChannelReopened(by=by))


def close(locked: LockedChannel, by: str, status: Closure, reason: str, *, note: str = "") -> None:
    """Stops all of a channel's work, closes it with its threads, and tells the parent channel if it is a task.

    It retires every generation, which writes the stopped turns' boundaries in this same commit. `note` says why it was
    closed, in place of who closed it. The directory must be locked, unless the channel is a thread.
    """
    if not is_thread(locked.channel):
        with lock_active_threads(locked) as threads:
            close_idle_threads(locked, by, status)
            for thread in threads:
                if thread.channel.status == "open":
                    close(thread, by, status, "", note=f"@{by} closed the channel as {status}")
    stopped = cancel_unfinished_work(locked, unfinished_work(locked), StopCause(by, "channel_closed"))
    cancel_debts_with_threads(locked)
    retire_all(locked, "the channel was closed")
    channel = locked.db.update(locked.channel, status=status)
    locked.reload(channel)
    on_close(locked.db, [locked.id])
    locked.emit(events.ChannelClosed(by=by, status=status))
    what = "resolved this thread" if is_thread(channel) else f"closed this channel as {status}"
    locked.note(f"{note or f'@{by} {what}'}{stopped.and_jobs}.")
    if channel.parent_id and channel.opened_by:
        with lock_channel(locked.ctx, channel.parent_id) as parent:
            # Someone who is not in the task learns neither its name nor its report.
            is_shared = parent.members.keys() <= locked.members.keys()
            lane: Lane = "front" if is_shared else "backstage"
            parent.emit(events.TaskClosed(name=channel.name, status=status), lane=lane)
            report = f" Its report: {reason}" if reason and is_shared else ""
            news = InputContent("system", text=f"The task is {status}.{report}", about=f"the task #{channel.name}")
            queue_for_next_turn(parent, channel.opened_by, "notice", news)
            parent.note(f"The task #{channel.name} is {status}.", lane=lane)
