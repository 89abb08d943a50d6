"""A channel's page, and what it loads on demand: the older parts of its lanes, and tool calls."""

import asyncio

from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from orchestra.api.operations import Call, Operations
from orchestra.core.words import Lane
from orchestra.feed.access import Visit
from orchestra.feed.drafts import Drafts
from orchestra.feed.listing import channel_list
from orchestra.feed.scene import Scene, scene_of
from orchestra.feed.timeline import History, history
from orchestra.feed.turns import calls_after
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Paging, Query
from orchestra.schemas.views import View
from orchestra.store.rows import Reader
from orchestra.web.fragments import draw_entries, layout_of
from orchestra.web.shell import for_members, page
from orchestra.web.site import private_routes, site_of
from orchestra.web.templating import render

MESSAGES_PER_PAGE = 50

route = Operations()


class Older(Query):
    lane: Lane
    before: Id


class Drawn(View):
    html: str


class Stretch(Drawn):
    older: int | None


@for_members
async def home(call: Call) -> Response:
    if channels := await call.read(channel_list, call.caller):
        return RedirectResponse(f"/channels/{channels[0].name}", 303)
    return RedirectResponse("/welcome", 303) if call.caller.admin else await page(call, "pages/no-channels.html")


@for_members
async def channel(call: Call, name: str) -> Response:
    scene, histories = await call.read_in(name, _newest, call.server.actions.drafts)
    if name != scene.visit.channel.name:
        return RedirectResponse(f"/channels/{scene.visit.channel.name}", 303)
    lanes = {lane: await _stretch(call, scene, each) for lane, each in histories.items()}
    return await page(call, "pages/channel.html", scene=scene, lanes=lanes, layout=layout_of(scene))


@route("GET", "/channels/{name}/history")
async def older(call: Call, name: str, query: Older) -> Stretch:
    return await _stretch(call, *await call.read_in(name, _older, call.server.actions.drafts, query))


@route("GET", "/channels/{name}/turns/{id}/calls")
async def calls(call: Call, name: str, id: int, query: Paging) -> Drawn:
    """A line for each. Their arguments and results can be long, so each is loaded when it is opened."""
    found = await call.read_in(name, calls_after, id, query.after, query.limit)
    return Drawn(html=render("fragments/calls.html", calls=found, url=f"turns/{id}"))


@route("GET", "/channels/{name}/turns/{id}/call")
async def one_call(call: Call, name: str, id: int, query: Paging) -> Drawn:
    """The first one after the cursor, in full."""
    found = await call.read_in(name, calls_after, id, query.after, 1)
    return Drawn(html=await asyncio.to_thread(render, "fragments/call.html", calls=found.items))


def _newest(db: Reader, visit: Visit, drafts: Drafts) -> tuple[Scene, dict[Lane, History]]:
    """One snapshot, so the channel's seq is exactly where the page's socket must go on from."""
    end = visit.channel.seq + 1
    histories: dict[Lane, History] = {"front": history(db, visit, "front", end, MESSAGES_PER_PAGE)}
    if visit.reads_backstage:
        backstage = history(db, visit, "backstage", end, MESSAGES_PER_PAGE)
        if backstage.entries or visit.channel.mode == "secretary":
            histories["backstage"] = backstage
    authors = (entry.author for each in histories.values() for entry in each.entries)
    return scene_of(db, visit, drafts, authors), histories


def _older(db: Reader, visit: Visit, drafts: Drafts, query: Older) -> tuple[Scene, History]:
    found = history(db, visit, query.lane, query.before, MESSAGES_PER_PAGE)
    return scene_of(db, visit, drafts, (entry.author for entry in found.entries)), found


async def _stretch(call: Call, scene: Scene, found: History) -> Stretch:
    return Stretch(html=await draw_entries(site_of(call.request).renderer, scene, found.entries), older=found.older)


ROUTES = [Route("/", home), Route("/channels/{name}", channel), *private_routes(route)]
