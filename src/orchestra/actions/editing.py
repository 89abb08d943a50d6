"""Applies an edit from a form or a `PATCH`: merges it with what others changed, and asks before it stops work.

Each action here takes its lock, reads what is stored, and hands the merged changes to the action that makes them.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from orchestra.actions import agents, budgets, channels, incoming, memories, outgoing, projects, schedules, todos
from orchestra.actions.act import Act
from orchestra.actions.agent_secrets import secret_names, with_unmentioned_secrets
from orchestra.actions.automation import managed
from orchestra.actions.consequences import asking_first
from orchestra.actions.entering import entered
from orchestra.actions.moving import crew_of, move_crew
from orchestra.core.access import Caller, may_manage, may_read_backstage, require_admin, require_manager
from orchestra.core.edits import Edit
from orchestra.core.errors import Consequence
from orchestra.feed.automation import named
from orchestra.feed.budgets import month_view
from orchestra.feed.directory import agent_fields, agent_named, channel_fields
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec, ScheduleSpec
from orchestra.schemas.budgets import MonthlyLimits
from orchestra.schemas.faults import validated
from orchestra.schemas.projects import ProjectSpec
from orchestra.store.automation import Automation, IncomingWebhook, OutgoingWebhook, Schedule
from orchestra.store.directory import Agent, Channel, Seat
from orchestra.store.notes import Memory, Todo
from orchestra.store.projects import Project


def edit_agent(act: Act, caller: Caller, handle: str, edit: Edit) -> Agent:
    """An editor who can be asked may give it a new host together with the agents that share its workspaces."""
    require_admin(caller, "change agents")
    act.lock_directory()
    old = agent_named(act.db, handle)
    changes = with_unmentioned_secrets(edit.over(agent_fields(old)), agent_fields(old))
    may_move = edit.confirmed is not None and "host" in changes
    seats = act.db.find(Seat) if may_move else act.db.find(Seat, agent=old.handle)
    with asking_first(act, edit.confirmed, {seat.channel_id for seat in seats}) as consequences:
        agent = agents.change_agent(act, caller, old.handle, changes)
        if may_move and agent.host != old.host:
            consequences += move_crew(act, caller, crew_of(act.db, agent), agent.host)
        agents.require_fit(act, agent.handle)
        consequences += _deleted_secrets(old, agent, changes)
    return agent


def edit_channel(act: Act, caller: Caller, name: str, edit: Edit) -> Channel:
    act.lock_directory()
    with entered(act, caller, name) as room:
        require_manager(caller, room.channel.owner, "change the channel")
        changes = edit.over(channel_fields(act.db, room.channel))
    with asking_first(act, edit.confirmed, [room.id]):
        return channels.update_channel(act, caller, name, changes)


def edit_project(act: Act, caller: Caller, spec: ProjectSpec, old: Project, edit: Edit) -> Project:
    """`spec` has the edit merged with `old` already, since its remote was checked outside any transaction."""
    act.lock_directory()
    with asking_first(act, edit.confirmed, [each.id for each in act.db.find(Channel) if old.name in each.projects]):
        return projects.save_project(act, caller, spec, old)


def edit_schedule(act: Act, caller: Caller, channel: str, name: str, edit: Edit) -> Schedule:
    changes = edit.over(_stored(act, caller, channel, Schedule, name, ScheduleSpec.model_fields))
    return schedules.update_schedule(act, caller, channel, name, changes)


def edit_incoming(act: Act, caller: Caller, channel: str, name: str, edit: Edit) -> IncomingWebhook:
    changes = edit.over(_stored(act, caller, channel, IncomingWebhook, name, IncomingSpec.model_fields))
    return incoming.update_incoming(act, caller, channel, name, changes)


def edit_outgoing(
    act: Act, caller: Caller, channel: str, name: str, edit: Edit, *, is_internal: bool | None
) -> OutgoingWebhook:
    changes = edit.over(
        _stored(act, caller, channel, OutgoingWebhook, name, OutgoingSpec.model_fields.keys() - {"url"})
    )
    return outgoing.update_outgoing(act, caller, channel, name, changes, is_internal=is_internal)


def edit_monthly_budget(act: Act, caller: Caller, edit: Edit) -> None:
    act.lock_directory()
    stored = month_view(act.db, caller, act.now).model_dump(include=set(MonthlyLimits.model_fields))
    budgets.set_monthly_budget(act, caller, validated(MonthlyLimits, stored | edit.over(stored)))


def edit_todo(act: Act, caller: Caller, channel: str, todo_id: int, edit: Edit) -> Todo:
    changes = edit.changes
    with entered(act, caller, channel) as room:
        reads_backstage = may_read_backstage(caller, room.channel.owner, room.channel.backstage)
        for todo in todos.PunchList(room, caller.handle, reads_backstage).items():
            if todo.id == todo_id:
                changes = edit.over({"text": todo.text, "done": todo.done})
    return todos.update_todo(act, caller, channel, todo_id, changes.get("text"), changes.get("done"))


def edit_memory(act: Act, caller: Caller, memory_id: int, edit: Edit) -> Memory:
    changes = edit.changes
    if (memory := act.db.lock(Memory, id=memory_id)) and may_manage(caller, memory.owner):
        changes = edit.over({"text": memory.text})
    return memories.update_memory(act, caller, memory_id, changes["text"])


def _stored(
    act: Act, caller: Caller, channel: str, kind: type[Automation], name: str, fields: Collection[str]
) -> dict[str, Any]:
    """The fields of a schedule or webhook. Its channel stays locked until the commit."""
    with managed(act, caller, channel) as room:
        row = named(room.db, kind, room.channel, name)
    return {field: getattr(row, field) for field in fields}


def _deleted_secrets(old: Agent, new: Agent, changes: Mapping[str, Any]) -> Iterator[Consequence]:
    """The secrets that a change deletes, but for a key whose removal it spells out."""
    kept = secret_names(new)
    is_key_removed = "api_key" in changes.get("runner", {})
    for place, name in secret_names(old).items():
        if place not in kept and not (place == "runner.api_key" and is_key_removed):
            yield Consequence(f"delete:{place}", f"deletes the stored {name}")
