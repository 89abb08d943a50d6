"""Runs a coding agent only while it has one of its host's places."""

import asyncio
import time
from typing import TYPE_CHECKING

from orchestra.core.coding_places import WAITING, PlaceState
from orchestra.host.concurrency import cancel_and_wait, move_on_after, preload, to_the_end
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.runners.acp.places import Claim, CodingPlaces
from orchestra.host.runners.interface import RunnerReply, TurnContext
from orchestra.protocol.runners import AcpRunner
from orchestra.protocol.turns import StartGeneration

if TYPE_CHECKING:
    from orchestra.host.runners.acp.runner import CodingAgent

# How long a process is kept after its turn, if no other agent needs its place.
IDLE_S = 120.0
# How long a turn must wait for Orchestra, as for a card or a job, before it counts as paused.
PAUSED_AFTER_S = 60.0
LOOK_EVERY_S = 1.0


class PlacedAgent:
    """A `CodingAgent` that waits for a place before it starts its process, and frees the place once that has ended.

    `take` owns the claim during a turn, and the task `_idling` owns it between turns.
    """

    # `GenerationResources` already masks the values of `env`.
    secrets = ()

    def __init__(
        self, order: StartGeneration, settings: AcpRunner, resources: GenerationResources, places: CodingPlaces
    ) -> None:
        self._given = order, settings, resources
        self._places = places
        self._agent: CodingAgent | None = None
        self._claim: Claim | None = None
        self._idling: asyncio.Task[None] | None = None

    async def take(self, turn: TurnContext) -> RunnerReply:
        try:
            await self._stop_idling(PlaceState.WORKING)
            claim = self._claim = self._claim or self._places.claim()
            await self._await_place(claim, turn)
            agent = await self._loaded()
            watching = asyncio.create_task(self._watch_for_pauses(claim, turn))
            try:
                return await agent.take(turn)
            finally:
                await cancel_and_wait(watching)
        finally:
            if self._claim and self._agent and self._agent.has_process:
                self._places.move(self._claim, PlaceState.IDLE)
                self._idling = asyncio.create_task(self._idle(self._claim, self._agent))
            else:
                self._release()

    async def aclose(self) -> None:
        await self._stop_idling(PlaceState.ENDING)

    async def _await_place(self, claim: Claim, turn: TurnContext) -> None:
        await claim.leaves(PlaceState.QUEUED)
        if claim.state is PlaceState.BLOCKED:
            why = _why_it_waits(self._places.count, self._places.position(claim))
            await turn.report_place(waits=True)
            await turn.note(why)
            await claim.leaves(*WAITING)
            await turn.report_place(waits=False)

    async def _loaded(self) -> "CodingAgent":
        """Returns the `CodingAgent`. The first call imports the ACP library, in a thread because that is slow."""
        if self._agent is None:
            await preload("orchestra.host.runners.acp.runner")
            from orchestra.host.runners.acp import runner

            self._agent = runner.CodingAgent(*self._given, self._places.starting)
        return self._agent

    async def _watch_for_pauses(self, claim: Claim, turn: TurnContext) -> None:
        worked_at = time.monotonic()
        while True:
            await asyncio.sleep(LOOK_EVERY_S)
            if not turn.waiting:
                worked_at = time.monotonic()
            is_paused = time.monotonic() - worked_at > PAUSED_AFTER_S
            self._places.move(claim, PlaceState.PAUSED if is_paused else PlaceState.WORKING)

    async def _idle(self, claim: Claim, agent: "CodingAgent") -> None:
        """Ends the process when its place is needed or its time is up, unless a turn comes first.

        A program that cannot load its session would forget it, so that one is kept for as long as there is room.
        """
        async with move_on_after(IDLE_S if agent.can_load_session else None):
            await claim.leaves(PlaceState.IDLE)
        if claim.state is not PlaceState.WORKING:
            self._places.move(claim, PlaceState.ENDING)
            try:
                await agent.end_process()
            finally:
                self._release()

    async def _stop_idling(self, state: PlaceState) -> None:
        """Moves an idle claim to this state, and waits for `_idle`. A process that is already ending is not saved."""
        if self._claim and self._claim.state is PlaceState.IDLE:
            self._places.move(self._claim, state)
        idling, self._idling = self._idling, None
        if idling is not None:
            await to_the_end(asyncio.wait_for(idling, None))

    def _release(self) -> None:
        claim, self._claim = self._claim, None
        if claim is not None:
            self._places.release(claim)


def _why_it_waits(places: int, position: int) -> str:
    agents = "one coding agent" if places == 1 else f"{places} coding agents"
    return (
        f"has to wait: its host has room for {agents} at a time, and is full. "
        f"It is number {position} in line, and starts by itself."
    )
