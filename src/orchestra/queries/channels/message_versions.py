"""Reads the earlier versions of edited messages."""

import sqlalchemy as sa

from orchestra.core.errors import Forbidden
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.channels.messages import message_in
from orchestra.schemas.message_edits import VersionView
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Channel, Message, MessageVersion, table_of

_MESSAGES, _VERSIONS = table_of(Message), table_of(MessageVersion)
_REPLACED_AFTER = select_by(MessageVersion, "channel_id").where(_VERSIONS.c.replaced_seq > sa.bindparam("after"))
_FIRST_EDITED = _REPLACED_AFTER.with_only_columns(sa.func.min(_MESSAGES.c.seq)).join_from(_VERSIONS, _MESSAGES)
_QUOTING = select_by(Message, "channel_id", "lane", "reply_to").where(_MESSAGES.c.seq > sa.bindparam("after"))


def versions_of(db: Reader, access: ChannelAccess, message_id: int) -> list[VersionView]:
    """Returns a message's earlier versions, oldest first, for its author, the channel's owner and admins."""
    message = message_in(db, access, message_id)
    if not (access.manages or message.author == access.caller.handle):
        raise Forbidden("earlier versions are for the message's author, the channel's owner and admins")
    # Retention blanks a message a moment before it deletes the versions.
    versions = [] if message.redacted_by else db.find(MessageVersion, message_id=message.id)
    return [VersionView(text=each.text, written_at=each.written_at) for each in versions]


def earlier_texts(db: Reader, message: Message) -> list[str]:
    """Returns the texts that a message had before its edits, oldest first."""
    return [each.text for each in db.find(MessageVersion, message_id=message.id)] if message.edits else []


def text_as_posted(db: Reader, message: Message) -> str:
    return next(iter(earlier_texts(db, message)), message.text)


def readers_of_edited(db: Reader, channel_id: int, after: int) -> dict[int, set[str]]:
    """Maps the id of each message that was edited after a seq to the agents in its replaced versions' `read_by`."""
    readers: dict[int, set[str]] = {}
    statement = _REPLACED_AFTER.with_only_columns(_VERSIONS.c.message_id, _VERSIONS.c.read_by)
    for message_id, read_by in db.connection.execute(statement, {"channel_id": channel_id, "after": after}):
        readers.setdefault(message_id, set()).update(read_by)
    return readers


def unedited_until(db: Reader, channel: Channel, after: int) -> int:
    """Returns a seq up to which no message has been edited after the seq `after`.

    For a thread it is 0, since the edit may be of its root message.
    """
    first = (
        None if is_thread(channel) else db.connection.scalar(_FIRST_EDITED, {"channel_id": channel.id, "after": after})
    )
    return first - 1 if first else 0


def given_midway(db: Reader, message: Message) -> set[str]:
    """Returns the agents that got a message, or a quote of it, in the middle of a turn."""
    where = {"channel_id": message.channel_id, "lane": "front", "reply_to": message.id, "after": message.seq}
    quoting = db.select(Message, _QUOTING, **where)
    return {agent for each in (message, *quoting) for agent in each.routing.get("heard_midway", ())}
