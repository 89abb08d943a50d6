"""Checks twice a second for deadlines that have passed, and for writes by other programs."""

import asyncio
import logging
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.actions.context import Actions
from orchestra.actions.turns import deadlines
from orchestra.core import limits
from orchestra.core.turns.states import IN_FLIGHT, State
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.idle import IdlePeriod
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Generation, Host, Installation, Turn, table_of

log = logging.getLogger(__name__)

TICK_S = 0.5
# How long a turn may lack a host before the channel is told. Hosts need about that long to reconnect.
_HOST_GRACE = timedelta(seconds=3)
_IDLE_AFTER = timedelta(seconds=limits.IDLE_GENERATION_S)
_GENERATIONS = table_of(Generation)
_LIVE = _GENERATIONS.c.retired_at.is_(None)
_BUSY_HOSTS = sa.select(_GENERATIONS.c.host).where(_LIVE).distinct()
_IDLE = sa.select(_GENERATIONS).where(_LIVE, _GENERATIONS.c.used_at <= sa.bindparam("since"))
_CARDS = table_of(Card)
_EXPIRED = sa.select(_CARDS).where(_CARDS.c.ended_at.is_(None), _CARDS.c.expires_at <= sa.bindparam("now"))
_NEXT_DUE = sa.select(
    sa.select(sa.func.min(_CARDS.c.expires_at)).where(_CARDS.c.ended_at.is_(None)).scalar_subquery(),
    sa.select(sa.func.min(_GENERATIONS.c.used_at))
    .where(_LIVE, _GENERATIONS.c.used_at > sa.bindparam("since"))
    .scalar_subquery(),
)


@dataclass(frozen=True)
class _Snapshot:
    turns: list[Turn]
    idle: list[Generation]
    hosts: list[Host]
    busy_hosts: set[str]
    expired: list[Card]
    # When the next card expires, and the next generation has been idle for long enough.
    next_due: tuple[datetime | None, ...]


class DeadlineWatcher:
    """Counts hosts' silence on every node, and enforces deadlines on the node that leads.

    Time counts only while this node runs and reaches its database, so its own outage is never held against a host.
    """

    def __init__(self, actions: Actions, host_registry: HostRegistry) -> None:
        self._actions, self._host_registry = actions, host_registry
        self._up_since = actions.clock()
        self._outside_writes: int | None = None
        self._idle, self._snapshot = IdlePeriod(actions), _Snapshot([], [], [], set(), [], ())
        self._stalled_since: dict[int, datetime] = {}

    async def run(self) -> None:
        last = time.monotonic()
        while True:
            await asyncio.sleep(TICK_S)
            elapsed, last = time.monotonic() - last, time.monotonic()
            try:
                # A long gap means that this process was frozen and could not have heard any host, so do not count it
                # all.
                await self.tick(min(elapsed, 2 * TICK_S))
            except Exception:
                self._up_since = self._actions.clock()
                log.exception("Could not check deadlines")

    async def tick(self, seconds: float) -> None:
        actions, now = self._actions, self._actions.clock()
        idle_since = now - _IDLE_AFTER
        must_look = self._idle.is_over()
        # On PostgreSQL a command's commit ends the idle period. SQLite sends no notification, so poll on every tick.
        if must_look or not self._host_registry.node.id:
            outside_writes = await actions.database.read(lambda db: db.one(Installation, id=1).outside_writes)
            if outside_writes != self._outside_writes:
                self._outside_writes = outside_writes
                actions.notifier.notify_all()
                must_look = self._idle.is_over()
        if must_look:
            drafted = actions.drafts.turns()
            self._snapshot = await actions.database.read(_look, now, idle_since)
            actions.drafts.close(drafted - {turn.id for turn in self._snapshot.turns if turn.state in IN_FLIGHT})
            self._idle.begin(*self._snapshot.next_due)
        snapshot = self._snapshot
        await self._host_registry.count_silence(seconds, snapshot.hosts, snapshot.busy_hosts)
        if self._host_registry.node.leads:
            await self._keep_deadlines(snapshot, now, idle_since)
        else:
            self._up_since, self._stalled_since = now, {}

    async def _keep_deadlines(self, snapshot: _Snapshot, now: datetime, idle_since: datetime) -> None:
        actions, in_flight = self._actions, [turn for turn in snapshot.turns if turn.state in IN_FLIGHT]
        for card in snapshot.expired:
            await actions.do(deadlines.expire_card, card.channel_id, card.id)
        grace = timedelta(seconds=limits.STOP_GRACE_S)
        for turn in in_flight:
            if turn.interrupted_at and now - max(turn.interrupted_at, self._up_since) >= grace:
                await actions.do(deadlines.give_up_on_stop, turn.channel_id, turn.id)
        busy = {(turn.channel_id, turn.agent) for turn in in_flight}
        for generation in snapshot.idle:
            if (generation.channel_id, generation.agent) not in busy:
                await actions.do(deadlines.retire_idle, generation.channel_id, generation.id, idle_since)
        stalled = [t for t in snapshot.turns if t.state is State.QUEUED and (t.channel_id, t.agent) not in busy]
        await self._explain([turn for turn in stalled if not turn.awaits_host], now)

    async def _explain(self, stalled: list[Turn], now: datetime) -> None:
        self._stalled_since = {turn.id: self._stalled_since.get(turn.id, now) for turn in stalled}
        for channel_id in {turn.channel_id for turn in stalled if now - self._stalled_since[turn.id] >= _HOST_GRACE}:
            await self._actions.do(deadlines.explain_wait, channel_id)


def _look(db: Reader, now: datetime, idle_since: datetime) -> _Snapshot:
    busy, connected = set(db.connection.scalars(_BUSY_HOSTS)), db.find(Host, connected=True)
    absent = busy.difference(host.key for host in connected)
    expiry, last_use = db.connection.execute(_NEXT_DUE, {"since": idle_since}).one()
    return _Snapshot(
        db.find(Turn, ended_at=None),
        db.select(Generation, _IDLE, since=idle_since),
        connected + (db.find(Host, key=tuple(absent)) if absent else []),
        busy,
        db.select(Card, _EXPIRED, now=now),
        (expiry, last_use and last_use + _IDLE_AFTER),
    )
