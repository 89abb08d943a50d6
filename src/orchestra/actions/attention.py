"""Puts things in people's inboxes, and takes them out."""

from collections.abc import Iterable
from datetime import timedelta

import sqlalchemy as sa

from orchestra.actions.act import Act
from orchestra.actions.room import Room
from orchestra.core.access import Caller
from orchestra.core.errors import NotFound
from orchestra.core.pushes import GRACE_S
from orchestra.core.words import AlertKind
from orchestra.feed.alerts import IS_NEWS
from orchestra.feed.bell import Ring
from orchestra.feed.listing import attention_of
from orchestra.store.attention import Alert, Push, Subscription
from orchestra.store.cards import Card
from orchestra.store.rows import table_of
from orchestra.store.work import Message, Turn

_ALERTS = table_of(Alert)


def alert(room: Room, kind: AlertKind, humans: Iterable[str], about: Message | Card) -> None:
    """`about` is the card of an approval or question, and otherwise the message or note."""
    subject = "card_id" if kind in ("approval", "question") else "message_id"
    values = {"seq": about.seq, subject: about.id, "turn_id": about.turn_id}
    due_at = room.now + timedelta(seconds=GRACE_S)
    for human in dict.fromkeys(humans):
        if kind in ("held", "budget"):
            _drop_earlier(room, kind, human, about.turn_id)
        row = room.db.insert(Alert, human=human, channel_id=room.id, kind=kind, created_at=room.now, **values)
        for subscription in room.db.find(Subscription, human=human):
            room.db.insert(Push, subscription_id=subscription.id, alert_id=row.id, due_at=due_at)
        room.act.rings.add(Ring(attention_of(human)))


def dismiss(act: Act, caller: Caller, alert_id: int) -> None:
    """What it is about stays as it is: a card stays pending."""
    if not act.db.delete(Alert, id=alert_id, human=caller.handle):
        raise NotFound(f"there is no item {alert_id} in your inbox")
    act.rings.add(Ring(attention_of(caller.handle)))


def dismiss_news(act: Act, caller: Caller, through: int | None) -> None:
    statement = sa.delete(_ALERTS).where(_ALERTS.c.human == caller.handle, IS_NEWS)
    act.db.connection.execute(statement if through is None else statement.where(_ALERTS.c.id <= through))
    act.rings.add(Ring(attention_of(caller.handle)))


def forget(act: Act, settled: list[int]) -> None:
    act.db.delete(Alert, id=tuple(settled))


def _drop_earlier(room: Room, kind: AlertKind, human: str, turn_id: int | None) -> None:
    """A channel's budget is one item, and so is a chain, however often it is held."""
    for earlier in room.db.find(Alert, human=human, kind=kind, channel_id=room.id):
        if kind == "budget" or len({turn.chain_id for turn in room.db.find(Turn, id=(earlier.turn_id, turn_id))}) == 1:
            room.db.delete(Alert, id=earlier.id)
