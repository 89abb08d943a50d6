"""API models for spending reports and budgets."""

from datetime import date

from pydantic import Field

from orchestra.core.budgets import Level, Scope, Unit
from orchestra.schemas.fields import Dollars, InputModel, Tokens
from orchestra.schemas.requests import Changes, Query
from orchestra.schemas.views import View

DEFAULT_DAYS = 30
MOST_DAYS = 366


class Period(Query):
    since: date | None = Field(None, description=f"The first day (UTC). By default the period has {DEFAULT_DAYS} days")
    until: date | None = Field(None, description="The last day. By default today")
    channel: str = Field("", description="By default, every channel that the caller may see")


class Spent(View):
    """The usage and cost of a set of model requests.

    Each sum covers only what was reported. It is null if there were requests and none of them reported it.
    """

    requests: int = Field(description="Model requests, and turns of coding agents")
    uncounted: int = Field(description="The requests that reported no tokens")
    unpriced: int = Field(description="The requests whose cost is unknown")
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    reasoning_tokens: int | None
    cost_usd: float | None

    @property
    def tokens(self) -> int | None:
        return None if self.input_tokens is None else self.input_tokens + (self.output_tokens or 0)


class Share(Spent):
    name: str = Field(description="Empty for a model that is not known. A deleted channel's is NAME~ID")


class SpendingView(View):
    since: date
    until: date
    total: Spent
    by_day: list[Share] = Field(description="Every day of the period, in order")
    by_channel: list[Share] = Field(description="The most expensive first, as in the lists that follow")
    by_agent: list[Share]
    by_model: list[Share]
    by_human: list[Share] = Field(description="By the human who opened the chain")


class MonthlyLimits(InputModel):
    """The installation's budgets for each calendar month (UTC). A null or omitted budget means no limit."""

    budget_tokens: Tokens | None = None
    budget_usd: Dollars | None = None


class MonthView(View):
    budget_tokens: int | None
    budget_usd: float | None
    spent_tokens: int = Field(description="The tokens that were reported this month")
    spent_usd: float
    warnings: list[str] = Field(description="Names the agents whose cost the budget in dollars cannot see, if any")


class MonthlyChanges(Changes):
    """The monthly budgets to change. A null removes that limit."""

    spec = MonthlyLimits
    view = MonthView


class BudgetView(View):
    scope: Scope
    unit: Unit
    level: Level
    name: str
    limit: float | None = Field(description="Only admins see the limit of another channel or of the installation")
    spent: float | None
    blind_to: list[str] = Field(description="The channel's agents that do not report this unit, so it cannot stop them")
