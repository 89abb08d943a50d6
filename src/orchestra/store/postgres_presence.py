"""Keeps a node's two long-lived connections to PostgreSQL: one holds its locks, and one listens for notifications.

Import this module only when the database is PostgreSQL, because it needs the `postgres` extra.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
import sqlalchemy as sa

from orchestra.core.errors import Unavailable
from orchestra.store import nodes, poolers
from orchestra.store.engine import SERVER_LOCK, driver_parameters
from orchestra.store.nodes import NODE_LOCKS, SESSION_PREFIX, channel_of, held_locks_sql

_Connection = psycopg.AsyncConnection[Any]

# A node is silent once it has sent neither a heartbeat nor a notice for this long.
SILENT_AFTER_S = 2

_SESSIONS = "pg_stat_activity WHERE datname = current_database()"
# Selects `NodeList.silences`. PostgreSQL sets a session's `state_change` after each commit, and removes its row only
# after its last. If the time is hidden, as it is without `track_activities`, a node counts as silent and busy.
_SILENCES = f"""
    SELECT json_object_agg(node, silence) FROM (
        SELECT
            substring(application_name FROM '[0-9]+$') AS node,
            CASE
                WHEN bool_or(
                    pid IN ({held_locks_sql(NODE_LOCKS, "pid")})
                    AND state_change > now() - interval '{SILENT_AFTER_S} seconds'
                ) THEN ''
                ELSE count(*) || ' ' || max(coalesce(state_change, now()))
            END AS silence
        FROM {_SESSIONS} AND application_name ~ '^{SESSION_PREFIX}[0-9]+$' GROUP BY node
    ) AS each
"""
_BEAT = f"""
    SELECT
        CASE WHEN %(leads)s THEN true ELSE pg_try_advisory_lock({nodes.TIMERS_LOCK}) END,
        ARRAY({held_locks_sql(NODE_LOCKS)}),
        ({_SILENCES}),
        pg_notify(%(channel)s, '')
"""
# Ends the sessions of stuck nodes. It spares a node that is only reconnecting, whose transactions are short and which
# still reads what it is sent.
_FENCE = f"""
    SELECT pg_terminate_backend(pid) FROM {_SESSIONS} AND usename = current_user AND application_name = ANY(%s)
    AND (xact_start < now() - interval '2 seconds' OR wait_event = 'ClientWrite')
