"""The runner that answers with scripted replies."""

import asyncio
import json
import re

from orchestra.core import limits
from orchestra.host.runners.interface import NO_USAGE, RunnerReply, TurnContext, TurnFailed
from orchestra.protocol.history import Response, ToolCall
from orchestra.protocol.runners import ScriptRunner, ScriptStep


class Script:
    """Gives its replies in rotation. Its position is the server's count of responses, which survives a restart."""

    secrets = ()

    def __init__(self, settings: ScriptRunner) -> None:
        self._replies = settings.replies

    async def take(self, turn: TurnContext) -> RunnerReply:
        for step in range(limits.REQUESTS_PER_TURN):
            reply = self._replies[(turn.wake.responses + step) % len(self._replies)]
            if isinstance(reply, str):
                return RunnerReply(Response(text=reply))
            await _stream(reply, turn)
            if not reply.tool:
                return RunnerReply(Response(text=reply.text))
            arguments = json.dumps(reply.arguments, ensure_ascii=False)
            call_id = f"script_{turn.wake.turn}_{turn.wake.attempt}_{step}"
            call = ToolCall(id=call_id, name=reply.tool, arguments=arguments)
            await turn.step(Response(text=reply.text, calls=[call]), NO_USAGE)
            await turn.call(call)
            await turn.midturn_inputs(steering=True)
        raise TurnFailed(f"the script called tools {limits.REQUESTS_PER_TURN} times in one turn, which is the limit")

    async def aclose(self) -> None:
        """Does nothing, because a script holds no resources."""


async def _stream(reply: ScriptStep, turn: TurnContext) -> None:
    if not reply.wait_s:
        return
    words = re.findall(r"\S{1,12}\s*|\s+", reply.text) or [""]
    clock = asyncio.get_running_loop().time
    start = clock()
    for count, word in enumerate(words, 1):
        turn.write(word)
        # Sleep until a deadline, so that many short sleeps do not add up to more than `wait_s`.
        await asyncio.sleep(start + reply.wait_s * count / len(words) - clock())
