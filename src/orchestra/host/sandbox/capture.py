"""Runs a short program and captures its output, within limits of time and size."""

import asyncio
import io
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from orchestra.host.concurrency import move_on_after, to_the_end
from orchestra.host.sandbox.launch import Launch
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox

CHUNK_BYTES = 256 * 1024
COMPLAINT_BYTES = 8 * 1024


@dataclass(frozen=True)
class Captured:
    # The exit code. None if the program was killed for taking too long or writing too much.
    code: int | None
    out: bytes
    err: str
    is_cut: bool

    @property
    def text(self) -> str:
        return self.out.decode(errors="replace").strip()


async def capture(
    sandbox: Sandbox,
    launch: Launch,
    *,
    timeout_s: float,
    most_bytes: int,
    feed: bytes | IO[bytes] = b"",
    sink: IO[bytes] | None = None,
) -> Captured:
    """Runs one of the host's own programs with `feed` on its stdin, and returns its output.

    With a `sink`, stdout is written there instead.
    """
    out, err, code, is_cut = io.BytesIO(), io.BytesIO(), None, False
    process = await sandbox.for_host().spawn(launch)
    reading = asyncio.create_task(_copy(process.stdout, sink or out, most_bytes))
    others = [
        asyncio.create_task(_copy(process.stderr, err, COMPLAINT_BYTES, to_its_end=True)),
        asyncio.create_task(_feed(process, io.BytesIO(feed) if isinstance(feed, bytes) else feed)),
    ]

    async def finish() -> None:
        await process.end()
        await asyncio.gather(reading, *others, return_exceptions=True)

    try:
        async with move_on_after(timeout_s):
            if not (is_cut := await asyncio.shield(reading)):
                code = await process.wait()
    finally:
        await to_the_end(finish())
    complaint = "\n".join([err.getvalue().decode(errors="replace"), *process.notices])
    return Captured(code, out.getvalue(), complaint, is_cut)


async def _copy(stream: asyncio.StreamReader, sink: IO[bytes], room: int, *, to_its_end: bool = False) -> bool:
    """Copies up to `room` bytes of a stream to `sink`. Returns True if the stream had more."""
    while (room >= 0 or to_its_end) and (chunk := await stream.read(CHUNK_BYTES)):
        sink.write(chunk[: max(room, 0)])
        room -= len(chunk)
    return room < 0


async def _feed(process: Process, source: IO[bytes]) -> None:
    source.seek(0)
    with suppress(ConnectionError):
        while chunk := source.read(CHUNK_BYTES):
            process.stdin.write(chunk)
            await process.stdin.drain()
    process.stdin.close()
