"""Turns a channel's events into deliveries, and counts the attempts at each.

These actions take the webhook's lock and never the channel's, so no turn waits for them. An attempt is committed before
it is made. One that a crash cuts short is made again, under the same `webhook-id`.
"""

import heapq
import random
import secrets
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from http import HTTPStatus
from typing import Literal

import sqlalchemy as sa

from orchestra.actions.audit import audit
from orchestra.actions.context import ActionContext
from orchestra.actions.threads.activity import take_activity
from orchestra.core import limits
from orchestra.core.automation import RETRY_WAITS_S, DeliveryState, Topic, retry_wait
from orchestra.core.errors import Conflict, NotFound, Refusal
from orchestra.queries.automation import lapse_of
from orchestra.queries.webhooks import webhook_events_between
from orchestra.store.rows import select_by
from orchestra.store.tables import Channel, Delivery, Installation, OutgoingWebhook, table_of
from orchestra.text.webhook_requests import WebhookEvent, body_of, signed_headers

_EVENTS_AT_ONCE = 1_000
_LEASE = timedelta(seconds=60)
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
_DELIVERIES = table_of(Delivery)
_OWN = select_by(Delivery, "outgoing_id")
_DUE = _OWN.where(_DELIVERIES.c.next_attempt_at <= sa.bindparam("now")).order_by(_DELIVERIES.c.id).limit(1)
_NEWEST_FIRST = _OWN.order_by(_DELIVERIES.c.id.desc())
_TOO_MANY = _NEWEST_FIRST.where(_DELIVERIES.c.state == "pending").offset(limits.WAITING_DELIVERIES)
_TOO_OLD = _NEWEST_FIRST.where(_DELIVERIES.c.state != "pending").offset(limits.KEPT_DELIVERIES)


@dataclass(frozen=True)
class DeliveryAttempt:
    delivery: Delivery
    url: str = field(repr=False)
    body: bytes
    headers: dict[str, str]
    may_be_internal: bool


def queue_new_deliveries(ctx: ActionContext, outgoing_id: int) -> None:
    """Queues a delivery for each new event that a webhook subscribes to, in its channel and that one's threads."""
    if (webhook := ctx.db.lock(OutgoingWebhook, id=outgoing_id, paused=False)) is None:
        return
    channel = ctx.db.one(Channel, id=webhook.channel_id)
    until = min(channel.seq, webhook.cursor + _EVENTS_AT_ONCE)
    found = [(channel.id, news) for news in webhook_events_between(ctx.db, channel.id, webhook.cursor, until)]
    ctx.db.update(webhook, cursor=until)
    for each in take_activity(ctx.db, outgoing_id=webhook.id):
        in_thread = webhook_events_between(ctx.db, each.channel_id, each.after, each.until)
        # Closing a channel closes its threads, which is reported once, for the channel.
        found += [(each.channel_id, news) for news in in_thread if channel.status == "open" or news.topic != "task"]
    wanted = [(channel_id, news) for channel_id, news in found if news.topic in webhook.events]
    if wanted and not lapse_of(ctx.db, channel, webhook):
        for channel_id, news in _in_order(wanted):
            queue(ctx, webhook, news.topic, channel_id, news.seq)
        for oldest in ctx.db.select(Delivery, _TOO_MANY, outgoing_id=webhook.id):
            _give_up(ctx, oldest, f"dropped, since at most {limits.WAITING_DELIVERIES:,} deliveries may wait")


def _in_order(found: list[tuple[int, WebhookEvent]]) -> Iterator[tuple[int, WebhookEvent]]:
    """Merges the events of several channels by time. Each channel's keep their order, even if the clock went back."""
    by_channel = defaultdict(list)
    for each in found:
        by_channel[each[0]].append(each)
    yield from heapq.merge(*by_channel.values(), key=lambda each: each[1].at)


def queue(
    ctx: ActionContext, webhook: OutgoingWebhook, event: Topic | Literal["test"], channel_id: int, seq: int
) -> Delivery:
    return ctx.db.insert(
        Delivery,
        outgoing_id=webhook.id,
        channel_id=channel_id,
        webhook_id=f"msg_{secrets.token_hex(16)}",
        event=event,
        seq=seq,
        created_at=ctx.now,
        next_attempt_at=ctx.now,
    )


