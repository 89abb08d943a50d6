"""Follows the database to keep one host informed of its turns, its jobs and the agents' homes to delete."""

import logging
from collections import Counter
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass

from orchestra.actions.agents.deletion import finish_home_removal
from orchestra.actions.context import Actions
from orchestra.core.names import former_handle
from orchestra.live.notifier import Notification, jobs_for, orders_for
from orchestra.orchestrator.link.orders import Orders, SentOrders, read_orders
from orchestra.protocol.erasure import FORGET_AGENT, ForgetAgent
from orchestra.protocol.jobs import SET_JOBS, JobOrder, JobSet
from orchestra.protocol.rpc import Peer, RpcError
from orchestra.queries.agent_deletion import home_removal_topic
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, HomeRemoval, Job

# This many job orders fit in one frame, even if all their commands are of the maximum length.
_ORDERS = 50

log = logging.getLogger(__name__)

_RETRY_S = 10.0


async def send_jobs(actions: Actions, host: str, peer: Peer) -> None:
    told: set[str] | None = None
    with actions.notifier.listen(jobs_for(host)) as listener:
        while True:
            wanted = await actions.database.read(_job_set, host, told or set())
            if told != set(wanted.running):
                await peer.notify(SET_JOBS, wanted)
            told = (told or set()).intersection(wanted.running) | {order.key for order in wanted.orders}
            if told == set(wanted.running):
                await listener.wait()


def _job_set(db: Reader, host: str, told: set[str]) -> JobSet:
    running = db.find(Job, ended_at=None, host=host)
    orders = [
        JobOrder(
            **{name: getattr(job, name) for name in ("key", "id", "agent", "kind", "command", "url", "until")},
            timeout_s=job.timeout_s,
            generation=job.generation_id,
            channel=db.one(Channel, id=job.channel_id).name,
        )
        for job in [job for job in running if job.key not in told][:_ORDERS]
    ]
    return JobSet(orders=orders, running=[job.key for job in running])


@dataclass(frozen=True, eq=False)
class _Ahead:
    """The orders that an action read in its own transaction, and the `SentOrders` that they were based on."""

    told: SentOrders
    orders: list[Orders]


async def follow_orders(
    actions: Actions, host: str, holds: set[int], told: Mapping[int, SentOrders]
) -> AsyncGenerator[Orders, None]:
    """Yields the orders for a host as its generations and turns change.

    The caller must send each and update `told` before taking the next, and must close the generator.
    """

    def read_ahead(db: Reader, generation: int) -> _Ahead | None:
        known = told.get(generation)
        # A link's first turn carries the whole history, and other writes would wait while that was read.
        if known is None or (known.window and not known.prompt_id):
            return None
        return _Ahead(known, read_orders(db, actions.vault, host, {generation: known}, {generation}))

    async def read(only: set[int] | None) -> list[Orders]:
        return await actions.database.read(read_orders, actions.vault, host, told, only)

    with actions.notifier.listen(orders_for(host), read_ahead=read_ahead) as listener:
        for only in (holds, None):
            for orders in await read(only):
                yield orders
        while True:
            ready, unread = _sort_out(await listener.wait(), told)
            for orders in ready:
                yield orders
            for orders in [] if unread == set() else await read(unread):
                yield orders


def _sort_out(notifications: set[Notification], told: Mapping[int, SentOrders]) -> tuple[list[Orders], set[int] | None]:
    """Splits notifications into the orders that were read ahead and the generations still to read, or None for all.

    Notifications are unordered, so a generation that has several is read again.
    """
    ready: list[Orders] = []
    unread: set[int] = set()
    counts = Counter(notification.detail for notification in notifications)
    for _, generation, ahead in notifications:
        if generation is None:
            return [], None
        if isinstance(ahead, _Ahead) and counts[generation] == 1 and told.get(generation) is ahead.told:
            ready += ahead.orders
        else:
            unread.add(generation)
    return sorted(ready, key=lambda orders: orders.generation), unread


async def keep_removing_homes(actions: Actions, host: str, peer: Peer) -> None:
    """Asks a host to delete the homes of deleted agents, retrying failures, for as long as its link lasts."""
    with actions.notifier.listen(home_removal_topic(host)) as listener:
        while True:
            has_failed = False
            for removal in await actions.database.read(lambda db: db.find(HomeRemoval, host=host)):
                handle = former_handle(removal.agent)
                try:
                    await peer.call(FORGET_AGENT, ForgetAgent(agent=handle))
                except RpcError as error:
                    log.warning("The host %s could not yet delete the home of @%s: %s", host, handle, error)
                    has_failed = True
                else:
                    await actions.do(finish_home_removal, removal)
            await listener.wait(_RETRY_S if has_failed else None)
