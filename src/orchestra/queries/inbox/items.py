"""Reads someone's inbox."""

from dataclasses import dataclass

from orchestra.core.people.permissions import Caller
from orchestra.core.text.sizes import one_line
from orchestra.queries.access import audit_admin_read
from orchestra.queries.approvals import agents_of_cards, approval_view, question_view
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.channels.channel_list import channel_names, with_counts
from orchestra.queries.inbox import alerts
from orchestra.queries.inbox.alerts import alerts_by_home, drop_undecidable_alerts, open_alerts
from orchestra.queries.threads.coverage import accesses_to
from orchestra.queries.threads.summaries import titles_of
from orchestra.schemas.inbox import EXCERPT_CHARS, InboxItem, UnreadView
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Alert, Card, Message, Turn


@dataclass(frozen=True)
class Inbox:
    # The items that hold up work. They are oldest first, so that a new one does not move the buttons of the others.
    waits: list[InboxItem]
    # All other items, newest first.
    news: list[InboxItem]
    has_older_news: bool
    agents: set[str]


def inbox_of(db: Reader, caller: Caller) -> Inbox:
    kinds = (alerts.WAITS, alerts.NEWEST_FAILURES, alerts.NEWEST_MENTIONS)
    found = sorted((alert for which in kinds for alert in open_alerts(db, caller, which)), key=lambda alert: alert.id)
    items = _items(db, caller, found)
    news = [item for item in reversed(items) if not _holds_up_work(item)]
    agents = {agent.handle for agent in db.find(Agent, handle=tuple({item.author for item in items}))}
    waits = [item for item in items if _holds_up_work(item)]
    return Inbox(waits, news[: alerts.COUNT_CAP - 1], len(news) >= alerts.COUNT_CAP, agents)


def items_after(db: Reader, caller: Caller, after: int, limit: int) -> Page[InboxItem]:
    rows = open_alerts(db, caller, alerts.AFTER, after=after, limit=limit + 1)
    return Page(items=_items(db, caller, rows[:limit]), next=rows[limit - 1].id if rows[limit:] else None)


def item_of(db: Reader, caller: Caller, alert_id: int) -> InboxItem | None:
    return next(iter(_items(db, caller, open_alerts(db, caller, alerts.ONE, id=alert_id))), None)


def unread_after(db: Reader, caller: Caller, after: int, limit: int) -> Page[UnreadView]:
    rows = sorted((each for each in channel_names(db, caller) if each.id > after), key=lambda each: each.id)
    views = [
        UnreadView(
            channel=each.name,
            unread=each.all_unread,
            unread_in_threads=each.unread_in_threads,
            mentions=each.mentions,
            needs_you=each.needs_you,
        )
        for each in with_counts(db, caller, rows[:limit], alerts_by_home(db, caller))
    ]
    return Page(items=views, next=rows[limit - 1].id if rows[limit:] else None)


def _holds_up_work(item: InboxItem) -> bool:
    return item.turn_id is not None and item.kind not in ("mention", "failure", "skill")


def _items(db: Reader, caller: Caller, found: list[Alert]) -> list[InboxItem]:
    by_channel = accesses_to(db, caller, (alert.channel_id for alert in found))
    found = drop_undecidable_alerts(db, by_channel, found)
    titles = titles_of(db, [access.channel for access in by_channel.values()])
    cards = {card.id: card for card in db.find(Card, id=tuple(alert.card_id for alert in found if alert.card_id))}
    messages = {row.id: row for row in db.find(Message, id=tuple(a.message_id for a in found if a.message_id))}
    turns = {turn.id: turn for turn in db.find(Turn, id=tuple(alert.turn_id for alert in found if alert.turn_id))}
    agents = agents_of_cards(db, list(cards.values()))

    def item(alert: Alert) -> InboxItem:
        access, card = audit_admin_read(db, by_channel[alert.channel_id]), cards.get(alert.card_id or 0)
        home = by_channel[home_id(access.channel)].channel
        subject = card or messages[alert.message_id or 0]
        return InboxItem(
            id=alert.id,
            kind=alert.kind,
            channel=access.channel.name,
            parent=home.name if alert.channel_id in titles else None,
            thread_title=titles.get(alert.channel_id),
            direct_agent=home.direct_agent if home.direct_human == access.caller.handle else None,
            seq=alert.seq,
            link=f"/channels/{access.channel.name}?at={alert.seq}",
            author=turns[alert.turn_id].agent if alert.turn_id else messages[subject.id].author,
            text=one_line(subject.text, EXCERPT_CHARS),
            turn_id=alert.turn_id,
            chain=turns[alert.turn_id].chain_id if alert.turn_id else None,
            approval=approval_view(db, card, access, agents[card.agent]) if card and card.kind == "approval" else None,
            question=question_view(db, card, access, agents[card.agent]) if card and card.kind == "question" else None,
            created_at=alert.created_at,
        )

    return [item(alert) for alert in found]
