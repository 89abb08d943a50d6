"""Chooses the host for a turn. A channel's workspace stays on the first host that needed it."""

from collections.abc import Iterable

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.workspace_state import use_workspace
from orchestra.core.errors import Invalid
from orchestra.core.projects.workspaces import WorkspaceAgent, roster_fault
from orchestra.queries.agent_deletion import awaits_home_removal
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.directory import needs_workspace, widest_kind
from orchestra.queries.erasure.pending import awaits_erasure
from orchestra.schemas import events
from orchestra.store.tables import Agent, Generation, Host, Workspace


def host_for(locked: LockedChannel, agent: Agent, generation: Generation | None, fallback: int) -> Host | None:
    """Returns the host for an agent's turn, or None if the turn must wait. Assigns the workspace if it is needed.

    A live generation keeps its host, and within a pool a channel's agents gather on one host. Each thread
    chooses for itself, so a channel's threads spread over the pool.
    """
    online = locked.db.find(Host, name=agent.host, connected=True)
    if generation is None:
        online = [host for host in online if not awaits_home_removal(locked.db, host.key, agent.handle)]
    if not needs_workspace(agent, locked.channel, fallback):
        return _choose(locked, online, generation)
    if workspace := locked.db.first(Workspace, channel_id=locked.id):
        use_workspace(locked, workspace)
        return next((host for host in online if host.key == workspace.host), None)
    if host := _choose(locked, online, generation):
        use_workspace(locked, locked.db.insert(Workspace, channel_id=locked.id, host=host.key))
        locked.emit(events.WorkspacePlaced(host=host.name))
    return host


def host_wait_reason(locked: LockedChannel, agent: Agent) -> str:
    """Returns a sentence that tells the channel why no host can start the agent's turn."""
    online = [host.key for host in locked.db.find(Host, name=agent.host, connected=True)]
    if awaits_erasure(locked.db, locked.channel.name, online):
        return "Copies of text that was removed are still being erased."
    if any(awaits_home_removal(locked.db, host, agent.handle) for host in online):
        return f"The host '{agent.host}' is still deleting the home of an earlier @{agent.handle}."
    workspace = locked.db.first(Workspace, channel_id=locked.id) if needs_workspace(agent, locked.channel) else None
    if workspace is None:
        return f"The host '{agent.host}' is offline."
    host = locked.db.one(Host, key=workspace.host)
    name, host_id = host.name, host.host_id
    what = "thread" if is_thread(locked.channel) else "channel"
    if name != agent.host:
        return f"This {what}'s workspace is on the host '{name}', not on '{agent.host}'. An admin can move it."
    return f"The host '{name}' ({host_id[:8]}), which has this {what}'s workspace, is offline. An admin can move it."


def workspace_fault(agents: Iterable[Agent], projects: list[str]) -> str | None:
    """Returns why these agents and projects cannot share one workspace, or None if they can."""
    roster = [WorkspaceAgent(each.handle, each.host, widest_kind(each), each.permissions) for each in agents]
    return roster_fault(roster, projects)


def require_one_workspace(locked: LockedChannel) -> None:
    if fault := workspace_fault(locked.agents.values(), locked.channel.projects):
        raise Invalid(f"in #{locked.channel.name}, {fault}")


def _choose(locked: LockedChannel, online: list[Host], generation: Generation | None) -> Host | None:
    if generation:
        return next((host for host in online if host.key == generation.host), None)
    if len(online) > 1:
        in_use = {other.host for other in locked.db.find(Generation, channel_id=locked.id, retired_at=None)}
        online = [host for host in online if host.key in in_use] or online
    return online[locked.id % len(online)] if online else None
