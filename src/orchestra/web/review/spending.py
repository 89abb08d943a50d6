"""The spending page. Its charts are drawn on the server."""

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.core.budgets import Budget, amount
from orchestra.core.errors import Invalid, NotFound
from orchestra.core.names import tidy_channel_name
from orchestra.queries.directory import accesses_of
from orchestra.queries.spending.budgets import month_of, month_view
from orchestra.queries.spending.report import channel_budgets, spending
from orchestra.schemas.spending import Period
from orchestra.schemas.validation_errors import validated
from orchestra.web.errors import refused
from orchestra.web.shell import Routes, page

route = Routes()


@route.page("/spending")
async def spending_page(call: ApiCall) -> Response:
    now, given = call.now(), call.request.query_params
    form = {name: given.get(name, "").strip() for name in Period.model_fields}
    form["channel"] = tidy_channel_name(form["channel"])
    report, refusal = None, None
    try:
        period = validated(Period, {name: value for name, value in form.items() if value})
        report = await call.read(spending, call.caller, period, now)
        form |= {"since": str(report.since), "until": str(report.until)}
    except (Invalid, NotFound) as error:
        refusal = error
    values = {
        "names": sorted(access.channel.name for access in await call.read(accesses_of, call.caller)),
        "budgets": await call.read(channel_budgets, call.caller, now),
        "month": None,
    }
    if call.caller.admin:
        month = await call.read(month_view, call.caller, now)
        used = (await call.read(spending, call.caller, Period(since=month_of(now)), now)).total
        limits = []
        if month.budget_usd is not None:
            limits.append(Budget("month", "usd", month.budget_usd, month.spent_usd))
        if month.budget_tokens is not None:
            limits.append(Budget("month", "tokens", month.budget_tokens, month.spent_tokens))
        values |= {"month": month, "month_used": used, "month_limits": limits}
    shown = await page(call, "review/spending.html", form=form, report=report, error=refusal, amount=amount, **values)
    return refused(shown, refusal)
