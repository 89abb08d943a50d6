"""Creates the runner that an agent's settings ask for."""

from typing import TYPE_CHECKING, assert_never

from orchestra.host.concurrency import preload
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.runners.interface import Runner, RunnerReply, TurnContext
from orchestra.host.runners.model.loop import ModelLoop
from orchestra.host.runners.script import Script
from orchestra.protocol.runners import AcpRunner, ModelRunner, ScriptRunner
from orchestra.protocol.turns import StartGeneration

if TYPE_CHECKING:
    from orchestra.host.runners.acp.runner import CodingAgent


class LazyCodingAgent:
    """A `CodingAgent` that imports the ACP library in a thread on its first turn."""

    # `GenerationResources` already masks the values of `env`.
    secrets = ()

    def __init__(self, order: StartGeneration, settings: AcpRunner, resources: GenerationResources) -> None:
        self._given = order, settings, resources
        self._agent: CodingAgent | None = None

    async def take(self, turn: TurnContext) -> RunnerReply:
        if self._agent is None:
            await preload("orchestra.host.runners.acp.runner")
            from orchestra.host.runners.acp import runner

            self._agent = runner.CodingAgent(*self._given)
        return await self._agent.take(turn)

    async def aclose(self) -> None:
        if self._agent is not None:
            await self._agent.aclose()


def runner_for(order: StartGeneration, resources: GenerationResources) -> Runner:
    match order.runner:
        case ModelRunner():
            return ModelLoop(order.runner, order.preamble, resources)
        case AcpRunner():
            return LazyCodingAgent(order, order.runner, resources)
        case ScriptRunner():
            return Script(order.runner)
        case _:
            assert_never(order.runner)
