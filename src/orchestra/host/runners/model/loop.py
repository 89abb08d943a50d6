"""The tool loop, which asks the model, runs its tool calls, and asks again until the model replies."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

from orchestra.core import limits
from orchestra.core.model_output.earlier_answers import earlier_answer
from orchestra.core.model_output.repeated_calls import LOOP_STEPS, MadeCall, RepeatedCalls, Repetition
from orchestra.core.model_output.written_calls import has_written_call
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.runners.interface import AttemptInput, RunnerReply, TurnContext, TurnFailed
from orchestra.host.runners.model import corrections
from orchestra.host.runners.model.corrections import MalformedResponse
from orchestra.host.runners.model.requests import ModelRequests
from orchestra.host.tools.arguments import unpacked
from orchestra.protocol.history import Content, Prompt, Response
from orchestra.protocol.runners import ModelOrder

# How many unusable responses in a row are asked for again.
RETRIES = 3


class ModelLoop:
    def __init__(self, settings: ModelOrder, preamble: str, resources: GenerationResources) -> None:
        self._resources = resources
        self._requests = ModelRequests(settings, preamble, resources)
        self._model = settings.model
        # Gemini sometimes stops without a word, and answers the same request when it is sent again.
        self._retries_silence = settings.provider_kind == "google" or "gemini" in settings.model_name.lower()
        self.secrets = self._requests.secrets

    async def take(self, turn: TurnContext) -> RunnerReply:
        await self._requests.begin_turn(turn)
        try:
            return await self._reply(turn)
        finally:
            self._requests.end_turn()

    async def aclose(self) -> None:
        await self._requests.aclose()

    async def _reply(self, turn: TurnContext) -> RunnerReply:
        call_ids: set[str] = set()
        scratch: list[Content] = []
        if news := self._resources.take_news():
            await turn.told(news)
            scratch.append(Prompt(text=news))
        repeats, retries = RepeatedCalls(), 0
        for _ in range(limits.REQUESTS_PER_TURN):
            answer = await self._usable_response(turn, scratch, may_retry=retries < RETRIES)
            retries = 0 if answer else retries + 1
            if answer is None:
                continue
            if not answer.response.calls:
                return replace(answer, earlier=_earlier_answer(turn.wake, scratch))
            call_ids = call_ids or _call_ids_in(turn.wake)
            calls = [unpacked(call, self._resources.tools) for call in answer.response.calls]
            response = _with_unique_ids(answer.response.model_copy(update={"calls": calls}), call_ids)
            await turn.step(response, answer.usage)
            scratch.append(response)
            await _make_calls(turn, response, scratch, repeats)
            if midturn_inputs := await turn.midturn_inputs(steering=True):
                scratch.append(Prompt(text=midturn_inputs))
        raise TurnFailed(f"the turn reached the limit of {limits.REQUESTS_PER_TURN} model requests")

    async def _usable_response(
        self, turn: TurnContext, scratch: list[Content], *, may_retry: bool
    ) -> RunnerReply | None:
        """Asks the model. Returns None after reporting a response that is of no use, so that it is asked again."""
        try:
            answer = await self._requests.next_response(turn, scratch)
        except MalformedResponse as failure:
            if not may_retry:
                raise
            await turn.correct(str(failure), rejected=RunnerReply(Response(), failure.usage))
            return None
        response = answer.response
        if response.calls:
            return answer
        if has_written_call(response.text, {tool.name for tool in self._resources.tools}):
            cause = f"{self._model} wrote a tool call as text"
            if not may_retry:
                turn.clear_text()
                advice = "check that its server parses this model's tool calls"
                raise TurnFailed(f"{cause} and did not correct it in {RETRIES} more tries; {advice}", answer.usage)
            await turn.correct(cause, corrections.WRITTEN_CALL, rejected=answer)
            scratch += [response, Prompt(text=corrections.WRITTEN_CALL)]
            return None
        if self._retries_silence and may_retry and not (response.text.strip() or _earlier_answer(turn.wake, scratch)):
            await turn.correct(f"{self._model} gave an empty response", rejected=answer)
            return None
        return answer


async def _make_calls(turn: TurnContext, response: Response, scratch: list[Content], repeats: RepeatedCalls) -> None:
    """Makes a response's calls and adds their results to `scratch`. Warns or fails a model that is in a loop."""
    made = []
    for call in response.calls:
        start = time.monotonic()
        scratch.append(result := await turn.call(call))
        made.append(MadeCall(call.name, call.arguments, result.text, time.monotonic() - start))
    match repeats.after(made):
        case Repetition.WARN:
            await turn.correct("it is repeating its tool calls, and has been warned", corrections.REPEATED_CALLS)
            scratch.append(Prompt(text=corrections.REPEATED_CALLS))
        case Repetition.END:
            raise TurnFailed(f"it repeated the same tool calls with the same results for {LOOP_STEPS} requests")


def _earlier_answer(wake: AttemptInput, scratch: Sequence[Content]) -> list[str]:
    """Returns what the model said before its last bookkeeping calls, also in an earlier attempt at the turn."""
    contents = [*(entry.content for entry in wake.history if entry.turn == wake.turn), *scratch]
    steps = (content for content in contents if content.kind == "response" and content.calls)
    return earlier_answer((step.text, [call.name for call in step.calls]) for step in steps)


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
