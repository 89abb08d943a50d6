"""Sends the pushes that are due, and clears away settled alerts.

A push is deleted only after its service has answered, so after a crash it may be sent twice. Its tag makes the second
one take the place of the first.
"""

import asyncio
import logging
from collections.abc import Sequence
from itertools import count
from urllib.parse import urlsplit

import sqlalchemy as sa

from orchestra.actions import attention, pushes
from orchestra.actions.act import Actions
from orchestra.core.destinations import Network
from orchestra.core.errors import Invalid, Unavailable
from orchestra.core.pushes import LIFE_S
from orchestra.feed.alerts import settled_alerts
from orchestra.feed.pushes import Due, next_due, owed_subscriptions
from orchestra.orchestrator import outbound
from orchestra.orchestrator.lull import Lull
from orchestra.orchestrator.web_push import request_for
from orchestra.store.attention import Push
from orchestra.store.rows import table_of

log = logging.getLogger(__name__)

_TICK_S = 1.0
_TICKS_PER_SWEEP = 60
_SWEPT_AT_ONCE = 500
_SENDERS = 100
_REST_AFTER_FAULT_S = 60
_NEXT_DUE = sa.select(sa.func.min(table_of(Push).c.due_at))


async def keep_notifying(actions: Actions, allowed: Sequence[Network]) -> None:
    """Each subscription has a task of its own, so a slow service holds up no other."""
    sending: dict[int, asyncio.Task[None]] = {}
    lull = Lull(actions)
    async with asyncio.TaskGroup() as tasks:
        for tick in count():
            await asyncio.sleep(_TICK_S)
            sending = {each: task for each, task in sending.items() if not task.done()}
            try:
                if lull.is_over():
                    for each in await actions.database.read(owed_subscriptions, actions.clock()):
                        if each not in sending and len(sending) < _SENDERS:
                            sending[each] = tasks.create_task(send_owed(actions, each, allowed))
                    lull.begin(await actions.database.read(lambda db: db.connection.scalar(_NEXT_DUE)))
                if tick % _TICKS_PER_SWEEP == 0:
                    await sweep(actions)
            except Exception:
                log.exception("Could not look for pushes")


async def sweep(actions: Actions) -> None:
    while settled := await actions.database.read(settled_alerts, _SWEPT_AT_ONCE):
        await actions.do(attention.forget, settled)


async def send_owed(actions: Actions, subscription_id: int, allowed: Sequence[Network]) -> None:
    try:
        while due := await actions.database.read(next_due, subscription_id, actions.clock()):
            await _send(actions, due, allowed)
    except Exception:
        log.exception("Could not send a push")
        await asyncio.sleep(_REST_AFTER_FAULT_S)


async def _send(actions: Actions, due: Due, allowed: Sequence[Network]) -> None:
    push, to, item, now = due.push, due.recipient, due.item, actions.clock()
    if to is None:
        return await actions.do(pushes.drop_subscription, push.subscription_id)
    if item is None or (life_s := LIFE_S - int((now - item.created_at).total_seconds())) <= 0:
        return await actions.do(pushes.finish, push)
    # The rest of an endpoint is a secret.
    whose = f"A push for @{to.subscription.human} at {urlsplit(to.subscription.endpoint).hostname}"
    try:
        body, headers = await asyncio.to_thread(request_for, to, item, actions.vault, now, life_s)
        answer = await outbound.post(to.subscription.endpoint, body, headers, allowed)
    except (Invalid, Unavailable) as refusal:
        log.warning("%s will be tried again: %s", whose, refusal)
        return await actions.do(pushes.postpone, push, 0)
    if answer.status in (404, 410):
        return await actions.do(pushes.drop_subscription, push.subscription_id)
    if answer.status >= 300:
        log.warning("%s got status %d", whose, answer.status)
    if answer.may_pass:
        return await actions.do(pushes.postpone, push, answer.retry_after_s)
    return await actions.do(pushes.finish, push)
