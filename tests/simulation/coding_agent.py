"""A coding agent whose program is the dice runner. Its place on its host is the product's own code."""

import asyncio

from orchestra.host.runners.acp.placed_agent import PlacedAgent
from simulation.agent import Agent


def runner_for(order, resources, places):
    if order.runner.kind == "acp":
        return _Placed(order, order.runner, resources, places)
    return Agent(order, resources)


class _Placed(PlacedAgent):
    async def _loaded(self):
        order, _, resources = self._given
        self._agent = self._agent or _Program(order, resources)
        return self._agent


class _Program(Agent):
    """Like the real one, its process is kept only after a turn that went well."""

    can_load_session = True

    @property
    def has_process(self):
        return self in self._record.programs[self._process]

    async def take(self, turn):
        self._record.programs[self._process].add(self)
        try:
            return await super().take(turn)
        except BaseException:
            self._record.programs[self._process].discard(self)
            raise

    async def end_process(self):
        self._chance.reach("an idle coding agent is ended")
        await asyncio.sleep(self._chance.about(0.05))
        self._record.programs[self._process].discard(self)
