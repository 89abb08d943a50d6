"""Uvicorn's server, with a shutdown that drains. It runs once, whoever asks; asking again only hurries it.

1. The node is no longer ready, but serves on while its host finishes its turns and load balancers notice.
2. It stops listening, and closes sockets and streams, whose clients go on elsewhere from their cursors.
3. Requests in flight finish or lose their connections, and then the loops end.
"""

import asyncio
import gc
import logging
import math
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import uvicorn
from uvicorn.lifespan.on import LifespanOn

from orchestra.actions.context import Actions
from orchestra.cli.local_host import LocalHost

log = logging.getLogger(__name__)

# How long requests in flight may take.
REQUESTS_S = 10
# Then how long they have to notice that their clients are gone, before they are cancelled.
UNWINDING_S = 5


class DrainingServer(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        actions: Actions,
        host: LocalHost | None,
        delay_s: float,
        greet: Callable[[], None],
    ) -> None:
        super().__init__(config)
        self._actions, self._host, self._delay_s, self._greet = actions, host, delay_s, greet
        self._supervising: asyncio.Task[None] | None = None
        self.has_failed = False

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self._host:
            self._supervising = asyncio.create_task(self._host.keep_running())
        self._greet()
        # What was loaded so far stays for good, and no later collection need look at it.
        gc.freeze()
        gc.enable()

    async def on_tick(self, counter: int) -> bool:
        """Uvicorn would serve on without the loops, looking healthy, though no deadline would ever pass again."""
        if isinstance(self.lifespan, LifespanOn) and self.lifespan.shutdown_event.is_set():
            self.has_failed = self.should_exit = self._actions.metrics.is_draining = True
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        log.info("Shutting down. A second signal hurries it.")
        noticed_at = time.monotonic() + self._delay_s
        if self._host and self._supervising:
            self._supervising.cancel()
            with suppress(asyncio.CancelledError):
                await self._supervising
            await self._host.stop(is_hurried=lambda: self.force_exit)
        # Meanwhile each answer closes its connection, so no proxy is left with one that it believes to be open.
        self.config.timeout_lame_duck = max(0, math.ceil(noticed_at - time.monotonic()))
        self.config.timeout_graceful_shutdown = REQUESTS_S + UNWINDING_S
        loop = asyncio.get_running_loop()
        loop.call_later(self.config.timeout_lame_duck, self._actions.notifier.close)
        out_of_time = loop.call_later(self.config.timeout_lame_duck + REQUESTS_S, self._hang_up)
        await super().shutdown(sockets)
        out_of_time.cancel()
        if self.force_exit:
            self._hang_up()
            if self.server_state.tasks:
                await asyncio.wait(self.server_state.tasks, timeout=UNWINDING_S)
            await self.lifespan.shutdown()

    def _hang_up(self) -> None:
        """Uvicorn would cancel their requests, and log each as a fault of ours."""
        if connections := list(self.server_state.connections):
            log.warning("Dropped %d connection(s) that had not finished", len(connections))
        for connection in connections:
            connection.transport.abort()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.force_exit = self.should_exit
        self.should_exit = self._actions.metrics.is_draining = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Uvicorn's own raises the signal again on its way out, before the database is closed."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self.handle_exit)
        yield
