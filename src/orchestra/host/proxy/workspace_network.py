"""Runs the network that the programs of one workspace share: its proxy, and its ports for plain TCP."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from typing import Any, TypeVar

from orchestra.core.network.policy import NetworkPolicy
from orchestra.host.concurrency import cancel_and_wait, to_the_end
from orchestra.host.proxy.socket_owner import Endpoint, owner_of
from orchestra.host.proxy.streams import BUFFER_BYTES, Stream
from orchestra.host.sandbox.network_namespace import BACKLOG, NetworkNamespace

log = logging.getLogger(__name__)

T = TypeVar("T")

# The port is above those that Linux hands out, so no program's connection has it.
PROXY: Endpoint = ("127.0.0.1", 61080)
CONNECTIONS_PER_PROGRAM = 512
CONNECTIONS = 4 * CONNECTIONS_PER_PROGRAM
# How long a network is kept without programs, since making one takes as long as starting a few.
IDLE_S = 120.0
# A connection outlives its program until what that wrote has been delivered, or has not moved for this long.
STALLED_S = 60.0


@dataclass(eq=False)
class Member:
    """A program in a workspace's network."""

    policy: NetworkPolicy
    # The endpoints inside the network that it needs, besides the proxy.
    endpoints: Collection[Endpoint]
    serve: Callable[[Endpoint, Stream], Awaitable[None]]
    # Takes a sentence for its agent.
    tell: Callable[[str], None]
    # The process from which all of the program's descend. It is None if the program did not start.
    pid: asyncio.Future[int | None] = field(default_factory=asyncio.Future)
    connections: dict[asyncio.Task[None], Stream] = field(default_factory=dict)
    has_left: bool = False

    def make_room(self) -> bool:
        """Returns whether it may have another connection. At its limit, it loses the oldest one that it has closed."""
        if len(self.connections) < CONNECTIONS_PER_PROGRAM:
            return True
        if oldest := next((each for each, client in self.connections.items() if not client.is_connected()), None):
            del self.connections[oldest]
            return oldest.cancel()
        self.tell(f"Orchestra refused a connection, because a program may have {CONNECTIONS_PER_PROGRAM} open.")
        return False


