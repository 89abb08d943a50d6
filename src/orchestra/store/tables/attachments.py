"""Tables of attached files. Their bytes are in the database too, so that every node and every backup has them."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.store.tables.columns import Table, big

# Files are written in chunks of this size, so that a large upload does not block other writes for long.
CHUNK_BYTES = 512 * 1024
# The number of the special chunk that holds the whole of an image's scaled copy.
SCALED_IMAGE_CHUNK = -1


class Attachment(Table, table=True):
    __tablename__ = "attachments"
    # Histories, workspaces and browsers remember ids, so SQLite must not use a deleted one again.
    __table_args__ = (Index(None, "channel_id", "message_id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    # Null once the file is discarded. Nobody can then reach it, and its chunks are deleted later.
    channel_id: int | None = big(foreign_key="channels.id")
    # Null until the file is sent in a message.
    message_id: int | None = big(default=None, foreign_key="messages.id", index=True)
    uploader: str
    name: str
    media_type: str
    size: int
    # The dimensions of the scaled copy. Null unless the file is a valid image.
    width: int | None = None
    height: int | None = None
    is_whole: bool = False
    created_at: datetime
    # For an agent's file: the turn that attached it. The file waits for that turn's end, however long that takes.
    turn_id: int | None = big(default=None)
    # While it waits: its path in the workspace, and whether it is posted only if the reply links to it.
    path: str = ""
    is_for_link: bool = False
    # For a file that was passed on: the one that it was made from, whose redaction removes this one too.
    copy_of: int | None = big(default=None, index=True)
    # The attachment that has its chunks, if that is another. That one is not swept until nothing refers to it.
    content_id: int | None = big(default=None, index=True)


class AttachmentChunk(Table, table=True):
    __tablename__ = "attachment_chunks"

    attachment_id: int = big(primary_key=True, foreign_key="attachments.id", ondelete="CASCADE")
    number: int = Field(primary_key=True)
    data: bytes
