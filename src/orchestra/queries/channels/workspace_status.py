"""Reads a channel's workspace for its page: where it is, where it could move, and whether it was freed."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.directory import needs_workspace
from orchestra.queries.projects import workspace_view
from orchestra.schemas.projects import WorkspaceView
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Agent, Channel, EventRow, Host, table_of

_EVENTS = table_of(EventRow)
_NEWEST = select_by(EventRow, "channel_id").order_by(_EVENTS.c.seq.desc()).limit(1)


@dataclass(frozen=True)
class WorkspaceStatus:
    workspace: WorkspaceView
    # The agents that use the workspace, and the name of the pool that they run on.
    users: list[str]
    pool: str | None
    # The ids of the hosts to which the workspace can move now. Empty unless the caller is an admin.
    destinations: list[str]
    was_freed: bool
    # The seq of the newest boundary, since any turn may have changed files. 0 with no workspace and no projects.
    last_boundary: int
    # The channel has no workspace, and will need none, because each request opens a thread.
    is_left_to_threads: bool

    @property
    def is_out_of_reach(self) -> bool:
        return self.workspace.state is not None and not (self.workspace.online and self.workspace.host == self.pool)


def workspace_status_of(db: Reader, access: ChannelAccess, roster: Sequence[Agent]) -> WorkspaceStatus:
    channel, workspace = access.channel, workspace_view(db, access)
    users = [agent for agent in roster if needs_workspace(agent, channel)]
    pool = users[0].host if users else None
    may_move = access.caller.admin and pool and workspace.state == "in_use"
    online = db.find(Host, name=pool, connected=True) if may_move else []
    boundary = _newest(db, channel.id, "agent.turn_complete") if channel.projects or workspace.state else None
    return WorkspaceStatus(
        workspace,
        [agent.handle for agent in users],
        pool,
        [host.host_id for host in online if (host.name, host.host_id) != (workspace.host, workspace.host_id)],
        workspace.state is None and was_freed(db, channel),
        boundary.seq if boundary else 0,
        workspace.state is None and channel.threads == "auto" and not is_thread(channel) and boundary is None,
    )


def was_freed(db: Reader, channel: Channel) -> bool:
    """Whether the channel's workspace was freed after the channel last closed.

    The search stops at the closing, or it would read every event of a channel that never had a workspace. A thread's
    may be freed while it is open, so there it stops at the last turn.
    """
    if channel.status == "open" and not is_thread(channel):
        return False
    newest = _newest(
        db, channel.id, "workspace.freed", "agent.turn_started" if is_thread(channel) else "channel.closed"
    )
    return newest is not None and newest.kind == "workspace.freed"


def _newest(db: Reader, channel_id: int, *kinds: str) -> EventRow | None:
    return next(iter(db.select(EventRow, _NEWEST.where(_EVENTS.c.kind.in_(kinds)), channel_id=channel_id)), None)
