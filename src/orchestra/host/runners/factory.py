"""Creates the runner that an agent's settings ask for."""

from typing import TYPE_CHECKING, assert_never

from orchestra.host.concurrency import preload
from orchestra.host.generation_resources import Workbench
from orchestra.host.runners.interface import Answer, Runner, Turn
from orchestra.host.runners.model.loop import ModelLoop
from orchestra.host.runners.script import Script
from orchestra.protocol.runners import AcpRunner, ModelRunner, ScriptRunner
from orchestra.protocol.turns import StartGeneration

if TYPE_CHECKING:
    from orchestra.host.runners.acp.runner import CodingAgent


class LazyCodingAgent:
    # The workbench masks the values of `env` itself.
    secrets = ()

    def __init__(self, order: StartGeneration, settings: AcpRunner, bench: Workbench) -> None:
        self._given = order, settings, bench
        self._agent: CodingAgent | None = None

    async def take(self, turn: Turn) -> Answer:
        if self._agent is None:
            await preload("orchestra.host.runners.acp.runner")
            from orchestra.host.runners.acp import runner

            self._agent = runner.CodingAgent(*self._given)
        return await self._agent.take(turn)

    async def aclose(self) -> None:
        if self._agent is not None:
            await self._agent.aclose()


def runner_for(order: StartGeneration, bench: Workbench) -> Runner:
    match order.runner:
        case ModelRunner():
            return ModelLoop(order.runner, order.preamble, bench)
        case AcpRunner():
            return LazyCodingAgent(order, order.runner, bench)
        case ScriptRunner():
            return Script(order.runner)
        case _:
            assert_never(order.runner)
