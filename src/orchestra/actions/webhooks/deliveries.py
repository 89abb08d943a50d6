"""Turns a channel's events into deliveries, and keeps count of the attempts at each.

These take the webhook's lock and never the channel's, so no turn waits for them. An attempt is committed before it is
made. One that a crash cuts short is made again, under the same `webhook-id`.
"""

import random
import secrets
from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus

import sqlalchemy as sa

from orchestra.actions.audit import audit
from orchestra.actions.context import Act
from orchestra.core import limits
from orchestra.core.automation import RETRY_WAITS_S, retry_wait
from orchestra.core.errors import Conflict, NotFound, Refusal
from orchestra.queries.automation import lapse_of
from orchestra.queries.webhooks import announcements
from orchestra.store.rows import table_of
from orchestra.store.tables.automation import Delivery, OutgoingWebhook
from orchestra.store.tables.directory import Channel, Installation
from orchestra.text.webhook_requests import Announcement, body_of, signed_headers

_EVENTS_AT_ONCE = 1_000
_LEASE = timedelta(seconds=60)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_DELIVERIES = table_of(Delivery)
_OWN = sa.select(_DELIVERIES).where(_DELIVERIES.c.outgoing_id == sa.bindparam("outgoing_id"))
_DUE = _OWN.where(_DELIVERIES.c.next_attempt_at <= sa.bindparam("now")).order_by(_DELIVERIES.c.id).limit(1)
_NEWEST_FIRST = _OWN.order_by(_DELIVERIES.c.id.desc())
_TOO_MANY = _NEWEST_FIRST.where(_DELIVERIES.c.state == "pending").offset(limits.WAITING_DELIVERIES)
_TOO_OLD = _NEWEST_FIRST.where(_DELIVERIES.c.state != "pending").offset(limits.KEPT_DELIVERIES)


@dataclass(frozen=True)
class Attempt:
    delivery: Delivery
    url: str = field(repr=False)
    body: bytes
    headers: dict[str, str]
    may_be_internal: bool


def follow(act: Act, outgoing_id: int) -> None:
    if (webhook := act.db.lock(OutgoingWebhook, id=outgoing_id, paused=False)) is None:
        return
    channel = act.db.one(Channel, id=webhook.channel_id)
    until = min(channel.seq, webhook.cursor + _EVENTS_AT_ONCE)
    found = announcements(act.db, channel.id, webhook.cursor, until)
    act.db.update(webhook, cursor=until)
    if (wanted := [news for news in found if news.topic in webhook.events]) and not lapse_of(act.db, channel, webhook):
        for news in wanted:
            queue(act, webhook, news.topic, news.seq)
        for oldest in act.db.select(Delivery, _TOO_MANY, outgoing_id=webhook.id):
            _give_up(act, oldest, f"dropped, since at most {limits.WAITING_DELIVERIES:,} deliveries may wait")


def queue(act: Act, webhook: OutgoingWebhook, event: str, seq: int) -> Delivery:
    return act.db.insert(
        Delivery,
        outgoing_id=webhook.id,
        channel_id=webhook.channel_id,
        webhook_id=f"msg_{secrets.token_hex(16)}",
        event=event,
        seq=seq,
        created_at=act.now,
        next_attempt_at=act.now,
    )


def begin_next(act: Act, outgoing_id: int, public_url: str | None) -> Attempt | None:
    """The oldest of its deliveries that are due."""
    if (webhook := act.db.lock(OutgoingWebhook, id=outgoing_id, paused=False)) is None:
        return None
    base_url = public_url or act.db.one(Installation, id=1).url or ""
    while due := act.db.select(Delivery, _DUE, outgoing_id=webhook.id, now=act.now):
        try:
            return begin(act, webhook, due[0], base_url)
        except Refusal as refusal:
            _give_up(act, due[0], f"not sent: {refusal}")
    return None


def begin(act: Act, webhook: OutgoingWebhook, delivery: Delivery, base_url: str) -> Attempt:
    channel = act.db.one(Channel, id=webhook.channel_id)
    if lapse := lapse_of(act.db, channel, webhook):
        raise Conflict(lapse)
    if delivery.attempts > (0 if delivery.event == "test" else len(RETRY_WAITS_S)):
        raise Conflict("the server stopped during the last attempt")
    if delivery.event == "test":
        found = [Announcement("test", delivery.seq, delivery.created_at, {})]
    elif not (found := announcements(act.db, channel.id, delivery.seq - 1, delivery.seq)):
        raise NotFound("what it reported has been removed")
    body = body_of(found[0], webhook.format, channel.name, base_url)
    url, secret = act.vault.unseal(webhook.sealed_url), act.vault.unseal(webhook.sealed_secret)
    delivery = act.db.update(delivery, attempts=delivery.attempts + 1, next_attempt_at=act.now + _LEASE)
    headers = signed_headers(secret, delivery.webhook_id, act.now, body)
    return Attempt(delivery, url, body, headers, webhook.is_internal)


def finish(act: Act, attempted: Delivery, status: int | None, fault: str = "", retry_after_s: float = 0) -> Delivery:
    """With the receiver's status, or else the reason why there is none."""
    webhook = act.db.lock(OutgoingWebhook, id=attempted.outgoing_id)
    if not (webhook and act.db.first(Delivery, id=attempted.id, state="pending", attempts=attempted.attempts)):
        return attempted
    result = fault if status is None else f"{status} {_PHRASES.get(status, '')}".strip()
    wait_s = None if attempted.event == "test" else retry_wait(attempted.attempts, retry_after_s, random.random())
    if status and 300 <= status < 400:
        result += "; redirects are not followed"
    if status == HTTPStatus.GONE and attempted.event != "test":
        result, wait_s = f"{result}; the webhook was paused", None
        act.db.update(webhook, paused=True)
        channel = act.db.one(Channel, id=webhook.channel_id).name
        audit(act, "system", "outgoing_webhook.updated", channel=channel, subject=webhook.name, changed=["paused"])
    state = "delivered" if status and 200 <= status < 300 else "failed" if wait_s is None else "pending"
    next_attempt_at = act.now + timedelta(seconds=wait_s) if wait_s and state == "pending" else None
    delivery = act.db.update(attempted, state=state, status=status, result=result, next_attempt_at=next_attempt_at)
    if old := act.db.select(Delivery, _TOO_OLD, outgoing_id=webhook.id):
        act.db.delete(Delivery, id=tuple(each.id for each in old))
    return delivery


def _give_up(act: Act, delivery: Delivery, result: str) -> None:
    act.db.update(delivery, state="failed", result=result, next_attempt_at=None)
