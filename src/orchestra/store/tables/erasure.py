"""The table of text that has been removed, and whose copies are still to be erased."""

from datetime import datetime
from typing import Literal

from sqlmodel import Field

from orchestra.store.tables.columns import Table, big, word

ErasureKind = Literal["text", "channel", "old", "search", "recheck", "copies"]
# These kinds remove nothing. They find which of a channel's threads hold a text, and queue an erasure for each.
# `recheck` follows a `search` for an exact text. `copies` is for a deleted thread's messages, and holds no thread.
SEARCHES: tuple[ErasureKind, ...] = ("search", "recheck", "copies")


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
    # For the kind `text` and for searches: a `Removal`, as encrypted JSON.
    sealed_text: str | None = None
    # For a search for nothing but the marked copies of one message or answer: that source. Threads that have no copy of
    # it need not wait.
    source: str | None = None


class MessageRead(Table, table=True):
    """A message that the agents of another channel have read, so that erasing it must look there too."""

    __tablename__ = "message_reads"

    # The channel that read it, also if that was in one of its threads.
    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    message_id: int = big(primary_key=True, foreign_key="messages.id")
    # The channel or thread that the message is in.
    source_id: int = big(foreign_key="channels.id", index=True)
