"""Routes for spending and budgets. A channel's own budgets are set like its other fields."""

from orchestra.actions import budgets as budget_actions
from orchestra.actions import edits
from orchestra.api.operations import ApiCall, Operations
from orchestra.orchestrator.price_lookup import look_up_new_models
from orchestra.queries.paging import slice_of
from orchestra.queries.spending import budgets
from orchestra.queries.spending.report import spending
from orchestra.schemas.requests import Paging
from orchestra.schemas.spending import BudgetView, MonthlyChanges, MonthlyLimits, MonthView, Period, SpendingView
from orchestra.schemas.views import Page

route = Operations()


@route("GET", "/budget")
async def get_monthly_budget(call: ApiCall) -> MonthView:
    """Returns the installation's monthly budget, and what has been spent this month. For admins."""
    return await call.read(budgets.month_view, call.caller, call.now())


@route("PUT", "/budget")
async def set_monthly_budget(call: ApiCall, body: MonthlyLimits) -> MonthView:
    """Replaces the installation's monthly budget, and releases any held turns that it now covers. For admins."""
    await call.do(budget_actions.set_monthly_budget, body)
    await look_up_new_models(call.server.actions)
    return await get_monthly_budget(call)


@route("PATCH", "/budget")
async def update_monthly_budget(call: ApiCall, body: MonthlyChanges) -> MonthView:
    """Changes only those limits of the installation's monthly budget that the body names. For admins."""
    await call.do(edits.edit_monthly_budget, body.edit)
    await look_up_new_models(call.server.actions)
    return await get_monthly_budget(call)


@route("GET", "/channels/{name}/budgets")
async def list_budgets(call: ApiCall, name: str, query: Paging) -> Page[BudgetView]:
    """Lists every budget that applies to the channel's turns."""
    views = await call.read_in(name, budgets.budget_views, call.now())
    return slice_of(views, query.after, query.limit)


@route("GET", "/spending")
async def get_spending(call: ApiCall, query: Period) -> SpendingView:
    """Reports tokens and cost by day, channel, agent, model and person.

    It covers the caller's channels, or every channel for an admin.
    """
    return await call.read(spending, call.caller, query, call.now())
