"""The host's end of the link to the server. It reconnects, and repeats calls until they are answered."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from orchestra.core import limits
from orchestra.host.concurrency import cancel_and_wait
from orchestra.host.network import delays, is_loopback
from orchestra.protocol.rpc import INTERNAL_ERROR, LinkClosed, P, Peer, R, RpcError, RpcRequest
from orchestra.protocol.turns import HEARTBEAT, HELLO, Empty, Hello

log = logging.getLogger(__name__)

FRAME_BYTES = 64 * 1024 * 1024
HELLO_TIMEOUT_S = 30.0
# These timeouts are short because a frozen node still accepts connections, and closes none. Behind a load balancer, the
# next try may reach another node.
OPEN_TIMEOUT_S = 5.0
PING_EVERY_S = 3.0
PING_TIMEOUT_S = 12.0
FIRST_DELAY_S = 0.05
LONGEST_DELAY_S = 2.0

# Registers the handlers on a new connection, and returns the `hello` to open it with.
Greeter = Callable[[Peer], Hello]


class ServerLink:
    def __init__(self, token: str) -> None:
        self._token = token
        # The connection whose `hello` the server has accepted, if there is one now.
        self.peer: Peer | None = None
        # Held while a chunk of a file is on its way, so that other frames wait behind one chunk at most.
        self.bulk = asyncio.Lock()
        self._welcomed = asyncio.Event()
        self._last_seen = time.monotonic()

    async def connected(self) -> Peer:
        while self.peer is None:
            await self._welcomed.wait()
        return self.peer

    async def deliver(self, method: RpcRequest[P, R], params: P) -> R:
        """Calls a method until it is answered, across reconnections.

        An internal error is retried, and any other raised.
        """
        waits = delays(FIRST_DELAY_S, LONGEST_DELAY_S)
        while True:
            peer = await self.connected()
            try:
                return await peer.call(method, params)
            except LinkClosed:
                self._forget(peer)
            except RpcError as error:
                if error.code != INTERNAL_ERROR:
                    raise
                await asyncio.sleep(next(waits))

    async def keep_up(self, urls: Iterator[str], greet: Greeter, timeout_s: float | None) -> None:
        """Connects and reconnects to the server.

        Returns only after `timeout_s` without a connection, if that is set.
        """
        waits, last_trouble = delays(FIRST_DELAY_S, LONGEST_DELAY_S), None
        while timeout_s is None or time.monotonic() - self._last_seen < timeout_s:
            url = next(urls)
            try:
                await self._converse(url, greet)
            except Exception as error:
                if (trouble := _explain(error)) != last_trouble:
                    log.warning("Cannot join %s: %s. Still trying.", url, trouble)
                last_trouble = trouble
            else:
                log.warning("Lost the link to %s. Reconnecting.", url)
                waits, last_trouble = delays(FIRST_DELAY_S, LONGEST_DELAY_S), None
            await asyncio.sleep(next(waits))

    async def _converse(self, url: str, greet: Greeter) -> None:
        """Serves one connection until it ends. Raises if the server never accepted its `hello`."""
        async with connect(
            url,
            additional_headers={"Authorization": f"Bearer {self._token}"},
            compression=None,
            proxy=None if is_loopback(url) else True,
            max_size=FRAME_BYTES,
            open_timeout=OPEN_TIMEOUT_S,
            ping_interval=PING_EVERY_S,
            ping_timeout=PING_TIMEOUT_S,
            close_timeout=1,
        ) as socket:
            peer = Peer(partial(_send, socket), limits.HOST_FRAME_BYTES)
            hello = greet(peer)
            tasks = [serving := asyncio.create_task(peer.serve(_frames(socket)))]
            try:
                async with asyncio.timeout(HELLO_TIMEOUT_S):
                    welcome = await peer.call(HELLO, hello)
                log.info("Joined %s as the host %r.", url, welcome.name)
                self.peer = peer
                self._welcomed.set()
                tasks.append(asyncio.create_task(_beat(peer, welcome.heartbeat_s)))
                await serving
            finally:
                self._forget(peer)
                await cancel_and_wait(*tasks)

    def _forget(self, peer: Peer) -> None:
        if self.peer is peer:
            self.peer = None
            self._welcomed.clear()
            self._last_seen = time.monotonic()


async def _send(socket: ClientConnection, frame: str) -> None:
    try:
        await socket.send(frame)
    except ConnectionClosed:
        raise LinkClosed from None


async def _frames(socket: ClientConnection) -> AsyncIterator[str | bytes]:
    with suppress(ConnectionClosed):
        async for frame in socket:
            yield frame


async def _beat(peer: Peer, every_s: float) -> None:
    with suppress(LinkClosed):
        while True:
            await asyncio.sleep(every_s)
            await peer.notify(HEARTBEAT, Empty())


def _explain(error: Exception) -> str:
    match error:
        case InvalidStatus() if error.response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return (
                f"the server refused the host's token (HTTP {error.response.status_code}); "
                "make one with `orchestra token create --host NAME` and set ORCHESTRA_HOST_TOKEN"
            )
        case InvalidStatus():
            return f"it answered HTTP {error.response.status_code} instead of opening a WebSocket"
        case RpcError():
            return f"the server refused this host: {error}"
        case LinkClosed():
            return "the server hung up before it answered"
        case ValidationError():
            return "its answer is not an Orchestra server's"
        case TimeoutError():
            return "it did not answer in time"
        case _:
            return str(error) or type(error).__name__
