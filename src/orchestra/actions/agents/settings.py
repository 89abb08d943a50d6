"""Creates and changes agents."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestra.actions.agents.runners import runner_columns
from orchestra.actions.agents.secret_values import seal_secret_values
from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_channel, with_active_threads
from orchestra.actions.context import ActionContext
from orchestra.actions.hosts.host_selection import require_one_workspace
from orchestra.actions.people.access_changes import changing_access
from orchestra.actions.people.accounts import claim_handle
from orchestra.actions.skills.versions import require_skills
from orchestra.actions.turns.fallbacks import follow_changed_fallbacks
from orchestra.actions.turns.generations import retire_agent
from orchestra.core.errors import Invalid
from orchestra.core.names import did_you_mean
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.directory import agent_fields, agent_named, channel_ids_of
from orchestra.schemas.specs import AgentSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Agent, Human

# The audit log records the values of these fields. It only names the others, since they may hold secrets.
_RIGHTS = ("permissions", "approvals", "approvers", "users", "host", "network")


def create_agent(ctx: ActionContext, caller: Caller, spec: AgentSpec) -> Agent:
    require_admin(caller, "add agents")
    claim_handle(ctx, spec.handle, "agent")
    agent = ctx.db.insert(Agent, **_columns(ctx, spec, None), created_at=ctx.now)
    audit(ctx, caller.handle, "agent.created", subject=agent.handle, **{name: getattr(agent, name) for name in _RIGHTS})
    return agent


def require_shared_workspaces(ctx: ActionContext, agent: str) -> None:
    """Raises `Invalid` if the agents of any of this agent's channels cannot share one workspace.

    This is separate from `change_agent`, so that a crew file can move several agents to another host together.
    """
    for channel_id in channel_ids_of(ctx.db, agent):
        with lock_channel(ctx, channel_id) as locked:
            require_one_workspace(locked)


def change_agent(ctx: ActionContext, caller: Caller, handle: str, changes: Mapping[str, Any]) -> Agent:
    """Changes an agent, and restarts its runners if need be.

    After the last such change, call `require_shared_workspaces` and `delete_unused_sign_ins`.
    """
    require_admin(caller, "change agents")
    ctx.lock_directory()
    old = agent_named(ctx.db, handle)
    spec = validated(AgentSpec, merged(agent_fields(old), changes))
    if spec.handle != old.handle:
        raise Invalid.at("handle", "cannot be changed")
    columns = _columns(ctx, spec, old)
    changes_access = any(columns[name] != getattr(old, name) for name in ("users", "approvers", "permissions"))
    channel_ids = with_active_threads(ctx, channel_ids_of(ctx.db, old.handle))
    with changing_access(ctx, channel_ids if changes_access else []):
        agent = ctx.db.update(old, **columns)
    if changed := [name.removeprefix("sealed_") for name in columns if columns[name] != getattr(old, name)]:
        rights = {name: columns[name] for name in _RIGHTS if name in changed}
        audit(ctx, caller.handle, "agent.changed", subject=agent.handle, changed=changed, **rights)
    for channel_id in channel_ids:
        with lock_channel(ctx, channel_id) as locked:
            if {"runner", "fallbacks", "api_key", "mcp_servers", "host", "network", "limits"} & set(changed):
                locked.agents_to_start[agent.handle] = None
                retire_agent(locked, agent.handle, "its runner settings changed")
                follow_changed_fallbacks(locked, old, agent)
    return agent


def merged(fields: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `fields` with `changes` applied. A field that is null is dropped, so that it gets its default."""
    return {name: value for name, value in {**fields, **changes}.items() if value is not None or name not in fields}


def require_humans(ctx: ActionContext, field: str, handles: Iterable[str]) -> None:
    for handle in handles:
        if ctx.db.first(Human, handle=handle) is None:
            hint = did_you_mean(handle, (human.handle for human in ctx.db.find(Human)))
            raise Invalid.at(field, f"there is no human {handle!r}{hint}")


def _columns(ctx: ActionContext, spec: AgentSpec, old: Agent | None) -> dict[str, Any]:
    require_humans(ctx, "users", spec.users or ())
    require_humans(ctx, "approvers", spec.approvers or ())
    require_skills(ctx, spec.skills)
    servers = {}
    for name, server in spec.mcp_servers.items():
        given, stored = server.model_dump(exclude_defaults=True), old.mcp_servers.get(name, {}) if old else {}
        servers[name] = seal_secret_values(ctx.vault, given, stored, f"mcp_servers.{name}")
    return spec.model_dump() | {
        **runner_columns(ctx.db, ctx.vault, spec, old),
        "mcp_servers": servers,
        "limits": spec.limits.model_dump(exclude_none=True),
    }
