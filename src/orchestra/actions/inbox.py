"""Puts things in people's inboxes, and takes them out."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.core.budgets import Budget, first_spent
from orchestra.core.errors import NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.push import GRACE_S
from orchestra.core.types import AlertKind
from orchestra.live.notifier import Ring
from orchestra.queries.access import Visit
from orchestra.queries.approvals import is_for
from orchestra.queries.channels.channel_list import attention_of
from orchestra.queries.inbox.alerts import IS_NEWS
from orchestra.queries.spending.budgets import budgets_over
from orchestra.store.rows import table_of
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.directory import Human
from orchestra.store.tables.inbox import Alert, Push, Subscription
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Chain, Turn

_ALERTS = table_of(Alert)
_WAITS = ("approval", "question", "held", "budget")


def alert(room: Room, kind: AlertKind, humans: Iterable[str], about: Message | Card) -> None:
    """`about` is the card of an approval or question, and otherwise the message or note."""
    subject = "card_id" if kind in ("approval", "question") else "message_id"
    values = {"seq": about.seq, subject: about.id, "turn_id": about.turn_id}
    due_at = room.now + timedelta(seconds=GRACE_S)
    for human in dict.fromkeys(humans):
        if kind in ("held", "budget", "automation"):
            _drop_earlier(room, kind, human, about.turn_id)
        row = room.db.insert(Alert, human=human, channel_id=room.id, kind=kind, created_at=room.now, **values)
        for subscription in room.db.find(Subscription, human=human):
            room.db.insert(Push, subscription_id=subscription.id, alert_id=row.id, due_at=due_at)
        room.act.rings.add(Ring(attention_of(human)))


def able_to_release(room: Room, card: Card | None = None) -> list[str]:
    """Who may decide the card or, with none, continue a chain."""
    humans = room.members | {admin.handle: admin for admin in room.db.find(Human, admin=True)}
    visits = [Visit(Caller(human.handle, human.admin), room.channel, None) for human in humans.values()]
    able = [visit for visit in visits if card is None or is_for(room.db, visit, card, room.agents[card.agent])]
    return [visit.caller.handle for visit in able]


def waited_for(room: Room, turn_id: int, card: Card | None = None) -> list[str]:
    """Whoever opened the turn's chain, if they can release it. Otherwise all who can for a card, or else the owner."""
    opener = room.db.one(Chain, id=room.db.one(Turn, id=turn_id).chain_id).opener
    able = able_to_release(room, card)
    return [opener] if opener in able else able if card else [room.channel.owner]


def hand_on_waits(room: Room) -> None:
    """After a change of who may do what. Work must not wait in the inboxes of only those who cannot release it."""
    alerted: defaultdict[tuple[AlertKind, int, int | None, int | None], set[str]] = defaultdict(set)
    for each in room.db.find(Alert, channel_id=room.id, kind=_WAITS) if room.unfinished() else ():
        if each.turn_id:
            alerted[each.kind, each.turn_id, each.card_id, each.message_id].add(each.human)
    for (kind, turn_id, card_id, message_id), humans in alerted.items():
        card = room.db.one(Card, id=card_id) if card_id else None
        if card and card.ended_at:
            continue
        if kind == "budget":
            heirs = budget_keepers(room, first_spent(budgets_over(room.db, room.channel, room.now)))
            able = [*heirs, *(admin.handle for admin in room.db.find(Human, admin=True))]
        else:
            heirs, able = waited_for(room, turn_id, card), able_to_release(room, card)
        if humans.isdisjoint(able):
            alert(room, kind, heirs, card or room.db.one(Message, id=message_id))


def budget_keepers(room: Room, budget: Budget | None) -> list[str]:
    if budget and budget.scope == "month":
        return [admin.handle for admin in room.db.find(Human, admin=True)]
    return [room.channel.owner]


def channels_waiting_for(act: Act, human: str) -> set[int]:
    return {each.channel_id for each in act.db.find(Alert, human=human, kind=_WAITS)}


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
    """Keeps one item for a channel's budget, one for its automation, and one for each held chain."""
    for earlier in room.db.find(Alert, human=human, kind=kind, channel_id=room.id):
        if kind != "held" or len({turn.chain_id for turn in room.db.find(Turn, id=(earlier.turn_id, turn_id))}) == 1:
            room.db.delete(Alert, id=earlier.id)
