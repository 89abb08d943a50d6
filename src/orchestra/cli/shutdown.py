"""Uvicorn's server, extended with a shutdown that drains. A second signal only hurries the shutdown.

1. The node reports that it is not ready, but keeps serving while its host finishes turns and load balancers notice.
2. It stops listening, and closes sockets and streams, whose clients resume elsewhere from their cursors.
3. Requests in flight finish or lose their connections, and then the background loops end.

Uvicorn has no public hook before it stops listening, so this overrides its methods and depends on its minor version.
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

# How long requests in flight may take during a shutdown.
REQUESTS_S = 10
# How long those requests then have to notice that their connections are closed, before they are cancelled.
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
        # Everything loaded so far lives until exit, so later garbage collections can skip it.
        gc.freeze()
        gc.enable()

    async def on_tick(self, counter: int) -> bool:
        """Shuts the server down if the background loops have ended.

        Uvicorn would keep serving and look healthy, although no deadline would ever be enforced again.
        """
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
        # During the lame-duck period each response closes its connection, so no proxy is left with a dead one.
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
        """Aborts the connections that are still open. Uvicorn would cancel their requests, and log each as an error."""
        if connections := list(self.server_state.connections):
            log.warning("Dropped %d connection(s) that had not finished", len(connections))
        for connection in connections:
            connection.transport.abort()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.force_exit = self.should_exit
        self.should_exit = self._actions.metrics.is_draining = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Installs the signal handlers.

        Uvicorn's version raises the signal again on exit, before the database closes.
        """
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self.handle_exit)
        yield
