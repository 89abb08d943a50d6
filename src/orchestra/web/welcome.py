"""The first run: connect a model and add a starter crew, or take the tour."""

from typing import Any

from starlette.responses import Response
from starlette.routing import Route

from orchestra.actions.starters import STARTERS, add_starter, add_tour
from orchestra.api.operations import Call, Operations
from orchestra.core.access import require_admin
from orchestra.schemas.fields import Input
from orchestra.schemas.views import View
from orchestra.web.shell import for_members, page
from orchestra.web.site import private_routes

route = Operations()


class StarterChoice(Input):
    runner: dict[str, Any]


class Opened(View):
    channel: str


@for_members
async def welcome(call: Call) -> Response:
    require_admin(call.caller, "add a starter crew")
    return await page(call, "pages/welcome.html", starters=STARTERS)


@route("POST", "/starters/{key}", 201)
async def choose_starter(call: Call, key: str, body: StarterChoice) -> Opened:
    return Opened(channel=await call.do(add_starter, key, body.runner))


@route("POST", "/tour")
async def take_tour(call: Call) -> Opened:
    return Opened(channel=await call.do(add_tour))


ROUTES = [Route("/welcome", welcome), *private_routes(route)]
