"""Keeps a node's two long-lived connections to PostgreSQL. Import it only there: it needs the `postgres` extra."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg
import sqlalchemy as sa

from orchestra.core.errors import Unavailable
from orchestra.store import nodes
from orchestra.store.engine import SERVER_LOCK, driver_parameters
from orchestra.store.nodes import NODE_LOCKS, SESSION_PREFIX, channel_of, holders_of

_Connection = psycopg.AsyncConnection[Any]

_SESSIONS = "pg_stat_activity WHERE datname = current_database()"
_BEAT = f"""
    SELECT
        CASE WHEN %(leads)s THEN true ELSE pg_try_advisory_lock({nodes.TIMERS_LOCK}) END,
        ARRAY({holders_of(NODE_LOCKS)}),
        ARRAY(SELECT DISTINCT substring(application_name FROM '^{SESSION_PREFIX}([0-9]+)$') FROM {_SESSIONS}),
        pg_notify(%(channel)s, '')
"""
# A node that is only reconnecting has short transactions, and reads what it is sent.
_FENCE = f"""
    SELECT pg_terminate_backend(pid) FROM {_SESSIONS} AND usename = current_user AND application_name = ANY(%s)
    AND (xact_start < now() - interval '2 seconds' OR wait_event = 'ClientWrite')
"""
_SEND = "SELECT count(pg_notify(channel, payload)) FROM unnest(%s::text[], %s::text[]) AS each(channel, payload)"


@dataclass(frozen=True)
class NodeList:
    leads: bool
    present: frozenset[int]
    # Nodes that have lost their lock and still have sessions: frozen or cut off, and not dead.
    stuck: frozenset[int]


class Presence:
    """Once the connection is lost, each method raises `Unavailable`."""

    def __init__(self, voice: _Connection, ear: _Connection, node: int, patience_s: float) -> None:
        self.lost = asyncio.Event()
        self._voice, self._ear, self._node, self._patience_s = voice, ear, node, patience_s
        self._leads = False
        self._loop = asyncio.get_running_loop()
        self._watchdog = self._loop.call_later(patience_s, self._cut)

    @classmethod
    @asynccontextmanager
    async def open(
        cls, engine: sa.Engine, node: int, key_mark: int, patience_s: float, hear: Callable[[str], None]
    ) -> AsyncIterator["Presence"]:
        """`beat` must be called well within `patience_s`, again and again."""
        given = driver_parameters(engine)
        parameters: dict[str, Any] = nodes.CLIENT_TIMEOUTS | {**given, "application_name": f"{SESSION_PREFIX}{node}"}
        try:
            async with AsyncExitStack() as stack:
                connections = []
                for _ in ("voice", "ear"):
                    connections.append(connection := await _Connection.connect(autocommit=True, **parameters))
                    stack.push_async_callback(connection.close)
                presence = cls(connections[0], connections[1], node, patience_s)
                stack.callback(lambda: presence._watchdog.cancel())
                await presence._join(key_mark)
                # libpq closes its own when the connection breaks, and that number may be another socket's at once.
                stack.callback(os.close, descriptor := os.dup(presence._ear.fileno()))
                presence._loop.add_reader(descriptor, presence._read, descriptor, hear)
                stack.callback(presence._loop.remove_reader, descriptor)
                yield presence
        except psycopg.Error as error:
            raise _outage(error) from None

    async def beat(self) -> NodeList:
        """Keeps the locks, takes the timers' if it is free, and ends the transactions of nodes that are stuck."""
        leads, present, named, _ = await self._ask(_BEAT, {"leads": self._leads, "channel": channel_of(self._node)})
        self._leads = leads
        if stuck := frozenset(int(node) for node in named if node).difference(present):
            await self._ask(_FENCE, [[f"{SESSION_PREFIX}{node}" for node in stuck]])
        return NodeList(leads, frozenset(present), stuck)

    async def send(self, notices: Sequence[tuple[str, str]]) -> None:
        """Each a channel and a payload. They are one transaction, so they arrive together and in order."""
        await self._ask(_SEND, [list(column) for column in zip(*notices, strict=True)])

    async def ticket(self) -> int:
        """Higher than any that a node was given before."""
        [number] = await self._ask("SELECT txid_current()")
        return int(number)

    async def _join(self, key_mark: int) -> None:
        # Listening comes first: what others send once they see this node must reach it.
        await self._ear.execute(
            f"{nodes.SESSION_TIMEOUTS}; SET idle_session_timeout = 0; "
            f"LISTEN {nodes.EVERYONE}; LISTEN {channel_of(self._node)}"
        )
        await self._voice.execute(f"SET idle_session_timeout = {round(self._patience_s * 1000)}")
        taken = await self._ask(
            f"SELECT pg_try_advisory_lock_shared({SERVER_LOCK}), "
            f"pg_try_advisory_lock({NODE_LOCKS}, {self._node}), "
            f"pg_try_advisory_lock_shared({nodes.KEY_LOCKS}, {key_mark})"
        )
        if not all(taken):
            raise Unavailable("another session holds this node's locks")

    async def _ask(self, statement: str, values: Any = None) -> Any:
        try:
            return await (await self._voice.execute(statement, values)).fetchone()
        except psycopg.Error as error:
            self.lost.set()
            raise _outage(error) from None

    def _read(self, descriptor: int, hear: Callable[[str], None]) -> None:
        """Straight from libpq, since psycopg's own generator wakes ten times a second."""
        connection = self._ear.pgconn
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
                # The echo of a beat, which shows that both connections work.
                self._watchdog.cancel()
                self._watchdog = self._loop.call_later(self._patience_s, self._cut)

    def _cut(self) -> None:
        """Unlike closing, this also ends a statement that waits for a database that will never answer."""
        self.lost.set()
        with suppress(psycopg.Error, OSError), socket.socket(fileno=os.dup(self._voice.fileno())) as end:
            end.shutdown(socket.SHUT_RDWR)


def _outage(error: psycopg.Error) -> Unavailable:
    return Unavailable(str(error).partition("\n")[0])
