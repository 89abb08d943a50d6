"""Reads and writes the proxy's connections, as bytes or as HTTP."""

import asyncio
import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass, field

import h11

from orchestra.host.concurrency import cancel_and_wait

BUFFER_BYTES = 256 * 1024
_AT_ONCE = struct.pack("ii", 1, 0)


@dataclass(eq=False)
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    # Bytes that were read past the end of an HTTP message, and begin the tunnel that follows it.
    unread: bytes = b""
    # When something was last read from it, by `time.monotonic`.
    read_at: float = field(default_factory=time.monotonic)

    async def read(self) -> bytes:
        data = await self.reader.read(BUFFER_BYTES)
        self.read_at = time.monotonic()
        return data

    async def receive(self, http: h11.Connection) -> h11.Event | type[h11.PAUSED]:
        while (event := http.next_event()) is h11.NEED_DATA:
            http.receive_data(await self.read())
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

    def reset(self) -> None:
        """Cuts the connection if it is still open, in a way that its peer cannot take for the end of the data."""
        if not self.writer.is_closing() or self.writer.transport.get_write_buffer_size():
            with suppress(OSError):
                self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _AT_ONCE)
        self.abort()


async def relay(client: Stream, server: Stream) -> None:
    """Copies bytes both ways until both sides have finished, or one has failed. Then it closes the server's side."""
    copies = [asyncio.create_task(_copy(client, server)), asyncio.create_task(_copy(server, client))]
    try:
        await asyncio.gather(*copies)
        await server.aclose()
    finally:
        server.reset()
        await cancel_and_wait(*copies)


async def _copy(source: Stream, sink: Stream) -> None:
    await sink.write(source.unread)
    while data := await source.read():
        await sink.write(data)
    if sink.writer.can_write_eof():
        sink.writer.write_eof()
    else:
        sink.writer.close()
