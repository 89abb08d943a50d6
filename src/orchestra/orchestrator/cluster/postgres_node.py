"""Runs one of several nodes, using PostgreSQL for presence, leader election and messages between them.

Notifications are sent unencrypted, since they hold only ids. All other messages are encrypted with the secret key,
since any user of the database may listen, and its log may hold statements.

Most notifications follow their commits, many in one notice, so a node can die or freeze with a notice unsent. The
others cannot tell what it held. They have every listener read on from its cursor whenever a node has gone, fallen
silent, written while silent or joined again.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

import sqlalchemy as sa

from orchestra.actions.context import Actions
from orchestra.core.errors import Unavailable
from orchestra.core.notify_chunks import ChunkJoiner, split_into_chunks
from orchestra.live.notifier import Notification
from orchestra.orchestrator.cluster.node import JOINED, LEFT, STRANDED, Node
from orchestra.store import nodes
from orchestra.store.postgres_presence import Presence

log = logging.getLogger(__name__)

_BEAT_S = 1.0
_RETRY_S = 0.25
# The pause after a notice of commits, in which the next commits are collected.
_REST_S = 0.01
# A frozen node keeps its locks for the host timeout, clamped to this range.
_MIN_TIMEOUT_S, _MAX_TIMEOUT_S = 3.0, 10.0


class PostgresNode(Node):
    def __init__(self, actions: Actions, host_timeout_s: float) -> None:
        super().__init__()
        self.id = actions.node_id
        self.is_joined = self.leads = False
        self.present = frozenset()
        self._actions = actions
        self._timeout_s = min(max(host_timeout_s, _MIN_TIMEOUT_S), _MAX_TIMEOUT_S)
        self._presence: Presence | None = None
        self._chunks, self._own = ChunkJoiner(), f"{self.id} "
        self._outbox: list[tuple[str, str]] = []
        self._has_outgoing, self._has_joined, self._has_left = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._trouble: str | None = None
        self._is_in_doubt = False
        self._silences: Mapping[int, str] = {}
        self.on(JOINED, self._welcome)

    def tell(self, kind: str, body: object = None, *, to: int | None = None) -> None:
        if self.is_joined:
            channel = nodes.EVERYONE if to is None else nodes.channel_of(to)
            sealed = self._actions.vault.seal(json.dumps([kind, body]))
            self._outbox += [(channel, piece) for piece in split_into_chunks(self.id, sealed)]
            self._has_outgoing.set()

    async def next_link_number(self) -> int:
        if not (self._presence and self.is_joined):
            raise Unavailable("the server cannot reach its database")
        return await self._presence.next_link_number()

    async def ready(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._has_joined.wait(), self._timeout_s)

    async def run(self, timers: Callable[[], Awaitable[None]]) -> None:
        engine, mark = self._actions.database.engine, nodes.key_fingerprint(self._actions.vault)
        nodes.name_sessions(engine, self.id)
        sa.event.listen(engine, "invalidate", self._doubt)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_absence())
            await self._keep_joining(engine, mark, timers)

    async def _watch_absence(self) -> None:
        while True:
            try:
                await asyncio.wait_for(self._has_joined.wait(), self._timeout_s)
            except TimeoutError:
                self._hear(STRANDED, self.id)
            else:
                await self._has_left.wait()

    async def _keep_joining(self, engine: sa.Engine, mark: int, timers: Callable[[], Awaitable[None]]) -> None:
        while True:
            self._chunks = ChunkJoiner()
            try:
                async with Presence.open(engine, self.id, mark, self._timeout_s, self._receive) as self._presence:
                    await self._take_part(self._presence, timers)
            except* Unavailable as outage:
                if (trouble := str(outage.exceptions[0])) != self._trouble:
                    log.warning("This node is cut off from the database, and keeps trying: %s", trouble)
                self._trouble = trouble
            await asyncio.sleep(_RETRY_S)

    async def _take_part(self, presence: Presence, timers: Callable[[], Awaitable[None]]) -> None:
        async def lead() -> None:
            log.info("This node now runs the timers")
            await timers()

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._send_outbox(presence))
            tasks.create_task(self._announce_commits(presence))
            try:
                while True:
                    # Only a beat that begins after a node has joined is sure to find it, or to find that it has gone.
                    if was_in_doubt := self._is_in_doubt:
                        self._is_in_doubt = False
                    nodes = await presence.beat()
                    if nodes.leads and not self.leads:
                        tasks.create_task(lead())
                    if (nodes.leads, nodes.present) != (self.leads, self.present):
                        self._actions.notifier.notify(())
                    self.leads, self.present, self.stuck = nodes.leads, nodes.present, nodes.stuck
                    if not self.is_joined:
                        self._join()
                    elif was_in_doubt or nodes.silences != self._silences:
                        self._actions.notifier.notify_all()
                    self._silences = nodes.silences
                    with suppress(TimeoutError):
                        await asyncio.wait_for(presence.lost.wait(), _BEAT_S)
            finally:
                self.is_joined = self.leads = self._actions.outbox.is_open = False
                self._outbox = []
                self._has_joined.clear()
                self._has_left.set()
                self._hear(LEFT, self.id)

    def _join(self) -> None:
        log.info("Joined the database as node %d, one of %d", self.id, len(self.present))
        self.is_joined, self._trouble = True, None
        self._has_left.clear()
        self._has_joined.set()
        self._actions.notifier.notify_all()
        self.tell(JOINED)
        self._hear(JOINED, self.id)

    def _doubt(self, *_: object) -> None:
        """Notes that notifications may have been missed because a database connection broke. It may run on any thread.

        That connection's commit may have succeeded without an answer.
        """
        self._is_in_doubt = True

    def _welcome(self, node: int, _: object) -> None:
        """Counts a node as present. If it has only been away, a notice of its commits may have been lost with it."""
        self.present |= {node}
        if node != self.id:
            self._is_in_doubt = True

    async def _send_outbox(self, presence: Presence) -> None:
        while await self._has_outgoing.wait():
            self._has_outgoing.clear()
            notices, self._outbox = self._outbox, []
            if notices:
                await presence.send(notices)
                # The first message is JOINED. Until the others have that, they would not miss this node.
                self._actions.outbox.is_open = True

    async def _announce_commits(self, presence: Presence) -> None:
        while True:
            notice = nodes.notice_of(self.id, await self._actions.outbox.take())
            await presence.send([(nodes.EVERYONE, piece) for piece in notice])
            await asyncio.sleep(_REST_S)

    def _receive(self, piece: str) -> None:
        try:
            if piece.startswith(self._own) or (chunk := self._chunks.add(piece)) is None:
                return
            sender, text = chunk
            if text.startswith("["):
                self._actions.notifier.notify(Notification(*notification) for notification in json.loads(text))
            else:
                kind, body = json.loads(self._actions.vault.unseal(text))
                self._hear(kind, sender, body)
        except Unavailable:
            log.error("Another node has a different secret key. Give every node the same ORCHESTRA_SECRET_KEY")
        except Exception:
            log.exception("Ignored a notice from another node")
