"""The first-run page, where an admin adds a starter crew or a coding agent, or takes the tour."""

from typing import Any

from starlette.responses import Response

from orchestra.actions.starter_crews import STARTERS, add_coding_agent, add_starter, add_tour, free_handle
from orchestra.api.operations import ApiCall
from orchestra.core.people.permissions import require_admin
from orchestra.orchestrator.price_lookup import look_up_new_models
from orchestra.protocol.runners import PRESET_NAMES, Preset
from orchestra.queries.channels.channel_list import channel_names_if_few
from orchestra.queries.directory import agents, hosts
from orchestra.queries.projects import projects
from orchestra.queries.providers import free_provider_names, providers
from orchestra.queries.spending.budgets import month_view
from orchestra.schemas.fields import InputModel, NewProjectName
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.views import View
from orchestra.web.shell import Routes, page

route = Routes()


class StarterChoice(InputModel):
    runner: dict[str, Any]
    project: NewProjectName | None = None
    asks: bool = False
    provider: ProviderSpec | None = None


class CodingChoice(InputModel):
    preset: Preset


class Opened(View):
    channel: str


@route.page("/welcome")
async def welcome(call: ApiCall) -> Response:
    require_admin(call.caller, "add a starter crew")
    wanted = (*PRESET_NAMES, *STARTERS["pull-request"].handles)
    handles = await call.read(lambda db: {handle: free_handle(db, handle) for handle in wanted})
    host = next((host for host in await call.read(hosts) if host.name == "local" and host.online), None)
    # A second crew will most likely use the same model. A key that an agent holds itself has to be typed again.
    models = [agent for agent in await call.read(agents, call.caller) if agent.runner["kind"] == "model"]
    values = {
        "handles": handles,
        "host": host,
        "has_channels": await call.read(channel_names_if_few, call.caller, 0) is None,
        "runner": dict(models[-1].runner) if models else {},
        "runner_has_key": bool(models) and models[-1].has_api_key,
        "providers": await call.read(providers, call.caller),
        "new_names": await call.read(free_provider_names),
        "projects": await call.read(projects, call.caller),
    }
    month = await call.read(month_view, call.caller, call.now())
    return await page(call, "admin/welcome.html", starters=STARTERS, month=month, **values)


@route.private("POST", "/starters/{key}", 201)
async def choose_starter(call: ApiCall, key: str, body: StarterChoice) -> Opened:
    channel = await call.do(add_starter, key, body.runner, body.project, asks=body.asks, provider=body.provider)
    await look_up_new_models(call.server.actions)
    return Opened(channel=channel)


@route.private("POST", "/coding-agent", 201)
async def choose_coding_agent(call: ApiCall, body: CodingChoice) -> Opened:
    return Opened(channel=await call.do(add_coding_agent, body.preset))


@route.private("POST", "/tour")
async def take_tour(call: ApiCall) -> Opened:
    return Opened(channel=await call.do(add_tour))
