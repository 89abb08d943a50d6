"""Deletes an agent, and frees its handle.

What the agent did stays, under a tombstone key that nobody can take: `grace` becomes `grace~1`. So whoever takes the
handle next starts with nothing, and no read or access check has to tell the two apart.
"""

from itertools import count
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB

from orchestra.actions.audit import audit
from orchestra.actions.automation import record
from orchestra.actions.channels.channel_lock import lock_active_threads, lock_channel, with_active_threads
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.roster import remove_from_roster
from orchestra.actions.context import ActionContext
from orchestra.actions.hosts.connections import resume_channel
from orchestra.actions.inbox import reassign_waiting_alerts
from orchestra.actions.mcp_sign_ins import delete_unused_sign_ins
from orchestra.actions.schedules import plan_next_run
from orchestra.core.errors import Conflict
from orchestra.core.names import deleted_key, former_handle
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.live.notifier import Notification
from orchestra.queries.agent_deletion import channels_that_need, home_removal_topic, schedules_for
from orchestra.queries.channels.ancestors import home_id_in_sql
from orchestra.queries.directory import agent_named, channel_ids_of
from orchestra.queries.threads.coverage import covered_ids
from orchestra.schemas import events
from orchestra.store.rows import Transaction
from orchestra.store.tables import (
    Agent,
    Channel,
    EventRow,
    Grant,
    Handle,
    HomeRemoval,
    Host,
    IncomingWebhook,
    Input,
    Job,
    Membership,
    Memory,
    Message,
    Schedule,
    Spending,
    Table,
    Todo,
    Turn,
    table_of,
)
from orchestra.store.tables.messages import Routing

# The columns that may name an agent and have no foreign key to say so.
_NAMING = ((Message, "author"), (Input, "sender"), (Todo, "author"), (Job, "ended_by"), (Spending, "agent"))
_EVENTS, _INPUTS, _MESSAGES, _TURNS = table_of(EventRow), table_of(Input), table_of(Message), table_of(Turn)


def delete_agent(ctx: ActionContext, caller: Caller, typed: str) -> None:
    """Stops the agent's work, takes it out of its channels, and deletes its settings, memories and grants."""
    require_admin(caller, "delete agents")
    ctx.lock_directory()
    agent = agent_named(ctx.db, typed)
    if needing := channels_that_need(ctx.db, agent.handle):
        names = ", ".join(f"#{channel.name}" for channel in needing)
        raise Conflict(
            f"@{agent.handle} is the Secretary of {names}. Choose another Secretary or open mode there first"
        )
    # A deleted channel has no roster entries, but still has its turns and its spending.
    worked_in = sa.select(home_id_in_sql(_TURNS.c.channel_id)).distinct().where(_TURNS.c.agent == agent.handle)
    home_ids = {*ctx.db.connection.scalars(worked_in), *channel_ids_of(ctx.db, agent.handle)}
    for channel_id in with_active_threads(ctx, home_ids):
        with lock_channel(ctx, channel_id) as locked:
            if locked.channel.deleted_at is None:
                _leave(locked, caller, agent.handle)
    for table in (Memory, Grant):
        ctx.db.delete(table, agent=agent.handle)
    key = _insert_tombstone(ctx, agent)
    _rename(ctx.db, agent.handle, key, covered_ids(home_ids, or_deleted=True))
    ctx.db.delete(Agent, handle=agent.handle)
    ctx.db.delete(Handle, handle=agent.handle)
    delete_unused_sign_ins(ctx)
    # `orchestra login` may have made a home on a host that never ran the agent.
    for host in ctx.db.find(Host):
        ctx.db.insert(HomeRemoval, host=host.key, agent=key)
        ctx.notifications.add(Notification(home_removal_topic(host.key)))
    audit(ctx, caller.handle, "agent.deleted", subject=agent.handle, kept_as=key)


def finish_home_removal(ctx: ActionContext, removal: HomeRemoval) -> None:
    """Records that a host has deleted an agent's home, and starts the waiting turns of a new agent with that handle."""
    # Lock the agent's channels, or a concurrent wake could still see the removal while this action misses its turn.
    ctx.lock_directory()
    ctx.db.delete(HomeRemoval, host=removal.host, agent=removal.agent)
    for channel_id in with_active_threads(ctx, channel_ids_of(ctx.db, former_handle(removal.agent))):
        resume_channel(ctx, channel_id)


