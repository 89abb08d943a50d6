"""The tool loop: ask the model, make its calls, and ask again until it replies."""

import asyncio
import json
import uuid
from collections.abc import Sequence

from orchestra.core import limits
from orchestra.core.sizes import estimate_tokens
from orchestra.host.runners.interface import Answer, Turn, TurnFailed
from orchestra.host.runners.model.endpoint import Endpoint, MayPass, Overflow, Question, connect, find_key
from orchestra.host.runners.model.fitting import Window
from orchestra.host.runners.model.retries import Patience
from orchestra.host.runners.model.sight import Sight
from orchestra.host.workbench import Workbench
from orchestra.protocol.history import Content, Prompt, Response
from orchestra.protocol.messages import ToolOffer
from orchestra.protocol.runners import ModelRunner, context_window


class ModelLoop:
    def __init__(self, settings: ModelRunner, preamble: str, bench: Workbench) -> None:
        self._settings = settings
        self._given_preamble = preamble
        self._bench = bench
        self._key = find_key(settings)
        self._endpoint: Endpoint | None = None
        self._sight = Sight(bench.attachments)
        self._equip(preamble, bench.tools)
        self.secrets = [self._key] if self._key else []

    async def take(self, turn: Turn) -> Answer:
        if self._endpoint is None:
            self._endpoint = await connect(self._settings, self._key)
        preamble = "\n\n".join(filter(None, [self._given_preamble, *self._bench.guides(), self._bench.unavailable]))
        if (preamble, self._bench.tools) != (self._preamble, self._tools):
            self._equip(preamble, self._bench.tools)
        contents = (entry.content for entry in turn.wake.history)
        call_ids = {call.id for content in contents if isinstance(content, Response) for call in content.calls}
        scratch: list[Content] = []
        for _ in range(limits.REQUESTS_PER_TURN):
            answer = await self._ask(self._endpoint, turn, scratch)
            if not answer.response.calls:
                return answer
            response = _with_unique_ids(answer.response, call_ids)
            await turn.step(response, answer.usage)
            scratch.append(response)
            for call in response.calls:
                scratch.append(await turn.call(call))
            if news := await turn.news(steering=True):
                scratch.append(Prompt(text=news))
        raise TurnFailed(f"the turn reached the limit of {limits.REQUESTS_PER_TURN} model requests")

    async def aclose(self) -> None:
        if self._endpoint is not None:
            await self._endpoint.aclose()

    def _equip(self, preamble: str, tools: Sequence[ToolOffer]) -> None:
        """What outside servers offer is known only once they have started."""
        self._preamble, self._tools = preamble, tools
        fixed = estimate_tokens(preamble + json.dumps([tool.model_dump() for tool in tools]))
        self._window = Window.of(context_window(self._settings), fixed)

    async def _ask(self, endpoint: Endpoint, turn: Turn, scratch: Sequence[Content]) -> Answer:
        patience, window = Patience(), self._window
        while True:
            window, history = window.fit(turn.wake, scratch)
            try:
                answer = await self._sight.ask(endpoint, Question(self._preamble, self._tools, history), turn)
            except Overflow as overflow:
                if (halved := window.halved(history)) is None:
                    raise TurnFailed(f"{overflow} (even with the history cut to the least)") from None
                window = halved
                await turn.retry(f"{overflow} (trying with less history)", 0)
            except MayPass as failure:
                delay_s = patience.delay_after(failure)
                await turn.retry(str(failure), delay_s)
                await asyncio.sleep(delay_s)
            else:
                # Only a size that worked is kept, or one hopeless request would cost later ones their history.
                self._window = window
                return answer


def _with_unique_ids(response: Response, taken: set[str]) -> Response:
    """The server runs a call once per id, and some providers refuse a history in which an id comes twice."""
    calls = []
    for call in response.calls:
        call_id = call.id
        while not call_id or call_id in taken:
            # Nine letters and digits are all that Mistral's chat templates accept.
            call_id = uuid.uuid4().hex[:9]
        taken.add(call_id)
        calls.append(call.model_copy(update={"id": call_id}))
    return response.model_copy(update={"calls": calls})
