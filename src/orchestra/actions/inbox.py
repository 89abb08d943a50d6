"""Adds items to people's inboxes, and removes them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core.budgets import Budget, first_spent
from orchestra.core.errors import NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.push import GRACE_S
from orchestra.core.types import AlertKind
from orchestra.live.notifier import Notification
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import may_decide_card
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.inbox.alerts import IS_NEWS
from orchestra.queries.spending.budgets import budgets_over
from orchestra.queries.spending.held_work import Hold, newest_hold_note
from orchestra.queries.turns.debts import owed_in
from orchestra.store.tables import Alert, Card, Chain, Human, Message, Push, Subscription, Turn, table_of

_ALERTS = table_of(Alert)
_WAITS: tuple[AlertKind, ...] = ("approval", "question", "held", "unattended", "budget")


def alert(locked: LockedChannel, kind: AlertKind, humans: Iterable[str], about: Message | Card) -> None:
    """Adds an item to each human's inbox, and queues a push for each of their subscriptions.

    `about` is the card of an approval or question, and otherwise the message or note.
    """
    subject = "card_id" if kind in ("approval", "question") else "message_id"
    values = {"seq": about.seq, subject: about.id, "turn_id": about.turn_id}
    due_at = locked.now + timedelta(seconds=GRACE_S)
    alerted = list(dict.fromkeys(humans))
    locked.follow(alerted)
    for human in alerted:
        if kind in ("held", "unattended", "budget", "automation"):
            _drop_earlier(locked, kind, human, about.turn_id)
        row = locked.db.insert(Alert, human=human, channel_id=locked.id, kind=kind, created_at=locked.now, **values)
        for subscription in locked.db.find(Subscription, human=human):
            locked.db.insert(Push, subscription_id=subscription.id, alert_id=row.id, due_at=due_at)
        locked.ctx.notifications.add(Notification(attention_topic(human)))


def able_to_release(locked: LockedChannel, card: Card | None = None) -> list[str]:
    """Returns the handles of those who may decide the card or, without a card, continue a held chain."""
    humans = locked.members | {admin.handle: admin for admin in locked.db.find(Human, admin=True)}
    accesses = [ChannelAccess(Caller(human.handle, human.admin), locked.channel, None) for human in humans.values()]
    if card:
        accesses = [each for each in accesses if may_decide_card(locked.db, each, card, locked.agents[card.agent])]
    return [access.caller.handle for access in accesses]


def humans_to_alert(locked: LockedChannel, turn_id: int, card: Card | None = None) -> list[str]:
    """Returns the humans to alert when a turn waits for a card or is held.

    That is the chain's opener, if they can release the turn. Otherwise it is everyone who can decide the card or,
    without a card, the channel's owner. A card also goes to those whom its agent owes an answer, if they can decide it.
    """
    turn = locked.db.one(Turn, id=turn_id)
    opener, able = locked.db.one(Chain, id=turn.chain_id).opener, able_to_release(locked, card)
    if card and opener in able:
        return [human for human in dict.fromkeys([opener, *owed_in(locked.db, turn, locked.members)]) if human in able]
    return [opener] if opener in able else able if card else [locked.channel.owner]


def reassign_waiting_alerts(locked: LockedChannel) -> None:
    """Alerts other people about waiting work that nobody who was alerted can release any more.

    Call it after any change of access.
    """
    alerted: defaultdict[tuple[AlertKind, int, int | None, int | None], set[str]] = defaultdict(set)
    for each in locked.db.find(Alert, channel_id=locked.id, kind=_WAITS) if locked.unfinished() else ():
        if each.turn_id:
            alerted[each.kind, each.turn_id, each.card_id, each.message_id].add(each.human)
    for (kind, turn_id, card_id, message_id), humans in alerted.items():
        card = locked.db.one(Card, id=card_id) if card_id else None
        if card and card.ended_at:
            continue
        if kind == "budget":
            heirs = humans_to_alert_for_budget(locked, first_spent(budgets_over(locked.db, locked.channel, locked.now)))
            able = [*heirs, *(admin.handle for admin in locked.db.find(Human, admin=True))]
        else:
            heirs, able = humans_to_alert(locked, turn_id, card), able_to_release(locked, card)
        if humans.isdisjoint(able):
            alert(locked, kind, heirs, card or locked.db.one(Message, id=message_id))


def pass_on_hold_alerts(locked: LockedChannel, stopped: Turn) -> None:
    """Keeps the inbox item that a channel and its threads share for held work, when one of them stops holding any.

    `stopped` is the turn as it was while held. The item moves to a place that still holds work.
    """
    hold: Hold = "budget" if stopped.over_budget else "unattended"
    if locked.unfinished(**{"over_budget" if stopped.over_budget else "held_unattended": True}):
        return
    items = [each for each in locked.db.find(Alert, channel_id=locked.id, kind=hold) if each.turn_id]
    if items and (note := newest_hold_note(locked.db, locked.channel, hold)):
        for item in items:
            locked.db.update(item, channel_id=note.channel_id, seq=note.seq, message_id=note.id, turn_id=note.turn_id)
            locked.ctx.notifications.add(Notification(attention_topic(item.human)))


def humans_to_alert_for_budget(locked: LockedChannel, budget: Budget | None) -> list[str]:
    """Returns the humans to alert about a budget: the admins for the monthly one, and otherwise the channel's owner."""
    if budget and budget.scope == "month":
        return [admin.handle for admin in locked.db.find(Human, admin=True)]
    return [locked.channel.owner]


def channels_waiting_for(ctx: ActionContext, human: str) -> set[int]:
    """Returns the ids of the channels for which the human's inbox has a card, held work or a budget item."""
    return {each.channel_id for each in ctx.db.find(Alert, human=human, kind=_WAITS)}


def dismiss(ctx: ActionContext, caller: Caller, alert_id: int) -> None:
    """Removes one item from the caller's inbox. Its subject is unchanged, so a card stays pending."""
    if not ctx.db.delete(Alert, id=alert_id, human=caller.handle):
        raise NotFound(f"there is no item {alert_id} in your inbox")
    ctx.notifications.add(Notification(attention_topic(caller.handle)))


def dismiss_news(ctx: ActionContext, caller: Caller, through: int | None) -> None:
    """Removes the caller's inbox items that no work waits on, up to the id `through` if it is given."""
    statement = sa.delete(_ALERTS).where(_ALERTS.c.human == caller.handle, IS_NEWS)
    ctx.db.connection.execute(statement if through is None else statement.where(_ALERTS.c.id <= through))
    ctx.notifications.add(Notification(attention_topic(caller.handle)))


def delete_settled_alerts(ctx: ActionContext, settled: list[int]) -> None:
    """Deletes the inbox items with these ids, which no longer need anyone's attention."""
    ctx.db.delete(Alert, id=tuple(settled))


def _drop_earlier(locked: LockedChannel, kind: AlertKind, human: str, turn_id: int | None) -> None:
    """Deletes the human's earlier inbox items that a new one replaces.

    A channel gets one item for its budget, one for its automation, one for its held unattended work, and one for each
    held chain.
    """
    for earlier in locked.db.find(Alert, human=human, kind=kind, channel_id=locked.id):
        turns = tuple(filter(None, (earlier.turn_id, turn_id)))
        if kind != "held" or len({turn.chain_id for turn in locked.db.find(Turn, id=turns)}) == 1:
            locked.db.delete(Alert, id=earlier.id)
