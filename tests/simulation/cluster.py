"""Stands in for `store.postgres_presence`: the locks that a session holds, and notices between nodes."""

import asyncio
import contextvars
from contextlib import asynccontextmanager
from itertools import count

from orchestra.core.errors import Unavailable
from orchestra.store.nodes import EVERYONE, channel_of
from orchestra.store.postgres_presence import NodeList
from simulation.loop import current_process


class Cluster:
    def __init__(self, loop, chance):
        self.loop, self.chance = loop, chance
        self.sessions = {}
        self.leader = None
        # Nodes that have lost their session, and may live on.
        self.dropped = {}
        self.link_numbers = count(1)
        # Those of the transaction that is open.
        self.uncommitted = []

    def notify(self, notices):
        for session in self.sessions.values():
            session.carry([payload for channel, payload in notices if channel in (EVERYONE, channel_of(session.node))])

    def end_sessions_of(self, process):
        for session in [each for each in self.sessions.values() if each.process is process]:
            session.end()


class Presence:
    def __init__(self, node, timeout_s, hear):
        self.node, self.process, self.lost = node, current_process(), asyncio.Event()
        self._cluster = cluster = self.process.world.cluster
        self._timeout_s, self._hear = timeout_s, hear
        self._last_arrival = 0
        self._expiry = cluster.loop.call_later(timeout_s, self.end, context=contextvars.Context())
        cluster.sessions[node] = self

    @classmethod
    @asynccontextmanager
    async def open(cls, engine, node, key_mark, timeout_s, hear):
        presence = cls(node, timeout_s, hear)
        try:
            yield presence
        finally:
            presence.end()

    async def beat(self):
        cluster = self._cluster
        self._require_session()
        self._expiry.cancel()
        self._expiry = cluster.loop.call_later(self._timeout_s, self.end, context=contextvars.Context())
        cluster.leader = cluster.leader or self
        stuck = {node for node, process in cluster.dropped.items() if process.is_alive} - cluster.sessions.keys()
        return await self._answer(NodeList(cluster.leader is self, frozenset(cluster.sessions), frozenset(stuck)))

    async def send(self, notices):
        self._require_session()
        self._cluster.notify(notices)
        await self._answer(None)

    async def next_link_number(self):
        self._require_session()
        return await self._answer(next(self._cluster.link_numbers))

    def carry(self, payloads):
        cluster = self._cluster
        self._last_arrival = max(self._last_arrival, cluster.loop.now + cluster.chance.about(0.003))
        cluster.loop.call_at(self._last_arrival, self._receive, payloads, context=self.process.context())

    def end(self):
        cluster = self._cluster
        if cluster.sessions.get(self.node) is self:
            del cluster.sessions[self.node]
            cluster.dropped[self.node] = self.process
            cluster.leader = None if cluster.leader is self else cluster.leader
            self.lost.set()

    def _receive(self, payloads):
        for payload in () if self.lost.is_set() else payloads:
            self._hear(payload)

    def _require_session(self):
        if self.lost.is_set():
            raise Unavailable("the session was ended")

    async def _answer(self, answer):
        await asyncio.sleep(self._cluster.chance.about(0.002))
        return answer


def notify_everyone(db, payloads):
    current_process().world.cluster.uncommitted += [(EVERYONE, payload) for payload in payloads]


def present_nodes(db):
    return set(current_process().world.cluster.sessions)
