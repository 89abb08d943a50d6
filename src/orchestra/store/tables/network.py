"""Tables of the hosts that agents' programs connected to, and of the outside text that channels took in.

A channel and its tasks pass text to each other, so they share both. `root_id` is the channel that is not a task.
"""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.network.distrust import SourceKind
from orchestra.store.tables.columns import Table, big, word


class HostVisit(Table, table=True):
    """A host and port that the programs of a turn, or of a job that it started, reached or were refused."""

    __tablename__ = "host_visits"
    __table_args__ = (Index(None, "root_id", "host"), Index(None, "channel_id", "id"))

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    root_id: int = big(foreign_key="channels.id")
    turn_id: int = big(foreign_key="turns.id", index=True)
    host: str
    port: int
    # The rule that refused it. Empty if it was let through.
    refusal: str
    # Whether a coding agent's program made the connection by itself. Such a one does not count as the channel's use.
    is_background: bool
    created_at: datetime


class OutsideSource(Table, table=True):
    """A source of outside text that a channel has taken in."""

    __tablename__ = "outside_sources"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    kind: SourceKind = word(primary_key=True)
    name: str = Field(primary_key=True)
    root_id: int = big(primary_key=True, foreign_key="channels.id", index=True)
