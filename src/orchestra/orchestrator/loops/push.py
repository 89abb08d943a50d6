"""Sends the Web Push notifications that are due, encrypted (RFC 8291) and signed (RFC 8292)."""

import asyncio
import json
import logging
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from urllib.parse import urlsplit

import sqlalchemy as sa
from cryptography.hazmat.primitives.asymmetric import ec

from orchestra.actions import inbox
from orchestra.actions.context import Actions
from orchestra.actions.push import drop_subscription, finish, postpone
from orchestra.core.errors import Invalid, Unavailable
from orchestra.core.network.addresses import Network
from orchestra.core.push import LIFE_S, TEXT_CHARS
from orchestra.core.text.sizes import one_line
from orchestra.core.types import AlertKind
from orchestra.orchestrator import outbound_http
from orchestra.orchestrator.loops.idle import IdlePeriod
from orchestra.queries.inbox.alerts import settled_alerts
from orchestra.queries.inbox.push import DuePush, Recipient, next_due, owed_subscriptions
from orchestra.schemas.inbox import InboxItem, from_base64
from orchestra.store.tables import Push, table_of
from orchestra.store.vault import Vault

# Services refuse a token that lasts over a day, and their clocks may be behind.
_TOKEN_LIFE_S = 12 * 3600
_TITLES: dict[AlertKind, str] = {
    "mention": "{author} mentioned you in {place}",
    "approval": "{author} needs an approval in {place}",
    "question": "{author} has a question in {place}",
    "held": "{author} is held in {place}",
    "unattended": "Work from webhooks and schedules is held in {place}",
    "failure": "{author} failed in {place}",
    "budget": "A budget needs you in {place}",
    "automation": "A schedule or webhook needs you in {place}",
    "skill": "{author} proposed a skill in {place}",
}

log = logging.getLogger(__name__)

_TICK_S = 1.0
_TICKS_PER_SWEEP = 60
_SWEPT_AT_ONCE = 500
_SENDERS = 100
_REST_AFTER_FAULT_S = 60
_NEXT_DUE = sa.select(sa.func.min(table_of(Push).c.due_at))


def request_for(
    to: Recipient, item: InboxItem, vault: Vault, now: datetime, life_s: int
) -> tuple[bytes, dict[str, str]]:
    """Returns the encrypted body and the signed headers of a push.

    The libraries are imported here, since they would slow the server's start.
    """
    import http_ece  # type: ignore[import-untyped]
    from joserfc import jwt
    from joserfc.jwk import ECKey

    body = http_ece.encrypt(
        json.dumps(_notification(item), ensure_ascii=False).encode(),
        private_key=ec.generate_private_key(ec.SECP256R1()),
        dh=from_base64(to.subscription.p256dh),
        auth_secret=from_base64(to.subscription.auth),
    )
    service = urlsplit(to.subscription.endpoint)
    origin = f"{service.scheme}://{service.netloc.lower()}"
    claims = {
        "aud": origin.removesuffix(":443" if service.scheme == "https" else ":80"),
        "exp": int(now.timestamp()) + _TOKEN_LIFE_S,
        "sub": to.subscription.contact,
    }
    token = jwt.encode({"alg": "ES256"}, claims, ECKey.import_key(vault.unseal(to.key.sealed)))
    return body, {
        "Authorization": f"vapid t={token}, k={to.key.public}",
        "Content-Encoding": "aes128gcm",
        "Content-Type": "application/octet-stream",
        "TTL": str(life_s),
        "Urgency": "high" if item.approval or item.question else "normal",
    }


def _notification(item: InboxItem) -> dict[str, object]:
    """Returns the payload that `service-worker.js` reads. A notification replaces an earlier one with the same tag."""
    return {
        "title": _TITLES[item.kind].format(author=item.author, place=item.place),
        "body": one_line(item.text, TEXT_CHARS),
        "link": item.link,
        "tag": f"{item.channel}/{item.seq if item.approval or item.question else item.kind}",
    }


async def keep_sending_pushes(actions: Actions, allowed: Sequence[Network]) -> None:
    """Sends pushes as they fall due. Each subscription has its own task, so a slow service holds up no other."""
    sending: dict[int, asyncio.Task[None]] = {}
    idle = IdlePeriod(actions)
    async with asyncio.TaskGroup() as tasks:
        for tick in count():
            await asyncio.sleep(_TICK_S)
            sending = {each: task for each, task in sending.items() if not task.done()}
            try:
                if idle.is_over():
                    for each in await actions.database.read(owed_subscriptions, actions.clock()):
                        if each not in sending and len(sending) < _SENDERS:
                            sending[each] = tasks.create_task(send_owed(actions, each, allowed))
                    idle.begin(await actions.database.read(lambda db: db.connection.scalar(_NEXT_DUE)))
                if tick % _TICKS_PER_SWEEP == 0:
                    await sweep(actions)
            except Exception:
                log.exception("Could not look for pushes")


async def sweep(actions: Actions) -> None:
    """Deletes the inbox items that no longer need anyone's attention."""
    while settled := await actions.database.read(settled_alerts, _SWEPT_AT_ONCE):
        await actions.do(inbox.delete_settled_alerts, settled)


async def send_owed(actions: Actions, subscription_id: int, allowed: Sequence[Network]) -> None:
    try:
        while due := await actions.database.read(next_due, subscription_id, actions.clock()):
            await _send(actions, due, allowed)
    except Exception:
        log.exception("Could not send a push")
        await asyncio.sleep(_REST_AFTER_FAULT_S)


async def _send(actions: Actions, due: DuePush, allowed: Sequence[Network]) -> None:
    push, to, item, now = due.push, due.recipient, due.item, actions.clock()
    if to is None:
        return await actions.do(drop_subscription, push.subscription_id)
    if item is None or (life_s := LIFE_S - int((now - item.created_at).total_seconds())) <= 0:
        return await actions.do(finish, push)
    # Log only the endpoint's host name, since the rest of it is a secret.
    whose = f"A push for @{to.subscription.human} at {urlsplit(to.subscription.endpoint).hostname}"
    try:
        body, headers = await asyncio.to_thread(request_for, to, item, actions.vault, now, life_s)
        answer = await outbound_http.post(to.subscription.endpoint, body, headers, allowed)
    except (Invalid, Unavailable) as refusal:
        log.warning("%s will be tried again: %s", whose, refusal)
        return await actions.do(postpone, push, 0)
    if answer.status in (404, 410):
        return await actions.do(drop_subscription, push.subscription_id)
    if answer.status >= 300:
        log.warning("%s got status %d", whose, answer.status)
    if answer.is_retryable:
        return await actions.do(postpone, push, answer.retry_after_s)
    return await actions.do(finish, push)
