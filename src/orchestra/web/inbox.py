"""Serves the inbox page."""

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.queries.inbox.items import inbox_of
from orchestra.queries.turns.fallbacks import outage_failures
from orchestra.web.ages import age_at
from orchestra.web.shell import Routes, page

route = Routes()


@route.page("/inbox")
async def inbox(call: ApiCall) -> Response:
    found = await call.read(inbox_of, call.caller)
    outage = await call.read(outage_failures, call.caller, call.now())
    return await page(call, "inbox.html", inbox=found, outage=outage, age=age_at(call.now()))
