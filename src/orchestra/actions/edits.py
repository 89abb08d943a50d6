"""Applies an edit from a form or a `PATCH`: merges concurrent changes, and asks before it stops work."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from orchestra.actions import automation, budgets, projects, providers, schedules
from orchestra.actions.agents.secret_values import deleted_secrets, with_unmentioned_secrets
from orchestra.actions.agents.settings import change_agent, require_shared_workspaces
from orchestra.actions.channels import notes
from orchestra.actions.channels.channel_lock import lock_channel_as, with_active_threads
from orchestra.actions.channels.settings import require_changeable, update_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.hosts.move_crew import crew_of, move_crew
from orchestra.actions.mcp_sign_ins import delete_unused_sign_ins
from orchestra.actions.webhooks import incoming_changes, outgoing
from orchestra.core.edit_merge import Edit
from orchestra.core.errors import Consequence, Unconfirmed
from orchestra.core.people.permissions import Caller, may_manage, require_admin
from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import STOPPABLE, State
from orchestra.queries.automation import named
from orchestra.queries.directory import agent_fields, agent_named, channel_fields, channel_ids_of, runners_with_keys
from orchestra.queries.people.dependents import Dependents, dependents_in
from orchestra.queries.providers import models_in_use, provider_fields, provider_named, provider_of
from orchestra.queries.spending.budgets import month_view
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec, ScheduleSpec
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.spending import MonthlyLimits
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import (
    Agent,
    Channel,
    IncomingWebhook,
    Job,
    Memory,
    OutgoingWebhook,
    Project,
    Provider,
    Schedule,
    Todo,
    Turn,
)
from orchestra.store.tables.automation import Automation


@contextmanager
def require_confirmation(
    ctx: ActionContext, confirmed: Sequence[str] | None, channel_ids: Collection[int]
) -> Iterator[list[Consequence]]:
    """Raises `Unconfirmed` if the block's change has consequences that are not yet `confirmed`.

    It looks in these channels and their threads.
    `confirmed` holds the keys of the consequences that the editor agreed to, and None skips the check. Stopped turns,
    ended jobs, blocked automation and cards left to admins are found here. The block adds any other consequences to the
    yielded list. The directory must be locked.
    """
    others: list[Consequence] = []
    if confirmed is None:
        yield others
        return
    names = {each: ctx.lock_channel_row(each).name for each in with_active_threads(ctx, channel_ids)}
    turns = ctx.db.find(Turn, ended_at=None, channel_id=tuple(names), state=STOPPABLE)
    jobs = ctx.db.find(Job, ended_at=None, channel_id=tuple(names))
    before = dependents_in(ctx.db, names)
    yield others
    found = [*_interrupted(ctx, turns, jobs, names)]
    for channel_id, after in dependents_in(ctx.db, names).items():
        found += _blocked(names[channel_id], before[channel_id], after)
    if {each.key for each in (*found, *others)} - set(confirmed):
        raise Unconfirmed([*found, *others])


def _interrupted(
    ctx: ActionContext, turns: list[Turn], jobs: list[Job], names: Mapping[int, str]
) -> Iterator[Consequence]:
    """Yields a consequence for each of these turns and jobs that the change has stopped or restarted.

    A turn's key names its agent and not the turn, or in a busy channel each confirmation would come too late.
    """
    for turn in turns:
        after, channel = ctx.db.one(Turn, id=turn.id), names[turn.channel_id]
        state = "running" if turn.state is State.ACTIVE else "waiting"
        asked = f", which @{turn.humans[-1]} asked for" if turn.humans else ""
        what = f"the {state} turn of @{turn.agent} in #{channel}{asked}"
        if after.state not in STOPPABLE:
            yield Consequence(f"stop:{channel}/{turn.agent}", f"stops {what}. A stop is final")
        elif after.attempt != turn.attempt:
            yield Consequence(f"restart:{channel}/{turn.agent}", f"cuts off {what}, and starts it again")
    for job in jobs:
        if ctx.db.one(Job, id=job.id).ended_at:
            what = f"the background job “{one_line(job.description, 100)}” of @{job.agent} in #{names[job.channel_id]}"
            yield Consequence(f"job:{job.id}", f"ends {what}")


def _blocked(channel: str, before: Dependents, after: Dependents) -> Iterator[Consequence]:
    """Yields a consequence for each schedule or webhook newly blocked, and each agent whose cards now go to admins."""
    for kind, name, obstacle in after.blocked_since(before):
        text = f"blocks the {kind.noun} {name} in #{channel}: {obstacle}"
        yield Consequence(f"block:{channel}/{kind.noun}/{name}", text)
    for agent, card in after.left_to_admins_since(before):
        if card == "approval":
            text = "no approver: admins decide what is pending, and new requests are declined"
        else:
            text = "none of its users: admins answer its questions"
        yield Consequence(f"{card}:{channel}/{agent}", f"leaves @{agent} in #{channel} with {text}")


def edit_agent(ctx: ActionContext, caller: Caller, handle: str, edit: Edit) -> Agent:
    """Applies an edit to an agent.

    If the edit changes its host and the editor can confirm consequences, the agents that share its workspaces move too.
    """
    require_admin(caller, "change agents")
    ctx.lock_directory()
    old = agent_named(ctx.db, handle)
    changes = with_unmentioned_secrets(edit.over(agent_fields(old)), agent_fields(old))
    may_move = edit.confirmed is not None and "host" in changes
    affected = [each.handle for each in ctx.db.find(Agent)] if may_move else [old.handle]
    with require_confirmation(ctx, edit.confirmed, channel_ids_of(ctx.db, *affected)) as consequences:
        agent = change_agent(ctx, caller, old.handle, changes)
        if may_move and agent.host != old.host:
            consequences += move_crew(ctx, caller, crew_of(ctx.db, agent), agent.host)
        require_shared_workspaces(ctx, agent.handle)
        consequences += _deleted_secrets(ctx, old, agent, changes)
        signed_out = delete_unused_sign_ins(ctx)
        servers = [name for name, server in old.mcp_servers.items() if server.get("url") in signed_out]
        consequences += _deletions({f"mcp_servers.{name}": f"sign-in to the MCP server {name}" for name in servers})
    return agent


def edit_provider(ctx: ActionContext, caller: Caller, name: str, edit: Edit) -> Provider:
    require_admin(caller, "change providers")
    ctx.lock_directory()
    old = provider_named(ctx.db, name)
    changes = edit.over(provider_fields(old))
    channel_ids = channel_ids_of(ctx.db, *models_in_use(ctx.db).get(old.name, ()))
    with require_confirmation(ctx, edit.confirmed, channel_ids) as consequences:
        provider = providers.change_provider(ctx, caller, old.name, changes)
        deleted = {f"headers.{each}": f"value of {each}" for each in old.headers if each not in provider.headers}
        if old.sealed_api_key and not provider.sealed_api_key and "api_key" not in changes:
            deleted["api_key"] = "API key"
        consequences += _deletions(deleted)
    return provider


def edit_channel(ctx: ActionContext, caller: Caller, name: str, edit: Edit) -> Channel:
    ctx.lock_directory()
    with lock_channel_as(ctx, caller, name) as locked:
        require_changeable(locked, caller)
        changes = edit.over(channel_fields(ctx.db, locked.channel))
    with require_confirmation(ctx, edit.confirmed, [locked.id]):
        return update_channel(ctx, caller, name, changes)


def edit_project(
    ctx: ActionContext, caller: Caller, spec: ProjectSpec, old: Project, edit: Edit, detected_api: str | None = None
) -> Project:
    """Saves an edit to a project.

    `spec` already has the edit merged with `old`, because its remote had to be checked outside any transaction.
    """
    ctx.lock_directory()
    channel_ids = [each.id for each in ctx.db.find(Channel, root_message_id=None) if old.name in each.projects]
    with require_confirmation(ctx, edit.confirmed, channel_ids):
        return projects.save_project(ctx, caller, spec, old, detected_api)


def edit_schedule(ctx: ActionContext, caller: Caller, channel: str, name: str, edit: Edit) -> Schedule:
    changes = edit.over(_stored(ctx, caller, channel, Schedule, name, ScheduleSpec.model_fields))
    return schedules.update_schedule(ctx, caller, channel, name, changes)


def edit_incoming(ctx: ActionContext, caller: Caller, channel: str, name: str, edit: Edit) -> IncomingWebhook:
    fields = IncomingSpec.model_fields.keys() - {"signing_secret"}
    changes = edit.over(_stored(ctx, caller, channel, IncomingWebhook, name, fields))
    return incoming_changes.update_incoming(ctx, caller, channel, name, changes)


def edit_outgoing(
    ctx: ActionContext, caller: Caller, channel: str, name: str, edit: Edit, *, is_internal: bool | None
) -> OutgoingWebhook:
    fields = OutgoingSpec.model_fields.keys() - {"url"}
    changes = edit.over(_stored(ctx, caller, channel, OutgoingWebhook, name, fields))
    return outgoing.update_outgoing(ctx, caller, channel, name, changes, is_internal=is_internal)


def edit_monthly_budget(ctx: ActionContext, caller: Caller, edit: Edit) -> None:
    ctx.lock_directory()
    stored = month_view(ctx.db, caller, ctx.now).model_dump(include=set(MonthlyLimits.model_fields))
    budgets.set_monthly_budget(ctx, caller, validated(MonthlyLimits, stored | edit.over(stored)))


def edit_todo(ctx: ActionContext, caller: Caller, channel: str, todo_id: int, edit: Edit) -> Todo:
    changes = edit.changes
    with notes.punch_list_for(ctx, caller, channel) as todos:
        for todo in todos.items():
            if todo.id == todo_id:
                changes = edit.over({"text": todo.text, "done": todo.done})
    return notes.update_todo(ctx, caller, channel, todo_id, changes.get("text"), changes.get("done"))


def edit_memory(ctx: ActionContext, caller: Caller, memory_id: int, edit: Edit) -> Memory:
    changes = edit.changes
    if (memory := ctx.db.lock(Memory, id=memory_id)) and may_manage(caller, memory.owner):
        changes = edit.over({"text": memory.text})
    return notes.update_memory(ctx, caller, memory_id, changes["text"])


def _stored(
    ctx: ActionContext, caller: Caller, channel: str, kind: type[Automation], name: str, fields: Collection[str]
) -> dict[str, Any]:
    """Returns the stored fields of a schedule or webhook. Its channel stays locked until the commit."""
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        row = named(locked.db, kind, locked.channel, name)
    return {field: getattr(row, field) for field in fields}


def _deleted_secrets(ctx: ActionContext, old: Agent, new: Agent, changes: Mapping[str, Any]) -> list[Consequence]:
    """Returns a consequence for each secret that a change deletes, except an API key that it removes explicitly.

    A runner that moves to a provider may have to remove its key for that, so the key is named then.
    """
    deleted = deleted_secrets(old, new)
    if "api_key" in changes.get("runner", {}) and provider_of(ctx.db, runners_with_keys(new)[0]) is None:
        deleted.pop("runner.api_key", None)
    return _deletions(deleted)


def _deletions(names: Mapping[str, str]) -> list[Consequence]:
    return [Consequence(f"delete:{place}", f"deletes the stored {name}") for place, name in names.items()]
