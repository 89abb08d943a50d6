"""Looks, at most once a second, for schedules that are due and for webhooks that have something to send."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import datetime
from ipaddress import ip_network

import sqlalchemy as sa

from orchestra.actions.context import Actions
from orchestra.actions.schedules import CLOCK_SLACK, run_schedule_if_due
from orchestra.actions.webhooks import deliveries
from orchestra.actions.webhooks.deliveries import DeliveryAttempt
from orchestra.core.errors import Invalid, Refusal
from orchestra.core.people.permissions import Caller
from orchestra.orchestrator import outbound_http
from orchestra.orchestrator.loops.idle import IdlePeriod
from orchestra.settings import Settings
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Delivery, OutgoingWebhook, Schedule, ThreadActivity, Turn, table_of

log = logging.getLogger(__name__)

_EVERY_S = 1.0
# Only this many writes are queued at once, which leaves room in each commit for people's own writes.
_AT_ONCE = 16
_SENDERS = 64
_ANYWHERE = (ip_network("0.0.0.0/0"), ip_network("::/0"))

_SCHEDULES, _CHANNELS = table_of(Schedule), table_of(Channel)
_WEBHOOKS, _DELIVERIES = table_of(OutgoingWebhook), table_of(Delivery)
_ACTIVITY, _TURNS = table_of(ThreadActivity), table_of(Turn)
_SCHEDULE = sa.select(_SCHEDULES.c.channel_id, _SCHEDULES.c.id)
_TO_ATTEND = sa.union_all(
    _SCHEDULE.where(_SCHEDULES.c.due_at <= sa.bindparam("now")),
    # A schedule that was planned in what is now the future shows that the clock has gone back.
    _SCHEDULE.where(_SCHEDULES.c.planned_at > sa.bindparam("ahead")),
    _SCHEDULE.join(_CHANNELS).where(_SCHEDULES.c.listens, _SCHEDULES.c.seen_seq < _CHANNELS.c.front_seq),
    _SCHEDULE.where(_SCHEDULES.c.id.in_(sa.select(_ACTIVITY.c.schedule_id))),
    _SCHEDULE.where(
        _SCHEDULES.c.awaits_outcome,
        sa.exists().where(_TURNS.c.id == _SCHEDULES.c.turn_id, _TURNS.c.ended_at.is_not(None)),
    ),
)
_LIVE = sa.select(_WEBHOOKS.c.id).where(~_WEBHOOKS.c.paused)
_BEHIND = _LIVE.join(_CHANNELS).where(
    (_WEBHOOKS.c.cursor < _CHANNELS.c.seq) | _WEBHOOKS.c.id.in_(sa.select(_ACTIVITY.c.outgoing_id))
)
_TO_SEND = _LIVE.where(
    _WEBHOOKS.c.id.in_(sa.select(_DELIVERIES.c.outgoing_id).where(_DELIVERIES.c.next_attempt_at <= sa.bindparam("now")))
)
_NEXT_DUE = sa.select(
    sa.select(sa.func.min(_SCHEDULES.c.due_at)).scalar_subquery(),
    sa.select(sa.func.min(_DELIVERIES.c.next_attempt_at)).where(_DELIVERIES.c.outgoing_id.in_(_LIVE)).scalar_subquery(),
)


@dataclass(frozen=True)
class DueAutomation:
    # Each schedule is a pair of its channel's id and its own.
    schedules: list[tuple[int, int]]
    # The ids of the outgoing webhooks that have new events to queue, and of those that have deliveries due.
    behind: list[int]
    to_send: list[int]


async def keep_automating(actions: Actions, settings: Settings) -> None:
    """Runs due schedules and sends webhook deliveries, until it is cancelled.

    Each webhook sends one delivery at a time, in a task of its own, so a slow receiver holds up no other.
    """
    senders: dict[int, asyncio.Task[None]] = {}
    idle = IdlePeriod(actions)
    async with asyncio.TaskGroup() as tasks:
        while True:
            await asyncio.sleep(_EVERY_S)
            senders = {webhook: task for webhook, task in senders.items() if not task.done()}
            if not idle.is_over():
                continue
            try:
                waiting = [webhook for webhook in await tick(actions) if webhook not in senders]
                idle.begin(*await actions.database.read(lambda db: db.connection.execute(_NEXT_DUE).one()))
            except Exception:
                log.exception("Could not check schedules and webhooks")
                continue
            for webhook in waiting[: _SENDERS - len(senders)]:
                senders[webhook] = tasks.create_task(_logged(send_due(actions, settings, webhook)))


async def tick(actions: Actions) -> list[int]:
    """Runs due schedules, queues new deliveries, and returns the ids of the webhooks that have deliveries to send.

    With nothing to do it reads once, and writes nothing.
    """
    due = await actions.database.read(find_due_automation, actions.clock())
    for start in range(0, max(len(due.schedules), len(due.behind)), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        await asyncio.gather(
            *(_logged(actions.do(run_schedule_if_due, *schedule)) for schedule in due.schedules[some]),
            *(_logged(actions.do(deliveries.queue_new_deliveries, webhook)) for webhook in due.behind[some]),
        )
    return (await actions.database.read(find_due_automation, actions.clock()) if due.behind else due).to_send


def find_due_automation(db: Reader, now: datetime) -> DueAutomation:
    schedules = db.connection.execute(_TO_ATTEND, {"now": now, "ahead": now + CLOCK_SLACK})
    return DueAutomation(
        sorted({(channel_id, schedule_id) for channel_id, schedule_id in schedules}),
        list(db.connection.scalars(_BEHIND)),
        list(db.connection.scalars(_TO_SEND, {"now": now})),
    )


async def send_due(actions: Actions, settings: Settings, outgoing_id: int) -> None:
    while attempt := await actions.do(deliveries.begin_next, outgoing_id, settings.public_url):
        await send(actions, settings, attempt)


async def send(actions: Actions, settings: Settings, attempt: DeliveryAttempt) -> Delivery:
    allowed = _ANYWHERE if attempt.may_be_internal else settings.outbound_networks
    try:
        answer = await outbound_http.post(attempt.url, attempt.body, attempt.headers, allowed)
    except Refusal as refusal:
        return await actions.do(deliveries.finish, attempt.delivery, None, str(refusal))
    return await actions.do(deliveries.finish, attempt.delivery, answer.status, retry_after_s=answer.retry_after_s)


async def is_internal(url: str, settings: Settings, caller: Caller) -> bool:
    """Returns whether a URL is outside the allowed networks, so that only an admin may give it.

    Anyone else is refused here, and their address is checked again before each attempt.
    """
    try:
        await outbound_http.check(url, settings.outbound_networks)
    except Invalid:
        if not caller.admin:
            raise
        await outbound_http.check(url, _ANYWHERE)
        return True
    return False


async def _logged(work: Awaitable[None]) -> None:
    """Awaits one schedule's or webhook's work and logs a failure, so that it cannot stop the others."""
    try:
        await work
    except Exception:
        log.exception("A schedule or webhook failed")
