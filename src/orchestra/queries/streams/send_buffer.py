"""Buffers the text to be sent on one socket or stream, so that feeds never wait for a client."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from orchestra.core.errors import Unauthenticated

# A buffer that holds this much gets no more. Its feed resumes from the follower's cursor once the client has caught up.
_FULL_CHARS = 64_000


class SendBuffer:
    def __init__(self, digest: str) -> None:
        # The digest of the token or session with which the connection was opened.
        self.digest = digest
        self.expires_at: datetime | None = None
        self.is_open_to_more = True
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[str] = deque()
        self._waiting_chars = 0
        self._arrival: asyncio.Future[None] | None = None
        self._on_drained: set[Callable[[], None]] = set()
        self._ending: Exception | None = None

    def put(self, text: str) -> None:
        self._waiting.append(text)
        self._waiting_chars += len(text)
        if self._waiting_chars >= _FULL_CHARS:
            self.is_open_to_more = False
        self._wake()

    def end(self, reason: Exception) -> None:
        """Ends the connection, so that `take` raises `reason`. Text that is still in the buffer is never sent."""
        self._ending, self.is_open_to_more = self._ending or reason, False
        self._wake()

    def when_drained(self, call: Callable[[], None]) -> None:
        self._on_drained.add(call)

    async def take(self) -> str:
        """Waits for the next text to send and returns it. Once the buffer has ended, it raises the reason."""
        while not (self._waiting or self._ending):
            self._arrival = self._loop.create_future()
            await self._arrival
        if self._ending:
            raise self._ending
        text = self._waiting.popleft()
        self._waiting_chars -= len(text)
        if not self.is_open_to_more and self._waiting_chars < _FULL_CHARS:
            self.is_open_to_more = True
            while self._on_drained:
                self._on_drained.pop()()
        return text

    @contextmanager
    def send_heartbeats(self, text: str, every_s: float, clock: Callable[[], datetime]) -> Iterator[None]:
        """Sends a periodic heartbeat, and ends the connection once its session expires, which no notification
        announces.
        """

        timer: asyncio.TimerHandle

        def beat() -> None:
            nonlocal timer
            timer = self._loop.call_later(every_s, beat)
            if self.expires_at and clock() >= self.expires_at:
                self.end(Unauthenticated("your session has ended; sign in again"))
            elif not self._waiting:
                self.put(text)

        timer = self._loop.call_later(every_s, beat)
        try:
            yield
        finally:
            timer.cancel()

    def _wake(self) -> None:
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)
