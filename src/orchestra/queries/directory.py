"""Reads people, agents, channels and hosts."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.names import AGENT_KEY, HANDLE, tidy_handle
from orchestra.core.people.permissions import Caller
from orchestra.core.projects.workspaces import uses_workspace
from orchestra.core.turns.states import IN_FLIGHT
from orchestra.core.types import RunnerKind
from orchestra.protocol.programs import SECRET_FIELDS
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id_in_sql, home_of, is_thread
from orchestra.queries.paging import page_of
from orchestra.schemas.people import PersonView
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.schemas.views import AgentView, ChannelView, HostView, HumanView, Page, RunnerSettings, RunningView
from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import (
    Agent,
    Channel,
    Generation,
    Host,
    Human,
    Identity,
    Membership,
    RosterEntry,
    Turn,
    Workspace,
    table_of,
)

_AGENTS, _ENTRIES = table_of(Agent), table_of(RosterEntry)
_HUMANS, _MEMBERSHIPS = table_of(Human), table_of(Membership)
_HOME = home_id_in_sql(sa.bindparam("channel_id", type_=sa.BigInteger))
ROSTER = CompiledQuery(
    Agent,
    sa.select(_AGENTS)
    .join(_ENTRIES, _ENTRIES.c.agent == _AGENTS.c.handle)
    .where(_ENTRIES.c.channel_id == _HOME, _ENTRIES.c.position.is_not(None))
    .order_by(_ENTRIES.c.position),
    is_remembered=True,
)
MEMBERS = CompiledQuery(
    Human,
    sa.select(_HUMANS).join(_MEMBERSHIPS).where(_MEMBERSHIPS.c.channel_id == _HOME, _HUMANS.c.disabled_at.is_(None)),
    is_remembered=True,
)
_NO_THREAD = sa.select(table_of(Channel).c.id).filter_by(root_message_id=None)
_JOINED = CompiledQuery(Membership, select_by(Membership, "human").where(_MEMBERSHIPS.c.parent_id.is_(None)))


def roster_of(db: Reader, channel_id: int) -> list[Agent]:
    return db.fetch(ROSTER, channel_id=channel_id)


def channel_ids_of(db: Reader, *agents: str) -> list[int]:
    """Returns the ids of the channels whose roster one of these agents is on or has left, in the order of locking.

    Threads are left out.
    """
    seats = sa.select(_ENTRIES.c.channel_id).where(_ENTRIES.c.agent.in_(agents), _ENTRIES.c.channel_id.in_(_NO_THREAD))
    return sorted(set(db.connection.scalars(seats)))


def members_of(db: Reader, channel_id: int) -> list[Human]:
    return sorted(db.fetch(MEMBERS, channel_id=channel_id), key=lambda human: human.handle)


def memberships_of(db: Reader, human: str) -> list[Membership]:
    """Returns someone's memberships of channels, without the threads that they follow."""
    return db.fetch(_JOINED, human=human)


def secretary_of(channel: Channel) -> str | None:
    """Returns the channel's Secretary, or None in open mode, where the column may still name one for a switch back."""
    return channel.secretary if channel.mode == "secretary" else None


def runners_of(agent: Agent) -> list[RunnerSettings]:
    return [agent.runner, *agent.fallbacks]


def runners_with_keys(agent: Agent) -> list[dict[str, Any]]:
    """Returns an agent's runner and fallbacks, each with its encrypted `api_key` if it has one."""
    key = {"api_key": agent.sealed_api_key} if agent.sealed_api_key else {}
    return [{**agent.runner, **key}, *map(dict, agent.fallbacks)]


def runner_place(position: int) -> str:
    """Returns the path in an agent's settings of the runner at this position of `runners_of`."""
    return f"fallbacks[{position - 1}]" if position else "runner"


def runner_of(agent: Agent, fallback: int) -> RunnerSettings:
    """Returns the runner that a turn's or a generation's `fallback` names, or the agent's own if that one is gone."""
    return agent.fallbacks[fallback - 1] if 0 < fallback <= len(agent.fallbacks) else agent.runner


def widest_kind(agent: Agent) -> RunnerKind:
    """Returns the kind of the agent's runner that asks the most of a host, which a coding agent does."""
    return "acp" if any(runner["kind"] == "acp" for runner in agent.fallbacks) else agent.runner["kind"]


def needs_workspace(agent: Agent, channel: Channel, fallback: int | None = None) -> bool:
    """Returns whether one of an agent's runners needs the workspace or, without `fallback`, whether any does."""
    kind = widest_kind(agent) if fallback is None else runner_of(agent, fallback)["kind"]
    return uses_workspace(kind, agent.permissions, has_projects=bool(channel.projects))


def is_coding_agent(db: Reader, turn: Turn) -> bool:
    return runner_of(db.one(Agent, handle=turn.agent), turn.fallback)["kind"] == "acp"


def agent_named(db: Reader, typed: str, *, or_deleted: bool = False) -> Agent:
    handle = tidy_handle(typed)
    if (AGENT_KEY if or_deleted else HANDLE).fullmatch(handle) and (agent := db.first(Agent, handle=handle)):
        return agent
    raise NotFound(f"there is no agent {handle[:40]!r}")


