"""Tables of what was spent, and of how much may be."""

from datetime import date

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.store.tables.columns import Table, big


class Spending(Table, table=True):
    """What one agent used in one channel on one day (UTC), on one model, in chains that one human opened."""

    __tablename__ = "spending"
    __table_args__ = (Index(None, "channel_id", "day"),)

    day: date = Field(primary_key=True)
    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    agent: str = Field(primary_key=True)
    # Empty if it is not known.
    model: str = Field(primary_key=True)
    human: str = Field(primary_key=True)
    requests: int = big(default=0)
    # The sums are of what was reported. These count the requests that reported no tokens, and no cost.
    uncounted: int = big(default=0)
    unpriced: int = big(default=0)
    # Those among both that were cut off, and so say nothing of what the model reports.
    cut_off: int = big(default=0)
    input_tokens: int = big(default=0)
    output_tokens: int = big(default=0)
    cached_tokens: int = big(default=0)
    reasoning_tokens: int = big(default=0)
    cost_usd: float = 0.0


class MonthlyBudget(Table, table=True):
    """At most one row: the installation's budget for each calendar month (UTC)."""

    __tablename__ = "monthly_budget"

    id: int = Field(primary_key=True)
    budget_tokens: int | None = big(default=None)
    budget_usd: float | None = None
