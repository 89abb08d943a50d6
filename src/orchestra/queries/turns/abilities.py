"""Works out what agents can do in a channel: the tools that one is offered, and what its colleagues are told of it."""

from collections.abc import Collection

from orchestra.core.projects.forges import forge_of
from orchestra.core.projects.workspaces import can_write
from orchestra.core.types import Role
from orchestra.queries.directory import runner_of
from orchestra.queries.turns.web_search import why_no_search
from orchestra.schemas.tools import Circumstances, Tool, tools_for
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Host, Project


def offered_tools(
    db: Reader,
    agent: Agent,
    role: Role,
    fallback: int,
    roster: Collection[Agent],
    projects: Collection[Project],
    host: Host | None,
    channel: Channel,
    *,
    has_skills: bool,
) -> tuple[Tool, ...]:
    """Returns the tools that can work for an agent here, on the runner that `fallback` names.

    They follow from settings alone, and not from what has happened, so they stay the same from turn to turn.
    """
    here = Circumstances(
        has_crew=len(roster) > 1,
        has_tasks=any("tasks.create" in each.permissions for each in roster),
        reads_channels=bool(channel.reads),
        has_sandbox=_has_sandbox(host),
        has_forge=any(each.sealed_credential and forge_of(each, each.detected_api) for each in projects),
        has_skills=has_skills,
        has_checks=any(each.checks for each in projects),
        has_search=not why_no_search(db, agent, fallback, projects),
    )
    return tools_for(role, agent.permissions, runner_of(agent, fallback)["kind"], bool(projects), here)


def abilities_of(
    db: Reader, roster: Collection[Agent], projects: Collection[Project], known: Host | None = None
) -> dict[str, tuple[str, ...]]:
    """Returns what each agent can do, in a few words. `known` is a host that the caller has already read."""
    hosts: dict[str, Host | None] = {known.name: known} if known else {}
    for agent in roster:
        if agent.host not in hosts and (projects or can_write(agent.runner["kind"], agent.permissions)):
            hosts[agent.host] = db.first(Host, name=agent.host)
    return {agent.handle: _abilities(agent, projects, _has_sandbox(hosts.get(agent.host))) for agent in roster}


def _abilities(agent: Agent, projects: Collection[Project], has_sandbox: bool) -> tuple[str, ...]:
    writes = has_sandbox and can_write(agent.runner["kind"], agent.permissions)
    has = {
        "coding agent": agent.runner["kind"] == "acp",
        "files" if writes else "only reads files" if projects and has_sandbox else "no workspace": True,
        "shell": writes,
        "no network": writes and not (agent.network and all(project.network for project in projects)),
        "web": "web" in agent.permissions and agent.network and all(project.network for project in projects),
        "publish": has_sandbox and projects and "publish" in agent.permissions,
        "opens tasks": "tasks.create" in agent.permissions,
        "memory": "memory.read" in agent.permissions,
    }
    return (*(word for word, holds in has.items() if holds), *(f"{server} MCP" for server in agent.mcp_servers))


def _has_sandbox(host: Host | None) -> bool:
    """Whether a host can run programs. One that has yet to connect is assumed to."""
    return host is None or host.sandbox != "missing"