"""
_SEND = "SELECT count(pg_notify(channel, payload)) FROM unnest(%s::text[], %s::text[]) AS each(channel, payload)"


@dataclass(frozen=True)
class NodeList:
    leads: bool
    present: frozenset[int]
    # The nodes that have lost their lock but still have sessions, which means that they are frozen or cut off, not
    # dead.
    stuck: frozenset[int]
    # Has every other node that has sessions. The text is empty unless the node is silent, and then it changes whenever
    # one of those sessions commits or ends. So while this stays the same, every commit is followed by its notice.
    silences: Mapping[int, str]


class Presence:
    """A node's membership of the cluster. Once the connection is lost, each method raises `Unavailable`.

    `voice` is the connection that holds the locks and runs statements, and `ear` is the one that listens.
    """

    def __init__(self, voice: _Connection, ear: _Connection, node: int, timeout_s: float) -> None:
        self.lost = asyncio.Event()
        self._sender, self._listener, self._node, self._timeout_s = voice, ear, node, timeout_s
        self._leads = False
        self._loop = asyncio.get_running_loop()
        self._watchdog = self._loop.call_later(timeout_s, self._cut)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, engine: sa.Engine, node: int, key_mark: int, timeout_s: float, hear: Callable[[str], None]
    ) -> AsyncIterator["Presence"]:
        """Connects and takes the node's locks, then passes the payload of each notification to `hear`.

        The caller must keep calling `beat`, at intervals well below `timeout_s`, or the connection is dropped.
        """
        given = driver_parameters(engine)
        parameters: dict[str, Any] = nodes.CLIENT_TIMEOUTS | {**given, "application_name": f"{SESSION_PREFIX}{node}"}
        try:
            async with AsyncExitStack() as stack:
                connections = []
                for _ in ("voice", "ear"):
                    connections.append(connection := await _Connection.connect(autocommit=True, **parameters))
                    stack.push_async_callback(connection.close)
                presence = cls(connections[0], connections[1], node, timeout_s)
                stack.callback(lambda: presence._watchdog.cancel())
                await presence._require_own_sessions(engine.url)
                await presence._join(key_mark)
                # Watch a duplicate of the descriptor. libpq closes its own when the connection breaks, and another
                # socket may get that number at once.
                stack.callback(os.close, descriptor := os.dup(presence._listener.fileno()))
                presence._loop.add_reader(descriptor, presence._read, descriptor, hear)
                stack.callback(presence._loop.remove_reader, descriptor)
                yield presence
        except psycopg.Error as error:
            raise _outage(error) from None

    async def beat(self) -> NodeList:
        """Sends a heartbeat, which keeps the node's locks, and returns which nodes are present.

        It also takes the timers' lock if that is free, and ends the transactions of stuck nodes.
        """
        leads, present, named, _ = await self._ask(_BEAT, {"leads": self._leads, "channel": channel_of(self._node)})
        self._leads = leads
        silences = {int(node): silence for node, silence in (named or {}).items() if int(node) != self._node}
        if stuck := frozenset(silences).difference(present):
            await self._ask(_FENCE, [[f"{SESSION_PREFIX}{node}" for node in stuck]])
        return NodeList(leads, frozenset(present), stuck, silences)

    async def send(self, notices: Sequence[tuple[str, str]]) -> None:
        """Sends (channel, payload) notifications in one transaction, so that they arrive together and in order."""
        await self._ask(_SEND, [list(column) for column in zip(*notices, strict=True)])

    async def next_link_number(self) -> int:
        """Returns a number that is higher than any that this method has returned before, on any node."""
        [number] = await self._ask("SELECT txid_current()")
        return int(number)

    async def _require_own_sessions(self, url: sa.URL) -> None:
        """Repeats the check that the server made at its start, since a pooler's mode can be changed while it runs."""
        asked = [(self._sender, self._listener)[turn] for turn in poolers.TURNS]
        sessions = [await (await each.execute(poolers.SESSION_SQL, prepare=False)).fetchone() for each in asked]
        poolers.require_own_sessions(url, sessions)

    async def _join(self, key_mark: int) -> None:
        # Listen before taking the locks, so that nothing is missed that other nodes send once they see this one.
        await self._listener.execute(
            f"{nodes.SESSION_TIMEOUTS}; SET idle_session_timeout = 0; "
            f"LISTEN {nodes.EVERYONE}; LISTEN {channel_of(self._node)}"
        )
        await self._sender.execute(f"SET idle_session_timeout = {round(self._timeout_s * 1000)}")
        taken = await self._ask(
            f"SELECT pg_try_advisory_lock_shared({SERVER_LOCK}), "
            f"pg_try_advisory_lock({NODE_LOCKS}, {self._node}), "
            f"pg_try_advisory_lock_shared({nodes.KEY_LOCKS}, {key_mark})"
        )
        if not all(taken):
            raise Unavailable("another session holds this node's locks")

    async def _ask(self, statement: str, values: Any = None) -> Any:
        try:
            return await (await self._sender.execute(statement, values)).fetchone()
        except psycopg.Error as error:
            self.lost.set()
            raise _outage(error) from None

    def _read(self, descriptor: int, hear: Callable[[str], None]) -> None:
        """Reads notifications straight from libpq, because psycopg's own generator wakes ten times a second."""
        connection = self._listener.pgconn
        try:
            connection.consume_input()
        except psycopg.Error:
            self._loop.remove_reader(descriptor)
            self._cut()
            return
        while notice := connection.notifies():
            if notice.extra:
                hear(notice.extra.decode(errors="replace"))
            else:
                # An empty payload is this node's own heartbeat, which shows that both connections work.
                self._watchdog.cancel()
                self._watchdog = self._loop.call_later(self._timeout_s, self._cut)

    def _cut(self) -> None:
        """Marks the connection as lost, and shuts down the socket of the connection that holds the locks.

        Unlike closing, a shutdown also ends a statement that is waiting for a database that will never answer.
        """
        self.lost.set()
        with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(self._sender.fileno())) as end:
            end.shutdown(socket.SHUT_RDWR)


def _outage(error: psycopg.Error) -> Unavailable:
    return Unavailable(str(error).partition("\n")[0])
