"""A plain load balancer on loopback: each TCP connection goes to the next backend that accepts it."""

import asyncio
import threading
from contextlib import suppress
from itertools import count
from urllib.parse import urlsplit


class Balancer:
    """`backends` is a list of URLs, which may be changed. It checks no health: a frozen backend gets its share."""

    def __init__(self, *backends):
        self.backends = list(backends)
        self._turns, self._connections = count(), {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        # On its own thread, since Playwright or an asynchronous test may be running a loop on this one.
        starting = asyncio.start_server(self._serve, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def cut(self):
        """Ends every open connection."""
        asyncio.run_coroutine_threadsafe(self._cut(), self._loop).result()

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)
        self.cut()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _cut(self):
        for writers in self._connections.values():
            for writer in writers:
                writer.transport.abort()
        await asyncio.gather(*self._connections)

    async def _serve(self, reader, writer):
        self._connections[asyncio.current_task()] = writers = [writer]
        try:
            if backend := await self._dial():
                writers.append(backend[1])
                await asyncio.gather(_pipe(reader, backend[1]), _pipe(backend[0], writer))
        finally:
            writer.close()
            del self._connections[asyncio.current_task()]

    async def _dial(self):
        backends, first = list(self.backends), next(self._turns)
        for turn in range(first, first + len(backends)):
            with suppress(OSError):
                return await asyncio.open_connection("127.0.0.1", urlsplit(backends[turn % len(backends)]).port)
        return None


async def _pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