def human_named(db: Reader, typed: str) -> Human:
    handle = tidy_handle(typed)
    if HANDLE.fullmatch(handle) and (human := db.first(Human, handle=handle)):
        return human
    raise NotFound(f"there is no human {handle[:40]!r}")


def agent_fields(agent: Agent) -> dict[str, Any]:
    """Returns an agent's settings as the fields of an `AgentSpec`, with None in place of each secret value."""
    return {name: getattr(agent, name) for name in AgentSpec.model_fields} | {
        "runner": _without_secrets(agent.runner),
        "fallbacks": [_without_secrets(runner) for runner in agent.fallbacks],
        "mcp_servers": {name: _without_secrets(server) for name, server in agent.mcp_servers.items()},
    }


def _without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    shown = {name: value for name, value in settings.items() if name != "api_key"}
    return {name: dict.fromkeys(value) if name in SECRET_FIELDS else value for name, value in shown.items()}


def channel_fields(db: Reader, channel: Channel) -> dict[str, Any]:
    """Returns a channel's settings as the fields of a `ChannelSpec`."""
    lists = {
        "agents": [agent.handle for agent in roster_of(db, channel.id)],
        "members": [human.handle for human in members_of(db, channel.id)],
    }
    return {name: lists[name] if name in lists else getattr(channel, name) for name in ChannelSpec.model_fields}


def human_view(human: Human) -> HumanView:
    return HumanView(handle=human.handle, name=human.name, admin=human.admin, has_password=bool(human.password_hash))


def person_view(db: Reader, human: Human) -> PersonView:
    has_identity = db.first(Identity, human=human.handle) is not None
    return PersonView(**dict(human_view(human)), disabled=human.disabled_at is not None, has_identity=has_identity)


def agent_view(agent: Agent, caller: Caller) -> AgentView:
    fields = agent_fields(agent)
    if not caller.admin:
        fields["runner"], *fields["fallbacks"] = (
            {name: value for name, value in runner.items() if name in ("kind", "model", "preset")}
            for runner in runners_of(agent)
        )
        fields["mcp_servers"] = {name: {} for name in agent.mcp_servers}
    has_key, *fallback_has_key = ("api_key" in runner for runner in runners_with_keys(agent))
    return AgentView(**fields, has_api_key=has_key, fallback_has_api_key=fallback_has_key)


def channel_view(db: Reader, access: ChannelAccess) -> ChannelView:
    channel, membership = access.channel, access.membership
    home = home_of(db, channel)
    return ChannelView(
        **channel_fields(db, home) | {"name": channel.name},
        status=channel.status,
        opened_by=channel.opened_by,
        parent=home.name if is_thread(channel) else None,
        root_message_id=channel.root_message_id,
        direct_agent=channel.direct_agent,
        seq=channel.seq,
        unread=membership is not None and membership.read_seq < channel.front_seq,
        mentioned=membership is not None and membership.read_seq < membership.mentioned_seq,
    )


def accesses_of(db: Reader, caller: Caller) -> list[ChannelAccess]:
    """Returns the caller's access to every channel that they may see, oldest first. Threads are left out."""
    memberships = {row.channel_id: row for row in memberships_of(db, caller.handle)}
    which = {"deleted_at": None, "root_message_id": None} if caller.admin else {"id": tuple(memberships)}
    return [
        ChannelAccess(caller, channel, memberships.get(channel.id), is_member=channel.id in memberships)
        for channel in db.find(Channel, **which)
    ]


def channels_after(db: Reader, caller: Caller, after: int, limit: int) -> Page[ChannelView]:
    accesses = {access.channel.id: access for access in accesses_of(db, caller) if access.channel.id > after}
    rows = [access.channel for access in accesses.values()]
    return page_of(rows, "id", limit, lambda channel: channel_view(db, accesses[channel.id]))


def humans(db: Reader) -> list[PersonView]:
    """Lists all people, including those who are disabled, oldest account first."""
    return [person_view(db, human) for human in sorted(db.find(Human), key=lambda human: human.created_at)]


def agents(db: Reader, caller: Caller) -> list[AgentView]:
    existing = db.find(Agent, deleted_at=None)
    return [agent_view(agent, caller) for agent in sorted(existing, key=lambda agent: agent.created_at)]


def hosts(db: Reader) -> list[HostView]:
    row, running = table_of(Channel).c, sa.select(table_of(Generation).c.channel_id).filter_by(retired_at=None)
    held = sa.select(row.id, row.name).where(row.id.in_(running.union(sa.select(table_of(Workspace).c.channel_id))))
    names = dict(db.connection.execute(held).all())
    live, workspaces = db.find(Generation, retired_at=None), db.find(Workspace)
    busy = {turn.generation_id for turn in db.find(Turn, ended_at=None, state=IN_FLIGHT)}
    return [
        HostView(
            name=host.name,
            id=host.host_id,
            online=host.connected,
            sandbox=host.sandbox,
            presets=host.presets,
            running=[
                RunningView(channel=names[each.channel_id], agent=each.agent, is_working=each.id in busy)
                for each in live
                if each.host == host.key
            ],
            workspaces=[names[each.channel_id] for each in workspaces if each.host == host.key],
        )
        for host in db.find(Host)
    ]


def has_admin(db: Reader) -> bool:
    return db.first(Human, admin=True) is not None
