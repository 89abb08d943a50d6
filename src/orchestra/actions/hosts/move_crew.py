"""Moves a crew to another host: the agents that share a workspace, and those workspaces."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestra.actions.agents.settings import change_agent, require_shared_workspaces
from orchestra.actions.channels.workspaces import move_workspace
from orchestra.actions.context import ActionContext
from orchestra.core.errors import Consequence
from orchestra.core.people.permissions import Caller
from orchestra.queries.directory import channel_ids_of, needs_workspace, roster_of
from orchestra.queries.projects import threads_with_workspaces
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Host, Workspace


@dataclass(frozen=True)
class ColocatedCrew:
    """The agents and channels that must be on the same host as one agent, because they share workspaces."""

    # The other agents, each with the name of a channel whose workspace ties it to the rest.
    agents: dict[str, str]
    # Without their threads.
    channels: list[Channel]


def crew_of(db: Reader, first: Agent) -> ColocatedCrew:
    """Returns the agents and channels that are tied to an agent by shared workspaces, directly or through others."""
    handles, crew = [first.handle], ColocatedCrew({}, [])
    for handle in handles:
        for channel in db.find(Channel, id=tuple(channel_ids_of(db, handle)), root_message_id=None):
            users = [agent.handle for agent in roster_of(db, channel.id) if needs_workspace(agent, channel)]
            if handle in users and channel not in crew.channels:
                crew.channels.append(channel)
                joining = [user for user in users if user not in handles]
                handles += joining
                crew.agents.update(dict.fromkeys(joining, channel.name))
    return crew


def move_crew(ctx: ActionContext, caller: Caller, crew: ColocatedCrew, host: str) -> list[Consequence]:
    """Gives the agents this host, moves their open channels' workspaces if it is online, and says what it did."""
    done = []
    for handle, shared in crew.agents.items():
        change_agent(ctx, caller, handle, {"host": host})
        text = f"moves @{handle} to the host {host!r} too, because it shares the workspace of #{shared}"
        done.append(Consequence(f"move:{handle}", text))
    for handle in crew.agents:
        require_shared_workspaces(ctx, handle)
    is_online = ctx.db.first(Host, name=host, connected=True) is not None
    if not is_online:
        done.append(Consequence(f"offline:{host}", f"leaves turns waiting, since no host named {host!r} is online"))
    for channel in crew.channels:
        left = "Work that was not published stays" if channel.projects else "Its files stay"
        for key, what, old, members in _workspaces_to_move(ctx.db, channel, host):
            if is_online:
                for each in members:
                    move_workspace(ctx, caller, each.name, None)
                text = f"moves the workspace of {what} to {host!r}. No file is copied. {left} on {old}"
                done.append(Consequence(f"workspace:{key}", text))
            else:
                there = "that channel" if members == [channel] else "that thread"
                text = f"leaves the workspace of {what} on {old}, until an admin moves it in {there}"
                done.append(Consequence(f"stranded:{key}", text))
    return done


def _workspaces_to_move(db: Reader, channel: Channel, host: str) -> Iterator[tuple[str, str, str, list[Channel]]]:
    """Yields a channel, and then its threads together, if they are open and have workspaces in another pool.

    Each comes as a consequence's key, a description, the names of those pools, and the channels.
    """
    name, threads = channel.name, threads_with_workspaces(db, channel.id)
    groups = [(name, f"#{name}", [channel]), (f"{name}:threads", f"each open thread of #{name}", threads)]
    for key, what, members in groups:
        pools = [(each, _pool_of(db, each)) for each in members if each.status == "open"]
        if elsewhere := [(each, pool) for each, pool in pools if pool not in (None, host)]:
            old = " and ".join(sorted({repr(pool) for _, pool in elsewhere}))
            yield key, what, old, [each for each, _ in elsewhere]


def _pool_of(db: Reader, channel: Channel) -> str | None:
    workspace = db.first(Workspace, channel_id=channel.id)
    return db.one(Host, key=workspace.host).name if workspace else None
