"""Tables of attached files. Their bytes are here too, so that every node has them, and so does a backup."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.store.tables.columns import Table, big

# No write holds up the others for longer than this many bytes take.
CHUNK_BYTES = 512 * 1024
# The number of the chunk that holds an image's scaled copy, whole.
PICTURE = -1


class Attachment(Table, table=True):
    __tablename__ = "attachments"
    # Histories, workspaces and browsers remember ids, so SQLite must not use a deleted one again.
    __table_args__ = (Index(None, "channel_id", "message_id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    # Null once it is discarded: nobody can reach it, and its chunks wait to be swept.
    channel_id: int | None = big(foreign_key="channels.id")
    # Null until it is sent.
    message_id: int | None = big(default=None, foreign_key="messages.id", index=True)
    uploader: str
    name: str
    media_type: str
    size: int
    # Of the scaled copy, which only a real image has.
    width: int | None = None
    height: int | None = None
    is_whole: bool = False
    created_at: datetime


class AttachmentChunk(Table, table=True):
    __tablename__ = "attachment_chunks"

    attachment_id: int = big(primary_key=True, foreign_key="attachments.id", ondelete="CASCADE")
    number: int = Field(primary_key=True)
    data: bytes
