"""One life of the server: the real actions, switchboard and deadlines, without HTTP."""

import asyncio
import contextvars
from dataclasses import dataclass

from websockets.exceptions import ConnectionClosed

from orchestra.actions.context import Actions
from orchestra.actions.hosts import connections
from orchestra.core.errors import Unavailable
from orchestra.orchestrator.cluster.node import Node
from orchestra.orchestrator.cluster.postgres_node import PostgresNode
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.deadlines import DeadlineWatcher
from orchestra.orchestrator.loops.erasure import keep_erasing
from orchestra.orchestrator.loops.timeouts import TimeoutWatcher
from orchestra.protocol.rpc import LinkClosed
from orchestra.store import nodes
from simulation.cluster import WatchedNotifier
from simulation.loop import Process
from simulation.record import Commit
from simulation.storage import Database, Injected

HOST_TIMEOUT_S = 2.5
# No agent here is a coding agent. It only sets how often the long limits are looked at.
_CODING_TURN_S = 6


@dataclass(frozen=True)
class _WatchedActions(Actions):
    """Tells which action each commit is of."""

    server: "Server" = None

    async def do(self, action, *args, **kwargs):
        def watched(ctx, *args, **kwargs):
            store = self.server.store
            commit = self.server.running = Commit(action.__name__, args, kwargs)
            written = store.rows_written()
            commit.result = action(ctx, *args, **kwargs)
            self.server.trace(ctx.notifications)
            ctx.db.flush()
            commit.has_written = store.rows_written() != written
            return commit.result

        return await super().do(watched, *args, **kwargs)


class Server:
    """Alone, as on SQLite, or one of the nodes on a PostgreSQL database."""

    def __init__(self, world, place):
        self._world, self._place, self.store = world, place, world.store
        self.process = Process(world, f"n{place + 1}")
        self.running = self._traced = None
        self.is_listening = False
        self._requests = []
        database = Database(self.process, self._committed, self.crash)
        node_id = nodes.new_id() if world.is_clustered else 0
        given = world.installed | {"clock": world.clock, "notifier": WatchedNotifier(self.process)}
        self.actions = _WatchedActions(database, **given, node_id=node_id, server=self)
        self._node = PostgresNode(self.actions, HOST_TIMEOUT_S) if world.is_clustered else Node()
        self._host_registry = HostRegistry(self.actions, HOST_TIMEOUT_S, self._node)
        self.process.start(self._run()).add_done_callback(self._ended)

    def accept(self, socket):
        self.process.sockets.append(socket)
        self.process.start(self._serve(socket)).add_done_callback(self._ended)

    async def request(self, action, *args, **kwargs):
        """From a human's browser. Raises `ConnectionError` if they cannot know what came of it."""
        if not self.is_listening:
            raise ConnectionError
        handling = self.process.start(self.actions.do(action, *args, **kwargs))
        self._requests.append(reset := self._world.loop.create_future())
        await asyncio.wait([handling, reset], return_when=asyncio.FIRST_COMPLETED)
        if reset.done() or isinstance(handling.exception(), Injected):
            raise ConnectionError
        return handling.result()

    def crash(self, down_s=0):
        if not self.process.is_alive:
            return
        self.process.kill()
        self.is_listening = False
        for reset in self._requests:
            reset.set_result(None)
        world = self._world
        world.cluster.end_sessions_of(self.process)
        down_s += world.chance.about(0.6)
        world.loop.call_later(down_s, world.start_server, self._place, context=contextvars.Context())

    def trace(self, notifications):
        if self._world.is_clustered:
            notifications.add(tracer := self._world.cluster.new_tracer())
            self._traced = tracer, notifications

    def _committed(self):
        if self._world.is_clustered:
            self._world.cluster.committed(self.process, self.running.action, *self._traced)
        self._world.judge.committed(self.running, self.actions.drafts)

    async def _run(self):
        try:
            await self.actions.do(connections.server_started, "http://127.0.0.1")
        except Injected:
            self.crash()
            return
        async with asyncio.TaskGroup() as loops:
            loops.create_task(self._node.run(lambda: TimeoutWatcher(self.actions, _CODING_TURN_S).run()))
            loops.create_task(DeadlineWatcher(self.actions, self._host_registry).run())
            loops.create_task(keep_erasing(self.actions, self._host_registry, None))
            await self._node.ready()
            self.is_listening = True

    async def _serve(self, socket):
        async def send(frame):
            try:
                await socket.send(frame)
            except ConnectionClosed:
                raise LinkClosed from None

        try:
            await self._host_registry.serve("local", send, socket, asyncio.Event().wait)
        except (Injected, Unavailable):
            pass
        finally:
            socket.close()

    def _ended(self, task):
        if not task.cancelled():
            task.result()
