"""The pages with forms for agents, channels and people. They only read: their scripts write through the API."""

from starlette.responses import Response
from starlette.routing import Route

from orchestra.actions.accounts import LINK_LIFE
from orchestra.api.operations import Call
from orchestra.core.access import may_use, require_admin, require_manager
from orchestra.feed import directory
from orchestra.protocol.runners import ModelRunner
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.web.shell import for_members, page

# What the forms start with: the API's defaults.
_NEW_AGENT = AgentSpec.model_construct(handle="", runner=ModelRunner.model_construct(kind="model", model=""))
_NEW_CHANNEL = ChannelSpec.model_construct(name="", agents=[])


@for_members
async def agents(call: Call) -> Response:
    return await page(call, "pages/agents.html", agents=await call.read(directory.agents, call.caller))


@for_members
async def agent_form(call: Call, handle: str = "") -> Response:
    require_admin(call.caller, "change agents" if handle else "add agents")
    agent = directory.agent_view(await call.read(directory.agent_named, handle), call.caller) if handle else _NEW_AGENT
    return await page(call, "pages/agent-form.html", agent=agent, people=await call.read(directory.humans))


@for_members
async def channel_form(call: Call, name: str = "") -> Response:
    channel = await call.read_in(name, directory.channel_view) if name else _NEW_CHANNEL
    owner = channel.owner or call.caller.handle
    require_manager(call.caller, owner, "change the channel")
    known = {agent.handle: agent for agent in await call.read(directory.agents, call.caller)}
    # The roster comes first and in its order, because the form sends it back in the order shown.
    choices = [known.pop(handle) for handle in channel.agents]
    choices += [agent for agent in known.values() if call.caller.admin or may_use(call.caller.handle, agent.users)]
    people = await call.read(directory.humans)
    return await page(call, "pages/channel-form.html", channel=channel, owner=owner, agents=choices, people=people)


@for_members
async def people(call: Call) -> Response:
    return await page(call, "pages/people.html", people=await call.read(directory.humans), link_days=LINK_LIFE.days)


ROUTES = [
    Route("/agents", agents),
    Route("/new-agent", agent_form),
    Route("/agents/{handle}", agent_form),
    Route("/new-channel", channel_form),
    Route("/channels/{name}/settings", channel_form),
    Route("/people", people),
]
