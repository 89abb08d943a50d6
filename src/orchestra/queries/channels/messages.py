"""Reads messages and events."""

from collections.abc import Iterable

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.names import thread_name
from orchestra.core.search.patterns import in_any_case
from orchestra.core.types import Lane
from orchestra.queries.access import ChannelAccess
from orchestra.queries.paging import page_of, rows_after
from orchestra.schemas import events
from orchestra.schemas.views import AttachmentView, MessageView, Page, PostedView, WebSourceView
from orchestra.store.rows import CompiledQuery, Reader, select_by
from orchestra.store.tables import EventRow, Message, table_of

_MESSAGES = table_of(Message)
_NEWEST_FIRST = CompiledQuery(
    Message,
    select_by(Message, "channel_id", "lane")
    .where(_MESSAGES.c.seq > sa.bindparam("after"), _MESSAGES.c.seq < sa.bindparam("before"))
    .order_by(_MESSAGES.c.seq.desc())
    .limit(sa.bindparam("limit")),
)


def message_view(message: Message, channel: str) -> MessageView:
    return MessageView(
        id=message.id,
        seq=message.seq,
        channel=channel,
        lane=message.lane,
        author=message.author,
        author_kind=message.author_kind,
        text=message.text,
        created_at=message.created_at,
        client_id=message.client_id,
        turn_id=message.turn_id,
        notified=message.routing.get("notified", []),
        recipients=message.routing.get("recipients", []),
        reply_to=message.reply_to,
        attachments=[AttachmentView.model_validate(each) for each in message.attachments or ()],
        sources=[WebSourceView(**each) for each in message.sources or ()],
        source=message.source,
        is_unmatched=message.is_unmatched,
        redacted_by=message.redacted_by,
        thread=thread_name(channel, message.id) if message.thread_id else None,
        edited_at=message.edited_at,
    )


def posted_view(message: Message, channel: str) -> PostedView:
    names = ("woke", "steered", "answered", "unknown_mentions", "not_allowed")
    routing = {name: message.routing.get(name, []) for name in names}
    return PostedView.model_validate(dict(message_view(message, channel)) | routing | {"chain": message.chain_id})


def message_in(db: Reader, access: ChannelAccess, message_id: int) -> Message:
    message = db.first(Message, id=message_id, channel_id=access.channel.id)
    if message is None or not access.reads(message.lane):
        raise NotFound(f"there is no message {message_id} in this channel")
    return message


def messages_after(db: Reader, access: ChannelAccess, lane: Lane, after: int, limit: int) -> Page[MessageView]:
    access.require_lane(lane)
    rows = rows_after(db, Message, "seq", after, limit, channel_id=access.channel.id, lane=lane)
    return page_of(rows, "seq", limit, lambda message: message_view(message, access.channel.name))


def newest_first(
    db: Reader, channel_id: int, lane: Lane, *, after: int, before: int, limit: int, holding: str = ""
) -> list[Message]:
    where = {"channel_id": channel_id, "lane": lane, "after": after, "before": before, "limit": limit}
    if not holding:
        return db.fetch(_NEWEST_FIRST, **where)
    return db.select(Message, _NEWEST_FIRST.statement.where(holds_text(holding)), **where)


def holds_text(holding: str) -> sa.ColumnElement[bool]:
    """Returns a condition that selects the messages that contain a text, in any letter case."""
    # SQLite folds only ASCII's letter case, and so does PostgreSQL in some locales.
    text = _MESSAGES.c.text
    return text.icontains(holding, autoescape=True) if holding.isascii() else text.regexp_match(in_any_case(holding))


def quoted_by(db: Reader, messages: Iterable[Message]) -> dict[int | None, Message]:
    """Returns, by id, the messages that these quote. Only the front lane can be quoted, so any reader may see them."""
    ids = tuple({message.reply_to for message in messages if message.reply_to})
    return {original.id: original for original in db.find(Message, id=ids)} if ids else {}


def events_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[events.AnyEvent]:
    lanes = {} if access.reads_backstage else {"lane": "front"}
    rows = rows_after(db, EventRow, "seq", after, limit, channel_id=access.channel.id, **lanes)
    posted = tuple(row.fields["message_id"] for row in rows[:limit] if row.kind == "message.posted")
    messages = {message.id: message for message in db.find(Message, id=posted)} if posted else {}

    def view(row: EventRow) -> events.Event:
        event = typed_event(row, with_backstage=access.reads_backstage)
        if isinstance(event, events.MessagePosted):
            return event.model_copy(update={"message": message_view(messages[event.message_id], access.channel.name)})
        return event

    return page_of(rows, "seq", limit, view)


def typed_event(row: EventRow, *, with_backstage: bool = False) -> events.Event:
    """Reads a stored event into the model of its kind."""
    fields = row.fields | ((row.backstage_fields or {}) if with_backstage else {})
    return events.BY_KIND[row.kind].model_validate(fields | {"seq": row.seq, "at": row.at}, extra="ignore")
