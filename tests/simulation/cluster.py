"""Stands in for `store.postgres_presence`: the locks that a session holds, and notices between nodes."""

import asyncio
import contextvars
from collections import Counter
from contextlib import asynccontextmanager
from itertools import count

from orchestra.core.errors import Unavailable
from orchestra.live.notifier import DIRECTORY, Notification, Notifier
from orchestra.store.nodes import EVERYONE, channel_of
from orchestra.store.postgres_presence import SILENT_AFTER_S, NodeList
from simulation.loop import current_process

# How long a node may take to hear of a commit: to find the other silent, and one more heartbeat. A change to the
# directory needs only to be carried.
_HEARD_WITHIN_S, _DIRECTORY_WITHIN_S = 3.5, 0.2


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
        self.commits = Counter()
        self._tracers = count(1)
        # For each node's process and each tracer that it has yet to hear, the timer that reports it.
        self.unheard = {}

    def new_tracer(self):
        """A notification for one commit alone. A later commit on the same topics would hide the loss of its own."""
        return Notification("tracer", next(self._tracers))

    def committed(self, process, action, tracer, notifications):
        """Sends what the commit itself held, and begins to wait for the other nodes to hear of it."""
        self.commits[process] += 1
        self.notify(self.uncommitted)
        seconds = _DIRECTORY_WITHIN_S if Notification(DIRECTORY) in notifications else _HEARD_WITHIN_S
        for session in self.sessions.values():
            if session.process is not process:
                late = (self._report, session, action, tracer, seconds)
                self.unheard[session.process, tracer] = self.loop.call_later(
                    seconds, *late, context=contextvars.Context()
                )

    def heard(self, process, notifications):
        """None stands for all."""
        for key in [key for key in self.unheard if key[0] is process]:
            if notifications is None or key[1] in notifications:
                self.unheard.pop(key).cancel()

    def silences(self):
        living = {node: process for node, process in self.dropped.items() if process.is_alive}
        living |= {node: session.process for node, session in self.sessions.items()}
        since = self.loop.now - SILENT_AFTER_S
        speaking = {node for node, session in self.sessions.items() if session.spoke_at > since}
        return {node: "" if node in speaking else str(self.commits[process]) for node, process in living.items()}

    def notify(self, notices):
        for session in self.sessions.values():
            session.carry([payload for channel, payload in notices if channel in (EVERYONE, channel_of(session.node))])

    def end_sessions_of(self, process):
        for session in [each for each in self.sessions.values() if each.process is process]:
            session.end()

    def _report(self, session, action, tracer, seconds):
        process, committed_at = session.process, self.loop.now - seconds
        del self.unheard[process, tracer]
        if not session.lost.is_set() and process.backlog is None and process.thawed_at < committed_at:
            process.world.judge.tell("notice_is_late", process, action, seconds)


class WatchedNotifier(Notifier):
    """Tells the cluster what a node has heard."""

    def __init__(self, process):
        super().__init__()
        self._process, self._cluster = process, process.world.cluster

    def notify(self, notifications):
        super().notify(notifications := list(notifications))
        self._cluster.heard(self._process, notifications)

    def notify_all(self):
        super().notify_all()
        self._cluster.heard(self._process, None)


class Presence:
    def __init__(self, node, timeout_s, hear):
        self.node, self.process, self.lost = node, current_process(), asyncio.Event()
        self._cluster = cluster = self.process.world.cluster
        self._timeout_s, self._hear = timeout_s, hear
        self._last_arrival, self.spoke_at = 0, cluster.loop.now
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
        present, silences = frozenset(cluster.sessions), cluster.silences()
        del silences[self.node]
        return await self._answer(NodeList(cluster.leader is self, present, frozenset(silences) - present, silences))

    async def send(self, notices):
        if self._cluster.chance.strikes("a notice is lost with its session"):
            self.end()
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
        self.spoke_at = self._cluster.loop.now

    async def _answer(self, answer):
        await asyncio.sleep(self._cluster.chance.about(0.002))
        return answer


def notify_everyone(db, payloads):
    current_process().world.cluster.uncommitted += [(EVERYONE, payload) for payload in payloads]


def present_nodes(db):
    return set(current_process().world.cluster.sessions)
