"""Runs one attempt at a turn, and turns what the runner does into reports to the server."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from enum import Enum, auto
from typing import Any, Literal, TypeVar

from orchestra.core.types import CheckoutState
from orchestra.host.concurrency import move_on_after, to_the_end
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.link import ServerLink
from orchestra.host.outbox import A, Outbox, P
from orchestra.host.reply_stream import ReplyStream
from orchestra.host.runners.interface import (
    AttemptInput,
    CardDecision,
    Runner,
    RunnerReply,
    RunnerUnavailable,
    TurnFailed,
)
from orchestra.host.tools.arguments import unpacked
from orchestra.host.tools.external_mcp import as_sent
from orchestra.host.tools.results import ToolOutcome, fitted
from orchestra.protocol import tool_calls
from orchestra.protocol.history import Entry, Response, Summary, ToolCall, ToolResult
from orchestra.protocol.host_tools import JobArguments
from orchestra.protocol.jobs import AWAIT_JOB, AwaitedJob
from orchestra.protocol.models import WINDOW, WindowReport
from orchestra.protocol.projects import PUBLISHED, SETUP
from orchestra.protocol.request_queue import AWAIT_PROVIDER, QUEUE_REQUEST, AwaitedProvider
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.tool_calls import AwaitedCard, OwnCall, Permission, PlanStep, Question
from orchestra.protocol.turns import (
    CALL,
    END,
    RETRY,
    STEP,
    SUMMARY,
    Attempt,
    CallAnswer,
    FoundLink,
    McpTool,
    StartTurn,
    Usage,
)
from orchestra.protocol.web_search import SEARCH, FoundPage

T = TypeVar("T")

CAUSE_CHARS = 2000
CANCEL_AGAIN_S = 2.0
GIVEN_UP = ToolOutcome("The caller gave up on this call, so it was ended before it finished.", is_error=True)


class _Fate(Enum):
    RUNS = auto()
    # The server has stopped the attempt, and waits for the report of its end.
    STOPPED = auto()
    # The server has moved on or will replay the turn, so nothing more may be reported.
    ABANDONED = auto()


class RunningAttempt:
    """The `TurnContext` that a runner is given. It masks secrets in everything that it sends for the runner."""

    def __init__(
        self,
        order: StartTurn,
        history: Sequence[Entry],
        link: ServerLink,
        outbox: Outbox,
        resources: GenerationResources,
    ) -> None:
        self.name = Attempt(generation=order.generation, turn=order.turn, attempt=order.attempt)
        self.wake = AttemptInput(
            order.turn, order.attempt, order.prompt, history, order.responses, order.summary, order.outage_s
        )
        self._outbox = outbox
        self._link = link
        self._resources = resources
        self._masker = resources.masker
        self._draft = ReplyStream(self.name, link, resources.masker)
        # The calls and questions in flight. Tasks other than the runner's make them too, and none may outlast the
        # attempt.
        self._errands: set[asyncio.Task[Any]] = set()
        self._fate = _Fate.RUNS
        self._has_inputs = False
        # Of the last response. It has been paid for even if the turn is stopped while its files are sent.
        self._usage = Usage()
        self._links: list[FoundLink] = []
        self._work: asyncio.Task[RunnerReply] | None = None

    async def run(self, runner: Runner) -> None:
        """Has the runner take the turn, and reports how it ended. Raises any runner error other than `TurnFailed`."""
        if self._fate is _Fate.RUNS:
            self._work = asyncio.create_task(self._take(runner))
            try:
                await asyncio.wait([self._work])
            except asyncio.CancelledError:
                self.abandon()
                await asyncio.gather(self._work, return_exceptions=True)
                raise
            finally:
                if self._errands or self._draft.has_begun:
                    await to_the_end(self._let_go())
        self._conclude()

    def stop(self) -> None:
        if self._fate is _Fate.RUNS:
            self._cut_short(_Fate.STOPPED)

    def abandon(self) -> None:
        self._cut_short(_Fate.ABANDONED)

    def resend_text(self) -> None:
        self._draft.resend()

    @property
    def waiting(self) -> bool:
        return bool(self._errands) or self._outbox.busy

    def write(self, text: str) -> None:
        if self._is_open():
            self._draft.write(text)

    def clear_text(self) -> None:
        self._draft.restart()

    async def correct(self, cause: str, text: str = "", *, rejected: RunnerReply | None = None) -> None:
        self._draft.restart()
        paid = {"rejected": self._redacted(rejected.response), "usage": rejected.usage} if rejected else {}
        await self._report(RETRY, cause=self._cause(cause), delay_s=0, correction={"text": text, **paid})

    async def told(self, text: str) -> None:
        await self._report(tool_calls.TOLD, text=self._masker.whole(text))

    async def step(self, response: Response, usage: Usage) -> None:
        self._draft.discard()
        await self._report(STEP, response=self._redacted(response), usage=usage)
        self._draft.restart()

    async def summarised(self, text: str, usage: Usage, *, first: int, up_to: int, tokens: int) -> Summary:
        text = self._masker.whole(text)
        return (await self._report(SUMMARY, text=text, usage=usage, first=first, up_to=up_to, tokens=tokens)).summary

    async def call(self, call: ToolCall) -> ToolResult:
        return await self._errand(self._call(call))

    async def midturn_inputs(self, *, steering: bool) -> str:
        if not self._has_inputs:
            return ""
        self._has_inputs = False
        return (await self._report(tool_calls.TAKE_INPUTS, steering=steering)).text

    async def steered(self) -> bool:
        return (await self._link.deliver(tool_calls.AWAIT_STEERING, self.name)).go_on

    async def pass_on_steering(self, give: Callable[[str], Awaitable[bool]]) -> bool:
        taking = self._post(tool_calls.TAKE_INPUTS, steering=True)
        number, is_given = self._outbox.last_number, False
        try:
            answer = await taking
            is_given = not answer.text or await give(answer.text)
        finally:
            if not is_given:
                self._post(tool_calls.RETURN_INPUTS, taken=number)
        return is_given

    async def ask(self, call_id: str, request: Permission | Question) -> CardDecision:
        return await self._errand(self._ask(call_id, self._masker.fields(request)))

    async def show(self, *, call: OwnCall | None = None, plan: list[PlanStep] | None = None) -> None:
        if call is not None:
            call = self._masker.fields(call)
            result = call.result and fitted(call.result)
            call = call.model_copy(update={"arguments": fitted(call.arguments), "result": result})
        await self._report(tool_calls.ACTIVITY, call=call, plan=plan and [self._masker.fields(step) for step in plan])

    async def narrate(self) -> None:
        if text := self._draft.take():
            await self._report(tool_calls.ACTIVITY, narration=text)
            self._draft.resend()

    async def note(self, text: str) -> None:
        await self._report(tool_calls.NOTE, text=self._cause(text))

    async def report_place(self, *, waits: bool) -> None:
        await self._report(tool_calls.PLACE, waits=waits)

    async def report_window(self, tokens: int) -> None:
        await self._link.deliver(WINDOW, WindowReport(generation=self.name.generation, tokens=tokens))

    def setup(self, project: str, state: CheckoutState, output: str = "") -> None:
        self._post(SETUP, project=project, state=state, output=self._masker.whole(output))

    def published(self, project: str, commit: str, pull_request: str | None) -> None:
        self._post(PUBLISHED, project=project, commit=commit, pull_request=pull_request)

    def searched(self, usages: Sequence[Usage], sources: Sequence[FoundPage], *, was_cut_off: bool) -> None:
        if self._fate is not _Fate.ABANDONED:
            self._post(SEARCH, usages=usages, sources=list(map(self._masker.fields, sources)), was_cut_off=was_cut_off)

    async def await_provider(self, provider: str, *, is_limited: bool) -> float:
        if waits := is_limited and (await self._report(QUEUE_REQUEST, provider=provider)).must_wait:
            await self.report_place(waits=True)
        pause = await self._link.deliver(AWAIT_PROVIDER, AwaitedProvider(**dict(self.name), provider=provider))
        if waits:
            await self.report_place(waits=False)
        return pause.seconds

    async def retry(
        self, cause: str, delay_s: float, *, was_cut_off: bool = False, paused_provider: str | None = None
    ) -> None:
        self._draft.restart()
        await self._report(
            RETRY, cause=self._cause(cause), delay_s=delay_s, was_cut_off=was_cut_off, paused_provider=paused_provider
        )

    async def _take(self, runner: Runner) -> RunnerReply:
        async with self._resources.serving(self):
            reply = await runner.take(self)
        self._usage = reply.usage
        if self._fate is _Fate.RUNS:
            self._links = await self._resources.attach_linked([reply.response.text, *reply.earlier], self)
        return reply

    def _is_open(self) -> bool:
        return self._work is not None and not self._work.done()

    async def _errand(self, work: Coroutine[Any, Any, T]) -> T:
        self._errands.add(task := asyncio.create_task(work))
        task.add_done_callback(self._errands.discard)
        return await task

    async def _let_go(self) -> None:
        while self._errands:
            for errand in self._errands:
                errand.cancel()
            await asyncio.wait(self._errands, timeout=CANCEL_AGAIN_S)
        await self._draft.close()

    async def _call(self, call: ToolCall) -> ToolResult:
        call = unpacked(call, self._resources.tools)
        if mcp_tool := self._resources.mcp_tool(call.name):
            call, mcp_tool = as_sent(call), self._masker.fields(mcp_tool)
        reported = self._redacted_call(call)
        try:
            answer = await self._judged(reported, mcp_tool)
            if answer.result is not None:
                self._has_inputs = answer.has_inputs
                return answer.result
            if answer.job_key:
                arguments = JobArguments.model_validate_json(call.arguments)
                outcome = await self._resources.read_job(answer.job_key, arguments)
            elif answer.attachment:
                outcome = await self._resources.read_attachment(answer.attachment, call, self)
            else:
                outcome = await self._resources.run(call, self)
        except asyncio.CancelledError:
            # Only the caller was cancelled and the turn continues, so the server must be told that the call has ended.
            if self._fate is _Fate.RUNS and self._is_open():
                self._post(tool_calls.RESULT, result=self._result(reported, GIVEN_UP))
            raise
        result = self._result(reported, outcome)
        answer = await self._report(tool_calls.RESULT, result=result, skill=outcome.skill)
        self._has_inputs = answer.has_inputs
        return answer.result or result

    async def _judged(self, call: ToolCall, mcp_tool: McpTool | None) -> CallAnswer:
        """Reports a call, and again after each card or job that it must wait for. Returns the server's final answer."""
        while True:
            answer = await self._report(CALL, call=call, mcp_tool=mcp_tool)
            if answer.card is not None:
                await self._await_card(answer.card)
            elif answer.job is not None:
                async with move_on_after(answer.wait_s):
                    await self._link.deliver(AWAIT_JOB, AwaitedJob(generation=self.name.generation, job=answer.job))
            else:
                return answer

    def _result(self, call: ToolCall, outcome: ToolOutcome) -> ToolResult:
        text = fitted(self._masker.whole(outcome.text).replace("\0", "\ufffd"))
        return ToolResult(call_id=call.id, name=call.name, text=text, is_error=outcome.is_error)

    async def _ask(self, call_id: str, request: Permission | Question) -> CardDecision:
        while (answer := await self._report(tool_calls.ASK, call_id=call_id, request=request)).card is not None:
            await self._await_card(answer.card)
        return CardDecision(answer.accepted, answer.text, answer.has_comment)

    async def _await_card(self, card: int) -> None:
        await self._link.deliver(tool_calls.AWAIT_CARD, AwaitedCard(generation=self.name.generation, card=card))

    def _cut_short(self, fate: _Fate) -> None:
        if self._fate is _Fate.RUNS:
            self._cancel_work()
            # Cancel the calls at once, because a coding agent may take seconds to end its turn.
            for errand in self._errands:
                errand.cancel()
        self._fate = fate

    def _cancel_work(self) -> None:
        """Cancels the runner's task repeatedly until it ends, because libraries can swallow a cancellation.

        The interval is long enough for a runner to close its stream.
        """
        if self._work is not None and self._work.cancel():
            again = asyncio.get_running_loop().call_later(CANCEL_AGAIN_S, self._cancel_work)
            self._work.add_done_callback(lambda _: again.cancel())

    def _conclude(self) -> None:
        error = self._work.exception() if self._work and not self._work.cancelled() else None
        if error and not isinstance(error, TurnFailed):
            raise error
        if self._fate is _Fate.ABANDONED:
            return
        if self._fate is _Fate.STOPPED:
            self._end("stopped", Response(text=self._draft.so_far()), self._usage)
        elif isinstance(error, TurnFailed):
            response, cause = Response(text=self._draft.so_far()), self._cause(str(error))
            reason = error.reason if isinstance(error, RunnerUnavailable) else None
            self._end("failed", response, error.usage, cause=cause, was_cut_off=error.was_cut_off, unavailable=reason)
        elif self._work is None or self._work.cancelled():
            raise RuntimeError("the runner's task was cancelled, and not by the host")
        else:
            answer = self._work.result()
            earlier = [self._masker.whole(text) for text in answer.earlier]
            self._end("done", self._redacted(answer.response), answer.usage, earlier=earlier, links=self._links)

    def _end(
        self, outcome: Literal["done", "failed", "stopped"], response: Response, usage: Usage, **more: object
    ) -> None:
        self._post(END, outcome=outcome, response=response, usage=usage, **more)

    async def _report(self, method: RpcRequest[P, A], **fields: Any) -> A:
        if self._fate is _Fate.RUNS and self._is_open():
            ack = await self._post(method, **fields)
            if ack.go_on:
                return ack
            if self._is_open():
                self.stop()
                # Absorb the cancellation that `stop` may just have sent to this task, or it would interrupt the
                # clean-up.
                await asyncio.sleep(0)
        raise asyncio.CancelledError

    def _post(self, method: RpcRequest[P, A], **fields: Any) -> asyncio.Future[A]:
        return self._outbox.post(method, lambda number: method.params(**dict(self.name), number=number, **fields))

    def _redacted(self, response: Response) -> Response:
        calls = [self._redacted_call(call) for call in response.calls]
        native = None if self._masker.finds_any(response.native) else response.native
        return Response(text=self._masker.whole(response.text), calls=calls, native=native)

    def _redacted_call(self, call: ToolCall) -> ToolCall:
        redact = self._masker.whole
        return ToolCall(id=call.id, name=redact(call.name), arguments=redact(call.arguments))

    def _cause(self, cause: str) -> str:
        # Cut only after masking, or the cut could leave half a key that no longer matches.
        return self._masker.whole(cause)[:CAUSE_CHARS]
