"""Reads budgets, and how much of each has been spent."""

from datetime import UTC, date, datetime

import sqlalchemy as sa

from orchestra.core.budgets import Budget, Scope, Unit
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id, home_id_in_sql, with_ancestors
from orchestra.queries.directory import roster_of
from orchestra.queries.spending.blind_spots import blind_spots, monthly_warnings
from orchestra.schemas.spending import BudgetView, MonthView
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, MonthlyBudget, Spending, ThreadSpending, table_of

_SPENDING, _IN_THREADS, _CHANNELS = table_of(Spending), table_of(ThreadSpending), table_of(Channel)
# Each task, with the channel that it or its thread was opened from. Walking down from a channel would read its threads.
_TASKS = (
    sa.select(_CHANNELS.c.id, home_id_in_sql(_CHANNELS.c.parent_id).label("home_id"))
    .where(_CHANNELS.c.root_message_id.is_(None), _CHANNELS.c.parent_id > 0)
    .cte()
    .prefix_with("MATERIALIZED")
)
_ROOT = sa.select(_CHANNELS.c.id).where(_CHANNELS.c.id == sa.bindparam("root")).cte(recursive=True)
_TREE = sa.select(_ROOT.union_all(sa.select(_TASKS.c.id).join(_ROOT, _TASKS.c.home_id == _ROOT.c.id)).c.id)
_TOKENS = (_SPENDING.c.input_tokens + _SPENDING.c.output_tokens).label("tokens")
_IN_TREE = sa.union_all(
    sa.select(_TOKENS, _SPENDING.c.cost_usd).where(_SPENDING.c.channel_id.in_(_TREE)),
    sa.select(_IN_THREADS.c.tokens, _IN_THREADS.c.cost_usd).where(_IN_THREADS.c.channel_id.in_(_TREE)),
).subquery()
_OF_TREE = sa.select(sa.func.sum(_IN_TREE.c.tokens), sa.func.sum(_IN_TREE.c.cost_usd))
_SUMS = sa.select(sa.func.sum(_TOKENS), sa.func.sum(_SPENDING.c.cost_usd))
_SINCE = _SUMS.where(_SPENDING.c.day >= sa.bindparam("day"))


def budgets_over(db: Reader, channel: Channel, now: datetime) -> list[Budget]:
    """Returns every budget that can hold the channel's turns: its own, its ancestors' and the monthly one.

    Spending is summed only for the budgets that are set.
    """
    budgets: list[Budget] = []
    for holder in with_ancestors(db, channel):
        scope: Scope = "channel" if holder.id == home_id(channel) else "parent"
        budgets += _budgets(db, scope, holder, _OF_TREE, root=holder.id)
    if monthly := db.first(MonthlyBudget, id=1):
        budgets += _budgets(db, "month", monthly, _SINCE, day=month_of(now))
    return budgets


def budget_views(db: Reader, access: ChannelAccess, now: datetime) -> list[BudgetView]:
    budgets = budgets_over(db, access.channel, now)
    blind = blind_spots(db, roster_of(db, access.channel.id), access.channel.id) if budgets else {}
    return [
        BudgetView(
            scope=budget.scope,
            unit=budget.unit,
            level=budget.level,
            name=budget.name,
            limit=budget.limit if (is_shown := budget.scope == "channel" or access.caller.admin) else None,
            spent=budget.spent if is_shown else None,
            blind_to=blind[budget.unit],
        )
        for budget in budgets
    ]


def month_view(db: Reader, caller: Caller, now: datetime) -> MonthView:
    require_admin(caller, "see the installation's budget")
    monthly, (tokens, usd) = db.first(MonthlyBudget, id=1), _sums(db, _SINCE, day=month_of(now))
    return MonthView(
        budget_tokens=monthly.budget_tokens if monthly else None,
        budget_usd=monthly.budget_usd if monthly else None,
        spent_tokens=tokens,
        spent_usd=usd,
        warnings=monthly_warnings(db, db.find(Agent, deleted_at=None)),
    )


def channel_tree_ids(db: Reader, channel_id: int) -> list[int]:
    """Returns the ids of a channel and of its tasks at any depth, with those that were opened from threads."""
    return sorted(db.connection.scalars(_TREE, {"root": channel_id}))


def month_of(now: datetime) -> date:
    return now.astimezone(UTC).date().replace(day=1)


def _budgets(
    db: Reader, scope: Scope, holder: Channel | MonthlyBudget, sums: sa.Select[int, float], **values: object
) -> list[Budget]:
    given: dict[Unit, float | None] = {"tokens": holder.budget_tokens, "usd": holder.budget_usd}
    if not (limits := {unit: limit for unit, limit in given.items() if limit is not None}):
        return []
    spent = dict(zip(given, _sums(db, sums, **values), strict=True))
    return [Budget(scope, unit, limit, spent[unit]) for unit, limit in limits.items()]


def _sums(db: Reader, sums: sa.Select[int, float], **values: object) -> tuple[int, float]:
    tokens, usd = db.connection.execute(sums, values).one()
    return int(tokens or 0), usd or 0.0
