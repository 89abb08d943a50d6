"""Reads attached files, a chunk at a time."""

from contextlib import suppress

from orchestra.core import limits
from orchestra.core.errors import Conflict, NotFound
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id, home_of
from orchestra.schemas.views import AttachmentView
from orchestra.store.rows import Reader
from orchestra.store.tables import Attachment, AttachmentChunk, Channel, Generation, Message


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


def attachment_for_agent(db: Reader, channel: Channel, agent: str, attachment_id: int) -> Attachment:
    """Returns a file that was sent in a lane that an agent may read, in its channel or any of its threads."""
    file = db.first(Attachment, id=attachment_id)
    if file and file.channel_id and file.message_id:
        is_near = home_id(db.one(Channel, id=file.channel_id)) == home_id(channel)
        if is_near and (channel.mode == "secretary" or db.one(Message, id=file.message_id).lane == "front"):
            return file
    raise NotFound(f"there is no attachment {attachment_id} that @{agent} can read in this channel")


def chunk_for_host(db: Reader, host: str, generation_id: int, attachment_id: int, number: int) -> bytes | None:
    """Returns a chunk of a file, or None unless the host now runs that generation and its agent may read the file."""
    if generation := db.first(Generation, id=generation_id, host=host, retired_at=None):
        with suppress(NotFound):
            file = attachment_for_agent(db, db.one(Channel, id=generation.channel_id), generation.agent, attachment_id)
            return chunk_of(db, file.id, number)
    return None


def chunk_of(db: Reader, attachment_id: int, number: int) -> bytes:
    """Returns one chunk of a file, or empty bytes if the number is past its end."""
    chunk = db.first(AttachmentChunk, attachment_id=attachment_id, number=number)
    return chunk.data if chunk else b""
