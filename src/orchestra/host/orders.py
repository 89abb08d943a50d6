"""Keeps a host's generations in line with the server's orders."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.text.sizes import one_line
from orchestra.host.concurrency import first_cause
from orchestra.host.erasure import forget, forget_agent
from orchestra.host.generation import RunningGeneration
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.jobs.orders import Jobs
from orchestra.host.limits.limiter import Limiter
from orchestra.host.link import ServerLink
from orchestra.host.projects import server_requests
from orchestra.host.proxy.workspace_network import WorkspaceNetworks
from orchestra.host.runners.interface import Runner, RunnerLost
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.tools.endpoint import McpEndpoint
from orchestra.protocol import turns
from orchestra.protocol.erasure import FORGET, FORGET_AGENT, Forget, ForgetAgent
from orchestra.protocol.rpc import Peer, RpcError
from orchestra.protocol.turns import Attempt, Empty, LostReport, RetireGeneration, StartGeneration, StartTurn

log = logging.getLogger(__name__)

REMEMBERED_GENERATIONS = 1024


class Generations:
    def __init__(
        self, sandbox: Sandbox, link: ServerLink, runner_for: Callable[[StartGeneration, GenerationResources], Runner]
    ) -> None:
        self._limiter = Limiter(sandbox.data)
        self._sandbox = replace(sandbox, limiter=self._limiter)
        self._endpoint = McpEndpoint()
        self._networks = WorkspaceNetworks()
        self._link = link
        self._runner_for = runner_for
        self._held: dict[int, RunningGeneration] = {}
        # The task of each generation, including those that are retired but still shutting down.
        self._lives: dict[asyncio.Task[None], StartGeneration] = {}
        self._loss_reports: set[asyncio.Task[None]] = set()
        self._gone: deque[int] = deque(maxlen=REMEMBERED_GENERATIONS)
        self._starts: Counter[str] = Counter()
        self._draining = False
        self.jobs = Jobs(sandbox.data, link, self._resources_of)

    def attach(self, peer: Peer) -> list[int]:
        """Registers the handlers of orders on a new connection. Returns the generations to list in its `hello`."""
        peer.observe(turns.START_GENERATION, self._start)
        peer.observe(turns.RETIRE_GENERATION, self._retire)
        peer.observe(turns.START_TURN, self._start_turn)
        peer.observe(turns.STOP_TURN, self._stop_turn)
        self.jobs.attach(peer)
        peer.answer(FORGET, self._forget)
        peer.answer(FORGET_AGENT, self._forget_agent)
        server_requests.answer_on(peer, self._sandbox, self._living_in, self._starts)
        # The server retires what `hello` leaves out, and one restored from a backup may use those ids again.
        self._gone.clear()
        return list(self._held)

    async def drain(self) -> None:
        """Abandons every turn for the server to replay, and waits until the reports already queued are delivered."""
        self._draining = True
        held = list(self._held.values())
        for generation in held:
            generation.abandon_turn()
        if self._link.peer is not None:
            for generation in held:
                await generation.outbox.flushed()

    async def aclose(self) -> None:
        self._draining = True
        for generation in list(self._held):
            self._drop(generation)
        for task in self._loss_reports:
            task.cancel()
        await asyncio.gather(*self._lives, *self._loss_reports, return_exceptions=True)
        await self._networks.aclose()
        await self._endpoint.aclose()
        await self._limiter.aclose()

    async def _forget(self, order: Forget) -> Empty:
        if order.texts:
            await self.jobs.erase(order.channel, Occurrences(order.texts))
        if not order.keeps_jobs:
            await self.jobs.forget(order.channel)
        return await forget(self._sandbox.data, self._lives, order)

    async def _forget_agent(self, order: ForgetAgent) -> Empty:
        lives = [life for life, started in self._lives.items() if started.agent == order.agent]
        return await forget_agent(self._sandbox.data, order.agent, [*lives, *self.jobs.started_by(order.agent)])

    def _living_in(self, channel: str) -> list[asyncio.Task[Any]]:
        lives = [life for life, order in self._lives.items() if order.channel == channel]
        return [*lives, *self.jobs.living_in(channel)]

    def _resources_of(self, generation: int) -> GenerationResources | None:
        return self._held[generation].resources if generation in self._held else None

    def _start(self, order: StartGeneration) -> None:
        if self._draining or order.generation in self._held or order.generation in self._gone:
            return
        predecessors = {
            life: other.generation
            for life, other in self._lives.items()
            if (other.channel, other.agent) == (order.channel, order.agent)
        }
        for predecessor in predecessors.values():
            self._drop(predecessor)
        try:
            sandbox = self._sandbox.for_agent(order.channel, order.agent, order.limits)
            resources = GenerationResources(order, sandbox, self._endpoint, self._networks, self._link)
            generation = RunningGeneration(order, self._runner_for(order, resources), resources, self._link)
        except Exception as error:
            log.exception("Cannot start @%s in #%s.", order.agent, order.channel)
            self._lose(order.generation, f"the runner could not start: {type(error).__name__}")
            return
        self._held[order.generation] = generation
        self._starts[order.channel] += 1
        life = asyncio.create_task(self._live(order, generation, list(predecessors)))
        self._lives[life] = order
        life.add_done_callback(self._lives.pop)

    def _retire(self, order: RetireGeneration) -> None:
        self._drop(order.generation)

    def _start_turn(self, order: StartTurn) -> None:
        if self._draining:
            return
        if (generation := self._held.get(order.generation)) is None:
            self._lose(order.generation, "the host does not hold this generation")
            return
        try:
            generation.start_turn(order)
        except Exception as error:
            log.exception("Cannot start turn %d.", order.turn)
            self._drop(order.generation)
            self._lose(order.generation, f"the turn could not start: {type(error).__name__}")

    def _stop_turn(self, order: Attempt) -> None:
        if generation := self._held.get(order.generation):
            generation.stop_turn(order)

    async def _live(
        self, order: StartGeneration, generation: RunningGeneration, predecessors: list[asyncio.Task[None]]
    ) -> None:
        if predecessors:
            await asyncio.wait(predecessors)
        try:
            await generation.live()
        except Exception as error:
            cause = one_line(generation.resources.masker.whole(_describe(error)), 500)
            is_a_bug = not isinstance(first_cause(error), RunnerLost)
            # The cause may quote what the agent wrote, so it goes backstage and not to the log.
            log.error("Lost the runner of @%s in #%s: %s", order.agent, order.channel, error, exc_info=is_a_bug)
            if self._held.pop(order.generation, None):
                self._lose(order.generation, cause)

    def _drop(self, generation: int) -> None:
        self._gone.append(generation)
        if self._held.pop(generation, None):
            for life, order in self._lives.items():
                if order.generation == generation:
                    life.cancel()

    def _lose(self, generation: int, cause: str) -> None:
        self._gone.append(generation)
        task = asyncio.create_task(self._report_loss(LostReport(generation=generation, cause=cause)))
        self._loss_reports.add(task)
        task.add_done_callback(self._loss_reports.discard)

    async def _report_loss(self, report: LostReport) -> None:
        with suppress(RpcError, ValidationError):
            await self._link.deliver(turns.LOST, report)


def _describe(error: BaseException) -> str:
    error = first_cause(error)
    if isinstance(error, RpcError):
        return f"the server rejected a report: {error}"
    return str(error) if isinstance(error, RunnerLost) else f"{type(error).__name__}: {error}"
