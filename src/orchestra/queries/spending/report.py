"""Sums what was spent in the channels that the caller may see. A channel's figures include its threads."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import Invalid
from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.ancestors import home_id_in_sql
from orchestra.queries.directory import accesses_of
from orchestra.queries.spending.budgets import budget_views
from orchestra.queries.threads.coverage import chosen_accesses, covered_ids
from orchestra.schemas.spending import DEFAULT_DAYS, MOST_DAYS, BudgetView, Period, Share, SpendingView, Spent
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Spending, table_of

_SPENDING, _CHANNELS = table_of(Spending), table_of(Channel)
_HOME = home_id_in_sql(_SPENDING.c.channel_id)
_TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
_SUMMED = ("requests", "uncounted", "unpriced", *_TOKENS, "cost_usd")


def spending(db: Reader, caller: Caller, period: Period, now: datetime) -> SpendingView:
    days = _days(period, now.astimezone(UTC).date())
    sums = sa.select(*(sa.func.sum(_SPENDING.c[name]) for name in _SUMMED)).select_from(_SPENDING)
    sums = sums.where(_SPENDING.c.day.between(days[0], days[-1]))
    if period.channel or not caller.admin:
        covered = covered_ids(chosen_accesses(db, caller, period.channel), or_deleted=True)
        sums = sums.where(_SPENDING.c.channel_id.in_(covered))

    def grouped(by: sa.Column[Any]) -> dict[Any, Sequence[Any]]:
        source = sums.join(_CHANNELS, _CHANNELS.c.id == _HOME) if by.table is _CHANNELS else sums
        return {row[-1]: row[:-1] for row in db.connection.execute(source.add_columns(by).group_by(by))}

    def ranked(by: sa.Column[Any]) -> list[Share]:
        shares = (Share(name=name, **_known(row)) for name, row in grouped(by).items())
        return sorted(shares, key=lambda share: (-(share.cost_usd or 0), -(share.tokens or 0), share.name))

    daily = grouped(_SPENDING.c.day)
    return SpendingView(
        since=days[0],
        until=days[-1],
        total=Spent(**_known([sum(column) for column in zip(*daily.values(), strict=True)])),
        by_day=[Share(name=day.isoformat(), **_known(daily.get(day, ()))) for day in days],
        by_channel=ranked(_CHANNELS.c.name),
        by_agent=ranked(_SPENDING.c.agent),
        by_model=ranked(_SPENDING.c.model),
        by_human=ranked(_SPENDING.c.human),
    )


def channel_budgets(db: Reader, caller: Caller, now: datetime) -> list[tuple[str, BudgetView]]:
    """Returns the budgets that are set directly on the caller's open channels, each with its channel's name."""
    return [
        (at.channel.name, budget)
        for at in accesses_of(db, caller)
        if at.channel.status == "open" and (at.channel.budget_tokens, at.channel.budget_usd) != (None, None)
        for budget in budget_views(db, at, now)
        if budget.scope == "channel"
    ]


def _days(period: Period, today: date) -> list[date]:
    last = (period.until or today).toordinal()
    first = period.since.toordinal() if period.since else max(1, last - DEFAULT_DAYS + 1)
    if first > last:
        raise Invalid("the period ends before it starts")
    if last - first >= MOST_DAYS:
        raise Invalid(f"a period has at most {MOST_DAYS} days")
    return [date.fromordinal(day) for day in range(first, last + 1)]


def _known(row: Sequence[Any]) -> dict[str, Any]:
    """Turns a row of sums into fields, with None for tokens or cost if no request reported them.

    An empty row stands for no requests.
    """
    sums: dict[str, Any] = dict(zip(_SUMMED, row or [0] * len(_SUMMED), strict=True))
    sums["cost_usd"] = round(sums["cost_usd"], 9)
    for missing, names in (("uncounted", _TOKENS), ("unpriced", ("cost_usd",))):
        if 0 < sums["requests"] == sums[missing]:
            sums |= dict.fromkeys(names)
    return sums
