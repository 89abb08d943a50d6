"""Closes and reopens channels. The directory must be locked first."""

from collections.abc import Sequence

from orchestra.actions.channels.channel_lock import entered, locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.edits import asking_first
from orchestra.actions.turns.cancel_work import halt, unfinished_work
from orchestra.actions.turns.generations import retire
from orchestra.actions.turns.wake import News, tell
from orchestra.core.errors import Conflict
from orchestra.core.people.permissions import Caller, require_manager
from orchestra.core.types import Closure, Lane, WorkspaceState
from orchestra.store.tables.directory import Channel
from orchestra.store.tables.projects import Workspace
from orchestra.store.tables.turns import Generation


def close_channel(
    act: Act, caller: Caller, name: str, status: Closure, reason: str, confirmed: Sequence[str] | None = None
) -> Channel:
    act.lock_directory()
    with entered(act, caller, name) as room, asking_first(act, confirmed, [room.id]):
        require_manager(caller, room.channel.owner, "close the channel")
        if room.channel.status != "open":
            raise Conflict(f"the channel is already {room.channel.status}")
        if reason:
            room.post(caller.handle, "human", reason)
        close(room, caller.handle, status, reason)
    return room.channel


def reopen_channel(act: Act, caller: Caller, name: str) -> Channel:
    act.lock_directory()
    with entered(act, caller, name) as room:
        require_manager(caller, room.channel.owner, "reopen the channel")
        if room.channel.status != "open":
            room.reload(room.db.update(room.channel, status="open"))
            _set_workspace(room, "in_use")
            room.emit("channel.reopened", by=caller.handle)
            room.note(f"@{caller.handle} reopened this channel.")
    return room.channel


def close(room: Room, by: str, status: Closure, reason: str) -> None:
    """Retiring every generation writes the stopped turns' boundaries in this same commit."""
    stopped = halt(room, unfinished_work(room), f"@{by}, who closed the channel")
    for generation in room.db.find(Generation, channel_id=room.id, retired_at=None):
        retire(room, generation, "the channel was closed")
    channel = room.db.update(room.channel, status=status)
    room.reload(channel)
    _set_workspace(room, "releasing")
    room.emit("channel.closed", by=by, status=status)
    room.note(f"@{by} closed this channel as {status}{stopped.and_jobs}.")
    if channel.parent_id and channel.opened_by:
        with locked(room.act, channel.parent_id) as parent:
            # Someone who is not in the task learns neither its name nor its report.
            is_shared = parent.members.keys() <= room.members.keys()
            lane: Lane = "front" if is_shared else "backstage"
            parent.emit("task.closed", lane=lane, name=channel.name, status=status)
            report = f" Its report: {reason}" if reason and is_shared else ""
            news = News("system", text=f"The task is {status}.{report}", about=f"the task #{channel.name}")
            tell(parent, channel.opened_by, "notice", news)
            parent.note(f"The task #{channel.name} is {status}.", lane=lane)


def _set_workspace(room: Room, state: WorkspaceState) -> None:
    if workspace := room.db.first(Workspace, channel_id=room.id):
        room.db.update(workspace, state=state, left=[])
