"""Routes for spending and budgets. A channel's own budgets are set like its other fields."""

from orchestra.actions import budgets as budget_actions
from orchestra.actions import edits
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.paging import slice_of
from orchestra.queries.spending import budgets
from orchestra.queries.spending.report import spending
from orchestra.schemas.requests import Paging
from orchestra.schemas.spending import BudgetView, MonthlyChanges, MonthlyLimits, MonthView, Period, SpendingView
from orchestra.schemas.views import Page

route = Operations()


@route("GET", "/budget")
async def get_monthly_budget(call: ApiCall) -> MonthView:
    """The installation's budget, and what this month has used. For admins."""
    return await call.read(budgets.month_view, call.caller, call.server.actions.clock())


@route("PUT", "/budget")
async def set_monthly_budget(call: ApiCall, body: MonthlyLimits) -> MonthView:
    """Sets it, and releases the turns that it now pays for. For admins."""
    await call.do(budget_actions.set_monthly_budget, body)
    return await get_monthly_budget(call)


@route("PATCH", "/budget")
async def update_monthly_budget(call: ApiCall, body: MonthlyChanges) -> MonthView:
    """Changes the limits that it names, and keeps the other. For admins."""
    await call.do(edits.edit_monthly_budget, body.edit)
    return await get_monthly_budget(call)


@route("GET", "/channels/{name}/budgets")
async def list_budgets(call: ApiCall, name: str, query: Paging) -> Page[BudgetView]:
    """Every budget that can hold its turns."""
    views = await call.read_in(name, budgets.budget_views, call.server.actions.clock())
    return slice_of(views, query.after, query.limit)


@route("GET", "/spending")
async def get_spending(call: ApiCall, query: Period) -> SpendingView:
    """Tokens and cost by day, channel, agent, model and human, in the caller's channels; for an admin, in all."""
    return await call.read(spending, call.caller, query, call.server.actions.clock())
