"""ACP's lines on a program's standard streams."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from orchestra.host.sandbox.process import Process

LINE_BYTES = 16 * 1024 * 1024
_QUOTED_BYTES = 2000


class LineTransport:
    """A transport for the library, whose own reads a line of any length and skips one that is broken."""

    def __init__(self, process: Process, caught_up: Callable[[], Awaitable[None]]) -> None:
        self._process = process
        self._caught_up = caught_up
        self.heard_at = time.monotonic()
        # What the program did that ended the reading.
        self.fault = ""

    async def send(self, message: dict[str, Any]) -> None:
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        await self._process.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """Reads on only once the last message has been dealt with. That keeps their order, and bounds a flood."""
        line = b""
        while not line.strip():
            # The library hands each message to a new task, which must get its turn first.
            await asyncio.sleep(0)
            await self._caught_up()
            try:
                line = await self._process.stdout.readline()
            except ValueError:
                self.fault = f"wrote a line of more than {LINE_BYTES // 2**20} MiB"
                return None
            if not line:
                return None
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict) or not ("method" in message or "id" in message):
            self.fault = f"wrote a line that is not ACP: {line[:_QUOTED_BYTES].decode(errors='replace').strip()}"
            return None
        self.heard_at = time.monotonic()
        return message

    async def close(self) -> None:
        """The pipes end with the process."""
