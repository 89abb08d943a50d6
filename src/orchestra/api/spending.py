"""The route for what was spent."""

from orchestra.api.operations import Call, Operations
from orchestra.feed.spending import spending
from orchestra.schemas.spending import Period, SpendingView

route = Operations()


@route("GET", "/spending")
async def get_spending(call: Call, query: Period) -> SpendingView:
    """Tokens and cost by day, channel, agent, model and human, in the caller's channels; for an admin, in all."""
    return await call.read(spending, call.caller, query, call.server.actions.clock())