def _leave(locked: LockedChannel, caller: Caller, agent: str) -> None:
    """Removes a deleted agent from a channel's roster, roles, schedules and webhooks, and posts a note about it."""
    effects = []
    if is_on_roster := agent in locked.agents:
        channel = locked.channel
        cleared: dict[str, object] = {role: None for role in ("lead", "secretary") if getattr(channel, role) == agent}
        if locked.secretary == agent:
            cleared["mode"] = "open"
            effects.append("The channel is now in open mode.")
        with lock_active_threads(locked) as threads:
            remove_from_roster(locked, threads, [agent], caller.handle)
            locked.reload(locked.db.update(locked.channel, **cleared) if cleared else locked.channel)
            for thread in threads:
                thread.reread()
                reassign_waiting_alerts(thread)
        reassign_waiting_alerts(locked)
        locked.emit(events.ChannelUpdated(by=caller.handle, changed=(changed := ["agents", *cleared])))
        values = {"agents": list(locked.agents), **cleared}
        locked.audit(caller.handle, "channel.changed", subject=None, changed=changed, **values)
        if not locked.agents:
            effects.append("No agent is left here; add one in the channel's settings.")
    # Pause the agent's schedules, or they would wake the lead with a prompt that was written for another agent.
    for schedule in schedules_for(locked.db, locked.id, agent):
        plan_next_run(locked, locked.db.update(schedule, agent=None, paused=True))
        record(locked, caller, Schedule, schedule, "updated", changed=["agent", "paused"])
        effects.append(f"The schedule {schedule.name} is paused.")
    for webhook in locked.db.find(IncomingWebhook, channel_id=locked.id, wakes=agent):
        record(locked, caller, IncomingWebhook, locked.db.update(webhook, wakes=None), "updated", changed=["wakes"])
        effects.append(f"The webhook {webhook.name} still posts, but wakes nobody.")
    if effects or (is_on_roster and locked.channel.status == "open"):
        locked.note(" ".join([f"@{caller.handle} deleted the agent @{agent}.", *effects]))


def _insert_tombstone(ctx: ActionContext, agent: Agent) -> str:
    """Inserts the row that a deleted agent's records will refer to, and returns its key.

    The row holds no secret and no instruction.
    """
    keys = (deleted_key(agent.handle, number) for number in count(1))
    key = next(each for each in keys if ctx.db.first(Handle, handle=each) is None)
    ctx.db.insert(Handle, handle=key, kind="agent")
    columns = {name: getattr(agent, name) for name in table_of(Agent).c.keys()}  # noqa: SIM118
    blank = dict.fromkeys(("description", "persona", "kickoff"), "")
    blank_lists: dict[str, list[str]] = {name: [] for name in ("fallbacks", "permissions", "allow", "deny", "applied")}
    runner = {name: value for name, value in agent.runner.items() if name in ("kind", "model", "preset")}
    changes = {"handle": key, "runner": runner, "mcp_servers": {}, "sealed_api_key": None, "deleted_at": ctx.now}
    ctx.db.insert(Agent, **{**columns, **blank, **blank_lists, **changes})
    return key


def _rename(db: Transaction, old: str, new: str, channel_ids: sa.Select[int]) -> None:
    """Makes every row that names the agent name its tombstone. Text, and the audit log, stay as they were written."""
    run = db.connection.execute
    for table in Table.metadata.sorted_tables:
        for reference in table.foreign_keys:
            if reference.column is table_of(Agent).c.handle:
                run(table.update().where(reference.parent == old).values({reference.parent: new}))
    run(table_of(Channel).update().filter_by(opened_by=old).values(opened_by=new))

    def updating(model: type[Table]) -> sa.Update:
        return table_of(model).update().where(table_of(model).c.channel_id.in_(channel_ids))

    run(updating(Membership).filter_by(last_agent=old).values(last_agent=None))
    for model, column in _NAMING:
        run(updating(model).filter_by(**{column: old}).values({column: new}))
    for name in ("agent", "by"):
        events = updating(EventRow).where(_EVENTS.c.fields[name].as_string() == old)
        run(events.values(fields=_with_value(db, _EVENTS.c.fields, name, new)))
    _rename_in_lists(db, old, new, channel_ids)


def _rename_in_lists(db: Transaction, old: str, new: str, channel_ids: sa.Select[int]) -> None:
    """Replaces an agent's handle in the reply paths and recipient lists of these channels.

    Otherwise a job's late result would be handed back to whoever has the handle next.
    """

    def holding(table: sa.Table, *lists: sa.ColumnElement[Any]) -> sa.Select[Any]:
        found = (sa.cast(each, sa.Text).contains(f'"{old}"', autoescape=True) for each in lists)
        return sa.select(table).where(table.c.channel_id.in_(channel_ids), sa.or_(*found))

    def renamed(handles: list[str]) -> list[str]:
        return [new if handle == old else handle for handle in handles]

    for turn in db.select(Turn, holding(_TURNS, _TURNS.c.askers)):
        db.update(turn, askers=renamed(turn.askers))
    for row in db.select(Input, holding(_INPUTS, _INPUTS.c.deferred_wake["askers"])):
        assert row.deferred_wake
        db.update(row, deferred_wake=row.deferred_wake | {"askers": renamed(row.deferred_wake["askers"])})
    routing = _MESSAGES.c.routing
    for message in db.select(Message, holding(_MESSAGES, routing["recipients"], routing["steered"])):
        lists = cast(dict[str, list[str]], message.routing)
        db.update(message, routing=cast(Routing, {name: renamed(handles) for name, handles in lists.items()}))


def _with_value(db: Transaction, column: sa.ColumnElement[Any], key: str, value: str) -> sa.ColumnElement[Any]:
    """Returns the SQL for a JSON column with one of its keys set to `value`."""
    if db.connection.dialect.name == "sqlite":
        return sa.func.json_set(column, f"$.{key}", value)
    return sa.cast(sa.cast(column, JSONB).concat(sa.literal({key: value}, JSONB)), sa.JSON)
