"""Watches a monitor's output, to batch its lines or match its pattern. `core/monitors.py` has the rules."""

import asyncio
import itertools
import logging
import time
from collections import defaultdict

from orchestra.core.monitors import Batcher, FloodDetector, LineSplitter, UntilPattern
from orchestra.host.concurrency import move_on_after
from orchestra.host.link import ServerLink
from orchestra.protocol.jobs import BATCH, Batch, JobEnd, JobOrder, Stream
from orchestra.protocol.rpc import RpcError

log = logging.getLogger(__name__)


class Monitor:
    """Sends a monitor's lines to the server in batches, and sets `verdict` on a match or a flood.

    Nothing queues up: while the link is down, one batch keeps filling.
    """

    def __init__(self, order: JobOrder, link: ServerLink, verdict: asyncio.Future[JobEnd]) -> None:
        self._key = order.key
        self._link = link
        self._verdict = verdict
        self._until = None if order.until is None else UntilPattern(order.until)
        self._lines: defaultdict[Stream, LineSplitter] = defaultdict(LineSplitter)
        self._batcher = Batcher()
        self._flood = FloodDetector()
        self._changed = asyncio.Event()
        self._is_over = False

    async def take(self, stream: Stream, text: str) -> None:
        lines, fits = self._lines[stream].feed(text), True
        if self._until is None:
            fits = self._batcher.add(lines, time.monotonic())
            self._changed.set()
        else:
            await self._search(lines)
        # Lines that are dropped while the server is unreachable do not count as a flood.
        is_dropping = not fits and self._link.peer is not None
        if self._flood.has_lasted(len(text), time.monotonic(), is_dropping=is_dropping) and not self._verdict.done():
            self._verdict.set_result(JobEnd(key=self._key, ending="flooded"))

    async def pause(self, stream: Stream, held: str) -> None:
        """Searches the unfinished last line of a stream that has gone quiet, perhaps at a prompt with no newline."""
        await self._search(self._lines[stream].unfinished(held))

    def close(self) -> None:
        self._is_over = True
        self._changed.set()

    async def report(self) -> None:
        """Sends batches as they fall due, until the monitor is closed. The last batch is sent at once."""
        numbers = itertools.count(1)
        while (due := self._batcher.due) is not None or not self._is_over:
            if due is not None and (self._is_over or due <= time.monotonic()):
                batch = self._batcher.take(time.monotonic())
                try:
                    await self._link.deliver(BATCH, Batch(key=self._key, number=next(numbers), **vars(batch)))
                except RpcError as refusal:
                    log.warning("The server refused a monitor's lines: %s", refusal)
                continue
            self._changed.clear()
            async with move_on_after(None if due is None else due - time.monotonic()):
                await self._changed.wait()

    async def _search(self, lines: list[str]) -> None:
        if self._until is None or not lines or self._verdict.done():
            return
        began = time.monotonic()
        # RE2 releases the GIL, so even the slowest pattern leaves the event loop free.
        line = await asyncio.to_thread(self._until.first, lines)
        if line is None:
            # Rest for as long as the search took, so that no pattern takes a whole core.
            await asyncio.wait([self._verdict], timeout=time.monotonic() - began)
        elif not self._verdict.done():
            self._verdict.set_result(JobEnd(key=self._key, ending="matched", detail=line))
