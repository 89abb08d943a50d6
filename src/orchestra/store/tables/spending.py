"""Tables of spending, and of what limits it."""

from datetime import date, datetime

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
    # Empty if the model is not known.
    model: str = Field(primary_key=True)
    human: str = Field(primary_key=True)
    requests: int = big(default=0)
    # The numbers of requests that reported no tokens, and that reported no cost. The sums below leave those out.
    uncounted: int = big(default=0)
    unpriced: int = big(default=0)
    # The number of requests that were cut off. They count as both uncounted and unpriced, but say nothing about what
    # the model reports.
    cut_off: int = big(default=0)
    input_tokens: int = big(default=0)
    output_tokens: int = big(default=0)
    cached_tokens: int = big(default=0)
    reasoning_tokens: int = big(default=0)
    cost_usd: float = 0.0


class ThreadSpending(Table, table=True):
    """A running total of the `Spending` of a channel's threads, so that checking its budget does not read them all.

    A charge adds to any of the channel's rows that is not locked, or else makes another. So threads never wait for
    each other, and there are no more rows than there were charges at one moment.
    """

    __tablename__ = "thread_spending"

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id", index=True)
    tokens: int = big()
    cost_usd: float


class MonthlyBudget(Table, table=True):
    """The installation's budget for each calendar month (UTC). There is at most one row."""

    __tablename__ = "monthly_budget"

    id: int = Field(primary_key=True)
    budget_tokens: int | None = big(default=None)
    budget_usd: float | None = None


class UnattendedStart(Table, table=True):
    """An unattended turn that has started since a human last renewed its channel's allowance.

    The table has no foreign keys, so that a task's turn never waits for a lock on another channel's row.
    """

    __tablename__ = "unattended_starts"
    __table_args__ = (Index(None, "root_id", "started_at"),)

    turn_id: int = big(primary_key=True)
    # The channel whose allowance paid: the turn's own, or for a task the topmost one that it was opened from.
    root_id: int = big()
    started_at: datetime


class PriceLookup(Table, table=True):
    """Whether the price table lists a model. What the model's requests report later overrides it."""

    __tablename__ = "price_lookups"

    # As PROVIDER:NAME.
    model: str = Field(primary_key=True)
    has_price: bool
