"""Reads attached files, a chunk at a time."""

from collections.abc import Collection
from contextlib import suppress

import sqlalchemy as sa

from orchestra.core import limits
from orchestra.core.errors import Conflict, NotFound
from orchestra.core.messages.attachments import id_in_name, safe_name
from orchestra.core.turns.states import State
from orchestra.protocol.reply_files import TurnFile
from orchestra.protocol.turns import Attempt
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id, home_of
from orchestra.schemas.views import AttachmentView
from orchestra.store.rows import Reader
from orchestra.store.tables import Attachment, AttachmentChunk, Channel, Generation, Message, Turn, table_of

_FILES, _TURNS = table_of(Attachment), table_of(Turn)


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
    """Returns a fully uploaded attachment of the channel, if the caller may read it."""
    file = db.first(Attachment, id=attachment_id, channel_id=access.channel.id, is_whole=True)
    if file is None or not may_read_file(db, access, file):
        raise NotFound(f"there is no attachment {attachment_id} in this channel")
    return file


def may_read_file(db: Reader, access: ChannelAccess, file: Attachment) -> bool:
    """Whether the caller may read a file of the channel. It is in its message's lane, or else its uploader's alone."""
    if file.message_id is None:
        return file.turn_id is None and file.uploader == access.caller.handle
    return access.reads_backstage or db.one(Message, id=file.message_id).lane == "front"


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


def saved_as(db: Reader, name: str) -> Attachment | None:
    """Returns the attachment whose copies in workspaces have this name. It does not check who may read it."""
    file = db.first(Attachment, id=key) if (key := id_in_name(name)) else None
    return file if file and safe_name(file.id, file.name) == name else None


def chunk_for_host(db: Reader, host: str, generation_id: int, attachment_id: int, number: int) -> bytes | None:
    """Returns a chunk of a file, or None unless the host now runs that generation and its agent may read the file."""
    if generation := db.first(Generation, id=generation_id, host=host, retired_at=None):
        with suppress(NotFound):
            file = attachment_for_agent(db, db.one(Channel, id=generation.channel_id), generation.agent, attachment_id)
            return chunk_of(db, file.id, number)
    return None


def posted_in_chain(db: Reader, turn: Turn, names: Collection[str]) -> Attachment | None:
    """Returns the newest file with one of these names that an agent has posted in a turn's channel and chain."""
    found = (
        sa.select(_FILES)
        .join(_TURNS, _TURNS.c.id == _FILES.c.turn_id)
        .where(_FILES.c.channel_id == turn.channel_id, _FILES.c.message_id.is_not(None), _FILES.c.name.in_(names))
        .where(_TURNS.c.chain_id == turn.chain_id)
    )
    return next(iter(db.select(Attachment, found.order_by(_FILES.c.id.desc()).limit(1))), None)


def active_turn(db: Reader, host: str, attempt: Attempt) -> Turn:
    """Returns the turn of an attempt, if that is its current one, runs on this host and has not been stopped."""
    turn = db.first(Turn, id=attempt.turn, generation_id=attempt.generation, state=State.ACTIVE)
    is_here = db.first(Generation, id=attempt.generation, host=host, retired_at=None)
    if turn is None or turn.attempt != attempt.attempt or not is_here:
        raise Conflict("the turn is over")
    return turn


def file_of_attempt(db: Reader, host: str, which: TurnFile) -> Attachment:
    """Returns a file that a host has begun to send for a turn that it is running."""
    turn = active_turn(db, host, which)
    file = db.first(Attachment, id=which.attachment, channel_id=turn.channel_id, turn_id=turn.id, content_id=None)
    if file is None or file.message_id:
        raise NotFound("the server has dropped it")
    return file


def content_id_of(db: Reader, attachment_id: int) -> int:
    """Returns the id under which a file's chunks are stored. A file that was passed on shares its original's."""
    file = db.first(Attachment, id=attachment_id)
    return file.content_id if file and file.content_id else attachment_id


def chunk_of(db: Reader, attachment_id: int, number: int) -> bytes:
    """Returns one chunk of a file, or empty bytes if the number is past its end."""
    chunk = db.first(AttachmentChunk, attachment_id=content_id_of(db, attachment_id), number=number)
    return chunk.data if chunk else b""
