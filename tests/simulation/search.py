"""A provider's web search, behind the host's real tool. Its request takes a place at the provider as any other does."""

import asyncio
import json
from contextvars import ContextVar

from orchestra.host.runners.interface import TurnFailed
from orchestra.host.runners.model.endpoint import Findings
from orchestra.host.tools.results import ToolFailed, ToolOutcome
from orchestra.protocol.turns import Usage
from simulation.loop import current_process

_wake = ContextVar("wake")


async def run(tool, call, turn):
    _wake.set(turn.wake)
    try:
        return await tool.run(json.loads(call.arguments)["query"], turn)
    except ToolFailed as failure:
        return ToolOutcome(str(failure), is_error=True)


async def connect(settings, key):
    return _Endpoint()


class _Endpoint:
    async def search(self, query, on_usage):
        world, wake = current_process().world, _wake.get()
        attempt = world.record.attempts[wake.turn, wake.attempt]
        attempt.is_requesting = True
        try:
            world.judge.tell("request_began", attempt)
            await asyncio.sleep(world.chance.about(0.15))
        finally:
            attempt.is_requesting = False
        if world.chance.strikes("a model fails"):
            raise TurnFailed("searching is turned off")
        on_usage(Usage(input_tokens=90, output_tokens=10))
        world.chance.reach("an agent searches the web")
        return Findings(world.record.word_beside("output", query), [{"url": "https://found.example/", "title": ""}])
