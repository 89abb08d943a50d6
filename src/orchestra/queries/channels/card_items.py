"""Reads questions, answers, approvals and decisions in the form of messages, for search, exports and transcripts."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.core.types import AuthorKind, ItemKind, Lane
from orchestra.queries.access import AccessById, audit_admin_read
from orchestra.queries.approvals import agents_of_cards, may_see_card
from orchestra.queries.channels.messages import message_view
from orchestra.queries.paging import rows_after
from orchestra.queries.threads.coverage import reads_backstage_in
from orchestra.schemas.views import CardSummary, MessageView
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Card, CardItem, Message, table_of
from orchestra.store.tables.approvals import PUT_TO_A_HUMAN, item_id

_ITEMS, _CARDS = table_of(CardItem), table_of(Card)
_BATCH = 100


def readable(db: Reader, caller: Caller) -> sa.ColumnElement[bool]:
    """Returns a condition that selects, among the card items of channels that the caller may see, the readable ones.

    It is the SQL equivalent of `approvals.may_see_card`.
    """
    if caller.admin:
        return sa.true()
    approved = [agent.handle for agent in db.find(Agent) if caller.handle in (agent.approvers or ())]
    return sa.or_(
        _ITEMS.c.lane == "front",
        reads_backstage_in(caller.handle, _ITEMS.c.channel_id),
        sa.exists().where(_CARDS.c.id == _ITEMS.c.card_id, _CARDS.c.agent.in_(approved)).correlate(_ITEMS),
    )


def channel_ids_among(db: Reader, ids: Collection[int]) -> set[int]:
    """Returns the ids of the channels that these messages and card items are in."""
    tables = (table_of(Message), _ITEMS)
    return set(db.connection.scalars(sa.union(*(sa.select(it.c.channel_id).where(it.c.id.in_(ids)) for it in tables))))


def views_by_id(db: Reader, accesses: AccessById, ids: Collection[int]) -> dict[int, MessageView]:
    """Returns, by id, those of these messages and card items that the caller may read."""
    views = {
        message.id: message_view(message, at.channel.name)
        for message in db.find(Message, id=tuple(each for each in ids if each > 0))
        if (at := accesses.get(message.channel_id)) and at.reads(message.lane)
    }
    items = db.find(CardItem, id=negative) if (negative := tuple(each for each in ids if each < 0)) else []
    cards = _cards_of(db, items)
    agents = agents_of_cards(db, list(cards.values()))
    return views | {
        item.id: _view(item, card, at.channel.name)
        for item in items
        if (at := accesses.get(item.channel_id))
        and may_see_card(at, item.lane, agents[(card := cards[item.card_id]).agent])
    }


def audit_admin_reads(db: Reader, accesses: AccessById, names: Collection[str]) -> None:
    """Notes for the audit log each of the named channels that an admin is shown without being in it."""
    for at in accesses.values():
        if at.channel.name in names:
            audit_admin_read(db, at)


def ids_in_turns(db: Reader, turn_ids: Collection[int]) -> list[int]:
    """Returns the ids of the card items that these turns put to humans, and of the responses to them."""
    cards = sa.select(_CARDS.c.id).where(_CARDS.c.turn_id.in_(turn_ids))
    return list(db.connection.scalars(sa.select(_ITEMS.c.id).where(_ITEMS.c.card_id.in_(cards), PUT_TO_A_HUMAN)))


def lane_after(db: Reader, channel_id: int, lane: Lane, after: int, limit: int) -> list[MessageView]:
    """Returns a lane's first card items after a seq, for an agent that may read the lane. Their `channel` is empty."""
    where = {"channel_id": channel_id, "lane": lane, "by_rule": False}
    return _agents_views(db, rows_after(db, CardItem, "seq", after, limit, **where)[:limit])


def lane_before(db: Reader, channel_id: int, lane: Lane, before: int, limit: int, holding: str) -> list[MessageView]:
    """Returns a lane's last card items before a seq that contain `holding`, in any letter case, newest first.

    They are for an agent that may read the lane, and their `channel` is empty.
    """
    newest = sa.select(_ITEMS).filter_by(channel_id=channel_id, lane=lane, by_rule=False).order_by(_ITEMS.c.seq.desc())
    found: list[MessageView] = []
    while len(found) < limit and (items := db.select(CardItem, newest.where(_ITEMS.c.seq < before).limit(_BATCH))):
        for view in _agents_views(db, items):
            options = view.card.options if view.card and not view.reply_to else []
            if any(holding.casefold() in text.casefold() for text in (view.text, *options)):
                found.append(view)
        before = items[-1].seq
    return found[:limit]


def _agents_views(db: Reader, items: list[CardItem]) -> list[MessageView]:
    cards = _cards_of(db, items)
    return [_view(item, cards[item.card_id], "") for item in items]


def _cards_of(db: Reader, items: Iterable[CardItem]) -> dict[int, Card]:
    ids = tuple({item.card_id for item in items})
    return {card.id: card for card in db.find(Card, id=ids)} if ids else {}


def _view(item: CardItem, card: Card, channel: str) -> MessageView:
    request_id, is_question = item_id(card.id, is_response=False), card.kind == "question"
    kind: ItemKind
    author_kind: AuthorKind
    if item.id == request_id:
        kind, author, author_kind, text = card.kind, card.agent, "agent", card.text
    else:
        # No human is the author if a `deny` pattern that was added meanwhile has overridden their acceptance.
        author, author_kind = (card.decided_by, "human") if card.decided_by else ("system", "system")
        kind, text = "answer" if is_question else "decision", card.answer
    return MessageView(
        id=item.id,
        seq=item.seq,
        channel=channel,
        lane=item.lane,
        author=author,
        author_kind=author_kind,
        text=text,
        created_at=item.created_at,
        client_id=None,
        turn_id=card.turn_id,
        notified=[],
        recipients=[],
        reply_to=None if item.id == request_id else request_id,
        attachments=[],
        source=None,
        redacted_by=None if item.id == request_id else card.redacted_by,
        kind=kind,
        card=CardSummary(
            id=card.id,
            seq=card.seq,
            state="answered" if is_question and card.state == "accepted" else card.state,
            basis=card.basis,
            tool=card.tool,
            options=card.options,
        ),
    )
