"""The table of summaries, which stand for the history that has left a model's window."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.store.columns import Table, big


class HistorySummary(Table, table=True):
    """An agent's newest is the one in use. The others are what earlier turns saw."""

    __tablename__ = "summaries"
    __table_args__ = (Index(None, "channel_id", "agent", "prompt_id"),)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    # History entries: the prompt of the attempt that wrote it, and the last one that it stands for.
    prompt_id: int = big()
    up_to: int = big()
    # In its frame, as the model gets it. Empty once it is erased.
    text: str
    # When the oldest turn ended that it draws on, itself or through the summaries before it.
    since: datetime
    created_at: datetime
