"""Gathers the facts that a preamble is rendered from, and reads stored preambles."""

from collections.abc import Collection, Iterable

from orchestra.core.errors import NotFound
from orchestra.core.people.permissions import require_manager
from orchestra.core.projects.remotes import branch_of, own_branch, own_folder
from orchestra.core.projects.workspaces import can_write
from orchestra.core.types import role_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_of, is_thread
from orchestra.queries.directory import agent_named, members_of, roster_of, runner_of, secretary_of
from orchestra.queries.projects import projects_of
from orchestra.queries.skills.generations import skills_of
from orchestra.queries.turns.abilities import abilities_of, offered_tools
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Generation, Host, Human, Project
from orchestra.text.preambles import CheckoutFacts, Facts, Person, Preambles, SkillFacts


def facts_for(
    db: Reader,
    channel: Channel,
    agent: Agent,
    roster: Collection[Agent],
    members: Iterable[Human],
    host: Host | None,
    fallback: int = 0,
) -> Facts:
    kind = runner_of(agent, fallback)["kind"]
    role, projects = role_of(agent.handle, secretary_of(channel)), projects_of(db, channel)
    networks = [agent.network, *(project.network for project in projects)]
    abilities = abilities_of(db, roster, projects, host)
    skills = tuple(SkillFacts(each.name, each.description, each.version) for each in skills_of(db, agent, channel))
    tools = offered_tools(db, agent, role, fallback, roster, projects, host, channel, has_skills=bool(skills))
    return Facts(
        role=role,
        me=_introduce(agent),
        channel=home_of(db, channel).name,
        is_thread=is_thread(channel),
        roster=tuple(
            _introduce(each, () if each.handle == agent.handle else abilities[each.handle]) for each in roster
        ),
        secretary=secretary_of(channel),
        humans=tuple(Person(human.handle, human.name) for human in members),
        owner=channel.owner,
        tools=tuple(tool.name for tool in tools),
        permissions=tuple(sorted(agent.permissions)),
        is_coding_agent=kind == "acp",
        sandbox=host.sandbox if host else "on",
        needs_approval=agent.approvals == "ask",
        projects=tuple(_checkout(project, channel, agent, kind) for project in projects),
        has_network=all(networks),
        network_lists=tuple(tuple(each) for each in networks if isinstance(each, list)),
        mcp_servers=tuple(agent.mcp_servers),
        goal=channel.goal,
        context=channel.context,
        persona=agent.persona,
        skills=skills,
    )


def preamble_of(db: Reader, access: ChannelAccess, preambles: Preambles, handle: str, number: int | None) -> str:
    """Returns the preamble of an agent's generation or, without a number, the one that its next turn would have."""
    channel = access.channel
    require_manager(access.caller, channel.owner, "read a preamble")
    agent = agent_named(db, handle)
    if number is not None:
        if generation := db.first(Generation, channel_id=channel.id, agent=agent.handle, number=number):
            return generation.preamble
        raise NotFound(f"@{agent.handle} has had no generation {number} in this channel")
    if agent not in (roster := roster_of(db, channel.id)):
        raise NotFound(f"@{agent.handle} is not in this channel")
    host = db.first(Host, name=agent.host)
    return preambles.render(facts_for(db, channel, agent, roster, members_of(db, channel.id), host))


def _introduce(agent: Agent, abilities: tuple[str, ...] = ()) -> Person:
    return Person(agent.handle, ". ".join(filter(None, (agent.label, agent.description))), abilities)


def _checkout(project: Project, channel: Channel, agent: Agent, kind: str) -> CheckoutFacts:
    has_own = channel.checkouts == "per-agent" and can_write(kind, agent.permissions)
    own = (own_folder(project.name, agent.handle), own_branch(agent.handle)) if has_own else ()
    return CheckoutFacts(project.name, project.base, branch_of(channel.name), *own)
