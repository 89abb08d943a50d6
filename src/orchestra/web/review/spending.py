"""The spending page. Its charts are drawn on the server."""

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.core.budgets import Budget, amount
from orchestra.core.errors import Invalid, NotFound
from orchestra.core.names import tidy_channel_name
from orchestra.queries.channels.channel_list import channel_names_if_few
from orchestra.queries.channels.sidebar import MOST_LISTED
from orchestra.queries.spending.budgets import month_of, month_view
from orchestra.queries.spending.report import channel_budgets, spending, spent_since
from orchestra.schemas.spending import Period
from orchestra.schemas.validation_errors import validated
from orchestra.web.errors import refused
from orchestra.web.shell import Routes, page

# How many channels each list on the page has, until the reader asks for all.
MOST_CHANNELS = 20

route = Routes()


@route.page("/spending")
async def spending_page(call: ApiCall) -> Response:
    now, given = call.now(), call.request.query_params
    form = {name: given.get(name, "").strip() for name in Period.model_fields}
    form["channel"] = tidy_channel_name(form["channel"])
    report, refusal, most = None, None, None if "all" in given else MOST_CHANNELS
    try:
        period = validated(Period, {name: value for name, value in form.items() if value})
        report = await call.read(spending, call.caller, period, now, most and most + 1)
        form |= {"since": str(report.since), "until": str(report.until)}
    except (Invalid, NotFound) as error:
        refusal = error
    budgets, has_more_budgets = await call.read(channel_budgets, call.caller, now, most)
    values: dict[str, object] = {
        "names": await call.read(channel_names_if_few, call.caller, MOST_LISTED),
        "budgets": budgets,
        "has_more_budgets": has_more_budgets,
        "most": most,
        "month": None,
    }
    if call.caller.admin:
        month = await call.read(month_view, call.caller, now)
        used = await call.read(spent_since, call.caller, month_of(now))
        limits = []
        if month.budget_usd is not None:
            limits.append(Budget("month", "usd", month.budget_usd, month.spent_usd))
        if month.budget_tokens is not None:
            limits.append(Budget("month", "tokens", month.budget_tokens, month.spent_tokens))
        values |= {"month": month, "month_used": used, "month_limits": limits}
    shown = await page(call, "review/spending.html", form=form, report=report, error=refusal, amount=amount, **values)
    return refused(shown, refusal)
