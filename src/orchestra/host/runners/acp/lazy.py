"""The protocol's library takes a second to load, so it is loaded at a coding agent's first turn, off the event loop."""

from typing import TYPE_CHECKING

from orchestra.host.loading import preload
from orchestra.host.runners.interface import Answer, Turn
from orchestra.host.workbench import Workbench
from orchestra.protocol.messages import StartGeneration
from orchestra.protocol.runners import AcpRunner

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
