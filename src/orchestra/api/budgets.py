"""Routes for budgets. A channel's own are set as its other fields are."""

from orchestra.actions import budgets as changes
from orchestra.actions import editing
from orchestra.api.operations import Call, Operations
from orchestra.feed import budgets
from orchestra.feed.paging import slice_of
from orchestra.schemas.budgets import BudgetView, MonthlyChanges, MonthlyLimits, MonthView
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page

route = Operations()


@route("GET", "/budget")
async def get_monthly_budget(call: Call) -> MonthView:
    """The installation's budget, and what this month has used. For admins."""
    return await call.read(budgets.month_view, call.caller, call.server.actions.clock())


@route("PUT", "/budget")
async def set_monthly_budget(call: Call, body: MonthlyLimits) -> MonthView:
    """Sets it, and releases the turns that it now pays for. For admins."""
    await call.do(changes.set_monthly_budget, body)
    return await get_monthly_budget(call)


@route("PATCH", "/budget")
async def update_monthly_budget(call: Call, body: MonthlyChanges) -> MonthView:
    """Changes the limits that it names, and keeps the other. For admins."""
    await call.do(editing.edit_monthly_budget, body.edit)
    return await get_monthly_budget(call)


@route("GET", "/channels/{name}/budgets")
async def list_budgets(call: Call, name: str, query: Paging) -> Page[BudgetView]:
    """Every budget that can hold its turns."""
    views = await call.read_in(name, budgets.budget_views, call.server.actions.clock())
    return slice_of(views, query.after, query.limit)
