"""The tool loop, which asks the model, runs its tool calls, and asks again until the model replies."""

import asyncio
import json
import uuid
from collections.abc import Awaitable, Sequence
from dataclasses import replace

from orchestra.core import limits
from orchestra.core.text.sizes import estimate_tokens
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.runners.interface import AttemptInput, RunnerReply, TurnContext, TurnFailed
from orchestra.host.runners.model import summaries
from orchestra.host.runners.model.connection import connect, find_key
from orchestra.host.runners.model.context_window import ContextWindow
from orchestra.host.runners.model.endpoint import ContextOverflow, ModelEndpoint, ModelQuery, RetryableError
from orchestra.host.runners.model.images import ImageFallback
from orchestra.host.runners.model.retries import RetryPolicy
from orchestra.protocol.history import Content, Prompt, Response
from orchestra.protocol.runners import ModelRunner, context_window
from orchestra.protocol.turns import ToolOffer


class ModelLoop:
    def __init__(self, settings: ModelRunner, preamble: str, resources: GenerationResources) -> None:
        self._settings = settings
        self._given_preamble = preamble
        self._resources = resources
        self._key = find_key(settings)
        self._endpoint: ModelEndpoint | None = None
        self._images = ImageFallback(resources.attachments)
        self._given_up_at = 0
        self._equip(preamble, resources.tools)
        self.secrets = [self._key] if self._key else []

    async def take(self, turn: TurnContext) -> RunnerReply:
        if self._endpoint is None:
            self._endpoint = await connect(self._settings, self._key)
        parts = [self._given_preamble, *self._resources.guides(), self._resources.unavailable]
        preamble = "\n\n".join(filter(None, parts))
        if (preamble, self._resources.tools) != (self._preamble, self._tools):
            self._equip(preamble, self._resources.tools)
        wake = turn.wake
        call_ids: set[str] = set()
        scratch: list[Content] = []
        for _ in range(limits.REQUESTS_PER_TURN):
            wake = await self._summarised(self._endpoint, turn, wake, scratch)
            answer = await self._ask(self._endpoint, turn, wake, scratch)
            if not answer.response.calls:
                return answer
            call_ids = call_ids or _call_ids_in(wake)
            response = _with_unique_ids(answer.response, call_ids)
            await turn.step(response, answer.usage)
            scratch.append(response)
            for call in response.calls:
                scratch.append(await turn.call(call))
            if midturn_inputs := await turn.midturn_inputs(steering=True):
                scratch.append(Prompt(text=midturn_inputs))
        raise TurnFailed(f"the turn reached the limit of {limits.REQUESTS_PER_TURN} model requests")

    async def aclose(self) -> None:
        if self._endpoint is not None:
            await self._endpoint.aclose()

    def _equip(self, preamble: str, tools: Sequence[ToolOffer]) -> None:
        """Sets the preamble and tools, and sizes the window to match. External servers' tools are known only later."""
        self._preamble, self._tools = preamble, tools
        fixed = estimate_tokens(preamble + json.dumps([tool.model_dump() for tool in tools]))
        self._window = ContextWindow.of(context_window(self._settings), fixed)

    async def _summarised(
        self, endpoint: ModelEndpoint, turn: TurnContext, wake: AttemptInput, scratch: Sequence[Content]
    ) -> AttemptInput:
        """Returns the attempt's input, with a new summary if the next request would drop turns.

        After a failed summary, no other is tried until more turns have to be dropped.
        """
        window, _ = self._window.fit(wake, scratch)
        if wake.summary is None or window.dropped <= max(wake.summary.up_to, self._given_up_at):
            self._window = window
            return wake

        def ask(history: Sequence[Content]) -> Awaitable[RunnerReply]:
            return self._images.ask(endpoint, ModelQuery(self._preamble, self._tools, history), turn, lambda _: None)

        for requests in range(summaries.REQUESTS, 0, -1) if window.room >= summaries.LEAST_ROOM else ():
            leaving = window.leaving(wake, requests)
            if not (leaving and (summary := await summaries.summarise(ask, turn, leaving, window.room))):
                break
            wake = replace(wake, summary=summary)
            if summary.up_to >= window.dropped:
                return wake
        self._given_up_at = window.dropped
        return wake

    async def _ask(
        self, endpoint: ModelEndpoint, turn: TurnContext, wake: AttemptInput, scratch: Sequence[Content]
    ) -> RunnerReply:
        retry_policy, window = RetryPolicy(), self._window
        while True:
            window, history = window.fit(wake, scratch)
            try:
                question = ModelQuery(self._preamble, self._tools, history)
                answer = await self._images.ask(endpoint, question, turn, turn.write)
            except ContextOverflow as overflow:
                if (halved := window.halved(history)) is None:
                    raise TurnFailed(f"{overflow} (even with the history cut to the least)") from None
                window = halved
                await turn.retry(f"{overflow} (trying with less history)", 0)
            except RetryableError as failure:
                delay_s = retry_policy.delay_after(failure)
                await turn.retry(str(failure), delay_s, was_cut_off=failure.was_cut_off)
                await asyncio.sleep(delay_s)
            else:
                # Keep only a window that worked, or one hopeless request would cost later ones their history.
                self._window = window
                return answer


def _call_ids_in(wake: AttemptInput) -> set[str]:
    return {call.id for entry in wake.history if entry.content.kind == "response" for call in entry.content.calls}


def _with_unique_ids(response: Response, taken: set[str]) -> Response:
    """Replaces missing or repeated call ids.

    The server runs a call once per id, and some providers refuse a history in which an id appears twice.
    """
    calls = []
    for call in response.calls:
        call_id = call.id
        while not call_id or call_id in taken:
            # Nine letters and digits are all that Mistral's chat templates accept.
            call_id = uuid.uuid4().hex[:9]
        taken.add(call_id)
        calls.append(call.model_copy(update={"id": call_id}))
    return response.model_copy(update={"calls": calls})
