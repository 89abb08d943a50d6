"""Tools for tasks: channels with a goal, which an agent can open and close."""

from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.channels.close import close
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.channels.settings import open_channel
from orchestra.actions.hosts.host_selection import workspace_fault
from orchestra.actions.turns.end import complete_unrouted
from orchestra.actions.turns.wake import News, tell, wake
from orchestra.core.errors import Conflict, Forbidden
from orchestra.core.messages.routing import Path, Wake
from orchestra.core.names import tidy_channel_name, tidy_handle
from orchestra.core.people.permissions import Caller, may_use
from orchestra.core.text.sizes import one_line
from orchestra.core.types import lane_of
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.tool_arguments import NoArguments, TaskCloseArguments, TaskCreateArguments
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables.directory import Agent, Channel
from orchestra.store.tables.turns import Chain, Turn


def task_create(room: Room, turn: Turn, arguments: TaskCreateArguments) -> str:
    """The task's turns belong to the creator's chain, so opening tasks is no way around its allowance."""
    chain, spec = room.db.one(Chain, id=turn.chain_id), _spec(room, turn, arguments)
    if (old := room.db.first(Channel, name=spec.name, parent_id=room.id)) and old.goal == spec.goal:
        return f"The task #{old.name} is already there, and is {old.status}. Nobody was woken again."
    if chain.spent >= room.channel.max_chain_turns:
        raise Conflict("no task was opened: this work has used its allowance of turns")
    for agent in room.db.find(Agent, handle=tuple(spec.agents)):
        if not may_use(chain.opener, agent.users):
            raise Forbidden(f"no task was opened. This work is for @{chain.opener}, who may not use @{agent.handle}")
    owner = Caller(room.channel.owner, admin=False)
    # Asked first, because a tool's refusal rolls nothing back.
    if fault := workspace_fault(room.db, room.db.find(Agent, handle=tuple(spec.agents)), spec.projects):
        raise Conflict(f"no task was opened: {fault}")
    channel = open_channel(room.act, owner, spec, by=turn.agent, parent_id=room.id, opened_by=turn.agent)
    with locked(room.act, channel.id) as task:
        for agent in task.agents.values():
            # As a wake, a kickoff would open a chain with a fresh allowance.
            if agent.kickoff:
                tell(task, agent.handle, "kickoff", News(owner.handle, text=agent.kickoff))
        first, message = task.secretary or spec.agents[0], task.post(turn.agent, "agent", spec.goal)
        wake(task, Wake(first, "task", Path((chain.opener,))), chain.id, News(turn.agent, message.id))
    room.emit("task.opened", lane=lane_of(turn.role), name=channel.name, agent=turn.agent, turn_id=turn.id)
    room.note(f"@{turn.agent} opened the task #{channel.name}.", lane=lane_of(turn.role), turn_id=turn.id)
    return f"Opened #{channel.name}, where @{first} now starts. Its end will not wake you; your next turn is told."


def task_list(room: Room, turn: Turn, _: NoArguments) -> str:
    """Only this channel's own: the names and goals of its owner's other channels are not for its members."""
    tasks = room.db.find(Channel, parent_id=room.id, deleted_at=None)
    lines = [f"#{task.name} ({task.status}): {one_line(task.goal)}" for task in tasks[-100:]]
    return "\n".join(lines) or "No task has been opened from this channel."


def task_close(room: Room, turn: Turn, arguments: TaskCloseArguments) -> None:
    """Follows the call's result, which must be in the history before the turn ends."""
    complete_unrouted(room, turn, arguments.reason)
    close(room, turn.agent, arguments.status, arguments.reason)


def _spec(room: Room, turn: Turn, arguments: TaskCreateArguments) -> ChannelSpec:
    channel = room.channel
    roster = [tidy_handle(typed) for typed in arguments.agents] or [turn.agent, *room.agents]
    # What crew write is not for every member.
    is_private = turn.role == "crew" and channel.backstage != "members"
    fields = {
        "name": "-".join(tidy_channel_name(arguments.name).split()),
        "agents": list(dict.fromkeys(roster)),
        "members": [] if is_private else list(room.members),
        "goal": arguments.prompt,
        **{
            name: getattr(channel, name)
            for name in ("context", "max_chain_turns", "backstage", "projects", "checkouts")
        },
    }
    roles = {"mode": "secretary", "secretary": room.secretary} if room.secretary in roster else {}
    return validated(ChannelSpec, fields | roles)
