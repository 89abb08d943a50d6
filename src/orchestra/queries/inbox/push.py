"""Reads the push notifications that are due. What one may say is decided when it is sent, not when it was queued."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.queries.inbox.items import item_of
from orchestra.schemas.inbox import InboxItem
from orchestra.store.rows import Reader, select_by
from orchestra.store.tables import Human, Push, PushKey, Subscription, Token, table_of

_PUSHES = table_of(Push)
_IS_DUE = _PUSHES.c.due_at <= sa.bindparam("now")
_OWED = sa.select(_PUSHES.c.subscription_id).where(_IS_DUE).distinct()
_NEXT = select_by(Push, "subscription_id").where(_IS_DUE).order_by(_PUSHES.c.alert_id).limit(1)


@dataclass(frozen=True)
class Recipient:
    subscription: Subscription
    key: PushKey


@dataclass(frozen=True)
class DuePush:
    push: Push
    # None if the subscription or its session has ended.
    recipient: Recipient | None = None
    # None if the alert no longer needs attention, or the person may no longer read it.
    item: InboxItem | None = None


def owed_subscriptions(db: Reader, now: datetime) -> list[int]:
    return list(db.connection.scalars(_OWED, {"now": now}))


def next_due(db: Reader, subscription_id: int, now: datetime) -> DuePush | None:
    if not (found := db.select(Push, _NEXT, subscription_id=subscription_id, now=now)):
        return None
    subscription, key = db.first(Subscription, id=subscription_id), db.first(PushKey, id=1)
    if not (subscription and key and (caller := _holder(db, subscription, now))):
        return DuePush(found[0])
    return DuePush(found[0], Recipient(subscription, key), item_of(db, caller, found[0].alert_id))


def _holder(db: Reader, subscription: Subscription, now: datetime) -> Caller | None:
    token = db.one(Token, digest=subscription.session)
    if token.expires_at and token.expires_at <= now:
        return None
    human = db.one(Human, handle=token.subject)
    return Caller(human.handle, human.admin)
