"""The table of text that has been removed, and whose copies are still to be erased."""

from datetime import datetime
from typing import Literal

from sqlmodel import Field

from orchestra.store.columns import Table, big, word

ErasureKind = Literal["message", "channel", "old"]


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
    # A message's copies are no older than this, and old text is no newer.
    at: datetime
    message_id: int | None = big(default=None)
    # What the message said, which is how its copies are found.
    sealed_text: str | None = None
