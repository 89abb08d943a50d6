"""Reads a channel's talk for a prompt, without the requests that threads have taken up."""

import sqlalchemy as sa

from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import Channel, Message, table_of

# How far back the talk before a root message may lie. It bounds the read where nearly every message is a root.
_LOOKED_AT = 50
_TALK = 10
# A thread's first event is its creation, so none of its own messages has this seq.
ROOT_SEQ = 1

_MESSAGES = table_of(Message)
_BETWEEN = (
    select_by(Message, "channel_id", "lane")
    .where(_MESSAGES.c.seq > sa.bindparam("after"), _MESSAGES.c.seq < sa.bindparam("before"))
    .order_by(_MESSAGES.c.seq.desc())
    .limit(sa.bindparam("limit"))
)
_ALL = CompiledQuery(Message, _BETWEEN)
_WITHOUT_ROOTS = CompiledQuery(Message, _BETWEEN.where(_MESSAGES.c.thread_id.is_(None)))
_ROOTS = CompiledQuery(Message, _BETWEEN.where(_MESSAGES.c.thread_id.is_not(None)))


def root_message(db: Reader, channel: Channel) -> Message | None:
    """Returns the message that a thread hangs from, or None for any other channel."""
    return db.first(Message, id=channel.root_message_id) if channel.root_message_id else None


def is_talk(message: Message) -> bool:
    """Whether a message is one that agents are told of: not a note from Orchestra, redacted or unmatched."""
    is_note = message.author_kind == "system" and not message.source
    return not (is_note or message.redacted_by or message.is_unmatched)


def talk_before(db: Reader, root: Message) -> list[Message]:
    """Returns the last few front-lane messages before a root message that have no thread, newest first."""
    last = db.fetch(_ALL, channel_id=root.channel_id, lane="front", after=0, before=root.seq, limit=_LOOKED_AT)
    return [message for message in last if is_talk(message) and not message.thread_id][:_TALK]


def newest_without_roots(db: Reader, channel_id: int, *, after: int, before: int, limit: int) -> list[Message]:
    """Returns the front-lane messages between two seqs that have no thread, newest first."""
    return db.fetch(_WITHOUT_ROOTS, channel_id=channel_id, lane="front", after=after, before=before, limit=limit)


def has_roots(db: Reader, channel_id: int, *, after: int, before: int) -> bool:
    return bool(db.fetch(_ROOTS, channel_id=channel_id, lane="front", after=after, before=before, limit=1))
