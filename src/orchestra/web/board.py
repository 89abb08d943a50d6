"""Serves the boards of threads, and the list of all channels."""

from starlette.responses import RedirectResponse, Response

from orchestra.api.operations import ApiCall
from orchestra.queries.channels.ancestors import home_of
from orchestra.queries.threads.board import channel_board, own_board
from orchestra.schemas.board import BoardQuery
from orchestra.schemas.validation_errors import validated
from orchestra.web.ages import age_at
from orchestra.web.shell import Routes, page

route = Routes()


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
    return await page(call, "all-channels.html")
