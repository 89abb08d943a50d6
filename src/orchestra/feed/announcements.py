"""Reads a channel's events as what an outgoing webhook reports.

Nobody can tell who reads at the other end, so this gives out only what every member of the channel may read.
"""

import sqlalchemy as sa

from orchestra.core.automation import Topic
from orchestra.feed.messages import newest_first
from orchestra.store.cards import Card
from orchestra.store.rows import Reader, table_of
from orchestra.store.work import Event, Message
from orchestra.text.announcements import Announcement

_TOPICS: dict[str, Topic] = {
    "message.posted": "mention",
    "approval.opened": "approval",
    "question.opened": "question",
    "channel.closed": "task",
    "task.closed": "task",
}
_EVENTS = table_of(Event)
_CANDIDATES = sa.select(_EVENTS).where(
    _EVENTS.c.channel_id == sa.bindparam("channel_id"),
    _EVENTS.c.seq > sa.bindparam("after"),
    _EVENTS.c.seq <= sa.bindparam("until"),
    _EVENTS.c.lane == "front",
    _EVENTS.c.kind.in_(_TOPICS),
)


def announcements(db: Reader, channel_id: int, after: int, until: int) -> list[Announcement]:
    events = db.select(Event, _CANDIDATES.order_by(_EVENTS.c.seq), channel_id=channel_id, after=after, until=until)
    posted = tuple(event.fields.get("message_id") for event in events if event.kind == "message.posted")
    messages = {message.seq: message for message in db.find(Message, id=posted)} if posted else {}
    found = []
    for event in events:
        match topic := _TOPICS[event.kind]:
            case "mention":
                found.append(_mention(event, messages.get(event.seq)))
            case "approval" | "question":
                found.append(_card(event, db.first(Card, id=event.fields.get(f"{topic}_id"))))
            case "task":
                found.append(_task(db, event))
    return [each for each in found if each]


def _mention(event: Event, message: Message | None) -> Announcement | None:
    if message is None or message.redacted_by or not (mentioned := message.routing.get("notified")):
        return None
    facts = {"author": message.author, "author_kind": message.author_kind, "mentioned": mentioned}
    return Announcement("mention", event.seq, event.at, facts, message.text)


def _card(event: Event, card: Card | None) -> Announcement | None:
    """One that a rule decided never needed anyone."""
    if card is None or card.basis not in (None, "human"):
        return None
    facts = {"id": card.id, "agent": card.agent, "state": card.state}
    return Announcement(card.kind, event.seq, event.at, facts, card.text if card.lane == "front" else None)


def _task(db: Reader, event: Event) -> Announcement:
    """The channel itself, with the report that closed it, or a task that was opened from it."""
    by, report = event.fields.get("by"), None
    for message in newest_first(db, event.channel_id, "front", after=0, before=event.seq, limit=5) if by else ():
        if (message.author, message.created_at, message.redacted_by) == (by, event.at, None):
            report = message.text
    facts = {"task": event.fields.get("name"), "status": event.fields["status"], "by": by}
    return Announcement("task", event.seq, event.at, facts, report)
