"""Budgets, in and out of the API."""

from pydantic import Field

from orchestra.core.budgets import Level, Scope, Unit
from orchestra.schemas.fields import Dollars, Input, Tokens
from orchestra.schemas.requests import Changes
from orchestra.schemas.views import View


class MonthlyLimits(Input):
    """For each calendar month (UTC). One that is null or left out is no limit."""

    budget_tokens: Tokens | None = None
    budget_usd: Dollars | None = None


class MonthView(View):
    budget_tokens: int | None
    budget_usd: float | None
    spent_tokens: int = Field(description="This month, of what was reported")
    spent_usd: float


class MonthlyChanges(Changes):
    """Either limit, or both. A null is no limit."""

    spec = MonthlyLimits
    view = MonthView


class BudgetView(View):
    scope: Scope
    unit: Unit
    level: Level
    name: str
    limit: float | None = Field(description="Null for a budget of another channel or the installation, but to admins")
    spent: float | None
    blind_to: list[str] = Field(description="The channel's agents that do not report this unit, so it cannot stop them")
