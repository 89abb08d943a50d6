"""Reads attached files, a chunk at a time."""

from orchestra.core import limits
from orchestra.core.errors import Conflict, NotFound
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_of
from orchestra.queries.threads.context import root_message
from orchestra.schemas.views import AttachmentView
from orchestra.store.rows import Reader
from orchestra.store.tables import Attachment, AttachmentChunk, Channel, Generation


def attachment_view(file: Attachment) -> AttachmentView:
    return AttachmentView(id=file.id, name=file.name, media_type=file.media_type, size=file.size)


def require_upload_allowed(db: Reader, access: ChannelAccess) -> None:
    """Refuses another upload if the channel is not open, or the caller has too many unsent attachments there."""
    if (status := home_of(db, access.channel).status) != "open":
        raise Conflict(f"the channel is {status}")
    unsent = db.find(Attachment, channel_id=access.channel.id, message_id=None, uploader=access.caller.handle)
    if len(unsent) >= limits.UNSENT_ATTACHMENTS:
        raise Conflict(
            f"you have {limits.UNSENT_ATTACHMENTS} unsent attachments here, which is the limit; "
            f"each goes after {limits.UNSENT_ATTACHMENT_S // 3600} hours"
        )


def attachment_in(db: Reader, access: ChannelAccess, attachment_id: int) -> Attachment:
    """Returns a fully uploaded attachment of the channel. Until it is sent, only its uploader may read it."""
    file = db.first(Attachment, id=attachment_id, channel_id=access.channel.id, is_whole=True)
    if file is None or (file.message_id is None and file.uploader != access.caller.handle):
        raise NotFound(f"there is no attachment {attachment_id} in this channel")
    return file


def chunk_for(db: Reader, access: ChannelAccess, attachment_id: int, number: int) -> bytes:
    return chunk_of(db, attachment_in(db, access, attachment_id).id, number)


def chunk_for_host(db: Reader, host: str, generation_id: int, attachment_id: int, number: int) -> bytes | None:
    """Returns a chunk of a file, or None unless it was sent in a channel where the host now runs that generation.

    A thread also has the files of its root message, and of the message that the root quotes.
    """
    generation = db.first(Generation, id=generation_id, host=host, retired_at=None)
    file = db.first(Attachment, id=attachment_id)
    if not (generation and file and file.message_id):
        return None
    if file.channel_id != generation.channel_id:
        root = root_message(db, db.one(Channel, id=generation.channel_id))
        if root is None or file.message_id not in (root.id, root.reply_to):
            return None
    return chunk_of(db, file.id, number)


def chunk_of(db: Reader, attachment_id: int, number: int) -> bytes:
    """Returns one chunk of a file, or empty bytes if the number is past its end."""
    chunk = db.first(AttachmentChunk, attachment_id=attachment_id, number=number)
    return chunk.data if chunk else b""
