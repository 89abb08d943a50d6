"""Sums what was spent in the channels that the caller may see. A channel's figures include its threads."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import Invalid
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.channels.ancestors import home_id_of
from orchestra.queries.spending.budgets import budget_views
from orchestra.queries.threads.coverage import accesses_to, chosen_ids, is_member_of
from orchestra.schemas.spending import DEFAULT_DAYS, MOST_DAYS, BudgetView, Period, Share, SpendingView, Spent
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Spending, table_of

_SPENDING, _CHANNELS = table_of(Spending), table_of(Channel)
_TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
_SUMMED = ("requests", "uncounted", "unpriced", *_TOKENS, "cost_usd")
_NAMED = ("agent", "model", "human")
_ROWS = sa.select(
    home_id_of(_CHANNELS).label("home"), *(_SPENDING.c[name] for name in ("day", *_NAMED, *_SUMMED))
).join_from(_SPENDING, _CHANNELS)
_WITH_A_BUDGET = (
    sa.select(_CHANNELS.c.id)
    .filter_by(root_message_id=None, status="open", deleted_at=None)
    .where(_CHANNELS.c.budget_tokens.is_not(None) | _CHANNELS.c.budget_usd.is_not(None))
    .order_by(_CHANNELS.c.id.desc())
)


def spending(
    db: Reader, caller: Caller, period: Period, now: datetime, most_channels: int | None = None
) -> SpendingView:
    """Sums a period's spending. With `most_channels`, `by_channel` has only that many of the most expensive."""
    days = _days(period, now.astimezone(UTC).date())
    rows = _ROWS.where(_SPENDING.c.day.between(days[0], days[-1]))
    if period.channel or not caller.admin:
        rows = rows.where(_SPENDING.c.channel_id.in_(chosen_ids(db, caller, period.channel, or_deleted=True)))
    sums: defaultdict[str, dict[Any, Sequence[Any]]] = defaultdict(dict)
    for by, day, name, *summed in db.connection.execute(_grouped(rows, most_channels)):
        sums[by][day or name] = summed

    def ranked(by: str) -> list[Share]:
        shares = (Share(name=name, **_known(row)) for name, row in sums[by].items())
        return sorted(shares, key=lambda share: (-(share.cost_usd or 0), -(share.tokens or 0), share.name))

    return SpendingView(
        since=days[0],
        until=days[-1],
        total=Spent(**_known([sum(column) for column in zip(*sums["day"].values(), strict=True)])),
        by_day=[Share(name=day.isoformat(), **_known(sums["day"].get(day, ()))) for day in days],
        by_channel=ranked("channel"),
        by_agent=ranked("agent"),
        by_model=ranked("model"),
        by_human=ranked("human"),
    )


def spent_since(db: Reader, caller: Caller, first: date) -> Spent:
    """Sums the whole installation's spending from a day on."""
    require_admin(caller, "see the installation's spending")
    sums = db.connection.execute(sa.select(*_sums(_SPENDING)).where(_SPENDING.c.day >= first)).one()
    return Spent(**_known(() if sums[0] is None else sums))


def channel_budgets(
    db: Reader, caller: Caller, now: datetime, most: int | None = None
) -> tuple[list[tuple[str, BudgetView]], bool]:
    """Returns the budgets that are set directly on the caller's open channels, each with its channel's name.

    With `most` it takes only that many of the newest channels, and also returns whether there are others.
    """
    statement = _WITH_A_BUDGET if caller.admin else _WITH_A_BUDGET.where(is_member_of(caller.handle, _CHANNELS))
    ids = db.connection.scalars(statement.limit(most and most + 1)).all()
    accesses = accesses_to(db, caller, ids[:most])
    budgets = [
        (accesses[id].channel.name, budget)
        for id in sorted(ids[:most])
        for budget in budget_views(db, accesses[id], now)
        if budget.scope == "channel"
    ]
    return budgets, len(ids) > len(ids[:most])


def _grouped(rows: sa.Select[Any], most_channels: int | None) -> sa.Executable:
    """Sums the rows in all five ways, reading them once. A result has its grouping, a day or a name, and sums."""
    found = rows.cte().prefix_with("MATERIALIZED")
    # Summing over the channels first leaves few rows for the other four ways.
    keys = [found.c[name] for name in ("day", *_NAMED)]
    few = sa.select(*keys, *_sums(found)).group_by(*keys).cte()
    no_day, no_name = sa.type_coerce(sa.null(), sa.Date), sa.type_coerce(sa.null(), sa.Text)
    homes = sa.select(found.c.home, *_sums(found)).group_by(found.c.home).subquery()
    dearest = (
        sa.select(_CHANNELS.c.name, *(homes.c[name] for name in _SUMMED))
        .join_from(homes, _CHANNELS, _CHANNELS.c.id == homes.c.home)
        .order_by(homes.c.cost_usd.desc(), (homes.c.input_tokens + homes.c.output_tokens).desc(), _CHANNELS.c.name)
        .limit(most_channels)
        .subquery()
    )
    return sa.union_all(
        sa.select(sa.literal("day"), few.c.day, no_name, *_sums(few)).group_by(few.c.day),
        sa.select(sa.literal("channel"), no_day, dearest),
        *(sa.select(sa.literal(by), no_day, few.c[by], *_sums(few)).group_by(few.c[by]) for by in _NAMED),
    )


def _sums(rows: sa.FromClause) -> list[sa.Label[Any]]:
    return [sa.func.sum(rows.c[name]).label(name) for name in _SUMMED]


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