def begin_next(ctx: ActionContext, outgoing_id: int, public_url: str | None) -> DeliveryAttempt | None:
    """Begins an attempt at a webhook's oldest due delivery. Returns None if none is due."""
    if (webhook := ctx.db.lock(OutgoingWebhook, id=outgoing_id, paused=False)) is None:
        return None
    base_url = public_url or ctx.db.one(Installation, id=1).url or ""
    while due := ctx.db.select(Delivery, _DUE, outgoing_id=webhook.id, now=ctx.now):
        try:
            return begin(ctx, webhook, due[0], base_url)
        except Refusal as refusal:
            _give_up(ctx, due[0], f"not sent: {refusal}")
    return None


def begin(ctx: ActionContext, webhook: OutgoingWebhook, delivery: Delivery, base_url: str) -> DeliveryAttempt:
    """Counts an attempt at a delivery, and returns the signed request to send."""
    channel = ctx.db.one(Channel, id=delivery.channel_id)
    if lapse := lapse_of(ctx.db, channel, webhook):
        raise Conflict(lapse)
    if delivery.attempts > (0 if delivery.event == "test" else len(RETRY_WAITS_S)):
        raise Conflict("the server stopped during the last attempt")
    if delivery.event == "test":
        found = [WebhookEvent("test", delivery.seq, delivery.created_at, {})]
    elif channel.deleted_at or not (
        found := webhook_events_between(ctx.db, channel.id, delivery.seq - 1, delivery.seq)
    ):
        raise NotFound("what it reported has been removed")
    body = body_of(found[0], webhook.format, channel.name, base_url)
    url, secret = ctx.vault.unseal(webhook.sealed_url), ctx.vault.unseal(webhook.sealed_secret)
    delivery = ctx.db.update(delivery, attempts=delivery.attempts + 1, next_attempt_at=ctx.now + _LEASE)
    headers = signed_headers(secret, delivery.webhook_id, ctx.now, body)
    return DeliveryAttempt(delivery, url, body, headers, webhook.is_internal)


def finish(
    ctx: ActionContext, attempted: Delivery, status: int | None, fault: str = "", retry_after_s: float = 0
) -> Delivery:
    """Records an attempt's outcome, and schedules a retry if one is called for.

    `status` is the receiver's HTTP status. If there is none, `fault` says why.
    """
    webhook = ctx.db.lock(OutgoingWebhook, id=attempted.outgoing_id)
    if not (webhook and ctx.db.first(Delivery, id=attempted.id, state="pending", attempts=attempted.attempts)):
        return attempted
    result = fault if status is None else f"{status} {_PHRASES.get(status, '')}".strip()
    wait_s = None if attempted.event == "test" else retry_wait(attempted.attempts, retry_after_s, random.random())
    if status and 300 <= status < 400:
        result += "; redirects are not followed"
    if status == HTTPStatus.GONE and attempted.event != "test":
        result, wait_s = f"{result}; the webhook was paused", None
        ctx.db.update(webhook, paused=True)
        channel = ctx.db.one(Channel, id=webhook.channel_id).name
        audit(ctx, "system", "outgoing_webhook.updated", channel=channel, subject=webhook.name, changed=["paused"])
    state: DeliveryState = "delivered" if status and 200 <= status < 300 else "failed" if wait_s is None else "pending"
    next_attempt_at = ctx.now + timedelta(seconds=wait_s) if wait_s and state == "pending" else None
    delivery = ctx.db.update(attempted, state=state, status=status, result=result, next_attempt_at=next_attempt_at)
    if old := ctx.db.select(Delivery, _TOO_OLD, outgoing_id=webhook.id):
        ctx.db.delete(Delivery, id=tuple(each.id for each in old))
    return delivery


def _give_up(ctx: ActionContext, delivery: Delivery, result: str) -> None:
    ctx.db.update(delivery, state="failed", result=result, next_attempt_at=None)
