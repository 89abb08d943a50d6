"""Reads webhooks, their deliveries, and the events that outgoing ones report."""

import sqlalchemy as sa

from orchestra.core.automation import TOPIC_OF_EVENT
from orchestra.core.people.permissions import require_manager
from orchestra.queries.access import ChannelAccess
from orchestra.queries.automation import A, common_fields, lapse_of, named, obstacle_of
from orchestra.queries.channels.messages import newest_first
from orchestra.queries.paging import page_of, rows_after
from orchestra.schemas.automation import DeliveryView, IncomingView, OutgoingView
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Card, Delivery, EventRow, IncomingWebhook, Message, OutgoingWebhook, table_of
from orchestra.text.webhook_requests import WebhookEvent

_LAST_DELIVERIES = select_by(Delivery, "outgoing_id").order_by(table_of(Delivery).c.id.desc()).limit(5)

_EVENTS = table_of(EventRow)
_REPORTED = select_by(EventRow, "channel_id").where(_EVENTS.c.lane == "front", _EVENTS.c.kind.in_(TOPIC_OF_EVENT))
_CANDIDATES = _REPORTED.where(_EVENTS.c.seq > sa.bindparam("after"), _EVENTS.c.seq <= sa.bindparam("until"))


def webhooks(db: Reader, access: ChannelAccess, kind: type[A]) -> list[A]:
    require_manager(access.caller, access.channel.owner, "see its webhooks")
    return db.find(kind, channel_id=access.channel.id)


def webhook(db: Reader, access: ChannelAccess, kind: type[A], name: str) -> A:
    require_manager(access.caller, access.channel.owner, "see or change its webhooks")
    return named(db, kind, access.channel, name)


def incoming(db: Reader, access: ChannelAccess) -> list[IncomingView]:
    return [incoming_view(db, access, row) for row in webhooks(db, access, IncomingWebhook)]


def incoming_view(db: Reader, access: ChannelAccess, row: IncomingWebhook) -> IncomingView:
    return IncomingView(
        **common_fields(db, access, row, "wakes", "thread", "when", "prompt", "last_post_at"),
        obstacle=obstacle_of(db, access.channel, row),
        has_signing_secret=bool(row.sealed_signing_secret),
    )


def outgoing(db: Reader, access: ChannelAccess) -> list[OutgoingView]:
    return [outgoing_view(db, access, row) for row in webhooks(db, access, OutgoingWebhook)]


def outgoing_view(db: Reader, access: ChannelAccess, row: OutgoingWebhook) -> OutgoingView:
    return OutgoingView(
        **common_fields(db, access, row, "host", "events", "format"),
        obstacle=lapse_of(db, access.channel, row),
        last_deliveries=[delivery_view(each) for each in db.select(Delivery, _LAST_DELIVERIES, outgoing_id=row.id)],
    )


def deliveries_after(db: Reader, access: ChannelAccess, name: str, after: int, limit: int) -> Page[DeliveryView]:
    rows = rows_after(db, Delivery, "id", after, limit, outgoing_id=webhook(db, access, OutgoingWebhook, name).id)
    return page_of(rows, "id", limit, delivery_view)


def delivery_view(delivery: Delivery) -> DeliveryView:
    return DeliveryView.model_validate(delivery, from_attributes=True)


def webhook_events_between(db: Reader, channel_id: int, after: int, until: int) -> list[WebhookEvent]:
    events = db.select(EventRow, _CANDIDATES.order_by(_EVENTS.c.seq), channel_id=channel_id, after=after, until=until)
    posted = tuple(event.fields["message_id"] for event in events if event.kind == "message.posted")
    messages = {message.seq: message for message in db.find(Message, id=posted)} if posted else {}
    found = []
    for event in events:
        match topic := TOPIC_OF_EVENT[event.kind]:
            case "mention":
                found.append(_mention(event, messages.get(event.seq)))
            case "approval" | "question":
                found.append(_card(event, db.first(Card, id=event.fields.get(f"{topic}_id"))))
            case "task":
                found.append(_task(db, event))
    return [each for each in found if each]


def _mention(event: EventRow, message: Message | None) -> WebhookEvent | None:
    if message is None or message.redacted_by or not (mentioned := message.routing.get("notified")):
        return None
    facts = {"author": message.author, "author_kind": message.author_kind, "mentioned": mentioned}
    return WebhookEvent("mention", event.seq, event.at, facts, message.text)


def _card(event: EventRow, card: Card | None) -> WebhookEvent | None:
    """Builds the webhook event for an opened card, or returns None if a rule decided it and so no human was needed."""
    if card is None or card.basis not in (None, "human"):
        return None
    facts = {"id": card.id, "agent": card.agent, "state": card.state}
    return WebhookEvent(card.kind, event.seq, event.at, facts, card.text if card.lane == "front" else None)


def _task(db: Reader, event: EventRow) -> WebhookEvent:
    """Builds the webhook event for the closing of a channel, with its closing report, or of one of its tasks."""
    by, report = event.fields.get("by"), None
    for message in newest_first(db, event.channel_id, "front", after=0, before=event.seq, limit=5) if by else ():
        if (message.author, message.created_at, message.redacted_by) == (by, event.at, None):
            report = message.text
    facts = {"task": event.fields.get("name"), "status": event.fields["status"], "by": by}
    return WebhookEvent("task", event.seq, event.at, facts, report)
