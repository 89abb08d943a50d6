"""Reads and writes the proxy's connections, as bytes or as HTTP."""

import asyncio
from dataclasses import dataclass

import h11

from orchestra.host.concurrency import cancel_and_wait

BUFFER_BYTES = 256 * 1024


@dataclass
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # Bytes that were read past the end of an HTTP message, and begin the tunnel that follows it.
    unread: bytes = b""

    async def receive(self, http: h11.Connection) -> h11.Event | type[h11.PAUSED]:
        while (event := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await self.reader.read(BUFFER_BYTES))
        return event if isinstance(event, h11.Event) else h11.PAUSED

    async def send(self, http: h11.Connection, event: h11.Event) -> None:
        await self.write(http.send(event) or b"")

    async def write(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    def is_connected(self) -> bool:
        return not (self.reader.at_eof() or self.writer.is_closing())

    async def aclose(self) -> None:
        """Sends what is still buffered, and closes the connection."""
        self.writer.close()
        await self.writer.wait_closed()

    def abort(self) -> None:
        self.writer.transport.abort()


async def relay(client: Stream, server: Stream) -> None:
    """Copies bytes both ways until both sides have finished, or one has failed. Then it closes the server's side."""
    copies = [asyncio.create_task(_copy(client, server)), asyncio.create_task(_copy(server, client))]
    try:
        await asyncio.gather(*copies)
        await server.aclose()
    finally:
        server.abort()
        await cancel_and_wait(*copies)


async def _copy(source: Stream, sink: Stream) -> None:
    await sink.write(source.unread)
    while data := await source.reader.read(BUFFER_BYTES):
        await sink.write(data)
    if sink.writer.can_write_eof():
        sink.writer.write_eof()
    else:
        sink.writer.close()
