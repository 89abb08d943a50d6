"""Connections that delay, repeat and drop frames. As over TCP, order is kept, and what follows a loss is lost too."""

import asyncio
import contextvars

from websockets.exceptions import ConnectionClosed

# How long an end takes to notice a connection that has gone silent. It may be more or less than a host's timeout.
_SILENT_S = 4


class Socket:
    """One end, with as much of a WebSocket as the two programs use."""

    def __init__(self, chance, name):
        self._chance, self._name = chance, name
        self._loop = asyncio.get_running_loop()
        self._inbox = asyncio.Queue()
        self._last_arrival = 0
        self._is_closed = self._is_cut = False
        self.other = None

    @classmethod
    def pair(cls, chance, host, server):
        near, far = cls(chance, f"{host} > {server}"), cls(chance, f"{host} < {server}")
        near.other, far.other = far, near
        return near, far

    async def send(self, frame):
        chance = self._chance
        if self._is_closed:
            raise ConnectionClosed(None, None)
        if self._is_cut:
            return
        chance.trace(self._name, frame)
        if chance.strikes("a link breaks"):
            self._cut(0.05)
        elif chance.strikes("a link goes silent"):
            self._cut(_SILENT_S)
        else:
            self._carry(frame, chance.about(0.6 if chance.strikes("a frame is delayed") else 0.003))
            if chance.strikes("a frame is repeated"):
                self._carry(frame, chance.about(0.02))

    def close(self):
        """The other end still gets what was sent."""
        if not self._is_closed:
            self._arrive(None)
            self._carry(None, self._chance.about(0.003))

    def __aiter__(self):
        return self

    async def __anext__(self):
        if (frame := await self._inbox.get()) is None:
            raise StopAsyncIteration
        return frame

    def _cut(self, within_s):
        for end in (self, self.other):
            end._is_cut = True
            self._at(self._loop.now + self._chance.uniform(0, within_s), end._arrive, None)

    def _carry(self, frame, delay_s):
        self._last_arrival = max(self._last_arrival, self._loop.now + delay_s)
        self._at(self._last_arrival, self.other._receive, frame)

    def _receive(self, frame):
        if not self._is_cut:
            self._arrive(frame)

    def _arrive(self, frame):
        if not self._is_closed:
            self._is_closed = frame is None
            self._inbox.put_nowait(frame)

    def _at(self, when, callback, *args):
        """In no process: a frame travels on when its sender dies."""
        self._loop.call_at(when, callback, *args, context=contextvars.Context())
