"""Keeps a host's jobs in line with the server's orders.

On each connection, the server orders again every job that it believes is running. A job that has a journal is never
started again, but is answered with its result. So a result outlasts a run of the host that could not deliver it.
"""

import asyncio
import logging
import shutil
from collections import deque
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from orchestra.core.erasure.occurrences import Occurrences
from orchestra.host.concurrency import move_on_after
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.jobs import journal
from orchestra.host.jobs.job import RunningJob
from orchestra.host.jobs.journal import Journal, read_output
from orchestra.host.jobs.launch import MARK
from orchestra.host.link import ServerLink
from orchestra.host.sandbox.launch import CannotStart
from orchestra.host.sandbox.orphans import end_survivors
from orchestra.protocol.jobs import END_JOB, READ_OUTPUT, SET_JOBS, JobEnd, JobOrder, JobSet, Output, OutputQuery
from orchestra.protocol.rpc import Peer, RpcError

log = logging.getLogger(__name__)

REMEMBERED_JOBS = 1024
SWEEP_EVERY_S = 3600.0
SWEEP_REST_S = 10.0

HOST_KILLED = "Its host was killed while it ran. It is not running now, and may have done part of its work."
HOST_SHUT_DOWN = "Its host was shut down, which killed it. It may have done part of its work."
KILLED = "It was killed on the server's order."
NO_RECORD = "Its host has no record of how it ended."


class Jobs:
    def __init__(self, data: Path, link: ServerLink, resources_of: Callable[[int], GenerationResources | None]) -> None:
        self._data = data
        self._link = link
        self._resources_of = resources_of
        # The jobs that may still have a process.
        self._runs: dict[asyncio.Task[JobEnd], RunningJob] = {}
        # The task that delivers each job's reports to the server, by the job's key.
        self._reports: dict[str, asyncio.Task[None]] = {}
        # The keys of recent jobs, so that one whose journal was never written or is already deleted does not run twice.
        self._seen: deque[str] = deque(maxlen=REMEMBERED_JOBS)
        self._running: set[str] = set()
        # Until the server has said which results it still waits for, no journal may be deleted.
        self._is_told = asyncio.Event()
        self._has_changed = asyncio.Event()
        self._draining = False

    async def recover(self) -> None:
        """Kills the jobs that a killed host left running, and records them as lost.

        Call it before the first connection.
        """
        for left in await asyncio.to_thread(journal.unfinished, self._data):
            await end_survivors(left.process(), MARK, left.key)
            left.conclude(left.as_lost(HOST_KILLED))

    def attach(self, peer: Peer) -> None:
        peer.observe(SET_JOBS, self._set)
        peer.answer(READ_OUTPUT, self._read)

    def living_in(self, channel: str) -> list[asyncio.Task[JobEnd]]:
        return [run for run, job in self._runs.items() if job.order.channel == channel]

    def started_by(self, agent: str) -> list[asyncio.Task[JobEnd]]:
        return [run for run, job in self._runs.items() if job.order.agent == agent]

    async def forget(self, channel: str) -> None:
        """Deletes the journals of the channel's ended jobs, which may repeat text that has expired or been deleted."""
        if folders := await asyncio.to_thread(journal.folders_of, self._data, channel):
            await self._is_told.wait()
            if dying := [run for run, job in self._runs.items() if job.order.key not in self._running]:
                await asyncio.wait(dying)
            for folder in folders:
                if folder.name not in self._running:
                    await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def erase(self, channel: str, texts: Occurrences) -> None:
        """Overwrites the texts in the channel's journals, and keeps them out of what its jobs print from now on."""
        for job in self._runs.values():
            if job.order.channel == channel:
                job.hide(texts)
        for folder in await asyncio.to_thread(journal.folders_of, self._data, channel):
            await asyncio.to_thread(Journal(self._data, folder.name).erase, texts)

    async def keep_swept(self) -> None:
        await self._is_told.wait()
        while True:
            self._has_changed.clear()
            owed = {*self._running, *self._reports, *(job.order.key for job in self._runs.values())}
            await asyncio.to_thread(journal.sweep, self._data, owed)
            await asyncio.sleep(SWEEP_REST_S)
            async with move_on_after(SWEEP_EVERY_S):
                await self._has_changed.wait()

    async def drain(self) -> None:
        """Kills every job and, if the link is up, waits until the server has their results."""
        self._shut_down()
        if self._reports and self._link.peer is not None:
            await asyncio.wait(self._reports.values())

    async def aclose(self) -> None:
        self._shut_down()
        for report in self._reports.values():
            report.cancel()
        await asyncio.gather(*self._runs, *self._reports.values(), return_exceptions=True)

    def _shut_down(self) -> None:
        self._draining = True
        for job in self._runs.values():
            job.cut_short(HOST_SHUT_DOWN)

    def _set(self, jobs: JobSet) -> None:
        self._running = set(jobs.running)
        self._is_told.set()
        self._has_changed.set()
        for job in self._runs.values():
            if job.order.key not in self._running:
                job.cut_short(KILLED)
        for key, report in self._reports.items():
            if key not in self._running:
                report.cancel()
        for order in jobs.orders:
            if order.key in self._running and order.key not in self._reports and not self._draining:
                self._obey(order)

    def _obey(self, order: JobOrder) -> None:
        kept = Journal(self._data, order.key)
        if order.key in self._seen or kept.folder.exists():
            self._report(kept, self._deliver(kept.result() or kept.as_lost(NO_RECORD)))
            return
        self._seen.append(order.key)
        try:
            if (resources := self._resources_of(order.generation)) is None:
                raise CannotStart("its agent was restarted first")
            job = RunningJob(order, resources, kept, self._link)
        except CannotStart as failure:
            kept.conclude(result := JobEnd(key=order.key, ending="failed", detail=f"The cause: {failure}"))
            self._report(kept, self._deliver(result))
            return
        self._runs[run := asyncio.create_task(job.run())] = job
        run.add_done_callback(self._runs.pop)
        self._report(kept, self._follow(job, run))

    def _report(self, kept: Journal, reporting: Coroutine[Any, Any, None]) -> None:
        def settle(_: object) -> None:
            del self._reports[kept.key]
            kept.note_delivery()

        self._reports[kept.key] = asyncio.create_task(reporting)
        self._reports[kept.key].add_done_callback(settle)

    async def _follow(self, job: RunningJob, run: asyncio.Task[JobEnd]) -> None:
        if job.watch:
            await job.watch.report()
        await self._deliver(await asyncio.shield(run))

    async def _deliver(self, result: JobEnd) -> None:
        try:
            await self._link.deliver(END_JOB, result)
        except RpcError as refusal:
            log.warning("The server refused a job's result: %s", refusal)

    async def _read(self, query: OutputQuery) -> Output:
        return read_output(self._data, query)
