"""Implements the tools that open, list and close tasks, which are channels with a goal."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.close import close
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.settings import open_channel
from orchestra.actions.hosts.host_selection import workspace_fault
from orchestra.actions.turns.end import complete_unrouted
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn, wake
from orchestra.core.errors import Conflict, Forbidden
from orchestra.core.messages.routing import ReplyPath, Wake
from orchestra.core.names import tidy_channel_name, tidy_handle
from orchestra.core.people.permissions import Caller, may_use
from orchestra.core.text.sizes import one_line
from orchestra.core.types import lane_of
from orchestra.queries.threads.scope import newest_tasks
from orchestra.schemas import events
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.tool_arguments import NoArguments, TaskCloseArguments, TaskCreateArguments
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Agent, Chain, Channel, Turn

_LISTED = 100
# The settings that a task takes from the channel that opens it. `threads` is not among them: a task is one piece of
# work, and a later message must reach the agents and the workspace that have begun it.
_INHERITED = ("context", "max_chain_turns", "max_unattended_turns", "backstage", "projects", "checkouts", "skills")


def task_create(locked: LockedChannel, turn: Turn, arguments: TaskCreateArguments) -> str:
    """Opens a task, and wakes its Secretary or first agent with the goal.

    The task's turns belong to the creator's chain, so opening tasks is no way around the chain's allowance.
    """
    chain, spec = locked.db.one(Chain, id=turn.chain_id), _spec(locked, turn, arguments)
    if (old := locked.db.first(Channel, name=spec.name, parent_id=locked.id)) and old.goal == spec.goal:
        return f"The task #{old.name} is already there, and is {old.status}. Nobody was woken again."
    if chain.spent >= locked.channel.max_chain_turns:
        raise Conflict("no task was opened: this work has used its allowance of turns")
    for agent in locked.db.find(Agent, handle=tuple(spec.agents)):
        if not may_use(chain.opener, agent.users):
            raise Forbidden(f"no task was opened. This work is for @{chain.opener}, who may not use @{agent.handle}")
    owner = Caller(locked.channel.owner, admin=False)
    # Checked before the channel is created, so that the refusal says that no task was opened.
    if fault := workspace_fault(locked.db.find(Agent, handle=tuple(spec.agents)), spec.projects):
        raise Conflict(f"no task was opened: {fault}")
    channel = open_channel(locked.ctx, owner, spec, by=turn.agent, parent_id=locked.id, opened_by=turn.agent)
    with lock_channel(locked.ctx, channel.id) as task:
        for agent in task.agents.values():
            # A kickoff must not wake its agent here, since that would open a chain with a fresh allowance.
            if agent.kickoff:
                queue_for_next_turn(task, agent.handle, "kickoff", InputContent(owner.handle, text=agent.kickoff))
        first, message = task.secretary or spec.agents[0], task.post(turn.agent, "agent", spec.goal)
        path = ReplyPath(tuple(dict.fromkeys([*turn.humans, chain.opener])))
        wake(task, Wake(first, "task", path), chain.id, InputContent(turn.agent, message.id))
    locked.emit(events.TaskOpened(name=channel.name, agent=turn.agent, turn_id=turn.id), lane=lane_of(turn.role))
    locked.note(f"@{turn.agent} opened the task #{channel.name}.", lane=lane_of(turn.role), turn_id=turn.id)
    return f"Opened #{channel.name}, where @{first} now starts. Its end will not wake you; your next turn is told."


def task_list(locked: LockedChannel, turn: Turn, _: NoArguments) -> str:
    """Lists the tasks of this channel and its threads only, since members may not see its owner's other channels."""
    tasks = newest_tasks(locked.db, locked.channel, _LISTED)
    lines = [f"#{task.name} ({task.status}): {one_line(task.goal)}" for task in tasks]
    return "\n".join(lines) or "No task has been opened from this channel."


def task_close(locked: LockedChannel, turn: Turn, arguments: TaskCloseArguments) -> None:
    """Completes the turn and closes its channel, or resolves its thread.

    It runs after the call's result is recorded, because that must be in the history before the turn ends.
    """
    complete_unrouted(locked, turn, arguments.reason)
    close(locked, turn.agent, arguments.status, arguments.reason)


def _spec(locked: LockedChannel, turn: Turn, arguments: TaskCreateArguments) -> ChannelSpec:
    channel = locked.channel
    roster = [tidy_handle(typed) for typed in arguments.agents] or [turn.agent, *locked.agents]
    # A crew agent writes backstage, so its task gets the channel's members only if they may read that lane.
    is_private = turn.role == "crew" and channel.backstage != "members"
    fields = {
        "name": "-".join(tidy_channel_name(arguments.name).split()),
        "agents": list(dict.fromkeys(roster)),
        "members": [] if is_private else list(locked.members),
        "goal": arguments.prompt,
        **{name: getattr(channel, name) for name in _INHERITED},
    }
    roles = {"mode": "secretary", "secretary": locked.secretary} if locked.secretary in roster else {}
    return validated(ChannelSpec, fields | roles)
