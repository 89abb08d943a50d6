"""Lists the messages that have attachments, in a channel and its threads."""

from dataclasses import dataclass

import sqlalchemy as sa

from orchestra.queries.access import ChannelAccess
from orchestra.queries.threads.coverage import covered_ids
from orchestra.store.rows import Reader
from orchestra.store.tables import Attachment, Channel, Message, table_of

_FILES, _MESSAGES = table_of(Attachment), table_of(Message)


@dataclass(frozen=True)
class MessageWithFiles:
    message: Message
    # The name of the channel or thread that it is in.
    channel: str


@dataclass(frozen=True)
class AttachedFiles:
    messages: list[MessageWithFiles]
    # The `before` of the next page.
    older: int | None


def attached_before(db: Reader, access: ChannelAccess, before: int | None, limit: int) -> AttachedFiles:
    """Returns a page of the messages that have files, newest first, from the lanes that the caller may read."""
    sent = _FILES.c.message_id
    ids = sa.select(sent).distinct().join(_MESSAGES, _MESSAGES.c.id == sent)
    is_here = _FILES.c.channel_id.in_(covered_ids([access.channel.id]))
    # A thread's first message is stored in its channel.
    ids = ids.where(is_here | (sent == root) if (root := access.channel.root_message_id) else is_here)
    if before is not None:
        ids = ids.where(sent < before)
    if not access.reads_backstage:
        ids = ids.where(_MESSAGES.c.lane == "front")
    found = tuple(db.connection.scalars(ids.order_by(sent.desc()).limit(limit + 1)))
    messages = sorted(db.find(Message, id=found[:limit]), key=lambda message: -message.id)
    names = {each.id: each.name for each in db.find(Channel, id=tuple({it.channel_id for it in messages}))}
    older = found[limit - 1] if found[limit:] else None
    return AttachedFiles([MessageWithFiles(message, names[message.channel_id]) for message in messages], older)
