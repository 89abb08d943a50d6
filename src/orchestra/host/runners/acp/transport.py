"""Carries ACP messages as lines of JSON on a program's standard streams."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from orchestra.host.sandbox.process import Process

LINE_BYTES = 16 * 1024 * 1024
_QUOTED_BYTES = 2000


class LineTransport:
    """A transport for the ACP library that limits a line's length and stops at a broken line.

    The library's own transport reads a line of any length, and skips one that is broken.
    """

    def __init__(self, process: Process, caught_up: Callable[[], Awaitable[None]]) -> None:
        self._process = process
        self._caught_up = caught_up
        self.heard_at = time.monotonic()
        # Describes the protocol violation that ended the reading, if there was one.
        self.fault = ""

    async def send(self, message: dict[str, Any]) -> None:
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        await self._process.stdin.drain()

    async def receive(self) -> dict[str, Any] | None:
        """Returns the next message, or None at the end of the stream or after a protocol violation.

        It reads only once the previous message has been handled, which keeps their order and bounds a flood.
        """
        line = b""
        while not line.strip():
            # Yield, so that the task to which the library handed the previous message runs first.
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
        """Does nothing, because the pipes close with the process."""
