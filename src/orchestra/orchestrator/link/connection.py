"""Runs the server's end of one connection to a host."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, suppress
from typing import TypeVar

from orchestra.actions.channels import workspaces
from orchestra.actions.context import ActionContext, Actions
from orchestra.actions.hosts import connections
from orchestra.actions.jobs import job_reports
from orchestra.actions.network import report_visit
from orchestra.actions.tools.tool_calls import report_activity, report_ask, report_call, report_note, report_result
from orchestra.actions.tools.web_search import report_search
from orchestra.actions.turns import host_reports, midturn_delivery, place_waits, summaries, windows
from orchestra.actions.turns.request_queue import queue_request
from orchestra.core.errors import Conflict
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.core.turns.states import IN_FLIGHT
from orchestra.orchestrator.attachments import read_attachment
from orchestra.orchestrator.cluster.draft_relay import DraftRelay
from orchestra.orchestrator.link import long_polls
from orchestra.orchestrator.link.file_uploads import FileReceiver
from orchestra.orchestrator.link.order_feed import follow_orders, keep_removing_homes, send_jobs
from orchestra.orchestrator.link.orders import Orders, SentOrders
from orchestra.orchestrator.link.secret_masks import MaskCache, search_for_secrets
from orchestra.orchestrator.skills import read_skill_file
from orchestra.protocol import jobs, models, network, projects, reply_files, tool_calls, turns
from orchestra.protocol.attachments import READ_ATTACHMENT
from orchestra.protocol.checks import READ_SECRET_VARIABLES, SEARCH_SECRETS
from orchestra.protocol.history import Wire
from orchestra.protocol.request_queue import AWAIT_PROVIDER, QUEUE_REQUEST
from orchestra.protocol.rpc import REFUSED, LinkClosed, Peer, RpcError, RpcRequest
from orchestra.protocol.skills import READ_SKILL_FILE
from orchestra.protocol.turns import Ack, Attempt, Delta, Empty, Hello, LostReport, RetireGeneration, Welcome
from orchestra.protocol.web_search import SEARCH
from orchestra.queries.hosts import unknown_generations
from orchestra.queries.network import check_host
from orchestra.queries.secret_variables import secret_variables
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Generation, Turn
from orchestra.store.tables.directory import host_key

_POLL_S = 0.1

P = TypeVar("P", bound=Wire)
R = TypeVar("R", bound=Wire)

_HELLO_S = 30


async def drain_host(actions: Actions, host: str, link: int) -> Empty:
    """Stops giving a host new turns, and returns once its turns in flight have finished.

    The database decides when that is, because the host cannot know of an order that is still on its way.
    """
    await actions.do(connections.host_is_leaving, host, link)
    while await actions.database.read(_is_working, host):  # noqa: ASYNC110  (no one topic covers a host's turns)
        await asyncio.sleep(_POLL_S)
    return Empty()


def _is_working(db: Reader, host: str) -> bool:
    """Returns whether a host has a turn in flight that is not waiting for a card or a place.

    A turn may wait hours for a human, and its replay takes the card over, so a drain does not wait for it.
    """
    generations = {generation.id for generation in db.find(Generation, retired_at=None, host=host)}
    working = db.find(Turn, ended_at=None, state=IN_FLIGHT, awaits_host=False)
    turns = {turn.id for turn in working if turn.generation_id in generations}
    return bool(turns - {card.turn_id for card in db.find(Card, ended_at=None)})


class HostLink:
    """One connection to a host, which handles its reports and sends it its orders.

    `claim` is called at `hello`, and ends any other link to the same host.
    """

    def __init__(
        self,
        actions: Actions,
        masking: MaskCache,
        relay: DraftRelay,
        name: str,
        line: connections.HostConnectionId,
        send: Callable[[str], Awaitable[None]],
        claim: Callable[["HostLink"], None],
        heartbeat_s: float,
    ) -> None:
        self.name, self.key, self.line = name, "", line
        self.peer = Peer(send)
        # Set by every frame, and cleared by `HostRegistry.count_silence`.
        self.was_heard = False
        self._actions, self._claim, self._heartbeat_s = actions, claim, heartbeat_s
        self._masking, self._relay = masking, relay
        self._greeted = asyncio.Event()
        self._hung_up = asyncio.Event()
        self._holds: set[int] = set()
        self._told: dict[int, SentOrders] = {}
        self.peer.answer(turns.HELLO, self._hello)
        self.peer.answer(turns.LEAVING, lambda _: drain_host(actions, self.key, line.number))
        self.peer.answer(turns.GOODBYE, self._goodbye)
        self.peer.observe(turns.HEARTBEAT, lambda _: None)
        self.peer.observe(turns.DELTA, self._delta)
        self._report(turns.STEP, host_reports.report_step, ends_the_draft=True)
        self._report(turns.RETRY, host_reports.report_retry, ends_the_draft=True)
        self._report(turns.SUMMARY, summaries.report_summary)
        self._report(SEARCH, report_search)
        self._report(models.WINDOW, windows.report_window)
        self._report(turns.CALL, report_call)
        self._report(tool_calls.RESULT, report_result)
        self._report(tool_calls.ASK, report_ask)
        self._report(tool_calls.ACTIVITY, report_activity)
        self._report(tool_calls.NOTE, report_note)
        self._report(tool_calls.TOLD, host_reports.report_told)
        self._report(tool_calls.PLACE, place_waits.report_place)
        self._report(QUEUE_REQUEST, queue_request)
        self.peer.answer(AWAIT_PROVIDER, lambda awaited: long_polls.await_provider(actions, self.key, awaited))
        self._report(tool_calls.TAKE_INPUTS, midturn_delivery.take_midturn_inputs)
        self._report(tool_calls.RETURN_INPUTS, midturn_delivery.return_midturn_inputs)
        self._report(jobs.BATCH, job_reports.report_batch)
        self._report(jobs.END_JOB, job_reports.report_job_end)
        self.peer.answer(jobs.AWAIT_JOB, lambda awaited: long_polls.await_job(actions, self.key, awaited))
        self.peer.answer(
            tool_calls.AWAIT_STEERING, lambda attempt: long_polls.await_steering(actions, self.key, attempt)
        )
        self._report(network.VISIT, report_visit)
        self.peer.answer(network.CHECK_HOST, lambda check: actions.database.read(check_host, self.key, check))
        self._report(projects.SETUP, workspaces.report_setup)
        self._report(projects.PUBLISHED, workspaces.report_published)
        self.peer.answer(tool_calls.AWAIT_CARD, lambda awaited: long_polls.await_card(actions, self.key, awaited))
        self.peer.answer(tool_calls.READ_TRANSCRIPT, lambda query: long_polls.read_transcript(actions, self.key, query))
        self.peer.answer(READ_ATTACHMENT, lambda query: read_attachment(actions, self.key, query))
        files = FileReceiver(actions, masking.current)
        self.peer.answer(reply_files.BEGIN_FILE, lambda new: files.begin(self.key, new))
        self.peer.answer(reply_files.WRITE_FILE, lambda chunk: files.write(self.key, chunk))
        self.peer.answer(reply_files.FINISH_FILE, lambda which: files.finish(self.key, which))
        self.peer.answer(READ_SKILL_FILE, lambda query: read_skill_file(actions, self.key, query))
        self.peer.answer(READ_SECRET_VARIABLES, lambda query: actions.database.read(secret_variables, self.key, query))
        self.peer.answer(SEARCH_SECRETS, lambda query: search_for_secrets(actions, self.key, query))
        self._report(turns.END, host_reports.report_end)
        self._report(turns.LOST, host_reports.report_lost)

    async def run(self, frames: AsyncIterable[str | bytes], revocation: Coroutine[None, None, None]) -> None:
        sending = (self._send_orders(), self._after_hello(send_jobs), self._after_hello(keep_removing_homes))
        duties = (self.peer.serve(self._noting(frames)), *sending, self._await_hang_up(), revocation)
        tasks = [asyncio.create_task(duty) for duty in duties]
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
        if hello.protocol != turns.VERSION:
            raise RpcError(
                REFUSED,
                f"the host speaks protocol {hello.protocol[:20]}, and this server speaks {turns.VERSION}. Upgrade "
                f"the host, or the server if that is the older, so that both run the same release of Orchestra",
            )
        if strays := await self._actions.database.read(unknown_generations, hello.generations):
            # Refuse this link, since on it the host would mistake a new generation with one of these ids for the
            # retired one.
            for generation in strays:
                await self.peer.notify(turns.RETIRE_GENERATION, RetireGeneration(generation=generation))
            raise RpcError(REFUSED, "it held runners from after the backup that this server was restored from")
        if self.key:
            raise RpcError(REFUSED, "hello comes once")
        self.key, self._holds = host_key(self.name, hello.host_id), set(hello.generations)
        try:
            self._claim(self)
            await self._actions.do(
                connections.host_arrived,
                self.name,
                hello.host_id,
                hello.boot_id,
                self._holds,
                hello.sandbox,
                hello.presets,
                self.line,
            )
        except Exception as error:
            self.hang_up()
            if isinstance(error, Conflict):
                raise RpcError(REFUSED, str(error)) from None
            raise
        self._greeted.set()
        return Welcome(protocol=turns.VERSION, name=self.name, heartbeat_s=self._heartbeat_s)

    async def _goodbye(self, _: Empty) -> Empty:
        await self._actions.do(connections.host_left, self.key, self.line.number, said_goodbye=True)
        return Empty()

    def _report(
        self, method: RpcRequest[P, R], action: Callable[[ActionContext, str, P], R], ends_the_draft: bool = False
    ) -> None:
        async def handle(report: P) -> R:
            if not self.key:
                raise RpcError(REFUSED, "say hello first")
            answer = await self._actions.do(action, self.key, _masked(report, await self._masking.current()))
            is_narration = isinstance(report, tool_calls.ActivityReport) and bool(report.narration)
            goes_on = isinstance(answer, Ack) and answer.go_on
            if (ends_the_draft or is_narration) and goes_on and isinstance(report, Attempt):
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

    async def _after_hello(self, duty: Callable[[Actions, str, Peer], Awaitable[None]]) -> None:
        await self._greeted.wait()
        await duty(self._actions, self.key, self.peer)

    async def _send(self, orders: Orders) -> None:
        if orders.fault:
            lost = LostReport(generation=orders.generation, cause=orders.fault)
            await self._actions.do(host_reports.report_lost, self.key, lost)
        if orders.told is None:
            self._told.pop(orders.generation, None)
            await self.peer.notify(turns.RETIRE_GENERATION, RetireGeneration(generation=orders.generation))
            return
        self._told[orders.generation] = orders.told
        if orders.start_generation:
            await self.peer.notify(turns.START_GENERATION, orders.start_generation)
        if orders.draft:
            self._actions.drafts.open(orders.draft)
        if orders.start_turn:
            await self.peer.notify(turns.START_TURN, orders.start_turn)
        if orders.stop_turn:
            await self.peer.notify(turns.STOP_TURN, orders.stop_turn)


def _masked(report: P, masks: InstallationMasks) -> P:
    if isinstance(report, turns.EndReport) and report.outcome != "done":
        partial = report.response.model_copy(update={"text": masks.mask_truncated_end(report.response.text)})
        return masks.model(report.model_copy(update={"response": partial}))
    return masks.model(report)
