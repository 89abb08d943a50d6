"""Tables of punch lists and agents' memories. A deleted row's id is never reused, since someone may remember it."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.types import Lane
from orchestra.store.tables.columns import Table, big, json, word


class Todo(Table, table=True):
    """An item of a channel's punch list."""

    __tablename__ = "todos"
    __table_args__ = (Index(None, "channel_id", "id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    lane: Lane = word()
    author: str
    text: str
    done: bool = False
    created_at: datetime


class Memory(Table, table=True):
    """A note that an agent can find in every channel of one owner."""

    __tablename__ = "memories"
    __table_args__ = (Index(None, "owner", "agent", "id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    owner: str = Field(foreign_key="humans.handle")
    agent: str = Field(foreign_key="agents.handle")
    text: str
    # The ids of the channels in which the agent saved the note. An erasure in any of them applies to it. Empty if a
    # human wrote it.
    saved_in: list[int] = json(default=[])
    created_at: datetime
