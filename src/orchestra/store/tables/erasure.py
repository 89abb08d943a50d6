"""The table of text that has been removed, and whose copies are still to be erased."""

from datetime import datetime
from typing import Literal

from sqlmodel import Field

from orchestra.store.tables.columns import Table, big, word

ErasureKind = Literal["text", "channel", "old"]


class Erasure(Table, table=True):
    """A pending erasure in the database or on one host.

    The row is deleted when the work is done. Until then, no turn that could still be given the text starts.
    """

    __tablename__ = "erasures"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = big(primary_key=True)
    kind: ErasureKind = word()
    channel_id: int = big(foreign_key="channels.id")
    # The name of the channel whose turns must wait. Hosts know a channel only by name, so a new channel with the same
    # name waits too.
    channel: str = Field(index=True)
    # The host that has to erase its files, or null if the work is in the database.
    host: str | None = Field(default=None, foreign_key="hosts.key")
    by: str
    # For retention (the kind `old`): text that is older than this time is erased.
    at: datetime
    # For the kind `text`: a `Removal`, as encrypted JSON.
    sealed_text: str | None = None
