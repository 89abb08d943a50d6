"""Reads a channel's talk for a prompt, without the requests that threads have taken up."""

from collections.abc import Iterator, Mapping

import sqlalchemy as sa

from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import Channel, Message, table_of

# How far back the talk before a root message may lie. It bounds the read where nearly every message is a root.
_LOOKED_AT = 50
_TALK = 10
# An agent has usually missed only a few messages, and one read then answers everything.
_FEW, _PAGE = 16, 200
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


def front_lane_since(db: Reader, channel_id: int, after: int, up_to: int) -> tuple[Iterator[Message], bool]:
    """Returns the front-lane messages between two seqs that have no thread, newest first, and whether any has one."""
    where = {"channel_id": channel_id, "lane": "front", "after": after}
    if len(newest := db.fetch(_ALL, **where, before=up_to + 1, limit=_FEW)) < _FEW:
        return (each for each in newest if not each.thread_id), any(each.thread_id for each in newest)
    return _without_roots(db, where, up_to + 1), bool(db.fetch(_ROOTS, **where, before=up_to + 1, limit=1))


def _without_roots(db: Reader, where: Mapping[str, object], before: int) -> Iterator[Message]:
    while True:
        yield from (page := db.fetch(_WITHOUT_ROOTS, **where, before=before, limit=_PAGE))
        if len(page) < _PAGE:
            return
        before = page[-1].seq
