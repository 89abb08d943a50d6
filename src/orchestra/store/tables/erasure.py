"""The table of text that has been removed, and whose copies are still to be erased."""

from datetime import datetime
from typing import Literal

from sqlmodel import Field

from orchestra.store.tables.columns import Table, big, word

ErasureKind = Literal["text", "channel", "old"]


class Erasure(Table, table=True):
    """Work for the database or for one host. The row goes when it is done; until then no turn starts there."""

    __tablename__ = "erasures"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = big(primary_key=True)
    kind: ErasureKind = word()
    channel_id: int = big(foreign_key="channels.id")
    # The name that it holds up. A host knows a channel by that alone, so a new one of the same name waits too.
    channel: str = Field(index=True)
    # Null for the database's part.
    host: str | None = Field(default=None, foreign_key="hosts.key")
    by: str
    # For retention: what is older than this goes.
    at: datetime
    # For `text`: a `Removal`, as JSON.
    sealed_text: str | None = None
