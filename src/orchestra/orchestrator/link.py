"""The server's end of one connection to a host."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import TypeVar

from orchestra.actions import calls, hosts, job_reports, news, reports, summaries, workspaces
from orchestra.actions.act import Act, Actions
from orchestra.core.errors import Conflict
from orchestra.core.masking import Masks
from orchestra.feed.restores import unknown_generations
from orchestra.orchestrator import waiting
from orchestra.orchestrator.attachments import read_attachment
from orchestra.orchestrator.draft_relay import DraftRelay
from orchestra.orchestrator.home_removals import keep_removing_homes
from orchestra.orchestrator.job_orders import send_jobs
from orchestra.orchestrator.leaving import let_finish
from orchestra.orchestrator.masking import Masking
from orchestra.orchestrator.order_feed import follow_orders
from orchestra.orchestrator.orders import Orders, Told
from orchestra.protocol import jobs, messages, projects, work
from orchestra.protocol.attachments import READ_ATTACHMENT
from orchestra.protocol.history import Wire
from orchestra.protocol.leaving import LEAVING
from orchestra.protocol.messages import Ack, Attempt, Delta, Empty, Hello, LostReport, RetireGeneration, Welcome
from orchestra.protocol.rpc import REFUSED, LinkClosed, Peer, Request, RpcError
from orchestra.protocol.summaries import SUMMARY

P = TypeVar("P", bound=Wire)
R = TypeVar("R", bound=Wire)

_HELLO_S = 30


class Link:
    """`claim` is called at `hello`, and ends any other link to the same host."""

    def __init__(
        self,
        actions: Actions,
        masking: Masking,
        relay: DraftRelay,
        name: str,
        line: hosts.Line,
        send: Callable[[str], Awaitable[None]],
        claim: Callable[["Link"], None],
        heartbeat_s: float,
    ) -> None:
        self.name, self.key, self.line = name, "", line
        self.peer = Peer(send)
        # Set by every frame, and cleared by whoever counts the silence.
        self.was_heard = False
        self._actions, self._claim, self._heartbeat_s = actions, claim, heartbeat_s
        self._masking, self._relay = masking, relay
        self._greeted = asyncio.Event()
        self._hung_up = asyncio.Event()
        self._holds: set[int] = set()
        self._told: dict[int, Told] = {}
        self.peer.answer(messages.HELLO, self._hello)
        self.peer.answer(LEAVING, lambda _: let_finish(actions, self.key, line.number))
        self.peer.answer(messages.GOODBYE, self._goodbye)
        self.peer.observe(messages.HEARTBEAT, lambda _: None)
        self.peer.observe(messages.DELTA, self._delta)
        self._report(messages.STEP, reports.report_step, ends_the_draft=True)
        self._report(messages.RETRY, reports.report_retry, ends_the_draft=True)
        self._report(SUMMARY, summaries.report_summary)
        self._report(messages.CALL, calls.report_call)
        self._report(work.RESULT, calls.report_result)
        self._report(work.ASK, calls.report_ask)
        self._report(work.ACTIVITY, calls.report_activity)
        self._report(work.NOTE, calls.report_note)
        self._report(work.NEWS, news.take_news)
        self._report(work.RETURN_NEWS, news.return_news)
        self._report(jobs.BATCH, job_reports.report_batch)
        self._report(jobs.END_JOB, job_reports.report_job_end)
        self.peer.answer(jobs.AWAIT_JOB, lambda awaited: waiting.await_job(actions, self.key, awaited))
        self.peer.answer(work.AWAIT_NEWS, lambda attempt: waiting.await_steering(actions, self.key, attempt))
        self._report(projects.SETUP, workspaces.report_setup)
        self._report(projects.PUBLISHED, workspaces.report_published)
        self.peer.answer(work.AWAIT_CARD, lambda awaited: waiting.await_card(actions, self.key, awaited))
        self.peer.answer(work.READ_TRANSCRIPT, lambda query: waiting.read_transcript(actions, self.key, query))
        self.peer.answer(READ_ATTACHMENT, lambda query: read_attachment(actions, self.key, query))
        self._report(messages.END, reports.report_end)
        self._report(messages.LOST, reports.report_lost)

    async def run(self, frames: AsyncIterable[str | bytes], revocation: Coroutine[None, None, None]) -> None:
        duties = (self.peer.serve(self._noting(frames)), self._send_orders(), self._send_jobs(), self._remove_homes())
        tasks = [asyncio.create_task(duty) for duty in (*duties, self._await_hang_up(), revocation)]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with suppress(LinkClosed):
                done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def hang_up(self) -> None:
        self._hung_up.set()

    async def _await_hang_up(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._hung_up.wait(), _HELLO_S)
        if self._greeted.is_set():
            await self._hung_up.wait()

    async def _noting(self, frames: AsyncIterable[str | bytes]) -> AsyncIterator[str | bytes]:
        async for frame in frames:
            self.was_heard = True
            yield frame

    async def _hello(self, hello: Hello) -> Welcome:
        if hello.protocol.partition(".")[0] != messages.VERSION.partition(".")[0]:
            raise RpcError(REFUSED, f"this server speaks protocol {messages.VERSION}, not {hello.protocol[:20]}")
        if strays := await self._actions.database.read(unknown_generations, hello.generations):
            # On this link the host would take a new generation with one of these ids for the one that it has dropped.
            for generation in strays:
                await self.peer.notify(messages.RETIRE_GENERATION, RetireGeneration(generation=generation))
            raise RpcError(REFUSED, "it held runners from after the backup that this server was restored from")
        if self.key:
            raise RpcError(REFUSED, "hello comes once")
        self.key, self._holds = f"{self.name}/{hello.host_id}", set(hello.generations)
        try:
            self._claim(self)
            await self._actions.do(
                hosts.host_arrived,
                self.key,
                self.name,
                hello.boot_id,
                self._holds,
                hello.sandbox,
                hello.presets,
                hello.runs_jobs,
                self.line,
            )
        except Exception as error:
            self.hang_up()
            if isinstance(error, Conflict):
                raise RpcError(REFUSED, str(error)) from None
            raise
        self._greeted.set()
        return Welcome(protocol=messages.VERSION, name=self.name, heartbeat_s=self._heartbeat_s)

    async def _goodbye(self, _: Empty) -> Empty:
        await self._actions.do(hosts.host_left, self.key, self.line.number, said_goodbye=True)
        return Empty()

    def _report(self, method: Request[P, R], action: Callable[[Act, str, P], R], ends_the_draft: bool = False) -> None:
        async def handle(report: P) -> R:
            if not self.key:
                raise RpcError(REFUSED, "say hello first")
            answer = await self._actions.do(action, self.key, _masked(report, await self._masking.current()))
            is_narration = isinstance(report, work.ActivityReport) and bool(report.narration)
            if (
                (ends_the_draft or is_narration)
                and isinstance(report, Attempt)
                and isinstance(answer, Ack)
                and answer.go_on
            ):
                self._write_draft(report, 0, "")
            return answer

        self.peer.answer(method, handle)

    def _delta(self, delta: Delta) -> None:
        self._write_draft(delta, delta.offset, delta.text)

    def _write_draft(self, attempt: Attempt, offset: int, text: str) -> None:
        drafts = self._actions.drafts
        draft = drafts.get(attempt.turn)
        if draft is None or (draft.generation, draft.attempt) != (attempt.generation, attempt.attempt):
            return
        told, masks = self._told.get(draft.generation), self._masking.latest
        if told and told.stopped_turn != draft.turn and drafts.write(draft, offset, text, masks, self.line.number):
            self._relay.changed(draft)

    async def _send_orders(self) -> None:
        await self._greeted.wait()
        async with aclosing(follow_orders(self._actions, self.key, self._holds, self._told)) as feed:
            async for orders in feed:
                await self._masking.current()
                await self._send(orders)

    async def _send_jobs(self) -> None:
        await self._greeted.wait()
        await send_jobs(self._actions, self.key, self.peer)

    async def _remove_homes(self) -> None:
        await self._greeted.wait()
        await keep_removing_homes(self._actions, self.key, self.peer)

    async def _send(self, orders: Orders) -> None:
        if orders.fault:
            lost = LostReport(generation=orders.generation, cause=orders.fault)
            await self._actions.do(reports.report_lost, self.key, lost)
        if orders.told is None:
            self._told.pop(orders.generation, None)
            await self.peer.notify(messages.RETIRE_GENERATION, RetireGeneration(generation=orders.generation))
            return
        self._told[orders.generation] = orders.told
        if orders.start_generation:
            await self.peer.notify(messages.START_GENERATION, orders.start_generation)
        if orders.draft:
            self._actions.drafts.open(orders.draft)
        if orders.start_turn:
            await self.peer.notify(messages.START_TURN, orders.start_turn)
        if orders.stop_turn:
            await self.peer.notify(messages.STOP_TURN, orders.stop_turn)


def _masked(report: P, masks: Masks) -> P:
    if isinstance(report, messages.EndReport) and report.outcome != "done":
        partial = report.response.model_copy(update={"text": masks.broken_off(report.response.text)})
        return masks.model(report.model_copy(update={"response": partial}))
    return masks.model(report)