class WorkspaceNetwork:
    """Accepts the connections that programs make to the host, and hands each to the program that it came from."""

    def __init__(self, namespace: NetworkNamespace) -> None:
        self.namespace = namespace
        self._members: list[Member] = []
        self._newest: Member | None = None
        # The policies of all programs that have ever been here, and the endpoints that all of them may use.
        self._policies: set[NetworkPolicy] = set()
        self._common: set[Endpoint] = set()
        self._listeners: dict[Endpoint, asyncio.Server] = {}
        self._connections: set[asyncio.Task[None]] = set()
        self._changing = asyncio.Lock()

    async def join(self, member: Member) -> list[Endpoint]:
        """Adds a program that is about to start. Returns those of its endpoints that another program has taken."""
        self._common = set(member.endpoints) & self._common if self._policies else set(member.endpoints)
        self._policies.add(member.policy)
        self._members.append(member)
        self._newest = member
        async with self._changing:
            wanted = dict.fromkeys([PROXY, *(endpoint for each in self._members for endpoint in each.endpoints)])
            for endpoint in self._listeners.keys() - wanted.keys():
                self._listeners.pop(endpoint).close()
            for endpoint in wanted:
                if endpoint not in self._listeners:
                    with suppress(OSError):
                        await to_the_end(self._listen(endpoint))
        return [endpoint for endpoint in (PROXY, *member.endpoints) if endpoint not in self._listeners]

    def leave(self, member: Member) -> None:
        self._members.remove(member)
        member.has_left = True
        if not member.pid.done():
            member.pid.set_result(None)
        for connection, client in member.connections.items():
            _cancel_when_stalled(connection, client)

    async def aclose(self) -> None:
        for listener in self._listeners.values():
            listener.close()
        await cancel_and_wait(*self._connections)
        self.namespace.close()

    async def _listen(self, endpoint: Endpoint) -> None:
        listener: socket.socket = await asyncio.to_thread(self.namespace.listen, IPv4Address(endpoint[0]), endpoint[1])
        server = await asyncio.start_server(self._accept, sock=listener, backlog=BACKLOG, limit=BUFFER_BYTES)
        self._listeners[endpoint] = server

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Stream(reader, writer)
        if len(self._connections) >= CONNECTIONS or writer.get_extra_info("peername") is None:
            client.abort()
            return
        self._connections.add(connection := asyncio.create_task(self._serve(client)))
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: client.reset())

    async def _serve(self, client: Stream) -> None:
        endpoint, connection = client.writer.get_extra_info("sockname"), asyncio.current_task()
        if connection is None or not (member := await self._owner(client.writer.get_extra_info("peername"), endpoint)):
            return
        if not member.make_room():
            return
        member.connections[connection] = client
        if member.has_left:
            _cancel_when_stalled(connection, client)
        try:
            await member.serve(endpoint, client)
            await client.aclose()
        except OSError:
            pass
        except Exception:
            log.exception("The proxy could not serve a connection.")
        finally:
            member.connections.pop(connection, None)

    async def _owner(self, client: Endpoint, server: Endpoint) -> Member | None:
        members = self._members[::-1]
        # A connection can outlive its program, so being alone proves nothing if another policy has ever been here.
        if len(members) == 1 and len(self._policies) == 1:
            return members[0]
        roots = {pid: member for member in members if (pid := await asyncio.shield(member.pid))}
        if root := await asyncio.to_thread(owner_of, client, server, list(roots)):
            return roots[root]
        # The program wrote and closed at once, which is harmless where every program may connect.
        return self._newest if server in self._common else None


class WorkspaceNetworks:
    """The networks of a host's workspaces. Each is made for its first program, and closed when it has been idle."""

    def __init__(self) -> None:
        self._networks: dict[str, asyncio.Task[WorkspaceNetwork]] = {}
        self._users: dict[str, int] = {}
        self._closers: dict[str, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def using(self, channel: str) -> AsyncIterator[WorkspaceNetwork]:
        """Yields a channel's network, and keeps it during the block. Raises `CannotStart` if it cannot be made."""
        if closer := self._closers.pop(channel, None):
            closer.cancel()
        making = self._networks.get(channel)
        if making is None or (making.done() and making.exception()):
            making = self._networks[channel] = asyncio.create_task(self._make())
        self._users[channel] = self._users.get(channel, 0) + 1
        try:
            yield await asyncio.shield(making)
        finally:
            self._users[channel] -= 1
            if not self._users[channel]:
                del self._users[channel]
                self._closers[channel] = self.start(self._close_when_idle(channel))

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts work that may outlive the program and the generation that it is for, but not the host."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def aclose(self) -> None:
        await cancel_and_wait(*self._tasks)
        await asyncio.gather(*map(_close, self._networks.values()))
        self._networks.clear()

    async def _make(self) -> WorkspaceNetwork:
        return WorkspaceNetwork(await asyncio.to_thread(NetworkNamespace))

    async def _close_when_idle(self, channel: str) -> None:
        await asyncio.sleep(IDLE_S)
        del self._closers[channel]
        await to_the_end(_close(self._networks.pop(channel)))


async def _close(making: asyncio.Task[WorkspaceNetwork]) -> None:
    await asyncio.wait([making])
    if not making.exception():
        await making.result().aclose()


def _cancel_when_stalled(connection: asyncio.Task[None], client: Stream) -> None:
    def check(read_at: float) -> None:
        if client.read_at == read_at:
            connection.cancel()
        elif not connection.done():
            _cancel_when_stalled(connection, client)

    timer = asyncio.get_running_loop().call_later(STALLED_S, check, client.read_at)
    connection.add_done_callback(lambda _: timer.cancel())
