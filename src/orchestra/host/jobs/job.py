"""Runs one job or monitor, from its start to its result."""

import asyncio
import logging
from typing import Any

from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.errors import Invalid
from orchestra.core.text.sizes import one_line
from orchestra.host.concurrency import move_on_after
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.jobs.journal import Journal
from orchestra.host.jobs.launch import start
from orchestra.host.jobs.monitor import Monitor
from orchestra.host.jobs.spool import Spool, StreamMasker
from orchestra.host.link import ServerLink
from orchestra.host.sandbox.launch import CannotStart
from orchestra.host.sandbox.orphans import identify
from orchestra.host.sandbox.process import Process
from orchestra.protocol.jobs import Ending, JobEnd, JobOrder, Stream

log = logging.getLogger(__name__)

CHUNK_BYTES = 64 * 1024
# The fastest that a stream is read. A program that writes faster blocks, which leaves the host time for others.
BYTES_PER_S = {"job": 32 * 1024 * 1024, "monitor": 2 * 1024 * 1024}
QUIET_S = 1.0
DRAIN_S = 3.0


class RunningJob:
    """A running job or monitor.

    The first ending wins, whether from the program, its monitor, its timeout or the host.
    """

    def __init__(self, order: JobOrder, resources: GenerationResources, journal: Journal, link: ServerLink) -> None:
        """Creates the job's journal. Raises `CannotStart` if it cannot, or if a monitor's pattern is invalid."""
        self.order = order
        self._resources = resources
        self._journal = journal
        self._verdict: asyncio.Future[JobEnd] = asyncio.get_running_loop().create_future()
        self._out, self._err = Spool(journal.folder, "stdout"), Spool(journal.folder, "stderr")
        try:
            self.watch = Monitor(order, link, self._verdict) if order.kind == "monitor" else None
            journal.begin(order)
        except Invalid as fault:
            raise CannotStart(str(fault)) from None
        except OSError as error:
            raise CannotStart(f"the host cannot write its journal: {error.strerror}") from None

    def cut_short(self, why: str) -> None:
        self._decide("lost", why)

    def hide(self, texts: Occurrences) -> None:
        """Masks these texts in the job's result, and in all that it prints from now on."""
        self._resources.masker.add(texts.texts)
        self._out.overwrite_tail(texts)
        self._err.overwrite_tail(texts)

    async def run(self) -> JobEnd:
        """Runs the job, and returns its result once every process is dead and the journal has it.

        `cut_short` stops it.
        """
        notices: list[str] = []
        try:
            if process := await self._start():
                await self._see_through(process)
                notices = process.notices
        except CannotStart as failure:
            self._decide("failed", f"The cause: {failure}")
        except Exception as error:
            log.exception("Job %d broke.", self.order.id)
            self._decide("failed", f"The host could not run it: {type(error).__name__}")
        if self.watch:
            self.watch.close()
        verdict = self._verdict.result()
        detail = self._resources.masker.whole(verdict.detail)
        if (fault := self._out.fault or self._err.fault) and not detail:
            detail = f"Part of its output could not be stored: {fault}."
        told = {"detail": detail, "notices": [self._resources.masker.whole(notice) for notice in notices]}
        result = verdict.model_copy(update={**told, "stdout": self._out.tail, "stderr": self._err.tail})
        self._journal.conclude(result)
        return result

    async def _start(self) -> Process | None:
        """Starts the job's process, or returns None if the job is ended first.

        Starting may have to wait for the server.
        """
        starting = asyncio.create_task(start(self.order, self._resources))
        await self._until(starting)
        starting.cancel()
        await asyncio.wait([starting])
        return None if starting.cancelled() else starting.result()

    async def _see_through(self, process: Process) -> None:
        pumps = asyncio.gather(
            self._pump(process.stdout, self._out, "stdout", self.watch),
            # A WebSocket monitor's stderr comes from the client program and not from the peer, so it is not watched.
            self._pump(process.stderr, self._err, "stderr", None if self.order.command is None else self.watch),
        )
        exiting = asyncio.create_task(process.wait())
        try:
            self._journal.note_process(identify(process.pid))
            await self._until(exiting, self.order.timeout_s)
            if not exiting.done():
                self._decide("timed_out")
        finally:
            await process.kill()
            await asyncio.wait([pumps], timeout=DRAIN_S)
            await process.end()
            code = await exiting
            await pumps
        # Decide only after the output is drained, because a monitor's last line may have been the match.
        if self.order.command is not None:
            self._decide("exited", exit_code=code)
        else:
            last_words = one_line(self._err.tail.text.strip().rpartition("\n")[2], 500)
            self._decide("exited" if code == 0 else "failed", last_words)

    async def _pump(self, pipe: asyncio.StreamReader, spool: Spool, stream: Stream, watch: Monitor | None) -> None:
        masker = StreamMasker(self._resources.masker)
        while True:
            chunk = None
            async with move_on_after(QUIET_S if watch else None):
                chunk = await pipe.read(CHUNK_BYTES)
            if watch and chunk is None:
                await watch.pause(stream, masker.held)
                chunk = await pipe.read(CHUNK_BYTES)
            spool.append(text := masker.feed(chunk) if chunk else masker.finish())
            if watch:
                await watch.take(stream, text if chunk else f"{text}\n")
            if not chunk:
                return
            await asyncio.sleep(len(chunk) / BYTES_PER_S[self.order.kind])

    async def _until(self, work: asyncio.Future[Any], limit_s: float | None = None) -> None:
        await asyncio.wait([work, self._verdict], timeout=limit_s, return_when=asyncio.FIRST_COMPLETED)

    def _decide(self, ending: Ending, detail: str = "", exit_code: int | None = None) -> None:
        if not self._verdict.done():
            self._verdict.set_result(JobEnd(key=self.order.key, ending=ending, detail=detail, exit_code=exit_code))
