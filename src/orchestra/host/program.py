"""The host program, from its start to its shutdown."""

import asyncio
import logging
import signal
import uuid
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from orchestra.core.errors import Invalid
from orchestra.host import data_folder, generation_folders
from orchestra.host.concurrency import cancel_and_wait, move_on_after
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.link import ServerLink
from orchestra.host.network import link_url
from orchestra.host.orders import Generations
from orchestra.host.projects import scratch
from orchestra.host.runners.acp.capacity import Capacity, detect_capacity
from orchestra.host.runners.acp.places import CodingPlaces
from orchestra.host.runners.acp.presets import found_presets
from orchestra.host.runners.factory import runner_for
from orchestra.host.runners.interface import Runner
from orchestra.host.runners.model.probe import list_models, probe
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.sweep import keep_swept
from orchestra.protocol.models import LIST_MODELS
from orchestra.protocol.rpc import LinkClosed, Peer, RpcError
from orchestra.protocol.turns import GOODBYE, LEAVING, PROBE, VERSION, Empty, Hello, StartGeneration

log = logging.getLogger(__name__)

SUPERVISED_TIMEOUT_S = 10 * 60.0
FLUSH_S = 1.0
GOODBYE_S = 2.0


def run(
    data: Path,
    server_url: str,
    token: str,
    *,
    supervised: bool = False,
    drain_s: float = 0,
    coding_places: int | None = None,
) -> None:
    """Runs a host until SIGINT or SIGTERM. A supervised one also ends when its server stays away."""
    link_url(server_url)
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise Invalid("set ORCHESTRA_HOST_TOKEN to a token from `orchestra token create --host NAME`")
    with data_folder.occupy(data, supervised=supervised) as host_id:
        capacity = detect_capacity(coding_places)
        host = HostProgram(data, host_id, server_url, token, supervised, drain_s=drain_s, capacity=capacity)
        asyncio.run(_until_signalled(host))


async def _until_signalled(host: "HostProgram") -> None:
    def stop_or_hurry() -> None:
        (host.hurried if host.stopping.is_set() else host.stopping).set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop_or_hurry)
    await host.serve()


@dataclass
class HostProgram:
    data: Path
    host_id: str
    server_url: str
    token: str = field(repr=False)
    supervised: bool = False
    # Replaces the runners that agents' settings ask for.
    runner_for: Callable[[StartGeneration, GenerationResources], Runner] | None = None
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    # How long turns may take to finish during a shutdown that is not hurried. The server replays the rest.
    drain_s: float = 0
    hurried: asyncio.Event = field(default_factory=asyncio.Event)
    capacity: Capacity = field(default_factory=detect_capacity)

    async def serve(self) -> None:
        """Runs the host until `stopping` is set, and then drains it."""
        root, link, boot_id = self.data / generation_folders.ROOT, ServerLink(self.token), uuid.uuid4().hex
        generation_folders.remove_stale_links(root)
        debris = scratch.left_by_a_crash(self.data)
        sandbox = await asyncio.to_thread(Sandbox.detect, self.data)
        if sandbox.state != "on":
            what = "Programs run without one" if sandbox.state == "off" else "Commands and coding agents are refused"
            log.warning("No sandbox. %s %s.", sandbox.problem, what)
        places = CodingPlaces(self.capacity)
        generations = Generations(sandbox, link, self.runner_for or partial(runner_for, places=places))
        await generations.jobs.recover()

        def greet(peer: Peer) -> Hello:
            peer.answer(PROBE, probe)
            peer.answer(LIST_MODELS, list_models)
            return Hello(
                protocol=VERSION,
                host_id=self.host_id,
                boot_id=boot_id,
                generations=generations.attach(peer),
                sandbox=sandbox.state,
                presets=list(found_presets()),
            )

        async def stay_linked() -> None:
            await link.keep_up(self._urls(), greet, SUPERVISED_TIMEOUT_S if self.supervised else None)
            log.warning("No server for %d minutes. Exiting.", SUPERVISED_TIMEOUT_S // 60)
            self.stopping.set()

        async with aclosing(generations), aclosing(generations.jobs), asyncio.TaskGroup() as tasks:
            chores = (stay_linked(), keep_swept(self.data, debris), generations.jobs.keep_swept())
            background = [tasks.create_task(chore) for chore in chores]
            await self.stopping.wait()
            places.drain()
            await self._finish_turns(link)
            await _say_goodbye(generations, link)
            for task in background:
                task.cancel()

    async def _finish_turns(self, link: ServerLink) -> None:
        if not self.drain_s or link.peer is None:
            return
        log.info("Stopping. Turns have %g s to finish; a second signal hands them back at once.", self.drain_s)
        waits = [asyncio.create_task(wait) for wait in (link.deliver(LEAVING, Empty()), self.hurried.wait())]
        await asyncio.wait(waits, timeout=self.drain_s, return_when=asyncio.FIRST_COMPLETED)
        await cancel_and_wait(*waits)

    def _urls(self) -> Iterator[str]:
        urls = [link_url(self.server_url)]
        while True:
            yield from urls
            if self.supervised and (written := data_folder.read_server_url(self.data)):
                with suppress(Invalid):
                    urls = [link_url(url) for url in written.split()]


async def _say_goodbye(generations: Generations, link: ServerLink) -> None:
    for drain in (generations.drain, generations.jobs.drain):
        async with move_on_after(FLUSH_S):
            await drain()
    if peer := link.peer:
        with suppress(TimeoutError, LinkClosed, RpcError):
            async with asyncio.timeout(GOODBYE_S):
                await peer.call(GOODBYE, Empty())
