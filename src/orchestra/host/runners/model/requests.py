"""Makes a turn's model requests: fits each into the context window, and repeats those that fail in passing."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace

from orchestra.core.text.sizes import estimate_tokens
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.runners.interface import AttemptInput, RunnerReply, TurnContext, TurnFailed
from orchestra.host.runners.model import summaries
from orchestra.host.runners.model.connection import LazyCatalog, connect, find_key, secrets_of
from orchestra.host.runners.model.context_window import ContextWindow
from orchestra.host.runners.model.endpoint import ContextOverflow, ModelEndpoint, ModelQuery, RetryableError
from orchestra.host.runners.model.images import ImageFallback
from orchestra.host.runners.model.queued_endpoint import QueuedEndpoint
from orchestra.host.runners.model.retries import RetryPolicy
from orchestra.host.runners.model.window_size import PromptCut, WindowSize
from orchestra.protocol.history import Content
from orchestra.protocol.runners import ModelOrder

# llama.cpp reports this as an internal error, but no wait can help.
_NEEDS_A_FLAG = "requires --jinja"


class ModelRequests:
    def __init__(self, settings: ModelOrder, preamble: str, resources: GenerationResources) -> None:
        self._settings = settings
        self._given_preamble = preamble
        self._resources = resources
        self._key = find_key(settings)
        self._endpoint: ModelEndpoint | None = None
        self._images = ImageFallback(resources.attachments)
        self._catalog = LazyCatalog(settings, self._key)
        self._size = WindowSize(settings, self._catalog)
        # The size that `_window` was made for, which the server has been told. It is 0 until the first request.
        self._tokens = 0
        # A request without history: the preamble and the tools.
        self._fixed = ModelQuery("", [], [])
        self._window = ContextWindow(0)
        self._given_up_at = 0
        self._has_told_of_a_cut = False
        self.secrets = secrets_of(settings, self._key)

    async def begin_turn(self, turn: TurnContext) -> None:
        if self._endpoint is None:
            self._endpoint = await connect(self._settings, self._key)
        parts = [self._given_preamble, *self._resources.guides(), self._resources.unavailable]
        self._turn_preamble = "\n\n".join(filter(None, parts))
        self._wake = self._resources.attachments.of_tools.added_to_history(turn.wake)

    def end_turn(self) -> None:
        self._window = self._window.between_turns()

    async def next_response(self, turn: TurnContext, scratch: Sequence[Content]) -> RunnerReply:
        """Asks the model to continue. `scratch` is what the attempt has added to the history so far."""
        scratch = [self._resources.attachments.of_tools.added_to(content, turn.wake.turn) for content in scratch]
        retry_policy, window = RetryPolicy(turn.wake.outage_s), None
        while True:
            if await self._resize(turn) or window is None:
                self._wake = await self._summarised(turn, self._wake, scratch)
                window = self._window
            window, history = window.fit(self._wake, scratch)
            if self._size.may_be_cut(replace(self._fixed, history=history)) and (halved := window.halved(history)):
                window = halved
                continue
            try:
                answer = await self._ask(turn, history, turn.write)
            except ContextOverflow as overflow:
                window = await self._smaller(turn, window, history, overflow)
            except RetryableError as failure:
                if _NEEDS_A_FLAG in failure.fault:
                    raise TurnFailed(str(failure)) from None
                await retry_policy.wait_after(failure, turn, self._settings.provider_name)
            else:
                # Keep only a window that worked, or one hopeless request would cost later ones their history.
                self._window = window
                return answer

    async def aclose(self) -> None:
        async with aclosing(self._catalog):
            if self._endpoint is not None:
                await self._endpoint.aclose()

    async def _ask(self, turn: TurnContext, history: Sequence[Content], write: Callable[[str], None]) -> RunnerReply:
        """Makes one request, for a reply or for a summary."""
        assert self._endpoint is not None
        question = replace(self._fixed, history=history)
        answer = await self._images.ask(QueuedEndpoint(self._endpoint, self._settings, turn), question, turn, write)
        await self._size.require_uncut(question, answer.usage)
        return answer

    async def _resize(self, turn: TurnContext) -> bool:
        """Makes a new window if its size, the preamble or the tools have changed, and returns whether it did."""
        await self._size.find()
        fixed, tokens = ModelQuery(self._turn_preamble, list(self._resources.tools), []), self._size.tokens
        if (fixed, tokens) == (self._fixed, self._tokens):
            return False
        if tokens != self._tokens:
            await turn.report_window(tokens)
        if cause := self._size.too_small_for(fixed):
            self._size.doubt()
            raise TurnFailed(cause)
        self._fixed, self._tokens, self._given_up_at = fixed, tokens, 0
        taken = estimate_tokens(fixed.preamble + json.dumps([tool.model_dump() for tool in fixed.tools]))
        self._window = ContextWindow.of(tokens, taken, self._settings.max_output_tokens)
        return True

    async def _smaller(
        self, turn: TurnContext, window: ContextWindow, history: Sequence[Content], overflow: ContextOverflow
    ) -> ContextWindow:
        """Reports a request that was too long, and returns the window to try next. Fails the turn if there is none."""
        was_cut = isinstance(overflow, PromptCut)
        # A size that has just turned out smaller gets a new window anyway.
        smaller = window if self._size.tokens < self._tokens else window.halved(history)
        if smaller is None:
            cause = f"{overflow} (even with the history cut to the least). {self._size.advice}"
            self._size.doubt()
            if was_cut:
                # This clears the answer, which a failed turn would keep.
                await turn.retry(str(overflow), 0)
            raise TurnFailed(cause, overflow.usage)
        await turn.retry(f"{overflow} (trying with less history)", 0, was_cut_off=was_cut)
        if was_cut and not self._has_told_of_a_cut:
            self._has_told_of_a_cut = True
            await turn.note(f"goes on with less history. {overflow}. To give it more, {self._size.remedy}.")
        return smaller

    async def _summarised(self, turn: TurnContext, wake: AttemptInput, scratch: Sequence[Content]) -> AttemptInput:
        """Returns the attempt's input, with a new summary if the next request would drop turns.

        After a failed summary, no other is tried until more turns have to be dropped.
        """
        window, _ = self._window.fit(wake, scratch)
        if wake.summary is None or window.dropped <= max(wake.summary.up_to, self._given_up_at):
            self._window = window
            return wake

        def ask(history: Sequence[Content]) -> Awaitable[RunnerReply]:
            return self._ask(turn, history, lambda _: None)

        for requests in range(summaries.REQUESTS, 0, -1) if window.room >= summaries.LEAST_ROOM else ():
            leaving = window.leaving(wake, requests)
            if not (leaving and (summary := await summaries.summarise(ask, turn, leaving, window.room))):
                break
            wake = replace(wake, summary=summary)
            if summary.up_to >= window.dropped:
                return wake
        self._given_up_at = window.dropped
        return wake
