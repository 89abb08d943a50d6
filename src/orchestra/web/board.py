"""Serves the boards of threads, and the list of all channels."""

from starlette.responses import RedirectResponse, Response

from orchestra.api.operations import ApiCall
from orchestra.queries.channels.all_channels import channel_page
from orchestra.queries.channels.ancestors import home_of
from orchestra.queries.channels.channel_list import channel_names
from orchestra.queries.threads.board import channel_board, own_board
from orchestra.schemas.board import BoardQuery
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Query
from orchestra.schemas.validation_errors import validated
from orchestra.schemas.views import View
from orchestra.web.ages import age_at
from orchestra.web.shell import Routes, page

CHANNELS_PER_PAGE = 100

route = Routes()


class WhichChannels(Query):
    q: str = ""
    after: Id = 0


class ChannelLabels(View):
    labels: dict[str, str]


@route.page("/board")
async def own(call: ApiCall) -> Response:
    query = validated(BoardQuery, dict(call.request.query_params))
    board = await call.read(own_board, call.caller, query)
    return await page(call, "board.html", board=board, query=query, channel=None, age=age_at(call.now()))


@route.page("/channels/{name}/board")
async def of_channel(call: ApiCall, name: str) -> Response:
    query = validated(BoardQuery, dict(call.request.query_params))
    home = await call.read_in(name, lambda db, access: home_of(db, access.channel).name)
    if name != home:
        return RedirectResponse(f"/channels/{home}/board?{call.request.url.query}".removesuffix("?"), 303)
    board = await call.read_in(name, channel_board, query)
    return await page(call, "board.html", board=board, query=query, channel=name, age=age_at(call.now()))


@route.page("/channels")
async def all_channels(call: ApiCall) -> Response:
    query = validated(WhichChannels, dict(call.request.query_params))
    typed = query.q.strip().lower().replace(" ", "-")
    found = await call.read(channel_page, call.caller, typed, query.after, CHANNELS_PER_PAGE)
    return await page(call, "all-channels.html", found=found, query=query, per_page=CHANNELS_PER_PAGE)


@route.private("GET", "/channel-names")
async def names(call: ApiCall) -> ChannelLabels:
    """Names every channel that the caller may see, for the switcher and for fields that suggest channels."""
    return ChannelLabels(labels={each.name: each.label for each in await call.read(channel_names, call.caller)})
