"""One attempt at a turn: what a runner does, turned into reports."""

import asyncio
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, Literal

from orchestra.host.deltas import Draft
from orchestra.host.link import Link
from orchestra.host.redaction import Redactor
from orchestra.host.reports import A, Outbox, P
from orchestra.host.runners.interface import Answer, Runner, TurnFailed, Wake
from orchestra.protocol.history import Entry, Response, ToolCall, ToolResult
from orchestra.protocol.messages import CALL, END, RETRY, STEP, Attempt, StartTurn, Usage
from orchestra.protocol.rpc import Request

CAUSE_CHARS = 2000
CANCEL_AGAIN_S = 2.0


class _Fate(Enum):
    RUNS = auto()
    # The server waits to hear that it has ended.
    STOPPED = auto()
    # The server has moved on or will replay it, and must hear nothing.
    ABANDONED = auto()


class RunningAttempt:
    """The `Turn` that a runner is given. Everything that a runner says is redacted here, on its way out."""

    def __init__(
        self, order: StartTurn, history: Sequence[Entry], link: Link, outbox: Outbox, redactor: Redactor
    ) -> None:
        self.name = Attempt(generation=order.generation, turn=order.turn, attempt=order.attempt)
        self.wake = Wake(order.turn, order.attempt, order.prompt, history, order.responses)
        self._outbox = outbox
        self._redactor = redactor
        self._draft = Draft(self.name, link, redactor)
        self._fate = _Fate.RUNS
        self._work: asyncio.Task[Answer] | None = None

    async def run(self, runner: Runner) -> None:
        """Returns once the runner has let go of the turn. Raises whatever it did not expect."""
        if self._fate is _Fate.RUNS:
            self._work = asyncio.create_task(runner.take(self))
            try:
                await asyncio.wait([self._work])
            except asyncio.CancelledError:
                self.abandon()
                await asyncio.gather(self._work, return_exceptions=True)
                raise
            finally:
                await self._draft.close()
        self._conclude()

    def stop(self) -> None:
        if self._fate is _Fate.RUNS:
            self._cut_short(_Fate.STOPPED)

    def abandon(self) -> None:
        self._cut_short(_Fate.ABANDONED)

    def resend_text(self) -> None:
        self._draft.resend()

    def write(self, text: str) -> None:
        self._draft.write(text)

    async def step(self, response: Response, usage: Usage) -> None:
        self._draft.discard()
        await self._report(STEP, response=self._redacted(response), usage=usage)
        self._draft.restart()

    async def call(self, call: ToolCall) -> ToolResult:
        return (await self._report(CALL, call=self._redacted_call(call))).result

    async def retry(self, cause: str, delay_s: float) -> None:
        self._draft.restart()
        await self._report(RETRY, cause=self._cause(cause), delay_s=delay_s)

    def _cut_short(self, fate: _Fate) -> None:
        if self._fate is _Fate.RUNS:
            self._cancel_work()
        self._fate = fate

    def _cancel_work(self) -> None:
        """Libraries can swallow a cancellation, so it is repeated, but late enough to let a runner close its stream."""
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
            self._end("stopped", Response(text=self._draft.so_far()), Usage())
        elif isinstance(error, TurnFailed):
            self._end("failed", Response(text=self._draft.so_far()), error.usage, self._cause(str(error)))
        elif self._work is None or self._work.cancelled():
            raise RuntimeError("the runner's task was cancelled, and not by the host")
        else:
            answer = self._work.result()
            self._end("done", self._redacted(answer.response), answer.usage)

    def _end(
        self, outcome: Literal["done", "failed", "stopped"], response: Response, usage: Usage, cause: str = ""
    ) -> None:
        self._post(END, outcome=outcome, response=response, usage=usage, cause=cause)

    async def _report(self, method: Request[P, A], **fields: Any) -> A:
        if self._fate is _Fate.RUNS:
            ack = await self._post(method, **fields)
            if ack.go_on:
                return ack
            if self._fate is _Fate.RUNS:
                self._fate = _Fate.STOPPED
        raise asyncio.CancelledError

    def _post(self, method: Request[P, A], **fields: Any) -> asyncio.Future[A]:
        return self._outbox.post(method, lambda number: method.params(**dict(self.name), number=number, **fields))

    def _redacted(self, response: Response) -> Response:
        calls = [self._redacted_call(call) for call in response.calls]
        return Response(text=self._redactor.whole(response.text), calls=calls, native=response.native)

    def _redacted_call(self, call: ToolCall) -> ToolCall:
        redact = self._redactor.whole
        return ToolCall(id=call.id, name=redact(call.name), arguments=redact(call.arguments))

    def _cause(self, cause: str) -> str:
        # Cut only after masking, or the cut could leave half a key that no longer matches.
        return self._redactor.whole(cause)[:CAUSE_CHARS]
