"""The forms for agents, channels, people and memories. They only read: their scripts write through the API."""

from typing import Any, cast

from starlette.responses import RedirectResponse, Response

from orchestra.actions.people.accounts import LINK_LIFE
from orchestra.api.operations import ApiCall
from orchestra.core.people.permissions import may_use, require_admin, require_manager
from orchestra.protocol.runners import AcpRunner
from orchestra.queries import directory
from orchestra.queries.channels.notes import memories_after
from orchestra.queries.hosts import unsandboxed
from orchestra.queries.projects import projects
from orchestra.queries.providers import providers
from orchestra.queries.skills.versions import skills
from orchestra.queries.spending.budgets import month_view
from orchestra.schemas.notes import WhichMemories
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.schemas.validation_errors import validated
from orchestra.schemas.views import ChannelView
from orchestra.web.shell import Routes, page

# The forms for a new agent or channel start with the API's defaults.
_NEW_AGENT = AgentSpec.model_construct(handle="", runner=cast(Any, {"kind": "model"}))
_NEW_CHANNEL = ChannelSpec.model_construct(name="", agents=[])
_SILENCE_S = AcpRunner.model_fields["silence_s"].default

route = Routes()


@route.page("/agents")
async def agents(call: ApiCall) -> Response:
    everyone = await call.read(directory.agents, call.caller)
    return await page(call, "admin/agents.html", agents=everyone, unsandboxed=await call.read(unsandboxed))


@route.page("/new-agent")
@route.page("/agents/{handle}")
async def agent_form(call: ApiCall, handle: str = "") -> Response:
    require_admin(call.caller, "change agents" if handle else "add agents")
    agent = directory.agent_view(await call.read(directory.agent_named, handle), call.caller) if handle else _NEW_AGENT
    people = await call.read(directory.humans)
    host_names = sorted({host.name for host in await call.read(directory.hosts)})
    values = {"agent": agent, "people": people, "host_names": host_names, "default_silence_s": _SILENCE_S}
    month = await call.read(month_view, call.caller, call.now())
    known = await call.read(providers, call.caller)
    return await page(
        call, "admin/agent-form.html", month=month, providers=known, skills=await call.read(skills), **values
    )


@route.page("/new-channel")
@route.page("/channels/{name}/settings")
async def channel_form(call: ApiCall, name: str = "") -> Response:
    channel = await call.read_in(name, directory.channel_view) if name else _NEW_CHANNEL
    if isinstance(channel, ChannelView) and channel.root_message_id:
        return RedirectResponse(f"/channels/{channel.parent}/settings", 303)
    owner = channel.owner or call.caller.handle
    require_manager(call.caller, owner, "change the channel")
    known = {agent.handle: agent for agent in await call.read(directory.agents, call.caller)}
    # The roster comes first and in its order, because the form sends it back in the order shown.
    choices = [known.pop(handle) for handle in channel.agents]
    choices += [agent for agent in known.values() if call.caller.admin or may_use(call.caller.handle, agent.users)]
    people = [human for human in await call.read(directory.humans) if not human.disabled]
    # A project that the channel already has is offered to anyone, or saving the form would remove it.
    offered = [
        project
        for project in await call.read(projects, call.caller)
        if project.name in channel.projects or call.caller.admin or may_use(call.caller.handle, project.users)
    ]
    values = {"channel": channel, "owner": owner, "agents": choices, "people": people, "projects": offered}
    is_task = bool(name) and await call.read_in(name, lambda _, access: access.channel.parent_id is not None)
    own = [at.channel.name for at in await call.read(directory.accesses_of, call.caller) if at.is_member]
    others = sorted({*own, *channel.reads} - {name})
    stored = await call.read(skills)
    return await page(call, "admin/channel-form.html", is_task=is_task, other_channels=others, skills=stored, **values)


@route.page("/people")
async def people(call: ApiCall) -> Response:
    return await page(call, "admin/people.html", people=await call.read(directory.humans), link_days=LINK_LIFE.days)


@route.page("/memories")
async def memories(call: ApiCall) -> Response:
    query = validated(WhichMemories, dict(call.request.query_params))
    found = await call.read(memories_after, call.caller, query.agent, query.after, query.limit)
    everyone = await call.read(directory.agents, call.caller)
    return await page(call, "admin/memories.html", memories=found, agents=everyone, chosen=query.agent)
